#!/usr/bin/env python3
"""Stage 1: Babel 101 Cantonese, or without it HKCanCor."""

from collections import Counter
from pathlib import Path

import click

from lmkit.cli.failures import run
from lmkit.errors import InputError
from lmkit.text.corpora.babel import in_lexicon, read_babel, read_lexicon
from lmkit.text.corpora.hkcancor import read_hkcancor
from lmkit.text.corpora.prepared import cut, write_data
from lmkit.text.transcripts import Transcripts


def prepare_babel(data: Path, root: str, given: dict[str, str]) -> None:
    """The last tenth of the training text is held out, and the dev set is the test text."""
    lexicon, dev = read_lexicon(root), read_babel(root, "dev")
    training = in_lexicon(read_babel(root, "training"), lexicon)
    train, valid = cut(training, len(training) * 9 // 10)
    texts = {"train": train, "valid": valid, "test": in_lexicon(dev, lexicon)}
    write_data(data, texts, {"dev": dev}, lexicon, {f"dev/{n}": p for n, p in given.items()})


def prepare_hkcancor(data: Path, root: str) -> None:
    """Of every ten conversations, the fifth is held out and the tenth is test text."""
    texts: dict[str, Transcripts] = {"train": {}, "valid": {}, "test": {}}
    for number, conversation in enumerate(read_hkcancor(root), 1):
        texts[{5: "valid", 0: "test"}.get(number % 10, "train")] |= conversation
    counts = Counter(word for words in texts["train"].values() for word in words)
    write_data(data, texts, vocabulary=(word for word, count in counts.items() if count > 1))


@click.command(help=__doc__)
@click.argument("data", type=Path)
@click.option("--babel", default="")
@click.option("--hkcancor", default="")
@click.option("--stm", default="")
@click.option("--devsub1", default="")
@click.option("--devsub2", default="")
def prepare(data: Path, babel: str, hkcancor: str, **files: str) -> None:
    given = {name: path for name, path in files.items() if path}
    if babel:
        prepare_babel(data, babel, given)
    elif given:
        raise InputError(f"--{min(given)} belongs to Babel's dev set. Set --babel DIR too.")
    else:
        click.echo("No --babel DIR was given, so this runs on HKCanCor.")
        prepare_hkcancor(data, hkcancor)


if __name__ == "__main__":
    run(prepare)
