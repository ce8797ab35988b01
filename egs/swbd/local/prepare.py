#!/usr/bin/env python3
"""Stage 1: Switchboard, with Fisher and eval2000 if they are given; or ready-made text."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path

import click

from lmkit.cli.failures import run
from lmkit.metrics.nist.formats import read_stm
from lmkit.metrics.nist.markup import required
from lmkit.text.corpora.fisher import read_fisher
from lmkit.text.corpora.layout import Layout, ready_made
from lmkit.text.corpora.prepared import cut, write_data
from lmkit.text.corpora.switchboard import read_switchboard, split_acronyms
from lmkit.text.transcripts import Transcripts

HELD_OUT, TRAIN_DEV = 10_000, 4_000  # Kaldi's first utterances: for the LMs, and for decoding
EVAL2000 = Layout(
    "the eval2000 references (LDC2002T43)",
    "reference/hub5e00.english.000405.stm and reference/en20000405_hub5.glm",
    "--eval2000 to a directory that holds them, or to Kaldi's data/eval2000",
)
STAND_INS = {"%hesitation": "uh", "%bcack": "uh-huh"}  # the STM does not say which was made


def read_eval2000(stm: Path) -> Transcripts:
    """Plain words, the optional ones among them, under Kaldi's ids, whose times are cut short."""
    transcripts = {}
    for segment in (segment for segment in read_stm(stm) if not segment.ignored):
        times = f"{int(100 * segment.start):06d}-{int(100 * segment.end):06d}"
        words = re.sub(r"<[be]_aside>|[()]", "", " ".join(segment.words).lower()).split()
        utt = f"{segment.file}-{segment.channel}_{times}"
        transcripts[utt] = [STAND_INS.get(word, word) for word in required(words)]
    click.echo(f"eval2000: {len(transcripts):,} segments, where Kaldi scores 4,459", err=True)
    return transcripts


@click.command(help=__doc__)
@click.argument("data")
@click.option("--swbd", default="")
@click.option("--text", default="")
@click.option("--fisher", default="")
@click.option("--eval2000", default="")
@click.option("--acronyms", type=click.Choice(["dotted", "split"]), default="dotted")
def prepare(data: str, swbd: str, text: str, fisher: str, eval2000: str, acronyms: str) -> None:
    spell: Callable[[list[str]], list[str]] = split_acronyms if acronyms == "split" else list
    references: dict[str, Transcripts] = {}
    copies, vocabulary = {}, None
    if eval2000:
        copies["eval2000/stm"] = EVAL2000.one(eval2000, r"hub5e00\.english\.000405\.stm|stm")
        copies["eval2000/glm"] = EVAL2000.one(eval2000, r"en20000405_hub5\.glm|glm")
        references["eval2000"] = read_eval2000(copies["eval2000/stm"])
    if text:
        train, valid, references["test"] = ready_made(text, "--text")
        references["dev"] = valid
    else:
        calls, lexicon = read_switchboard(swbd)
        valid, train = cut(calls, min(HELD_OUT, len(calls) // 10))
        references["dev"] = {utt: spell(w) for utt, w in cut(valid, TRAIN_DEV)[0].items()}
        vocabulary = spell(list(lexicon))
    texts: dict[str, Iterable[list[str]]] = {"train": train.values(), "valid": valid.values()}
    if test := references.get("eval2000") or references.get("test"):
        texts["test"] = test.values()
    if fisher:
        texts["fisher"] = read_fisher(fisher)
    spelt = {name: map(spell, sentences) for name, sentences in texts.items()}
    write_data(data, spelt, references, vocabulary, copies)


if __name__ == "__main__":
    run(prepare)
