"""Kaldi lattices in binary form: OpenFst vector FSTs, read as a stream of 32-bit cells."""

import struct
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lmkit.arrays import Floats, Ints, Ragged, offsets_of
from lmkit.compiled import inline, kernel
from lmkit.errors import InputError
from lmkit.hyps.features import ACOUSTIC, GRAPH, Scores
from lmkit.hyps.kaldi_records import Arcs, Record, Unfinished
from lmkit.hyps.lattice import Graphs, named
from lmkit.hyps.openfst import Header
from lmkit.hyps.search import FINAL, NOWHERE
from lmkit.hyps.timing import Timing
from lmkit.scorers import END

# Arc type: whether it is compact, and the cells that a cost takes.
_ARC_TYPES = {
    b"compactlattice44": (True, 1),
    b"compactlattice84": (True, 2),
    b"lattice4": (False, 1),
    b"lattice8": (False, 2),
}
_INFINITY = int(np.float32(np.inf).view(np.int32))
_LONGEST_HEADER = 1000  # bytes
_SHORT, _DAMAGED = -1, -2  # in place of a number of cells
_NO_ROWS, _NO_IDS = np.empty((0, 0), np.int32), np.empty(0, np.int32)
_REMEDY = "is cut off or damaged. Copy the archive or decode again."


