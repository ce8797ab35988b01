"""Compiled graph algorithms on lattices.

State `s` has arcs `arcs[s] .. arcs[s + 1]`, and each leads to a later state `dst[arc]`. A lattice
is the states `starts[i] .. starts[i + 1]`, from its start to its only final state.
"""

import heapq

import numpy as np

from lmkit.arrays import Floats, Ints
from lmkit.compiled import inline, kernel

FINAL = -1  # as a destination in an unsorted graph
_NO_WORDS = np.uint64(0x9E3779B97F4A7C15)  # where the hash of a word sequence starts


@kernel
def sort_graph(size: int, start: int, src: Ints, dst: Ints) -> tuple[Ints, Ints, Ints, bool]:
    """Sort a graph of `size` states topologically, dropping whatever lies on no complete path.

    Returns the arcs kept, in their new order; `arcs`; their new `dst`; and whether it is acyclic.
    """
    head, after = np.full(size, -1, np.int64), np.empty(len(src), np.int64)  # each state's arcs
    for arc in range(len(src) - 1, -1, -1):
        after[arc], head[src[arc]] = head[src[arc]], arc
    # Depth first. A state is finished after all that it leads to, and is alive if any of them is.
    cursor, alive = head.copy(), np.zeros(size + 1, np.bool_)
    seen = np.zeros(size, np.int8)  # 1 while on the stack, then 2
    stack, finished = np.empty(size, np.int64), np.empty(size, np.int64)
    stack[0], seen[start], alive[FINAL], top, count, acyclic = start, 1, True, 0, 0, True
    while top >= 0:
        state = stack[top]
        arc = cursor[state]
        if arc < 0:
            finished[count], seen[state] = state, 2
            count, top = count + alive[state], top - 1
        elif dst[arc] != FINAL and seen[dst[arc]] == 0:
            top += 1
            stack[top], seen[dst[arc]] = dst[arc], 1
        else:
            acyclic &= dst[arc] == FINAL or seen[dst[arc]] == 2
            alive[state] |= alive[dst[arc]]
            cursor[state] = after[arc]
    number = np.full(size + 1, count, np.int32)
    for i in range(count):
        number[finished[count - 1 - i]] = i
    kept, targets = np.empty(len(src), np.int32), np.empty(len(src), np.int32)
    arcs, n = np.zeros(count + 2, np.int64), 0
    for i in range(count):
        arc = head[finished[count - 1 - i]]
        while arc >= 0:
            if alive[dst[arc]]:
                kept[n], targets[n] = arc, number[dst[arc]]
                n += 1
            arc = after[arc]
        arcs[i + 1] = n
    arcs[count + 1] = n
    return kept[:n], arcs, targets[:n], acyclic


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
