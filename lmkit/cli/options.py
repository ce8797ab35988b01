"""Options that several commands share."""

import json
import math
from dataclasses import asdict
from typing import Any

import click


class Number(click.FloatRange):
    """NaN is inside every range, as far as click can tell."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        return self.fail("nan is not a number.", param, ctx) if math.isnan(number) else number


out = click.option("--out", required=True, metavar="DIR", help="Where the result goes.")
ids = click.option(
    "--ids/--no-ids", default=None, help="Whether each line starts with an utterance id."
)
device = click.option(
    "--device", help="For neural models: cpu or cuda.  [default: cuda if present]"
)
context = click.option(
    "--context",
    type=click.Choice(["reset", "carry"]),
    default="reset",
    show_default=True,
    help="Whether a model's state passes from one sentence to the next.",
)
words = click.option("--words", metavar="FILE", help="Kaldi's words.txt, if it is not nearby.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")


def show(result: Any, as_json: bool) -> None:
    fields = {
        name.rstrip("_"): value for name, value in asdict(result).items() if value is not None
    }
    click.echo(json.dumps(fields) if as_json else str(result))
