"""Training curves, from the `curve.jsonl` of model directories."""

import json
from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lmkit.checkpoints import CURVE
from lmkit.errors import InputError
from lmkit.files import PathLike, read_lines
from lmkit.outputs import writing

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
    curves = [(Path(model).absolute().name, _read(Path(model, CURVE))) for model in models]
    panels = [axes for axes in _PANELS if any(curve.keys() >= set(axes) for _, curve in curves)]
    columns, rows = min(2, len(panels)) or 1, (len(panels) + 1) // 2
    figure = Figure(figsize=(4.5 * columns, 3.6 * (rows or 1)), layout="constrained")
    for place, (x, y) in enumerate(panels, 1):
        panel = figure.add_subplot(rows, columns, place, xlabel=_LABELS[x], ylabel=_LABELS[y])
        for name, curve in curves:
            if x in curve and y in curve:
                panel.plot(curve[x], curve[y], marker=".", label=name.replace("$", r"\$"))
        panel.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5], integer=True))
        panel.grid(alpha=0.3)
        panel.legend()
    with writing(out) as stream:
        figure.savefig(stream, format=Path(out).suffix[1:], dpi=100)


def _read(path: Path) -> dict[str, list[float]]:
    try:
        points = [json.loads(line) for _, line in read_lines(path)]
        keys = _LABELS.keys() & points[0].keys() if points else set()
        return {key: [float(point[key]) for point in points] for key in keys}
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(f"{path} is damaged. Train the model again.") from None
