"""Word and character error rates, at unit costs."""

import logging
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import jiwer
import numpy as np

from lmkit.arrays import Ints
from lmkit.errors import InputError, examples
from lmkit.files import PathLike, bare, split_words
from lmkit.metrics.significance import Comparison, compare, interval
from lmkit.outputs import write_lines
from lmkit.text.transcripts import Transcripts, read_transcripts

Transcribed = PathLike | Mapping[str, str | Sequence[str]]

_MARKS = {"equal": "", "substitute": "S", "delete": "D", "insert": "I"}

log = logging.getLogger(__name__)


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
    unit: str
    comparison: Comparison | None = None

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
            lines.append("Each character but the space is a token")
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
    cer: bool = False,
    case_sensitive: bool = False,
    missing: str = "error",
    against: Transcribed | None = None,
    alignments: PathLike | None = None,
) -> ErrorRate:
    """Score hypotheses against references: files, or mappings from utterance id to words."""
    references = _read(ref)

    def tokens(transcripts: Transcripts) -> list[list[str]]:
        rows = (transcripts.get(utt, []) for utt in references)
        rows = rows if case_sensitive else ([word.lower() for word in row] for row in rows)
        return [list("".join(row)) for row in rows] if cer else list(rows)

    def align(system: Transcribed) -> jiwer.WordOutput:
        hypotheses = _read(system)
        _check_coverage(references, hypotheses, _name(ref), _name(system), missing)
        # jiwer would split strings by rules of its own, so it is handed the tokens as a transform.
        given: list[Any] = [lambda _: truth, lambda _: tokens(hypotheses)]
        return jiwer.process_words([""] * len(truth), [""] * len(truth), *given)

    truth = tokens(references)
    lengths = np.array([len(row) for row in truth], np.int64)
    if not lengths.sum():
        raise InputError(f"{_name(ref)} has no words. Give lines of the form 'utt-id words'.")
    aligned = align(hyp)
    errors = _errors(aligned)
    result = ErrorRate(
        wer=float(100 * errors.sum() / lengths.sum()),
        errors=int(errors.sum()),
        words=int(lengths.sum()),
        sub=aligned.substitutions,
        del_=aligned.deletions,
        ins=aligned.insertions,
        utterances=len(errors),
        wrong_utterances=int(np.count_nonzero(errors)),
        interval=interval(errors, lengths),
        unit="character" if cer else "word",
        comparison=None if against is None else compare(errors, _errors(align(against)), lengths),
    )
    if alignments:
        write_lines(alignments, _alignment_lines(list(references), aligned))
    return result


def _name(source: Transcribed) -> str:
    return "the given transcripts" if isinstance(source, Mapping) else str(source)


def _read(source: Transcribed) -> Transcripts:
    if isinstance(source, Mapping):
        return {
            u: split_words(w.encode()) if isinstance(w, str) else list(w) for u, w in source.items()
        }
    if bare(source).suffix in (".trn", ".stm", ".ctm"):
        raise InputError(f"{source}: NIST's formats are not supported. Give 'utt-id words' lines.")
    return read_transcripts(source)


def _check_coverage(
    references: Transcripts, hypotheses: Transcripts, ref: str, hyp: str, missing: str
) -> None:
    absent = [utt for utt in references if utt not in hypotheses]
    if absent and missing != "empty":
        raise InputError(
            f"{len(absent)} of {len(references)} utterances in {ref} have no hypothesis in {hyp} "
            f"({examples(absent, 3)}). Rescore the whole set, or pass --missing empty to count "
            "their words as deletions."
        )
    if extra := [utt for utt in hypotheses if utt not in references]:
        log.warning(
            "%d hypotheses in %s have no reference, and are not scored (%s)",
            len(extra), hyp, examples(extra, 3),
        )  # fmt: skip


def _errors(aligned: jiwer.WordOutput) -> Ints:
    def size(chunk: jiwer.AlignmentChunk) -> int:
        return max(chunk.ref_end_idx - chunk.ref_start_idx, chunk.hyp_end_idx - chunk.hyp_start_idx)

    return np.array([sum(size(c) for c in row if c.type != "equal") for row in aligned.alignments])


def _alignment_lines(utts: list[str], aligned: jiwer.WordOutput) -> Iterator[str]:
    for utt, ref, hyp, chunks in zip(
        utts, aligned.references, aligned.hypotheses, aligned.alignments
    ):
        columns = [
            (*pair, _MARKS[chunk.type])
            for chunk in chunks
            for pair in zip_longest(
                ref[chunk.ref_start_idx : chunk.ref_end_idx],
                hyp[chunk.hyp_start_idx : chunk.hyp_end_idx],
                fillvalue="***",
            )
        ]
        for row, label in enumerate(("ref", "hyp", "op ")):
            cells = (c[row] + " " * (max(map(_width, c)) - _width(c[row])) for c in columns)
            yield f"{utt} {label} {' '.join(cells)}".rstrip(" ")


def _width(token: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(char) in "WF") for char in token)
