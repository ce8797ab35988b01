"""Commands that make and query models."""

from typing import Any

import click

import lmkit
from lmkit.cli import options

_size = click.option(
    "--size", type=click.Choice(["paper", "quick"]), default="paper", show_default=True
)


@click.command()
@click.argument("conf")
@click.option("--train", required=True, metavar="TEXT", help="Training text, one sentence a line.")
@click.option("--dev", metavar="TEXT", help="Held-out text; its perplexity is printed.")
@options.out
@click.option("--set", "changes", multiple=True, metavar="KEY=VALUE", help="Override a setting.")
@_size
@options.ids
@options.device
@click.option("--memory", metavar="SIZE", help="For n-grams: a cap such as 2G.  [default: 50%]")
def train(changes: tuple[str, ...], **arguments: Any) -> None:
    """Train a model. CONF is a YAML file or a name such as kn5."""
    from lmkit.config import parse_yaml

    overrides = {}
    for change in changes:
        key, equals, value = change.partition("=")
        if not equals:
            raise click.BadParameter(f"expected KEY=VALUE, found '{change}'", param_hint="--set")
        overrides[key] = parse_yaml(value, f"--set {key}")
    lmkit.train(overrides=overrides, **arguments)


@click.command()
@click.argument("models", nargs=-1, required=True)
@click.option("--dev", required=True, metavar="TEXT", help="Text to fit the weights on.")
@options.out
@options.ids
@options.device
def mix(**arguments: Any) -> None:
    """Interpolate models word by word, with weights fitted by EM."""
    lmkit.mix(**arguments)


@click.command()
@click.argument("model")
@options.out
@click.option("--steps", type=click.IntRange(1), default=1000, show_default=True)
@click.option("--chains", type=click.IntRange(1), default=10, show_default=True)
@click.option("--seed", type=click.IntRange(0), default=1, show_default=True)
@options.device
def normalize(**arguments: Any) -> None:
    """Estimate a random field's normalisers by annealed importance sampling."""
    lmkit.normalize(**arguments)


@click.command()
@click.argument("model")
@options.out
@click.option("--threshold", type=options.Number(0), help="Least perplexity gain, such as 1e-7.")
@click.option("--size", type=click.IntRange(1), help="Number of n-grams to keep.")
def prune(**arguments: Any) -> None:
    """Entropy-prune an n-gram model to a threshold or a size."""
    lmkit.prune(**arguments)


@click.command()
@click.argument("model")
@click.argument("out")
def export(**arguments: Any) -> None:
    """Write an n-gram, or a mixture of them, as an ARPA file."""
    lmkit.export(**arguments)


@click.command()
@click.argument("model")
@click.argument("text")
@options.context
@options.ids
@options.device
@options.as_json
def ppl(as_json: bool, **arguments: Any) -> None:
    """Print a model's perplexity on a text."""
    options.show(lmkit.ppl(**arguments), as_json)


@click.command()
@click.argument("model")
@click.argument("text")
@options.ids
@options.device
def score(**arguments: Any) -> None:
    """Print each sentence's natural-log score, after its id if it has one."""
    from lmkit.metrics.perplexity import scored_parts

    blocks = []  # nothing is printed unless all is well
    for part, scores in scored_parts(**arguments):
        lines = map("{:.6f}".format, scores.tolist())
        blocks.append("\n".join(map(" ".join, zip(part.ids, lines)) if part.ids else lines))
    click.echo("\n".join(blocks))


@click.command()
@click.argument("conf")
@_size
@click.option("--key", help="Print only this setting.")
def config(conf: str, size: str, key: str | None) -> None:
    """Print the settings that CONF gives, with those of its base."""
    import yaml

    from lmkit.config import read_settings

    settings = read_settings(conf, size, {})
    click.echo(settings.get(key, "") if key else yaml.safe_dump(settings, sort_keys=False).strip())
