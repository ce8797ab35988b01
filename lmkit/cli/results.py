"""Commands that score and report, and the one that copies a recipe."""

from typing import Any

import click

import lmkit
from lmkit.cli import options


@click.command()
@click.argument("ref")
@click.argument("hyp")
@click.option(
    "--preset",
    type=click.Choice(["hub5", "babel", "nist"]),
    help="Score by an evaluation's rules; nist is optional words and fragments alone.",
)
@click.option("--glm", metavar="FILE", help="Spelling rules.  [default for hub5: glm beside REF]")
@click.option("--cer", is_flag=True, help="Count characters, without spaces, in place of words.")
@click.option("--case-sensitive", is_flag=True, help="Count letter case as a difference.")
@click.option("--subset", metavar="REGEX", help="Score only the ids that start with a match.")
@click.option("--utts", metavar="FILE", help="Score only the listed utterances or recordings.")
@click.option(
    "--missing",
    type=click.Choice(["error", "empty"]),
    default="error",
    show_default=True,
    help="What an utterance with no hypothesis is.",
)
@click.option("--against", metavar="HYP2", help="Run a paired test against another system.")
@click.option(
    "--alignments", metavar="FILE", help="Write each utterance's alignment; *.json for JSON."
)
@options.as_json
def wer(as_json: bool, **arguments: Any) -> None:
    """Print the word error rate.

    REF is 'utt-id words' lines, a .trn or a .stm file; HYP is 'utt-id words', .trn or .ctm.
    """
    options.show(lmkit.wer(**arguments), as_json)


@click.command()
@click.argument("hyps")
@click.argument("ref")
@options.out
@options.words
def oracle(**arguments: Any) -> None:
    """Write the hypotheses closest to REF as DIR/text."""
    lmkit.oracle(**arguments)


@click.command()
@click.argument("exp_dir")
def report(exp_dir: str) -> None:
    """Print the results table, and write EXP_DIR/RESULTS.md, .html, .csv and .tex."""
    click.echo(lmkit.report(exp_dir))


@click.command()
@click.argument("models", nargs=-1, required=True)
@click.option("--out", required=True, metavar="FILE", help="A .png, .svg or .pdf file.")
def plot(**arguments: Any) -> None:
    """Plot the training curves of neural models, against epochs and time."""
    lmkit.plot(**arguments)


@click.command()
@click.argument("name")
@click.argument("directory", metavar="DIR")
def recipe(name: str, directory: str) -> None:
    """Make a runnable copy of a recipe, such as ptb_wsj92."""
    lmkit.recipe(name, directory)
