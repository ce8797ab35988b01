"""The results table of an experiment directory.

Each row is a directory in it, with any of `ppl_TEXT.json` (from `lmkit ppl --json`) and
`decode_SET/wer` (from `lmkit wer`). `notes.md`, if there is one, goes under the table.
"""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from lmkit.config import read_yaml
from lmkit.errors import InputError
from lmkit.files import PathLike, read_bytes
from lmkit.outputs import write_lines

FIRST, LAST = "first_pass", "oracle"
_WER = re.compile(r"%[WC]ER (\S+) .*?interval (\S+) to (\S+)(?:.*p = (\S+))?", re.DOTALL)


@dataclass(frozen=True)
class Row:
    name: str
    perplexities: dict[str, tuple[str, str]]  # by text
    wers: dict[str, str]  # by set
    p_values: dict[str, float]  # by set: of the difference from the first pass
    tuned_on: str

    @classmethod
    def read(cls, directory: Path) -> "Row":
        files = sorted(directory.glob("ppl_*.json"))
        perplexities = {path.stem.removeprefix("ppl_"): _perplexity(path) for path in files}
        wers, p_values, tuned_on = {}, {}, set()
        for path in sorted(directory.glob("decode_*/wer")):
            found = _WER.search(read_bytes(path).decode(errors="replace"))
            if not found:
                raise InputError(f"{path} is not the output of lmkit wer. Make it again.")
            name = path.parent.name.removeprefix("decode_")
            wers[name] = "{} ({} to {})".format(*found.groups())
            if found[4] and directory.name not in (FIRST, LAST):
                p_values[name] = float(found[4])
            if (weights := path.with_name("weights.yaml")).is_file():
                tuned_on.add(str(read_yaml(weights).get("tuned_on", "")).removeprefix("decode_"))
        return cls(directory.name, perplexities, wers, p_values, ", ".join(sorted(tuned_on)))


def _perplexity(path: Path) -> tuple[str, str]:
    """The figure, and what it was counted over."""
    try:
        found = json.loads(read_bytes(path))
        rule = "{tokens} tokens, {oovs} OOVs ({oov_rule})".format(**found)
        return f"{found['ppl']:.1f}", rule.replace("<unk>", "`<unk>`")
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is not the output of lmkit ppl --json. Make it again.") from None


def report(exp: PathLike) -> str:
    """Write `exp/RESULTS.md`, and return its text."""
    directories = sorted(
        Path(exp).glob("*/"),
        key=lambda d: (d.name != FIRST, d.name == LAST, d.name.count("+"), d.name),
    )
    rows = [row for row in map(Row.read, directories) if row.perplexities or row.wers]
    if not rows:
        raise InputError(f"{exp} has no MODEL/decode_SET/wer or MODEL/ppl_TEXT.json. Run stage 8.")
    texts, sets = (
        sorted({key for row in rows for key in getattr(row, field)}, key=_dev_first)
        for field in ("perplexities", "wers")
    )
    header = [
        "Model",
        *(f"PPL {text.replace('_', ' ')}" for text in texts),
        *(f"WER {name}" for name in sets),
    ]
    tested = [name for name in sets[-1:] if any(name in row.p_values for row in rows)]
    table = [[*header, *(f"p {name}" for name in tested), "Weights tuned on"]]
    for row in rows:
        ppls = (row.perplexities[text][0] if text in row.perplexities else "" for text in texts)
        wers = (row.wers.get(name, "not run") for name in sets)
        ps = (_p_value(row.p_values.get(name)) for name in tested)
        table.append([row.name.replace(FIRST, "first pass"), *ppls, *wers, *ps, row.tuned_on])
    lines = [*markdown(table), "", *_footnotes(rows, texts, sets)]
    if (notes := Path(exp, "notes.md")).is_file():
        lines += ["", read_bytes(notes).decode(errors="replace").strip()]
    write_lines(Path(exp, "RESULTS.md"), lines)
    return "\n".join(lines)


def markdown(table: list[list[str]]) -> list[str]:
    """Rows under a header, padded so that they also read well in a terminal."""
    table = [[re.sub(r"([|<])", r"\\\1", cell) for cell in row] for row in table]
    widths = [max(map(len, column)) for column in zip(*table)]
    rows = [table[0], ["-" * width for width in widths], *table[1:]]
    return ["| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows]


def _p_value(p: float | None) -> str:
    return "" if p is None else f"{p:.3f}" if p >= 0.001 else "under 0.001"


def _dev_first(name: str) -> tuple[bool, str]:
    return not name.startswith(("dev", "valid")), name


def _footnotes(rows: list[Row], texts: list[str], sets: list[str]) -> list[str]:
    notes = ["- WER is in percent, with its 95% bootstrap interval."] if sets else []
    if any(row.p_values for row in rows):
        notes.append("- p is from a paired test against the first pass.")
    if any(text.endswith("_carried") for text in texts):
        notes.append("- Sentences are scored one by one, except where the state is carried.")
    if tuning := [name for name in sets if any(name == row.tuned_on for row in rows)]:
        notes.append(
            f"- WER {', '.join(tuning)} is measured on the set that the weights were tuned on."
        )
    for text in (text for text in texts if not text.endswith("_carried")):
        rules: dict[str, list[str]] = {}
        for row in rows:
            if text in row.perplexities:
                rules.setdefault(row.perplexities[text][1], []).append(row.name)
        for rule, names in rules.items():
            whose = f" of {', '.join(names)}" if len(rules) > 1 else ""
            notes.append(f"- PPL {text}{whose}: {rule}.")
    return notes
