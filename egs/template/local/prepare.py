#!/usr/bin/env python3
"""Stage 1: turn the corpus into words by utterance id, for train, dev and test."""

import click

from lmkit.cli.failures import run
from lmkit.text.corpora.layout import ready_made
from lmkit.text.corpora.prepared import write_data


@click.command(help=__doc__)
@click.argument("corpus")
@click.argument("data")
def prepare(corpus: str, data: str) -> None:
    train, dev, test = ready_made(corpus, "--corpus")  # each is {"utt-id": ["word", ...], ...}
    write_data(data, {"train": train, "valid": dev, "test": test}, {"dev": dev, "test": test})


if __name__ == "__main__":
    run(prepare)
