"""Kaldi lattices in text form, with word ids or words."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lmkit.arrays import Bools, Bytes, Floats, Ints, Ragged, offsets_of, owners
from lmkit.compiled import inline, kernel
from lmkit.errors import InputError
from lmkit.files import count_lines
from lmkit.hyps.features import ACOUSTIC, GRAPH, Scores
from lmkit.hyps.kaldi_records import TEXT, Arcs, Record, Unfinished
from lmkit.hyps.lattice import Graphs, named
from lmkit.hyps.search import FINAL, NOWHERE
from lmkit.hyps.timing import Timing
from lmkit.scorers import END
from lmkit.text.digits import number, put_real, put_whole
from lmkit.text.lexicon import intern
from lmkit.text.spans import Fields, find_byte

_TAB, _COMMA, _JOINER = b"\t,_"
_END_OF_KEY = re.compile(rb"[ \t\r]*(\n|\Z)")
_BLANK_LINE = re.compile(rb"\n[ \t\r]*\n")


def scan(data: bytes, at: int, path: Path, utt: str, line: int) -> tuple[Record, int]:
    """The lattice whose key ends at `at`, and where it ends."""
    if not _END_OF_KEY.match(data, at):
        raise InputError(
            f"{path}:{line}: expected an utterance id with no spaces, alone on its line, "
            "as a Kaldi lattice begins. docs/formats.md lists the formats that lmkit reads."
        )
    if not (end := _BLANK_LINE.search(data, at)):
        raise Unfinished(
            f"{named(path, utt)} is cut off: no empty line ends it. "
            "Copy the archive again or, if it is whole, add that line."
        )
    content = memoryview(data)[at : end.end()]
    return Record(path, utt, line, TEXT, content, count_lines(content)), end.end()


def parse(records: Sequence[Record], frame: float) -> tuple[Graphs, bool, list[str]]:
    """The lattices, whether they are compact, and the labels that their `word` indexes, or -1."""
    fields = Fields.of(b"".join(record.content for record in records), 0)
    lines = offsets_of([record.arcs for record in records])
    offsets = np.searchsorted(fields.numbers, lines)
    good, plain, (src, dst, label, frames), (graph, acoustic), ids = _arcs(
        fields.data, fields.spans, fields.offsets
    )
    owner, finals = owners(offsets), np.flatnonzero(dst == FINAL)
    states = (owner[finals].astype(np.int64) << 32) + src[finals]
    good[np.delete(finals, np.unique(states, return_index=True)[1])] = False
    if not good.all():
        bad = int(good.argmin())
        record, line = records[owner[bad]], fields.numbers[bad] - lines[owner[bad]]
        raise InputError(
            f"{record.path}:{record.line + line}: expected an arc or a new final state of a Kaldi "
            f"lattice, found '{fields.line(bad)[:80]}'. An empty line must end each lattice."
        )
    word = np.full(len(src), -1, np.int32)
    word[dst != FINAL], labels = intern(fields.data, fields.at(label[dst != FINAL]))
    start = np.where(np.diff(offsets), np.append(src, -1)[offsets[:-1]], -1)
    scores: Scores = {GRAPH: -graph, ACOUSTIC: -acoustic}
    src = np.where(graph == np.inf, NOWHERE, src)
    timing = Timing.of_transitions(Ragged(ids, offsets_of(frames)), frame)
    return Graphs(start, offsets, src, dst, word, scores, timing), not plain, labels


def serialize(arcs: Arcs, first: int, end: int, compact: bool) -> bytes:
    """The lattice of the states `first .. end`. Unless `compact`, an arc has at most one id."""
    return _lines(first, end, compact, *arcs).tobytes()


@kernel
def _lines(
    first: int, end: int, compact: bool,
    offsets: Ints, dst: Ints, word: Ints, costs: Floats, id_spans: Ints, ids: Ints,
) -> Bytes:  # fmt: skip
    """Each number is written with the character that follows it."""
    size = 2
    for arc in range(offsets[first], offsets[end]):
        size += 100 + 12 * (id_spans[arc, 1] - id_spans[arc, 0])
    out, at = np.empty(size, np.uint8), 1
    for state in range(first, end):
        for arc in range(offsets[state], offsets[state + 1]):
            lo, hi = id_spans[arc, 0], id_spans[arc, 1]
            at = put_whole(out, at, state - first, _TAB)
            if word[arc] != END:
                at = put_whole(out, at, dst[arc] - first, _TAB)
                if not compact:
                    at = put_whole(out, at, ids[lo] if hi > lo else 0, _TAB)
                at = put_whole(out, at, word[arc], _TAB)
            at = put_real(out, put_real(out, at, costs[arc, 0], _COMMA), costs[arc, 1], _COMMA)
            if compact:
                for i in range(lo, hi):
                    at = put_whole(out, at, ids[i], _JOINER)
                at += hi == lo  # the comma stays
            out[at - 1] = ord("\n")
    out[0] = out[at] = ord("\n")
    return out[: at + 1]


@inline
def _whole(data: Bytes, spans: Ints, field: int) -> int:
    """-2 if it is no state or transition id."""
    value = number(data, spans[field, 0], spans[field, 1])
    return int(value) if 0 <= value < 2**31 and value == int(value) else -2


@kernel
def _arcs(data: Bytes, spans: Ints, offsets: Ints) -> tuple[Bools, bool, Ints, Floats, Ints]:
    """Lines are `source [destination [id] word] [graph,acoustic[,id_id_...]]`.

    Returns which are so; whether any has the lone id; by line, its source, its destination, its
    word's field and its number of ids; its two costs; and the ids.
    """
    size, plain, used = len(offsets) - 1, False, 0
    good, cells, costs = np.ones(size, np.bool_), np.empty((4, size), np.int32), np.zeros((2, size))
    ids = np.empty(len(data) // 2 + 1, np.int32)
    for line in range(size):
        first, columns, before = offsets[line], offsets[line + 1] - offsets[line], used
        at, end = spans[first + columns - 1, 0], spans[first + columns - 1, 1]
        comma = second = end if columns in (1, 3) else find_byte(data, at, end, _COMMA)
        if comma < end:
            columns, second = columns - 1, find_byte(data, comma + 1, end, _COMMA)
            costs[0, line], costs[1, line] = (
                number(data, at, comma),
                number(data, comma + 1, second),
            )
        value, fine = 0, columns in (1, 3, 4)
        for i in range(second + 1, end):
            byte = data[np.uint64(i)]
            if ord("0") <= byte <= ord("9"):
                value = 10 * value + (byte - ord("0"))
                if i + 1 == end or data[np.uint64(i + 1)] == _JOINER:
                    ids[np.uint64(used)], used, value = value, used + 1, 0
            else:
                fine &= byte == _JOINER
        if columns == 4 and second == end:
            ids[used], plain = _whole(data, spans, first + 2), True
            fine, used = ids[used] >= 0, used + (ids[used] > 0)
        src, dst = _whole(data, spans, first), FINAL
        dst = _whole(data, spans, first + 1) if columns > 2 else dst
        cells[0, line], cells[1, line] = src, dst
        cells[2, line], cells[3, line] = first + columns - 1, used - before
        fine &= not (np.isnan(costs[0, line]) or np.isnan(costs[1, line]))
        good[line] = fine and min(src, dst) >= FINAL
    return good, plain, cells, costs, ids[:used]
