"""One Kaldi lattice in text form, with word ids or words."""

import numpy as np

from lmkit.arrays import Bytes, Ints, Ragged, offsets_of
from lmkit.compiled import kernel
from lmkit.errors import InputError
from lmkit.hyps.features import ACOUSTIC, GRAPH, Scores
from lmkit.hyps.lattice import Graph
from lmkit.hyps.search import FINAL
from lmkit.hyps.timing import Timing
from lmkit.text.spans import Fields, intern, numbers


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
    assert graph.timing.transitions is not None
    costs = ((0 - graph.scores[name]).astype(np.float32).tolist() for name in (GRAPH, ACOUSTIC))
    arcs = (graph.src.tolist(), graph.dst.tolist(), graph.word.tolist())
    lines = [""]
    for src, dst, word, g, a, ids in zip(*arcs, *costs, graph.timing.transitions.tolist()):
        weight = f"{g:.8g},{a:.8g}"
        if compact:
            arc, weight = f"{dst}\t{word}\t", f"{weight},{'_'.join(map(str, ids))}"
        else:
            arc = f"{dst}\t{ids[0] if ids else 0}\t{word}\t"
        lines.append(f"{src}\t{'' if dst == FINAL else arc}{weight}")
    return "\n".join([*lines, "\n"]).encode()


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
