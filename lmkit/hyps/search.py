"""Compiled graph algorithms on lattices.

State `s` has arcs `arcs[s] .. arcs[s + 1]`, and each leads to a later state `dst[arc]`. A lattice
is the states `starts[i] .. starts[i + 1]`, from its start to its only final state.
"""

import heapq

import numpy as np

from lmkit.arrays import Floats, Ints
from lmkit.compiled import inline, kernel

FINAL = -1  # as a destination in an unsorted graph
NOWHERE = FINAL  # as a source there: the arc cannot be taken
_NO_WORDS = np.uint64(0x9E3779B97F4A7C15)  # where the hash of a word sequence starts


@kernel
def sort_graphs(
    size: int, start: Ints, offsets: Ints, src: Ints, dst: Ints
) -> tuple[Ints, Ints, Ints, Ints, int]:
    """Sort graphs of up to `size` states topologically, dropping whatever is on no complete path.

    Returns the arcs kept, in their new order; `starts`; `arcs`; their new `dst`; and the first
    graph with a cycle, or -1. A graph that is left with nothing gets the one arc `len(src)`.
    """
    head, cursor, stack, finished, number = np.empty((5, size + 1), np.int32)  # last comes FINAL
    after = np.empty(len(src), np.int32)  # with `head`, a list of each state's arcs
    alive, seen = np.empty(size + 1, np.bool_), np.empty(size + 1, np.int8)
    kept, targets = np.empty((2, len(src) + len(start)), np.int32)
    starts, arcs = np.zeros(len(start) + 1, np.int64), np.zeros(len(kept) + len(offsets), np.int64)
    n = 0
    for graph, first in enumerate(start):
        for arc in range(offsets[graph], offsets[graph + 1]):
            head[src[arc]] = head[dst[arc]] = -1
            seen[dst[arc]] = alive[dst[arc]] = False
        head[first], alive[first], alive[FINAL] = -1, False, True
        for arc in range(offsets[graph + 1] - 1, offsets[graph] - 1, -1):
            after[arc], head[src[arc]] = head[src[arc]], arc
        # Depth first. A state is seen once on the way in, and again when all that it leads to is.
        stack[0], cursor[first], seen[first], seen[FINAL] = first, head[first], 1, 2
        top, count = 0 if first >= 0 else -1, 0
        while top >= 0:
            state = stack[top]
            arc = cursor[state]
            if arc < 0:
                finished[count], seen[state] = state, 2
                count, top = count + alive[state], top - 1
            elif seen[dst[arc]] == 0:
                top += 1
                stack[top], cursor[dst[arc]], seen[dst[arc]] = dst[arc], head[dst[arc]], 1
            elif seen[dst[arc]] == 1:
                return kept, starts, arcs, targets, graph
            else:
                alive[state] |= alive[dst[arc]]
                cursor[state] = after[arc]
        number[FINAL] = final = starts[graph] + max(count, 1)
        for i in range(count):
            number[finished[i]] = final - 1 - i
        for i in range(count - 1, -1, -1):
            arc = head[finished[i]]
            while arc >= 0:
                if alive[dst[arc]]:
                    kept[n], targets[n] = arc, number[dst[arc]]
                    n += 1
                arc = after[arc]
            arcs[final - i] = n
        if count == 0:
            kept[n], targets[n] = len(src), final
            n += 1
        arcs[final], arcs[final + 1], starts[graph + 1] = n, n, final + 1
    return kept[:n], starts, arcs[: starts[-1] + 1].copy(), targets[:n], -1


@kernel
def longest_from_start(arcs: Ints, dst: Ints, score: Floats, starts: Ints) -> Floats:
    """The best score of a path to each state."""
    best = np.full(len(arcs) - 1, -np.inf)
    for start in starts[:-1]:
        best[start] = 0.0
    for state in range(len(best)):
        for arc in range(arcs[state], arcs[state + 1]):
            best[dst[arc]] = max(best[dst[arc]], best[state] + score[arc])
    return best


