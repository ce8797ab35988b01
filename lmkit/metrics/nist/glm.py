"""Global mapping (GLM) rules, which give each word one spelling before it is scored."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from lmkit.errors import InputError
from lmkit.files import PathLike, read_text
from lmkit.metrics.nist.markup import balanced

_SECTION = re.compile(r';;\s+INPUT_DEPENDENT_APPLICATION\s*=\s*"([^"]*)"')
_HEADER = re.compile(r"""\*\s*(\w+)[\s=]*['"]?(\w*)""")
_RULE = re.compile(r"(.*?)=>(?:(.*)/(.*?)__(.*)|(.*))")
_INNER_HYPHEN = re.compile(r"([^( ])-(?=[^) ])")
_PARENTHESES = re.compile(r"\( ([^()]*) \)")
_WORD = re.compile(r"[^ {/}]+")


class Rule(NamedTuple):
    """`source => target / left __ right`"""

    source: str
    target: str
    left: str
    right: str


class Glm:
    """The rules for one kind of input, such as ("ctm", "hyp")."""

    def __init__(self, path: PathLike, kinds: Sequence[str]) -> None:
        self._by_head: dict[str, list[tuple[int, Rule]]] = defaultdict(list)
        for rank, rule in enumerate(_read(path, kinds)):
            self._by_head[rule.source.split()[0]].append((rank, rule))
        self._longest = max(map(len, self._by_head), default=0)
        self._candidates = cache(self._find_candidates)

    def __call__(self, words: Sequence[str]) -> list[str]:
        """Upper-case, apply the rules and split at inner hyphens, as `csrfilt.sh -dh` does."""
        text = f" {' '.join(words)} ".upper().replace("(", "( ").replace(")", " )")
        text = self._substitute(text)
        if "-" in text:
            text = _INNER_HYPHEN.sub(r"\1 ", text)
        if "(" in text or ")" in text:
            text = _PARENTHESES.sub(lambda found: _WORD.sub(r"(\g<0>)", found[1]), text)
            text = text.replace("( ", "(").replace(" )", ")")
        return [word for word in text.split(" ") if word]

    def _substitute(self, text: str) -> str:
        """One pass from left to right, in which the file's first rule that fits wins."""
        parts, done, at = [], 0, 0
        for word in text.split(" "):
            for offset, _, (source, target, left, right) in self._candidates(word):
                start = at + offset
                fits = text.startswith(source + right, start) and text.endswith(left, 0, start)
                if fits and start >= done:
                    parts += [text[done:start], target]
                    done = start + len(source)
            at += len(word) + 1
        return "".join([*parts, text[done:]])

    def _find_candidates(self, word: str) -> list[tuple[int, int, Rule]]:
        """The rules whose first word is part of this one, by where they would start."""
        return sorted(
            (start - rule.source.index(head), rank, rule)
            for start in range(len(word))
            for end in range(start + 1, min(start + self._longest, len(word)) + 1)
            if (head := word[start:end]) in self._by_head
            for rank, rule in self._by_head[head]
        )


def _read(path: PathLike, kinds: Sequence[str]) -> Iterator[Rule]:
    applies, fold = True, True
    for number, line in enumerate(read_text(path).decode().split("\n"), 1):
        if section := _SECTION.match(line):
            applies = any(kind in section[1].lower() for kind in kinds)
        line = line.partition(";;")[0].strip()
        if header := _HEADER.match(line):
            key, true = header[1].lower(), header[2].upper().startswith(("T", "Y"))
            fold = not true if key == "case_sensitive" else fold
            if key == "copy_no_hit" and not true:
                raise InputError(
                    f"{path}:{number}: this would delete all text that no rule matches. "
                    "Set copy_no_hit = 'T'."
                )
        elif line and applies:
            found = _RULE.fullmatch(line.upper() if fold else line)
            fields = (found[1], found[2] or found[5], found[3], found[4]) if found else [""] * 4
            rule = Rule(
                *((field or "").strip().removeprefix("[").removesuffix("]") for field in fields)
            )
            if not rule.source.strip() or not balanced(rule.target):
                raise InputError(
                    f"{path}:{number}: expected a GLM rule, 'A => B' or 'A => B / LEFT __ RIGHT', "
                    "whose braces pair up."
                )
            yield rule
