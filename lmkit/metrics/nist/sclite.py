"""Aligning transcripts that have alternatives, at sclite's costs and with its choice among ties."""

from collections.abc import Sequence
from itertools import chain, pairwise

import numpy as np

from lmkit.arrays import Bytes, Floats, Ints, offsets_of
from lmkit.compiled import inline, kernel
from lmkit.metrics.alignment import Alignment
from lmkit.metrics.nist.markup import CLOSE, NOTHING, OPEN, OR, is_optional
from lmkit.text.vocabulary import WordIndex

MAX_CELLS = 1 << 30  # a pair's tokens multiplied; each takes a byte

_OPEN, _OR, _CLOSE, _NOTHING = range(4)  # token ids; words follow
# How much of a word a token must match. To sclite, `(-ing)` is a fragment only against another.
_WHOLE, _WEAK_SUFFIX, _SUFFIX, _PREFIX = range(4)
# sclite adds in single precision, and the rounding of the smallest cost decides some ties.
_SUBSTITUTE, _SKIP, _SKIP_OPTIONAL, _SKIP_NOTHING = np.array([4, 3, 2, 0.001], np.float32)
_C, _S, _D, _I = b"CSDI"


def align(
    refs: Sequence[Sequence[str]], hyps: Sequence[Sequence[str]], lenient: bool
) -> list[Alignment]:
    """Align each pair. If `lenient`, `(word)` may be left out and `wor-` matches `word`."""
    index = WordIndex({OPEN: _OPEN, OR: _OR, CLOSE: _CLOSE, NOTHING: _NOTHING})
    rows = list(chain.from_iterable(zip(refs, hyps)))
    tokens = index.ids(chain.from_iterable(rows))
    optional = [lenient and is_optional(word) for word in index]
    skip = np.where(optional, _SKIP_OPTIONAL, _SKIP)
    skip[_NOTHING] = _SKIP_NOTHING
    stems = [word[1:-1] if strip else word for word, strip in zip(index, optional)]
    parts = np.array([_part(*forms) if lenient else _WHOLE for forms in zip(index, stems)])
    spelled = [stem.encode() for stem in stems]
    letters = np.frombuffer(b"".join(spelled), np.uint8), offsets_of(list(map(len, spelled)))
    steps, ends = _align(
        tokens, offsets_of(list(map(len, rows))), skip, WordIndex().ids(stems), parts, *letters
    )
    words = np.array([*index, ""], object)  # a missing word is -1
    ops = steps[:, 0].astype(np.uint8).tobytes().decode()
    ref, hyp = words[steps[:, 1]].tolist(), words[steps[:, 2]].tolist()
    return [Alignment(ops[a:b], ref[a:b], hyp[a:b]) for a, b in pairwise(ends.tolist())]


def _part(word: str, stem: str) -> int:
    if len(stem) < 2 or "-" not in (stem[0], stem[-1]):
        return _WHOLE
    if stem[0] != "-":
        return _PREFIX
    return _SUFFIX if "-" in (word[0], stem[-1]) else _WEAK_SUFFIX


