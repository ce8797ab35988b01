"""Word and character error rates, at unit costs or by NIST's rules."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from lmkit.arrays import Ints
from lmkit.errors import InputError
from lmkit.files import PathLike
from lmkit.metrics import alignment
from lmkit.metrics.alignment import Alignment
from lmkit.metrics.nist.presets import Rules
from lmkit.metrics.pairing import References, Source, Transcribed
from lmkit.metrics.significance import Comparison, MatchedPairs, compare, interval, matched_pairs
from lmkit.text.transcripts import text_file

_UNITS = {
    "character": "Each character but the space is a token",
    "mixed": "Each non-ASCII character is a token, and so is each run of ASCII",
}


@dataclass(frozen=True)
class ErrorRate:
    wer: float  # percent; of characters if that is the unit
    errors: int
    words: int
    sub: int
    del_: int
    ins: int
    utterances: int
    wrong_utterances: int
    interval: tuple[float, float]  # 95%, by bootstrap over utterances
    unit: str  # word, character or mixed
    comparison: Comparison | None = None
    matched_pairs: MatchedPairs | None = None

    def __str__(self) -> str:
        name, (low, high) = "WER" if self.unit == "word" else "CER", self.interval
        lines = [
            f"%{name} {self.wer:.2f} [ {self.errors} / {self.words}, "
            f"{self.ins} ins, {self.del_} del, {self.sub} sub ]",
            f"%SER {100 * self.wrong_utterances / self.utterances:.2f} "
            f"[ {self.wrong_utterances} / {self.utterances} ]",
            f"95% interval {low:.2f} to {high:.2f}",
        ]
        if self.unit != "word":
            lines.append(_UNITS[self.unit])
        if test := self.matched_pairs:
            lines.append(
                f"Matched pairs: Z = {test.z:.3f} over {test.segments} segments, "
                f"p = {test.p_value:.4f}"
            )
        if other := self.comparison:
            low, high = other.interval
            lines.append(
                f"{other.difference:+.2f} against the other system "
                f"(95% interval {low:+.2f} to {high:+.2f}), p = {other.p_value:.4f}"
            )
        return "\n".join(lines)


def wer(
    ref: Transcribed,
    hyp: Transcribed,
    *,
    preset: str | None = None,
    glm: PathLike | None = None,
    cer: bool = False,
    case_sensitive: bool = False,
    subset: str | None = None,
    utts: PathLike | None = None,
    missing: str = "error",
    against: Transcribed | None = None,
    alignments: PathLike | None = None,
) -> ErrorRate:
    """Score hypotheses against references: files, or mappings from utterance id to words."""
    references = References(ref)
    file = None if isinstance(ref, Mapping) else text_file(ref)
    rules = Rules.choose(file, preset, glm, cer, case_sensitive)
    systems = [Source(system) for system in (hyp, against) if system is not None]
    scorer = _Scorer(references, references.select(subset, utts), rules, systems, missing)
    aligned, *others = map(scorer.align, systems)
    errors, words = _counts(aligned)
    if not words.sum():
        raise InputError(f"{references.name} has no words. Give lines of the form 'utt-id words'.")
    ops = "".join(row.ops for row in aligned)
    result = ErrorRate(
        wer=float(100 * errors.sum() / words.sum()),
        errors=int(errors.sum()),
        words=int(words.sum()),
        sub=ops.count("S"),
        del_=ops.count("D"),
        ins=ops.count("I"),
        utterances=len(errors),
        wrong_utterances=int(np.count_nonzero(errors)),
        interval=interval(errors, words),
        unit="word" if not cer else "mixed" if scorer.nist else "character",
    )
    for other in others:
        other_errors, other_words = _counts(other)
        result = replace(
            result,
            comparison=compare(errors, other_errors, words, other_words),
            matched_pairs=matched_pairs(aligned, other) if scorer.nist else None,
        )
    if alignments:
        alignment.write(
            alignments, {references.utts[i]: row for i, row in zip(scorer.chosen, aligned)}
        )
    return result


class _Scorer:
    """Aligns systems with the chosen references, all by the same rules."""

    def __init__(
        self, refs: References, chosen: list[int], rules: Rules, systems: list[Source], missing: str
    ) -> None:
        self.refs, self.chosen, self.rules, self.missing = refs, chosen, rules, missing
        self.nist = bool(rules.preset) or any(file.form != "text" for file in (refs, *systems))
        self.tokens = rules.tokenizer() if self.nist else self._plain_tokens
        rewrite = rules.rewriter(refs.form, "ref")
        self.truth = [self.tokens(rewrite(refs.words[i])) for i in chosen]

    def align(self, system: Source) -> list[Alignment]:
        paired = self.refs.pair(system, self.rules.rewriter(system.form, "hyp"))
        if self.missing != "empty":
            self.refs.check_covered(self.chosen, paired, system)
        hyps = [self.tokens(paired.get(i, [])) for i in self.chosen]
        if not self.nist:
            return list(map(alignment.align, self.truth, hyps))
        from lmkit.metrics.nist import sclite  # numba is slow to import

        for i, ref, hyp in zip(self.chosen, self.truth, hyps):
            if len(ref) * len(hyp) > sclite.MAX_CELLS:
                raise InputError(
                    f"{self.refs.name}: '{self.refs.utts[i]}' has {len(ref):,} tokens with its "
                    f"alternatives, and {len(hyp):,} in {system.name}. Their product passes "
                    f"{sclite.MAX_CELLS:,}: split it into segments."
                )
        return sclite.align(self.truth, hyps, lenient=bool(self.rules.preset))

    def _plain_tokens(self, words: Sequence[str]) -> Sequence[str]:
        words = words if self.rules.case_sensitive else list(map(str.lower, words))
        return list("".join(words)) if self.rules.cer else words


def _counts(aligned: Sequence[Alignment]) -> tuple[Ints, Ints]:
    """Each utterance's errors and reference words."""
    return np.array([row.errors for row in aligned]), np.array([row.words for row in aligned])
