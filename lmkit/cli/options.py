"""Options that several commands share."""

import json
from dataclasses import asdict
from typing import Any

import click

out = click.option("--out", required=True, metavar="DIR", help="Where the result goes.")
ids = click.option(
    "--ids/--no-ids", default=None, help="Whether each line starts with an utterance id."
)
device = click.option(
    "--device", help="For neural models: cpu or cuda.  [default: cuda if present]"
)
words = click.option("--words", metavar="FILE", help="Kaldi's words.txt, if it is not nearby.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")


def show(result: Any, as_json: bool) -> None:
    fields = {
        name.rstrip("_"): value for name, value in asdict(result).items() if value is not None
    }
    click.echo(json.dumps(fields) if as_json else str(result))
