"""One Kaldi lattice in text form, with word ids or words."""

import numpy as np

from lmkit.arrays import Bytes, Floats, Ints, Ragged, offsets_of
from lmkit.compiled import kernel
from lmkit.errors import InputError
from lmkit.hyps.features import ACOUSTIC, GRAPH, Scores
from lmkit.hyps.lattice import Graph
from lmkit.hyps.search import FINAL
from lmkit.hyps.timing import Timing
from lmkit.text.digits import numbers, put_real, put_whole
from lmkit.text.lexicon import intern
from lmkit.text.spans import Fields

_TAB, _COMMA, _JOINER = b"\t,_"


def parse(fields: Fields, frame: float, path: object) -> tuple[Graph, bool, list[str]]:
    """The lattice, whether it is compact, and the labels that its `word` indexes."""
    data, first, sizes = fields.data, fields.offsets[:-1], np.diff(fields.offsets)
    commas, cost_spans, ids, id_counts = _weights(data, fields.at(first + sizes - 1), sizes)
    columns = sizes - (commas > 0)
    is_arc, is_plain = columns > 2, (columns == 4) & (commas < 2)
    costs = np.where(commas[:, None] > 0, numbers(data, cost_spans).reshape(-1, 2), 0.0)
    ends = np.zeros((3, len(first)))  # source, destination, transition id
    for column, present in enumerate((columns > 0, is_arc, is_plain)):
        ends[column, present] = numbers(data, fields.at(first[present] + column))
    good = np.isin(columns, (1, 3, 4)) & (commas < 3) & ~np.isnan(costs).any(axis=1)
    good &= ((ends >= 0) & (ends < 2**31) & (ends == ends.round())).all(axis=0)
    finals = np.flatnonzero(~is_arc)
    good[np.delete(finals, np.unique(ends[0, finals], return_index=True)[1])] = False
    if not good.all():
        bad = int(good.argmin())
        raise InputError(
            f"{path}:{fields.numbers[bad]}: expected an arc or a new final state of a Kaldi "
            f"lattice, found '{fields.line(bad)[:80]}'. An empty line must end each lattice."
        )
    word = np.zeros(len(first), np.int32)
    word[is_arc], labels = intern(data, fields.at((first + columns - 1)[is_arc]))
    src, dst = np.unique(ends[:2], return_inverse=True)[1].reshape(2, -1)
    if is_plain.any():
        ids, id_counts = ends[2, ends[2] > 0].astype(np.int32), (ends[2] > 0).astype(np.int64)
    dst = np.where(is_arc, dst, FINAL)
    keep = np.flatnonzero(costs[:, 0] != np.inf)
    scores: Scores = {GRAPH: -costs[keep, 0], ACOUSTIC: -costs[keep, 1]}
    timing = Timing.of_transitions(Ragged(ids, offsets_of(id_counts)).take(keep), frame)
    graph = Graph(src[0] if len(src) else -1, src[keep], dst[keep], word[keep], scores, timing)
    return graph, not is_plain.any(), labels


def serialize(graph: Graph, compact: bool) -> bytes:
    """`graph` is sorted by source state; unless `compact`, it has at most one id an arc."""
    ids = graph.timing.transitions
    assert ids is not None
    costs = (0 - np.column_stack([graph.scores[GRAPH], graph.scores[ACOUSTIC]])).astype(np.float32)
    arcs = np.column_stack([graph.src, graph.dst, graph.word]).astype(np.int32)
    return _lines(arcs, np.nan_to_num(costs), ids.values, ids.offsets, compact).tobytes()


@kernel
def _lines(arcs: Ints, costs: Floats, ids: Ints, offsets: Ints, compact: bool) -> Bytes:
    """Each number is written with the character that follows it."""
    out, at = np.full(2 + 100 * len(arcs) + 12 * len(ids), ord("\n"), np.uint8), 1
    for arc in range(len(arcs)):
        lo, hi = offsets[arc], offsets[arc + 1]
        at = put_whole(out, at, arcs[arc, 0], _TAB)
        if arcs[arc, 1] != FINAL:
            at = put_whole(out, at, arcs[arc, 1], _TAB)
            if not compact:
                at = put_whole(out, at, ids[lo] if hi > lo else 0, _TAB)
            at = put_whole(out, at, arcs[arc, 2], _TAB)
        at = put_real(out, put_real(out, at, costs[arc, 0], _COMMA), costs[arc, 1], _COMMA)
        if compact:
            for i in range(lo, hi):
                at = put_whole(out, at, ids[i], _JOINER)
            at += hi == lo  # the comma stays
        out[at - 1] = ord("\n")
    return out[: at + 1]


@kernel
def _weights(data: Bytes, spans: Ints, sizes: Ints) -> tuple[Ints, Ints, Ints, Ints]:
    """Take apart each line's last field, if it is `graph,acoustic[,id_id_...]`.

    Returns its commas (3 for bad ids), the spans of its two costs, the ids, and their number.
    """
    commas, costs = np.zeros(len(spans), np.int64), np.zeros((2 * len(spans), 2), np.int32)
    ids, counts, n = np.zeros(len(data) // 2 + 1, np.int32), np.zeros(len(spans), np.int64), 0
    for line in range(len(spans)):
        at, end = spans[line, 0], spans[line, 1]
        if sizes[line] in (1, 3):  # a state or a word
            continue
        for cost in range(2 * line, 2 * line + 2):
            costs[cost, 0] = at
            while at < end and data[at] != ord(","):
                at += 1
            costs[cost, 1] = at
            commas[line] += at < end
            at += 1
        for i in range(at, end):
            if ord("0") <= data[i] <= ord("9"):
                ids[n] = 10 * ids[n] + (data[i] - ord("0"))
                if i + 1 == end or data[i + 1] == ord("_"):
                    n, counts[line] = n + 1, counts[line] + 1
            elif data[i] != ord("_"):
                commas[line] = 3
    return commas, costs, ids[:n], counts
