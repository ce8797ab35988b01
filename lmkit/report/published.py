"""A paper's figures: a CSV file of models by the table's columns, with its source in the corner."""

import csv
from dataclasses import dataclass, field
from pathlib import Path

from lmkit.errors import InputError
from lmkit.files import read_lines


@dataclass(frozen=True)
class Published:
    source: str = ""
    columns: dict[str, dict[str, str]] = field(default_factory=dict)  # by heading, then model

    @classmethod
    def read(cls, path: Path, measured: list[str]) -> "Published":
        """A combination takes the name of the `measured` one that has the same parts."""
        lines = dict(read_lines(path)) if path.is_file() else {}
        if not lines:
            return cls()
        names = {frozenset(name.split("+")): name for name in measured}
        header, *rows = (
            [c.strip() for c in next(csv.reader([x.decode()]))] for x in lines.values()
        )
        for number, row in zip(list(lines)[1:], rows):
            if len(row) != len(header):
                raise InputError(
                    f"{path}:{number}: expected {len(header)} cells, as in the header."
                )
            row[0] = names.get(frozenset(row[0].split("+")), row[0])
        columns = {name: {row[0]: row[i] for row in rows} for i, name in enumerate(header) if i}
        return cls(header[0], columns)

    @property
    def models(self) -> list[str]:
        return list(next(iter(self.columns.values()), {}))