def scan(data: bytes, at: int, path: Path, utt: str) -> tuple[Record, int]:
    """The lattice at `at`, and where it ends."""
    size = _SHORT if len(data) - at < _LONGEST_HEADER else _DAMAGED
    try:
        header, at = Header.unpack(data, at)
    except struct.error:
        pass
    else:
        if header.kind != b"vector" or header.arc_type not in _ARC_TYPES or header.flags:
            found = (header.kind + b" " + header.arc_type)[:40].decode(errors="replace")
            raise InputError(
                f"{named(path, utt)} is a '{found}' FST, not a Kaldi lattice. "
                "Try lattice-copy on it."
            )
        if -1 <= header.start < header.states < 2**31:
            cells = np.frombuffer(data, "<i4", (len(data) - at) // 4, at)
            form = _ARC_TYPES[header.arc_type]
            size, arcs, _ = _walk(cells, header.states, *form, _NO_ROWS, _NO_IDS)
    if size < 0:
        raise (Unfinished if size == _SHORT else InputError)(f"{named(path, utt)} {_REMEDY}")
    content = memoryview(data)[at : at + 4 * size]
    record = Record(path, utt, 0, header.arc_type, content, arcs, header.start, header.states)
    return record, at + 4 * size


def parse(records: Sequence[Record], frame: float) -> tuple[Graphs, bool]:
    """Lattices of one arc type, and whether that is compact."""
    compact, width = _ARC_TYPES[records[0].kind]
    cells = np.frombuffer(b"".join(record.content for record in records), "<i4")
    start, states, arcs = np.array([(r.start, r.states, r.arcs) for r in records]).T
    rows, ids = _rows(cells, states.copy(), arcs.sum(), compact, width)
    src, dst, word, lengths = rows[:, :4].T
    graph, acoustic = rows[:, 4:].view(f"<f{4 * width}").T
    scores: Scores = {GRAPH: -graph, ACOUSTIC: -acoustic}
    src = np.where(graph == np.inf, NOWHERE, src)  # as for the states that are not final
    timing = Timing.of_transitions(Ragged(ids, offsets_of(lengths)), frame)
    return Graphs(start, offsets_of(arcs), src, dst.copy(), word.copy(), scores, timing), compact


def serialize(arcs: Arcs, first: int, end: int, compact: bool) -> bytes:
    """The lattice of the states `first .. end`. Unless `compact`, an arc has at most one id."""
    arc_type = b"compactlattice44" if compact else b"lattice4"
    header = Header(b"vector", arc_type, 2, 0, 3, 0 if first < end else -1, end - first, 0)
    return header.pack() + _cells(first, end, compact, *arcs).data


@kernel
def _rows(cells: Ints, states: Ints, arcs: int, compact: bool, width: int) -> tuple[Ints, Ints]:
    """`_walk` lattices that lie end to end."""
    rows, ids = np.empty((arcs, 4 + 2 * width), np.int32), np.empty(len(cells), np.int32)
    at = row = used = 0
    for own in states:
        size, count, frames = _walk(cells[at:], own, compact, width, rows[row:], ids[used:])
        at, row, used = at + size, row + count, used + frames
    return rows, ids[:used]


@kernel
def _walk(
    cells: Ints, states: int, compact: bool, width: int, rows: Ints, ids: Ints
) -> tuple[int, int, int]:
    """The cells that the states take, their arcs and final weights, and their transition ids.

    Unless `rows` is empty, it gets the source, destination, word, number of ids and costs of each.
    """
    at = count = used = 0
    for state in range(states):
        arcs, i = 0, -1  # the final weight comes first
        while i < arcs:
            costs = at if i < 0 else at + 2
            end = costs + 2 * width + compact
            if end >= len(cells):
                return _SHORT, 0, 0
            if compact:
                ids_at, frames = end, cells[end - 1]
                end += frames
            else:
                ids_at, frames = at, 1 if i >= 0 and cells[at] != 0 else 0
            if frames < 0 or end + (i < 0) >= len(cells):
                return _DAMAGED if frames < 0 else _SHORT, 0, 0
            if i < 0:
                word, dst, arcs, at = 0, FINAL, cells[end], end + 2
            else:
                word, dst, at = cells[at + 1], cells[end], end + 1
            if arcs < 0 or (i >= 0 and not 0 <= dst < states):
                return _DAMAGED, 0, 0
            if len(rows):
                rows[count, 0], rows[count, 1] = state, dst
                rows[count, 2], rows[count, 3] = word, frames
                for k in range(2 * width):
                    rows[count, 4 + k] = cells[costs + k]
                _copy(cells, ids_at, ids, used, frames)
            count, used, i = count + 1, used + frames, i + 1
    return at, count, used


@inline
def _copy(source: Ints, start: int, out: Ints, at: int, size: int) -> None:
    for k in range(size):
        out[np.uint64(at + k)] = source[np.uint64(start + k)]


@kernel
def _cells(
    first: int, end: int, compact: bool,
    offsets: Ints, dst: Ints, word: Ints, costs: Floats, id_spans: Ints, ids: Ints,
) -> Ints:  # fmt: skip
    size, bits = 5 * (end - first), costs.view(np.int32)
    for arc in range(offsets[first], offsets[end]):
        size += 6 + id_spans[arc, 1] - id_spans[arc, 0]
    out, at = np.zeros(size, np.int32), 0
    for state in range(first, end):
        lo, hi, final = offsets[state], offsets[state + 1], -1
        for arc in range(lo, hi):
            final = arc if word[arc] == END else final
        if final >= 0:
            at = _put_weight(out, at, bits, final, id_spans, ids, compact)
        else:
            out[at] = out[at + 1] = _INFINITY
            at += 2 + compact
        out[at] = hi - lo - (final >= 0)
        at += 2
        for arc in range(lo, hi):
            if arc != final:
                out[at] = out[at + 1] = word[arc]
                if not compact:
                    out[at] = ids[id_spans[arc, 0]] if id_spans[arc, 0] < id_spans[arc, 1] else 0
                at = _put_weight(out, at + 2, bits, arc, id_spans, ids, compact)
                out[at] = dst[arc] - first
                at += 1
    return out[:at]


@inline
def _put_weight(
    out: Ints, at: int, bits: Ints, arc: int, id_spans: Ints, ids: Ints, compact: bool
) -> int:
    out[at], out[at + 1] = bits[arc, 0], bits[arc, 1]
    if not compact:
        return at + 2
    out[at + 2] = frames = id_spans[arc, 1] - id_spans[arc, 0]
    _copy(ids, id_spans[arc, 0], out, at + 3, frames)
    return at + 3 + frames
