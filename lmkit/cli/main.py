"""The entry point."""

import click

from lmkit import __version__
from lmkit.cli import hypotheses, models, results
from lmkit.cli.failures import run

COMMANDS = (
    models.train,
    models.config,
    models.mix,
    models.normalize,
    models.prune,
    models.export,
    models.ppl,
    models.score,
    hypotheses.decode,
    hypotheses.convert,
    hypotheses.rescore,
    hypotheses.merge,
    results.oracle,
    results.wer,
    results.report,
    results.plot,
    results.recipe,
)


@click.group(commands=COMMANDS, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="lmkit")
def lmkit() -> None:
    """Language models for speech recognition: train them, rescore with them, score the result."""


def main() -> None:
    run(lmkit)