@kernel
def regrets(arcs: Ints, dst: Ints, score: Floats) -> Floats:
    """What taking each arc loses against the best way on from its state: 0 for the best arc."""
    best, regret = np.zeros(len(arcs) - 1), np.empty(len(dst))
    for state in range(len(best) - 1, -1, -1):
        for arc in range(arcs[state], arcs[state + 1]):
            regret[arc] = score[arc] + best[dst[arc]]
            if arc == arcs[state] or regret[arc] > best[state]:
                best[state] = regret[arc]
        for arc in range(arcs[state], arcs[state + 1]):
            regret[arc] = best[state] - regret[arc]
    return regret


@inline
def _next_best(regret: Floats, lo: int, hi: int, last: int) -> int:
    """The arc among `lo .. hi` that ranks just after `last` (the best, for -1), or -1."""
    floor, found = regret[last] if last >= 0 else -1.0, -1
    for arc in range(lo, hi):
        later = regret[arc] > floor or (regret[arc] == floor and arc > last)
        if later and (found < 0 or regret[arc] < regret[found]):
            found = arc
    return found


@inline
def _mix(key: np.uint64, value: int | np.integer) -> np.uint64:
    key = (key + np.uint64(value)) * np.uint64(0xBF58476D1CE4E5B9)
    key = (key ^ (key >> np.uint64(32))) * np.uint64(0x94D049BB133111EB)
    return key ^ (key >> np.uint64(29))


@kernel
def best_paths(
    starts: Ints, arcs: Ints, dst: Ints, word: Ints, regret: Floats, n: int
) -> tuple[Ints, Ints, Ints]:
    """The best path for each of the `n` best distinct word sequences of each lattice.

    Paths are explored in order of regret, and one is abandoned on reaching a state that a better
    path reached with the same words (known by a 64-bit hash). So no determinisation is needed.
    Returns the paths' arcs, where each path's arcs start, and where each lattice's paths start.
    """
    path_arcs, path_starts, list_starts = [np.int32(0) for _ in range(0)], [0], [0]
    for lattice in range(len(starts) - 1):
        start, final = starts[lattice], starts[lattice + 1] - 1
        steps = [(start, _NO_WORDS, 0.0, -1, -1)]  # state, words, loss, arc in, previous step
        visited = {np.uint64(0)}
        detours = [(0.0, 0, _next_best(regret, arcs[start], arcs[start + 1], -1))]
        while detours and len(path_starts) - 1 - list_starts[-1] < n:
            _, step, arc = heapq.heappop(detours)
            while arc >= 0:
                state, words, loss, _, _ = steps[step]
                other = _next_best(regret, arcs[state], arcs[state + 1], arc) if n > 1 else -1
                if other >= 0:
                    heapq.heappush(detours, (loss + regret[other], step, other))
                state, words = (
                    np.int64(dst[arc]),
                    _mix(words, word[arc]) if word[arc] > 0 else words,
                )
                if _mix(words, ~state) in visited:
                    break
                visited.add(_mix(words, ~state))
                steps.append((state, words, loss + regret[arc], arc, step))
                step, arc = len(steps) - 1, _next_best(regret, arcs[state], arcs[state + 1], -1)
            if steps[step][0] == final:
                while step > 0:
                    path_arcs.append(np.int32(steps[step][3]))
                    step = steps[step][4]
                first, last = path_starts[-1], len(path_arcs) - 1
                for i in range((last + 1 - first) // 2):
                    path_arcs[first + i], path_arcs[last - i] = (
                        path_arcs[last - i],
                        path_arcs[first + i],
                    )
                path_starts.append(len(path_arcs))
        list_starts.append(len(path_starts) - 1)
    return np.array(path_arcs, np.int32), np.array(path_starts), np.array(list_starts)
