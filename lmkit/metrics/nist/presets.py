"""How each evaluation turns transcripts into the tokens that it aligns."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from lmkit.errors import InputError
from lmkit.files import PathLike
from lmkit.metrics.nist.glm import Glm
from lmkit.metrics.nist.markup import CLOSE, OPEN, OR, is_optional, parse, untagged

Rewrite = Callable[[Sequence[str]], Sequence[str]]

_TAG = r"<.*>|\[.*\]"
_UNSURE = r"<unk>|<hes>|%hesitation|\(\(\)\)"
_HESITATION = "uh|um|eh|mm|hm|ah|huh|ha|er|oof|hee|ach|eee|ew"
_FRAGMENT = r".+-|-.+"
_ACRONYM = re.compile(r"([a-z]\._)*[a-z]\.('?s)?", re.IGNORECASE)
_ASIDE = re.compile(r"<[BE]_ASIDE>|\((?=\([^)])", re.IGNORECASE)  # or one of a doubled "("
_CHARACTER = re.compile(r"[\x00-\x7f]+|.")

# What each preset drops from hypotheses, and what its STM files mark as optional.
_DROPPED = {"hub5": f"{_TAG}|{_UNSURE}|{_HESITATION}|.*-", "babel": f"{_TAG}|{_UNSURE}"}
_OPTIONAL = {"hub5": f"{_UNSURE}|{_HESITATION}|{_FRAGMENT}", "babel": f"{_UNSURE}|{_FRAGMENT}"}
PRESETS = ("nist", *_DROPPED)


@dataclass(frozen=True)
class Rules:
    preset: str | None  # each one has optional words and fragments: sclite's -D and -F
    glm: PathLike | None
    cer: bool
    case_sensitive: bool

    @classmethod
    def choose(
        cls, ref: Path | None, preset: str | None, glm: PathLike | None, cer: bool, case: bool
    ) -> "Rules":
        """The rules that the options ask for. `ref` is the reference's file, if it has one."""
        if preset not in (None, *PRESETS):
            raise InputError(f"There is no preset '{preset}'. Choose from {', '.join(PRESETS)}.")
        if preset == "hub5" and not glm:
            glm = ref.with_name("glm") if ref else None
            if not glm or not glm.is_file():
                raise InputError(
                    "--preset hub5 needs the evaluation's GLM, and there is no file 'glm' beside "
                    "the reference. Pass --glm FILE; eval2000's is reference/en20000405_hub5.glm."
                )
        if glm and case:
            raise InputError("GLM rules ignore letter case. Leave out --case-sensitive.")
        return cls(preset or ("nist" if glm else None), glm, cer, case)

    def rewriter(self, form: str, role: str) -> Rewrite:
        """The clean-up and GLM rules for a 'ref' or 'hyp' in one of the formats."""
        if not self.glm and self.preset not in _DROPPED:
            return list
        # NIST has no rules for 'utt-id words'. It is a recogniser's spelling, as a CTM is.
        kind = "ctm" if form == "text" else form
        glm: Rewrite = Glm(self.glm, (kind, role)) if self.glm else list

        @cache
        def rewrite(word: str) -> Sequence[str]:
            words = self._clean(word, form, role)
            return [new for old in words for new in glm([old])] if kind == "ctm" else words

        def each(words: Sequence[str]) -> list[str]:
            return [new for word in words for new in rewrite(word)]

        return each if kind == "ctm" else lambda words: glm(each(words))

    def tokenizer(self) -> Rewrite:
        split = cache(self._split)
        return lambda words: [token for word in parse(words) for token in split(word)]

    def _clean(self, word: str, form: str, role: str) -> list[str]:
        if self.preset not in _DROPPED:
            return [word]
        if role == "ref":
            word = _ASIDE.sub("", word) if self.preset == "hub5" else word
            if form != "text" or is_optional(word):
                return [word] if word else []
            if re.fullmatch(_OPTIONAL[self.preset], word.lower()):
                return [f"({word})"]
        if not word or re.fullmatch(_DROPPED[self.preset], word.lower()):
            return []
        if self.preset == "hub5" and _ACRONYM.fullmatch(word):
            return word.replace(".", "").split("_")
        return [word]

    def _split(self, word: str) -> list[str]:
        """For characters, as `sclite -c NOASCII DH`: hyphens go and a run of ASCII stays whole."""
        if word in (OPEN, OR, CLOSE):
            return [word]
        word = untagged(word if self.case_sensitive else word.lower())
        if not self.cer:
            return [word]
        word = word.replace("-", "") or word
        if self.preset and is_optional(word):
            return [f"({part})" for part in _CHARACTER.findall(word[1:-1])]
        return _CHARACTER.findall(word)
