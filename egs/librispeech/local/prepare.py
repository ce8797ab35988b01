#!/usr/bin/env python3
"""Stage 1: LM text, and the references of the dev and test sets."""

from pathlib import Path

import click

from lmkit.cli.failures import run
from lmkit.errors import InputError
from lmkit.text.corpora.layout import Layout
from lmkit.text.corpora.prepared import write_data
from lmkit.text.transcripts import Transcripts, read_transcripts

LM_TEXT = Layout(
    "the LM text",
    "a file with one sentence a line, such as librispeech-lm-norm.txt.gz (OpenSLR 11)",
    "--lm-text FILE",
)
REFERENCES = Layout(
    "the LibriSpeech references (OpenSLR 12)",
    "for each of --sets, such as dev_other: dev-other/*/*/*.trans.txt, dev_other/text as in "
    "ESPnet's data/, or dev_other.text",
    "--librispeech DIR",
)


def read_set(root: str, name: str) -> Transcripts:
    try:
        return REFERENCES.transcripts(root, name)
    except InputError as first:
        try:
            chapters = REFERENCES.find(
                root, rf"{name.replace('_', '-')}/\d+/\d+/[\d-]+\.trans\.txt"
            )
        except InputError:
            raise first from None
    return {utt: words for path in chapters for utt, words in read_transcripts(path).items()}


@click.command(help=__doc__)
@click.argument("data")
@click.argument("sets", nargs=-1, required=True)
@click.option("--librispeech", default="")
@click.option("--lm-text", default="")
def prepare(data: str, sets: tuple[str, ...], librispeech: str, lm_text: str) -> None:
    references = {name: read_set(librispeech, name) for name in sets}
    if not Path(lm_text).is_file():
        raise LM_TEXT.missing(f"{lm_text} is not a file" if lm_text else "no path was given")
    texts = {"valid": references[sets[0]]} | {name: references[name] for name in sets[1:]}
    write_data(data, {"train": Path(lm_text), **texts}, references)


if __name__ == "__main__":
    run(prepare)
