"""What a transcript may hold beside words: `{ alternatives / @ }`, `(optional)` and `word;tags`."""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate

OPEN, OR, CLOSE = " {", " /", " }"  # no word has a space, so none can be taken for these
NOTHING = "@"

_PIECES = re.compile(r"[{/}]|[^{/}]+")
_BRACES = re.compile(r"[{}]")
_TAGS = re.compile(r"(?<!\\);.*|(?<=.)\*(?=;|$)|\\")


def balanced(text: str) -> bool:
    depths = [0, *accumulate(1 if brace == "{" else -1 for brace in _BRACES.findall(text))]
    return min(depths) == depths[-1] == 0


def parse(words: Sequence[str]) -> Sequence[str]:
    """Words, with `OPEN`, `OR` and `CLOSE` around alternatives. Stray braces stay letters."""
    text = "".join(words)
    return list(_pieces(words)) if "{" in text and balanced(text) else words


def untagged(word: str) -> str:
    return _TAGS.sub("", word) or word


def is_optional(word: str) -> bool:
    return len(word) > 2 and word[0] == "(" and word[-1] == ")"


def required(words: Sequence[str]) -> list[str]:
    """The words that cannot be left out, taking the first of each set of alternatives."""
    kept, later = [], []  # later: whether each open set is past its first alternative
    for word in parse(words):
        if word == OPEN:
            later.append(False)
        elif word == OR:
            later[-1] = True
        elif word == CLOSE:
            later.pop()
        elif not any(later):
            kept.append(untagged(word))
    return [word for word in kept if word != NOTHING and not is_optional(word)]


def _pieces(words: Sequence[str]) -> Iterator[str]:
    depth = 0
    for word in words:
        if not depth and "{" not in word:
            yield word
            continue
        for piece in _PIECES.findall(word):
            depth += (piece == "{") - (piece == "}")
            yield {"{": OPEN, "/": OR if depth else piece, "}": CLOSE}.get(piece, piece)
