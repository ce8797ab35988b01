"""One Kaldi lattice in binary form: an OpenFst vector FST, read as a stream of 32-bit cells."""

import struct

import numpy as np

from lmkit.arrays import Ints, Ragged, offsets_of, ranges
from lmkit.compiled import kernel
from lmkit.errors import InputError
from lmkit.hyps.features import ACOUSTIC, GRAPH, Scores
from lmkit.hyps.lattice import Graph
from lmkit.hyps.openfst import Header
from lmkit.hyps.search import FINAL
from lmkit.hyps.timing import Timing

# Arc type: whether it is compact, and the cells that a cost takes.
_ARC_TYPES = {
    b"compactlattice44": (True, 1),
    b"compactlattice84": (True, 2),
    b"lattice4": (False, 1),
    b"lattice8": (False, 2),
}
_INFINITY = int(np.float32(np.inf).view(np.int32))


def parse(data: bytes, at: int, frame: float, where: str) -> tuple[Graph, bool, int]:
    """The lattice at `at`, whether it is compact, and where it ends."""
    damaged = InputError(f"{where} is cut off or damaged. Copy the archive or decode again.")
    try:
        header, at = Header.unpack(data, at)
    except struct.error:
        raise damaged from None
    if header.kind != b"vector" or header.arc_type not in _ARC_TYPES or header.flags:
        found = (header.kind + b" " + header.arc_type)[:40].decode(errors="replace")
        raise InputError(
            f"{where} is a '{found}' FST, not a Kaldi lattice. Try lattice-copy on it."
        )
    compact, width = _ARC_TYPES[header.arc_type]
    cells = np.frombuffer(data, "<i4", (len(data) - at) // 4, at)
    if not -1 <= header.start < header.states <= len(cells):
        raise damaged
    size, count = _walk(cells, header.states, compact, width, np.empty((0, 6), np.int64))
    if size < 0:
        raise damaged
    rows = np.empty((count, 6), np.int64)
    _walk(cells, header.states, compact, width, rows)
    costs = cells[rows[:, 3:4] + np.arange(2 * width)].view(f"<f{4 * width}")
    possible = costs[:, 0] != np.inf  # other states are not final
    src, dst, word, _, ids_at, lengths = rows[possible].T
    ids = Ragged(cells[ranges(ids_at, lengths)], offsets_of(lengths))
    scores: Scores = {GRAPH: -costs[possible, 0], ACOUSTIC: -costs[possible, 1]}
    graph = Graph(header.start, src, dst, word, scores, Timing.of_transitions(ids, frame))
    return graph, compact, at + 4 * size


def serialize(graph: Graph, compact: bool) -> bytes:
    """`graph` is sorted by source state; unless `compact`, it has at most one id an arc."""
    states = int(graph.src.max(initial=-1)) + 1
    arc_type = b"compactlattice44" if compact else b"lattice4"
    header = Header(b"vector", arc_type, 2, 0, 3, graph.start, states, 0)
    costs = (0 - np.column_stack([graph.scores[GRAPH], graph.scores[ACOUSTIC]])).astype(np.float32)
    arcs = np.column_stack([graph.dst, graph.word, costs.view(np.int32)]).astype(np.int32)
    ids = graph.timing.transitions
    assert ids is not None
    offsets = np.searchsorted(graph.src, np.arange(states + 1))
    return header.pack() + _cells(offsets, arcs, ids.values, ids.offsets, compact).tobytes()


@kernel
def _walk(cells: Ints, states: int, compact: bool, width: int, rows: Ints) -> tuple[int, int]:
    """The cells that the states take (-1 if they do not fit), and their arcs and final weights.

    Fills `rows`, unless it is empty, with source, destination, word, where the costs are, where
    the transition ids are, and their number.
    """
    at = count = 0
    for state in range(states):
        arcs, i = 0, -1  # the final weight comes first
        while i < arcs:
            costs = at if i < 0 else at + 2
            end = costs + 2 * width + compact
            if end >= len(cells):
                return -1, 0
            if compact:
                ids_at, ids = end, cells[end - 1]
                end += ids
            else:
                ids_at, ids = at, 1 if i >= 0 and cells[at] != 0 else 0
            if ids < 0 or end + (i < 0) >= len(cells):
                return -1, 0
            if i < 0:
                word, dst, arcs, at = 0, FINAL, cells[end], end + 2
            else:
                word, dst, at = cells[at + 1], cells[end], end + 1
            if arcs < 0 or (i >= 0 and not 0 <= dst < states):
                return -1, 0
            if len(rows):
                row = rows[count]
                row[0], row[1], row[2], row[3], row[4], row[5] = (
                    state,
                    dst,
                    word,
                    costs,
                    ids_at,
                    ids,
                )
            count, i = count + 1, i + 1
    return at, count


@kernel
def _cells(offsets: Ints, arcs: Ints, ids: Ints, id_offsets: Ints, compact: bool) -> Ints:
    out, at = np.zeros(5 * len(offsets) + 6 * len(arcs) + len(ids), np.int32), 0
    for state in range(len(offsets) - 1):
        lo, hi, final = offsets[state], offsets[state + 1], -1
        for arc in range(lo, hi):
            final = arc if arcs[arc, 0] == FINAL else final
        if final >= 0:
            at = _put_weight(out, at, arcs, final, ids, id_offsets, compact)
        else:
            out[at] = out[at + 1] = _INFINITY
            at += 2 + compact
        out[at] = hi - lo - (final >= 0)
        at += 2
        for arc in range(lo, hi):
            if arc != final:
                out[at] = out[at + 1] = arcs[arc, 1]
                if not compact:
                    out[at] = ids[id_offsets[arc]] if id_offsets[arc + 1] > id_offsets[arc] else 0
                at = _put_weight(out, at + 2, arcs, arc, ids, id_offsets, compact)
                out[at] = arcs[arc, 0]
                at += 1
    return out[:at]


@kernel
def _put_weight(
    out: Ints, at: int, arcs: Ints, arc: int, ids: Ints, id_offsets: Ints, compact: bool
) -> int:
    out[at], out[at + 1] = arcs[arc, 2], arcs[arc, 3]
    if not compact:
        return at + 2
    out[at + 2] = id_offsets[arc + 1] - id_offsets[arc]
    for i in range(out[at + 2]):
        out[at + 3 + i] = ids[id_offsets[arc] + i]
    return at + 3 + out[at + 2]
