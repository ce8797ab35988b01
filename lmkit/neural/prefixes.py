"""Walking the tree of some sentences' prefixes, so that a network runs once for each."""

from collections.abc import Callable

import numpy as np

from lmkit.arrays import Floats, Ints, Ragged


def by_prefix(
    rows: Ragged,
    start: int,
    end: int,
    read: Callable[[Ints, Ints], None],
    score: Callable[[Ints, Ints], Floats],
) -> Floats:
    """The score of each word and sentence end.

    Both functions take places among the prefixes of one length, and a word for each place. `read`
    makes those the next prefixes, beginning from the empty one. `score` gives the words' scores.
    """
    tokens = rows.ended(end).values.astype(np.int64)
    scores, at = np.empty(len(tokens)), rows.token_offsets[:-1]
    prefix = np.zeros(len(rows), np.int64)  # of each unfinished sentence
    parents, words = prefix[:1], prefix[:1] + start
    while len(at):
        read(parents, words)
        edges, edge = np.unique((prefix << 32) + tokens[at], return_inverse=True)
        parents, words = edges >> 32, edges & 0xFFFFFFFF
        scores[at] = score(parents, words)[edge]
        onward, going = words != end, tokens[at] != end
        parents, words = parents[onward], words[onward]
        at, prefix = at[going] + 1, (np.cumsum(onward) - 1)[edge[going]]
    return scores
