"""The results table of an experiment directory.

Figures from its `published.csv` go beside the measured ones, and its `notes.md` under the table.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from lmkit.errors import InputError
from lmkit.files import PathLike, read_bytes
from lmkit.outputs import write_lines
from lmkit.report.exports import latex, markdown, spreadsheet
from lmkit.report.page import page
from lmkit.report.published import Published
from lmkit.report.rows import FIRST, LAST, Row, is_dev

NOT_RUN = "not run"
_ORDER = ("PPL", "WER", "CER", "p", "Weights", "Parameters", "Training", "Scoring")


@dataclass(frozen=True)
class Column:
    heading: str
    cells: dict[str, str]  # by model
    notes: list[str] = field(default_factory=list)
    absent: str = ""  # for a model without a cell
    flag: str = ""


def report(exp: PathLike) -> str:
    """Write `exp/RESULTS` as `.md`, `.html`, `.csv` and `.tex`, and return the first."""
    found = map(Row.read, sorted(Path(exp).glob("*/")))
    rows = [row for row in found if row.perplexities or row.decodes]
    if not rows:
        raise InputError(f"{exp} has no MODEL/decode_SET/wer or MODEL/ppl_TEXT.json. Run stage 8.")
    measured = [row.name for row in rows]
    published = Published.read(Path(exp, "published.csv"), measured)
    sets = _in_order(name for row in rows for name in row.decodes)
    ours = [*_perplexities(rows), *_rates(rows, sets), *_tuning(rows, sets), *_costs(rows, sets)]
    columns = list(_beside(ours, published, measured))
    table = [["Model", *(column.heading + column.flag for column in columns)]]
    ordered = sorted(
        measured, key=lambda name: (name != FIRST, name == LAST, name.count("+"), name)
    )
    for name in dict.fromkeys([*ordered, *published.models]):
        cells = (column.cells.get(name, column.absent * (name != LAST)) for column in columns)
        table.append([name.replace(FIRST, "first pass"), *cells])
    notes = dict.fromkeys(note for column in columns for note in column.notes)
    own = Path(exp, "notes.md")
    remarks = read_bytes(own).decode(errors="replace").strip() if own.is_file() else ""
    lines = [*markdown(table), "", *(f"- {note}" for note in notes), *["", remarks] * bool(remarks)]
    html = [page(Path(exp), rows, table, list(notes), remarks)]
    forms = {"md": lines, "html": html, "csv": spreadsheet(table), "tex": latex(table)}
    for suffix, content in forms.items():
        write_lines(Path(exp, f"RESULTS.{suffix}"), content)
    return "\n".join(lines)


def _perplexities(rows: list[Row]) -> Iterator[Column]:
    for text in _in_order(text for row in rows for text in row.perplexities):
        found = {row.name: row.perplexities[text] for row in rows if text in row.perplexities}
        heading = _heading("PPL", text)
        if text.endswith("_carried"):
            notes = ["Sentences are scored one by one, except where the state is carried."]
        else:
            rules = _grouped((ppl.counted, name) for name, ppl in found.items())
            notes = [
                f"{heading}{f' of {names}' * (len(rules) > 1)}: {rule}."
                for rule, names in rules.items()
            ]
        bounds = _grouped((ppl.bound, name) for name, ppl in found.items() if ppl.bound)
        notes += [
            f"The PPL of {names} is a bound that rests on estimated normalisers ({estimator}). "
            "It cannot be ranked with the others."
            for estimator, names in bounds.items()
        ]
        yield Column(heading, {name: ppl.figure for name, ppl in found.items()}, notes)


def _rates(rows: list[Row], sets: list[str]) -> Iterator[Column]:
    """A column for each set and subset, and a paired test for each set that tuned nothing."""
    for name in sets:
        decodes = {row.name: row.decodes[name] for row in rows if name in row.decodes}
        self_tuned = any(decode.self_tuned for decode in decodes.values())
        for subset in dict.fromkeys(key for decode in decodes.values() for key in decode.rates):
            rates = {model: d.rates[subset] for model, d in decodes.items() if subset in d.rates}
            metric = next(iter(rates.values())).metric
            heading = _heading(metric, subset or name)
            notes = [f"{metric} is in percent, with its 95% bootstrap interval."]
            if self_tuned:
                notes.append(f"{heading} is measured on the set that the weights were tuned on.")
            flag = " (tuned on test)" * (self_tuned and not is_dev(name))
            yield Column(heading, {m: r.figure for m, r in rates.items()}, notes, NOT_RUN, flag)
            tests = {
                model: f"{rate.p_value:.3f}" if rate.p_value >= 0.001 else "under 0.001"
                for model, rate in rates.items()
                if rate.p_value is not None and model not in (FIRST, LAST)
            }
            if tests and not subset and (not self_tuned or len(sets) == 1):
                note = "p is from a paired test against the first pass."
                yield Column(_heading("p", name), tests, [note])


def _tuning(rows: list[Row], sets: list[str]) -> Iterator[Column]:
    def way(row: Row, name: str) -> str:
        return "test" if row.decodes[name].self_tuned and not is_dev(name) else row.tuned_on(name)

    used = {row.name: {s: way(row, s) for s in sets if s in row.decodes} for row in rows}
    cells = {name: ", ".join(dict.fromkeys(filter(None, by.values()))) for name, by in used.items()}
    ways = _grouped(dict.fromkeys((how, s) for by in used.values() for s, how in by.items() if how))
    notes = [
        f"Weights for {names} are tuned on: {how}." for how, names in ways.items() if len(ways) > 1
    ]
    if ways:
        yield Column("Weights tuned on", cells, notes)


def _costs(rows: list[Row], sets: list[str]) -> Iterator[Column]:
    if counts := {row.name: _count(row.parameters) for row in rows if row.parameters}:
        yield Column("Parameters", counts)
    if times := {row.name: _duration(row.seconds) for row in rows if row.seconds is not None}:
        yield Column("Training", times)
    for name in sets[-1:]:
        decodes = {r.name: r.decodes[name] for r in rows if name in r.decodes and r.name != FIRST}
        if times := {model: _duration(d.seconds) for model, d in decodes.items() if d.seconds}:
            yield Column("Scoring", times, [f"Scoring is the time for one utterance of {name}."])


def _beside(columns: list[Column], published: Published, measured: list[str]) -> Iterator[Column]:
    """The columns by kind, each followed by the paper's."""

    def kind(column: Column) -> int:
        return (*_ORDER, word := column.heading.partition(" ")[0]).index(word)

    headings = [column.heading for column in columns]
    unmeasured = [Column(heading, {}) for heading in published.columns if heading not in headings]
    for column in sorted([*columns, *unmeasured], key=kind):
        theirs = published.columns.get(column.heading, {})
        for name, figure in theirs.items():
            if figure and (name not in measured or kind(column) < _ORDER.index("p")):
                column.cells.setdefault(name, NOT_RUN)
        yield column
        if theirs:
            note = f'Columns marked "paper" are published figures, from {published.source}.'
            yield Column(f"{column.heading}, paper", theirs, [note])


def _heading(kind: str, name: str) -> str:
    return f"{kind} {name.replace('_', ' ')}"


def _in_order(names: Iterable[str]) -> list[str]:
    return sorted(set(names), key=lambda name: (not is_dev(name), name))


def _grouped(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    """For each first member, its second members in a phrase."""
    groups: dict[str, list[str]] = {}
    for key, name in pairs:
        groups.setdefault(key, []).append(name)
    return {key: ", ".join(names) for key, names in groups.items()}


def _count(number: float) -> str:
    return f"{number / 1e6:.1f}M" if number >= 1e5 else f"{number:,.0f}"


def _duration(seconds: float) -> str:
    for unit, size, least in (("h", 3600, 5400), ("min", 60, 120), ("s", 1, 0.1)):
        if seconds >= least:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1000:.2g} ms" if seconds < 0.099 else "0.1 s"
