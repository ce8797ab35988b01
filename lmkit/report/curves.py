"""Training curves, from the `curve.jsonl` of model directories."""

import json
from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lmkit.errors import InputError
from lmkit.files import PathLike, read_lines
from lmkit.outputs import writing

_AXES = {"epoch": "Epochs", "seconds": "Seconds"}
_FORMATS = (".png", ".svg", ".pdf")


def plot(models: Sequence[PathLike], out: PathLike) -> None:
    """Held-out perplexity against epochs and against time, for finished or running models."""
    if Path(out).suffix not in _FORMATS:
        raise InputError(f"{out}: name a file that ends in {', '.join(_FORMATS)}.")
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for model in map(Path, models):
        try:
            curve = [json.loads(line) for _, line in read_lines(model / "curve.jsonl")]
            columns = {key: [point[key] for point in curve] for key in (*_AXES, "dev_ppl")}
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{model}/curve.jsonl is damaged. Train the model again.") from None
        for panel, key in zip(panels, _AXES):
            name = model.absolute().name.replace("$", r"\$")
            panel.plot(columns[key], columns["dev_ppl"], marker=".", label=name)
    for panel, label in zip(panels, _AXES.values()):
        panel.set_xlabel(label)
        panel.grid(alpha=0.3)
    panels[0].xaxis.set_major_locator(MaxNLocator(integer=True))
    panels[0].set_ylabel("Held-out perplexity")
    panels[1].legend()
    with writing(out) as stream:
        figure.savefig(stream, format=Path(out).suffix[1:], dpi=100)
