"""The report as one HTML page, which needs no other file and runs no script."""

import base64
import io
import json
from collections.abc import Iterator
from pathlib import Path

import jinja2
from matplotlib import rc_context
from matplotlib.figure import Figure

from lmkit.errors import InputError
from lmkit.files import read_bytes
from lmkit.records import CURVE
from lmkit.report import curves, errors
from lmkit.report.exports import Cells
from lmkit.report.rows import FIRST, LAST, Row, is_dev

_SCALES = "lm_scales.json"


def page(exp: Path, rows: list[Row], table: Cells, notes: list[str], remarks: str) -> str:
    trained = [exp / row.name for row in rows if (exp / row.name / CURVE).is_file()]
    figures = {"WER against LM scale": _scales(exp, rows), "Training": curves.figure(trained)}
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    templates = jinja2.Environment(
        loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    templates.globals["zip"] = zip
    return templates.get_template("page.html").render(
        name=exp.absolute().name,
        table=table,
        notes=[note.replace("`", "") for note in notes],
        remarks=remarks.replace("`", "").split("\n\n"),
        figures={title: _embedded(figure) for title, figure in figures.items() if figure.axes},
        analyses=list(_analyses(exp, rows)),
        shown=errors.SHOWN,
    )


def _analyses(exp: Path, rows: list[Row]) -> Iterator[tuple[str, dict[str, errors.Analysis]]]:
    """For each test set, or else each dev set: its systems, the fewest errors first."""
    sets = [path.parent.name for path in sorted(exp.glob(f"{FIRST}/decode_*/{errors.FILE}"))]
    for name in [s for s in sets if not is_dev(s.removeprefix("decode_"))] or sets:
        systems = (exp / row.name / name for row in rows if row.name not in (FIRST, LAST))
        found = [
            (system.parent.name, errors.Analysis.read(exp / FIRST / name, system))
            for system in systems
            if (system / errors.FILE).is_file()
        ]
        found.sort(key=lambda item: -sum(c.gain for c in item[1].fixed + item[1].broken))
        if found:
            yield name.removeprefix("decode_"), dict(found)


def _scales(exp: Path, rows: list[Row]) -> Figure:
    """A panel for each set that weights were tuned on."""
    lines: dict[str, list[curves.Line]] = {}
    for row in rows:
        for name, decode in row.decodes.items():
            if (
                decode.self_tuned
                and (path := exp / row.name / f"decode_{name}" / _SCALES).is_file()
            ):
                try:
                    scales, rates = zip(*json.loads(read_bytes(path)))
                except (ValueError, TypeError):
                    raise InputError(f"{path} is damaged. Remove it.") from None
                lines.setdefault(name, []).append((row.name, scales, rates))
    return curves.panels({("LM scale", f"WER on {name}, %"): own for name, own in lines.items()})


def _embedded(figure: Figure) -> str:
    with rc_context({"svg.hashsalt": "lmkit", "svg.fonttype": "none"}):
        figure.savefig(image := io.BytesIO(), format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
