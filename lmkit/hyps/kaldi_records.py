"""What Kaldi's binary and text forms share: a lattice in an archive, and arcs to be written."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from lmkit.arrays import Floats, Ints
from lmkit.hyps.features import acoustic_and_graph
from lmkit.hyps.lattice import Lattices

TEXT = b"text"  # in place of an arc type


class Unfinished(Exception):
    """The bytes end before the record does. Its argument says what to do if the file ends too."""


class Record(NamedTuple):
    """A lattice that has been found in an archive, but not yet parsed."""

    path: Path
    utt: str
    line: int  # where it starts, in text
    kind: bytes  # its arc type, or TEXT
    content: memoryview  # after the key and any header
    arcs: int  # with the final weights; in text, the lines
    start: int = 0  # these two are from the header
    states: int = 0


class Arcs(NamedTuple):
    """The arrays of some `Lattices`, with Kaldi's costs."""

    offsets: Ints  # by state
    dst: Ints
    word: Ints
    costs: Floats  # float32: graph and acoustic
    id_spans: Ints  # where in `ids` its transition ids start and end
    ids: Ints

    @classmethod
    def of(cls, lattices: Lattices) -> "Arcs":
        ids, rows = lattices.timing.transitions, lattices.origin
        if ids is None:
            ids, rows = lattices.timing.alignments(rows), np.arange(len(rows))
        acoustic, graph = acoustic_and_graph(lattices.scores, lattices.weights)
        costs = (0 - np.column_stack([graph, acoustic])).astype(np.float32)
        spans = np.column_stack([ids.offsets[rows], ids.offsets[rows + 1]])
        return cls(lattices.arcs, lattices.dst, lattices.word, costs, spans, ids.values)
