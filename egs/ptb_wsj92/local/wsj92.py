#!/usr/bin/env python3
"""Stage 2: find or download the WSJ'92 1000-best lists, and print their directory if there is one.

SOURCE is a URL, a directory or 'none'. The transcripts are LDC's, so lmkit does not carry them.
wsj92.hashes has the start of each file's `git hash-object`.
"""

from functools import partial
from pathlib import Path

import click

from lmkit.cli.failures import run
from lmkit.files import read_bytes, read_fields
from lmkit.text.corpora.download import DownloadError, cache, fetch, git_hash, is_url
from lmkit.text.corpora.layout import Layout
from lmkit.text.transcripts import read_transcripts, write_transcripts

LAYOUT = Layout(
    "the WSJ'92 1000-best lists",
    "1000best.sent, 1000best.acscore, 1000best.lmscore and transcript.txt, as in SPMILM's "
    "egs/ptb_wsj0/data/WSJ92-test-data",
    "--wsj92 to that directory or its URL, or to 'none'",
)


def has_hash(start: str, content: bytes) -> bool:
    return git_hash(content).startswith(start)


@click.command(help=__doc__)
@click.argument("source")
@click.argument("data", type=Path)
def find_lists(source: str, data: Path) -> None:
    if source in ("none", ""):
        return
    hashes = {
        name: start for _, (name, start) in read_fields(Path(__file__).with_suffix(".hashes"))
    }
    if is_url(source):
        lists = cache() / "wsj92"
        try:
            for name, start in hashes.items():
                fetch(f"{source.rstrip('/')}/{name}", lists / name, partial(has_hash, start))
        except DownloadError as error:
            advice = "Going on with the bundled lattices; --wsj92 DIR takes a copy of the lists."
            click.echo(f"No WSJ'92 lists: {error}.\n{advice}", err=True)
            return
    else:
        lists = LAYOUT.one(source, r"1000best\.sent").parent
    files = {name: LAYOUT.one(lists, name) for name in hashes}
    if others := [name for name in hashes if not has_hash(hashes[name], read_bytes(files[name]))]:
        click.echo(
            f"Warning: not the paper's files, by their hashes: {', '.join(others)}", err=True
        )
    for name in ("wsj92", "wsj92_authors"):
        write_transcripts(data / name / "text", read_transcripts(files["transcript.txt"]))
    click.echo(lists)


if __name__ == "__main__":
    run(find_lists)
