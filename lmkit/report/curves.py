"""Training curves, from the `curve.jsonl` of model directories."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lmkit.errors import InputError
from lmkit.files import PathLike, read_lines
from lmkit.outputs import writing
from lmkit.records import CURVE

Line = tuple[str, Sequence[float], Sequence[float]]  # a name, x and y

_LABELS = {
    "epoch": "Epochs",
    "iteration": "Iterations",
    "seconds": "Seconds",
    "dev_ppl": "Held-out perplexity",
    "dev_nll": "Held-out -ln p(sentence)",
    "kl": "KL(p || q)",
}
# Recurrent models, then random fields. A panel appears if some model has its two figures.
_PANELS = (
    ("epoch", "dev_ppl"),
    ("seconds", "dev_ppl"),
    ("iteration", "dev_nll"),
    ("iteration", "kl"),
)
_FORMATS = (".png", ".svg", ".pdf")


def plot(models: Sequence[PathLike], out: PathLike) -> None:
    """The held-out figures of finished or running models."""
    if Path(out).suffix not in _FORMATS:
        raise InputError(f"{out}: name a file that ends in {', '.join(_FORMATS)}.")
    with writing(out) as stream:
        figure(models).savefig(stream, format=Path(out).suffix[1:], dpi=100)


def figure(models: Sequence[PathLike]) -> Figure:
    curves = [(Path(model).absolute().name, _read(Path(model, CURVE))) for model in models]
    return panels({
        (_LABELS[x], _LABELS[y]): [(name, c[x], c[y]) for name, c in curves if x in c and y in c]
        for x, y in _PANELS
    })  # fmt: skip


def panels(by_axes: Mapping[tuple[str, str], Sequence[Line]]) -> Figure:
    """A panel for each pair of axis labels that has lines. A name looks the same in all."""
    filled = {labels: lines for labels, lines in by_axes.items() if lines}
    names = list(dict.fromkeys(name for lines in filled.values() for name, *_ in lines))
    columns, rows = min(2, len(filled)), (len(filled) + 1) // 2
    drawing = Figure(figsize=(4.5 * columns + 2.5, 3.6 * (rows or 1)), layout="constrained")
    drawn = {}
    for place, ((x, y), lines) in enumerate(filled.items(), 1):
        panel = drawing.add_subplot(rows, columns, place, xlabel=x, ylabel=_literal(y))
        for name, xs, ys in lines:
            dashes, colour = divmod(names.index(name), 10)
            style = ("-", "--", ":")[dashes % 3]
            [drawn[_literal(name)]] = panel.plot(xs, ys, f"C{colour}.{style}")
        panel.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5], integer=True))
        panel.grid(alpha=0.3)
    drawing.legend(drawn.values(), drawn, loc="outside right upper", frameon=False)
    return drawing


def _literal(text: str) -> str:
    return text.replace("$", r"\$")


def _read(path: Path) -> dict[str, list[float]]:
    try:
        points = [json.loads(line) for _, line in read_lines(path)]
        keys = _LABELS.keys() & points[0].keys() if points else set()
        return {key: [float(point[key]) for point in points] for key in keys}
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(f"{path} is damaged. Train the model again.") from None
