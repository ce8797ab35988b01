"""A table, given as a header and rows, as Markdown, CSV and LaTeX."""

import csv
import io
import re

Cells = list[list[str]]

_WITH_INTERVAL = re.compile(r"(\S+) \((\S+) to (\S+)\)")
_LATEX = {
    **{char: f"\\{char}" for char in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{">=": r"$\geq$", "<": "$<$", ">": "$>$", "|": "$|$", "[": "{[}", "*": "{*}"},
}


def markdown(table: Cells) -> list[str]:
    """Padded, so that it also reads well in a terminal."""
    table = [[re.sub(r"([|<])", r"\\\1", cell) for cell in row] for row in table]
    widths = [max(map(len, column)) for column in zip(*table)]
    rows = [table[0], ["-" * width for width in widths], *table[1:]]
    return ["| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows]


def spreadsheet(table: Cells) -> list[str]:
    """The ends of an interval get columns of their own. No cell can be taken for a formula."""
    columns = []
    for heading, *cells in zip(*table):
        found = list(map(_WITH_INTERVAL.fullmatch, cells))
        columns.append([heading, *(m[1] if m else cell for m, cell in zip(found, cells))])
        for end, group in (("low", 2), ("high", 3)) * any(found):
            columns.append([f"{heading} {end}", *(m[group] if m else "" for m in found)])
    rows = ([re.sub(r"^(?=[-=+@\t\r])", "'", cell) for cell in row] for row in zip(*columns))
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(rows)
    return [text.getvalue().removesuffix("\n")]


def latex(table: Cells) -> list[str]:
    """A tabular that needs no package."""
    special = re.compile("|".join(map(re.escape, _LATEX)))
    header, *rows = (
        " & ".join(special.sub(lambda m: _LATEX[m[0]], cell) for cell in row) + r" \\"
        for row in table
    )
    opening = rf"\begin{{tabular}}{{l{'r' * (len(table[0]) - 1)}}}"
    return [opening, r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}"]
