"""Commands that make, convert and rescore hypotheses."""

from typing import Any

import click

import lmkit
from lmkit.cli import options

_POSITIVE = options.Number(0, 1e9, min_open=True)
_COUNT = click.IntRange(1, 10**9)
_beam = click.option(
    "--beam", type=options.Number(0), metavar="B", help="First prune to this beam, in graph cost."
)
_nbest = click.option(
    "--nbest", type=_COUNT, metavar="N", help="Take N distinct word sequences of each."
)
_lm_scale = click.option("--lm-scale", type=_POSITIVE, metavar="X", help="Kaldi's LMWT.")


@click.command()
@click.argument("audio")
@click.option("--lm", required=True, metavar="MODEL", help="An n-gram, or a mixture of n-grams.")
@options.out
@click.option(
    "--beam", type=_POSITIVE, default=10.0, metavar="B", help="Lattice beam.", show_default=True
)
@click.option("--lexicon", metavar="FILE", help="Words and their phones.  [default: US English]")
@click.option("--acoustic-model", metavar="DIR", help="A CMU Sphinx model.  [default: US English]")
@click.option("--allow-commands", is_flag=True, help="Run the commands that produce the audio.")
def decode(**arguments: Any) -> None:
    """Decode audio into lattices with pocketsphinx.

    AUDIO is a Kaldi data directory, or a lhotse manifest of cuts or recordings.
    """
    lmkit.decode(**arguments)


@click.command()
@click.argument("hyps")
@click.argument("out")
@click.option("--to", required=True, metavar="FORMAT")
@_nbest
@options.words
@_beam
@_lm_scale
@click.option(
    "--like", metavar="DATA", help="The data directory or manifest to copy the rest from."
)
def convert(**arguments: Any) -> None:
    """Write lattices or n-best lists in another format.

    \b
    Lattices: kaldi (a decode directory), kaldi-ark, kaldi-text, kaldi-plain-ark,
              kaldi-plain-text, kaldi-scp, slf (a directory), k2, k2-ragged
    Lists:    kaldi-nbest, espnet, wsj92, mlm, tsv
    The best: text, kaldi-ints, kaldi-data, lhotse
    """
    lmkit.convert(**arguments)


@click.command()
@click.argument("hyps")
@options.out
@click.option("--lm", multiple=True, metavar="MODEL", help="A new LM; repeat for several.")
@click.option("--old-lm", metavar="MODEL", help="The first pass's LM, G.fst, G.carpa or lang dir.")
@options.words
@click.option("--tune", metavar="DEV_HYPS", help="Tune the weights on these hypotheses.")
@click.option("--tune-ref", metavar="REF", help="Their references.")
@click.option("--cross-validate", metavar="REF", help="Tune on held-out fifths of HYPS itself.")
@click.option("--grid", metavar="X,Y,...", help="Tune only the LM scale, among these values.")
@click.option("--weights", metavar="FILE", help="The weights.yaml of an earlier run.")
@_lm_scale
@click.option(
    "--word-penalty",
    type=options.Number(-1e9, 1e9),
    metavar="P",
    help="The cost of a word, as Kaldi's wip.",
)
@_beam
@_nbest
@click.option(
    "--max-histories",
    type=_COUNT,
    metavar="K",
    help="For networks: the most histories at a lattice state.  [default: 100]",
)
@click.option(
    "--merge-ngram",
    type=click.IntRange(0, 100),
    metavar="N",
    help="For networks: merge histories whose last N - 1 words agree.",
)
@click.option(
    "--merge-distance",
    type=options.Number(0),
    metavar="D",
    help="For networks: merge those whose hidden vectors are this near.",
)
@click.option(
    "--unk-words",
    type=_COUNT,
    metavar="N",
    help="Words that share P(<unk>).  [default: words.txt words that the LM lacks, or 10000]",
)
@options.context
@click.option(
    "--segments",
    multiple=True,
    metavar="FILE",
    help="The spoken order, for --context carry; repeat for each set.  [default: from the ids]",
)
@click.option("--mbr", is_flag=True, default=None, help="Minimum Bayes risk, with confidences.")
@click.option("--write-hyps", is_flag=True, help="Also write the rescored lattices or lists.")
@click.option("--shard", metavar="I/N", help="Rescore the I-th of N runs, for lmkit merge.")
@options.device
def rescore(**arguments: Any) -> None:
    """Rescore lattices or n-best lists, and write the best as DIR/text.

    Without --lm, that is the first pass.
    """
    lmkit.rescore(**{name: value for name, value in arguments.items() if value is not None})


@click.command()
@click.argument("shards", nargs=-1, required=True)
@options.out
def merge(**arguments: Any) -> None:
    """Join the results of `lmkit rescore --shard I/N` into that of one job."""
    lmkit.merge(**arguments)