@kernel
def _align(
    tokens: Ints, rows: Ints, skip: Floats, stems: Ints, parts: Ints, letters: Bytes, starts: Ints
) -> tuple[Ints, Ints]:
    """Rows alternate between reference and hypothesis.

    Returns steps of (operation, reference token, hypothesis token), and each pair's offset in them.
    """
    steps, ends = np.empty((len(tokens), 3), np.int32), np.zeros(len(rows) // 2 + 1, np.int64)
    count = 0
    for pair in range(len(ends) - 1):
        ref, ref_back, ref_other = _network(tokens[rows[2 * pair] : rows[2 * pair + 1]])
        hyp, hyp_back, hyp_other = _network(tokens[rows[2 * pair + 1] : rows[2 * pair + 2]])
        row = _rows(ref)
        cost = np.zeros((row.max() + 1, len(hyp)), np.float32)
        move = np.zeros((len(ref), len(hyp)), np.uint8)  # at a mark: 1 for the earlier alternative
        for i in range(len(ref)):
            r, own, up, other = ref[i], row[i], row[ref_back[i]], row[ref_other[i]]
            for j in range(len(hyp)):
                h, left = hyp[j], hyp_back[j]
                if i and r <= _CLOSE:
                    move[i, j] = cost[other, j] <= cost[up, j]
                    cost[own, j] = min(cost[other, j], cost[up, j])
                elif j and h <= _CLOSE:
                    move[i, j] = cost[own, hyp_other[j]] <= cost[own, left]
                    cost[own, j] = min(cost[own, hyp_other[j]], cost[own, left])
                elif i or j:
                    best, op = np.float32(np.inf), _C
                    if r > _NOTHING and h > _NOTHING:
                        best = cost[up, left]
                        if stems[r] != stems[h] and not _fits(r, h, parts, letters, starts):
                            best, op = best + _SUBSTITUTE, _S
                    if j and cost[own, left] + skip[h] < best:
                        best, op = cost[own, left] + skip[h], _I
                    if i and cost[up, j] + skip[r] < best:
                        best, op = cost[up, j] + skip[r], _D
                    cost[own, j], move[i, j] = best, op
        i, j = len(ref) - 1, len(hyp) - 1
        while i or j:
            op = move[i, j]
            if i and ref[i] <= _CLOSE:
                i = ref_other[i] if op else ref_back[i]
            elif j and hyp[j] <= _CLOSE:
                j = hyp_other[j] if op else hyp_back[j]
            else:
                r, i = (-1, i) if op == _I else (ref[i], ref_back[i])
                h, j = (-1, j) if op == _D else (hyp[j], hyp_back[j])
                if min(r, h) < 0 and skip[max(r, h)] == _SKIP_OPTIONAL:
                    op = _C
                if max(r, h) != _NOTHING:
                    steps[count, 0], steps[count, 1], steps[count, 2] = op, r, h
                    count += 1
        for k in range((count - ends[pair]) // 2):
            for field in range(3):
                a, b = (ends[pair] + k, field), (count - 1 - k, field)
                steps[a], steps[b] = steps[b], steps[a]
        ends[pair + 1] = count
    return steps[:count], ends


@kernel
def _network(row: Ints) -> tuple[Ints, Ints, Ints]:
    """The tokens after a start mark, and for each position the two that it can be reached from.

    They differ where an alternative ends: the second then stands for all the earlier alternatives.
    """
    tokens, back, other, opens, ors = np.zeros((5, len(row) + 1), np.int64)
    depth = 0
    for at in range(1, len(tokens)):
        tokens[at] = row[at - 1]
        back[at] = other[at] = opens[depth] if tokens[at - 1] == _OR else at - 1
        if tokens[at] == _OPEN:
            depth += 1
            opens[depth], ors[depth] = at, 0
        elif tokens[at] <= _CLOSE:
            other[at] = ors[depth] if ors[depth] else back[at]
            ors[depth] = at
            depth -= tokens[at] == _CLOSE
    return tokens, back, other


@kernel
def _rows(ref: Ints) -> Ints:
    """Where each position keeps its costs. Only those of the marks of open sets are needed long."""
    row, depth = np.arange(len(ref)) & 1, 0
    for at in range(1, len(ref)):
        depth += (ref[at] == _OPEN) - (ref[at] == _CLOSE)
        if ref[at] < _CLOSE:
            row[at] = 2 * depth + (ref[at] == _OR)
    return row


@inline
def _fits(r: int, h: int, parts: Ints, letters: Bytes, starts: Ints) -> bool:
    """Whether one token is a fragment of the other. Of two fragments, the reference's decides."""
    fragment, word = (r, h) if parts[r] != _WHOLE else (h, r)
    size = starts[fragment + 1] - starts[fragment] - 1
    fits = max(parts[r], parts[h]) > _WEAK_SUFFIX and size <= starts[word + 1] - starts[word]
    if fits:
        own = starts[fragment] + (parts[fragment] != _PREFIX)
        theirs = starts[word + 1] - size if parts[fragment] != _PREFIX else starts[word]
        for k in range(size):
            fits &= letters[own + k] == letters[theirs + k]
    return fits
