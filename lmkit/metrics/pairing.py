"""References in any format, the part of them to score, and the hypothesis that goes with each."""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby

from lmkit.errors import InputError, examples
from lmkit.files import PathLike, read_fields, split_words
from lmkit.metrics.nist.formats import Segment, format_of, read_ctm, read_stm, read_trn
from lmkit.metrics.nist.markup import required
from lmkit.metrics.nist.presets import Rewrite
from lmkit.metrics.nist.segments import canonical, distribute, locate
from lmkit.text.transcripts import Transcripts, read_transcripts

Transcribed = PathLike | Mapping[str, str | Sequence[str]]
Paired = dict[int, Sequence[str]]  # hypotheses by the position of their reference

log = logging.getLogger(__name__)


class Source:
    """A file of references or hypotheses, or a mapping from utterance id to words."""

    def __init__(self, given: Transcribed) -> None:
        self._given = given
        self.name = "the given transcripts" if isinstance(given, Mapping) else str(given)
        self.form = "text" if isinstance(given, Mapping) else format_of(given)

    def transcripts(self) -> Transcripts:
        if isinstance(self._given, Mapping):
            return {
                utt: split_words(words.encode()) if isinstance(words, str) else list(words)
                for utt, words in self._given.items()
            }
        if self.form == "ctm":  # with utterance ids in place of file names
            transcripts: Transcripts = {}
            for (utt, _), timed in read_ctm(self.name).items():
                transcripts.setdefault(utt, []).extend(w for *_, words in timed for w in words)
            return transcripts
        return read_trn(self.name) if self.form == "trn" else read_transcripts(self.name)


class References(Source):
    """Utterances by position. An STM's ignored segments are among them, but are never selected."""

    def __init__(self, given: Transcribed) -> None:
        super().__init__(given)
        self.segments: list[Segment] = []
        if self.form == "ctm":
            raise InputError(
                f"{self.name} is a CTM, which holds hypotheses. "
                "Give 'utt-id words', trn or STM as the reference, and give it first."
            )
        if self.form == "stm":
            self.segments = read_stm(self.name)
            rows = [(segment.utt, segment.words) for segment in self.segments]
        else:
            rows = list(self.transcripts().items())
        self.utts, self.words = [utt for utt, _ in rows], [words for _, words in rows]

    def select(self, subset: str | None = None, utts: PathLike | None = None) -> list[int]:
        """Those whose id starts with a match of `subset` and with a name in the file `utts`."""
        chosen = [i for i in range(len(self.utts)) if not self.is_ignored(i)]
        if subset is not None:
            try:
                pattern = re.compile(subset)
            except re.error as error:
                raise InputError(
                    f"--subset '{subset}' is not a regular expression: {error}."
                ) from None
            chosen = [i for i in chosen if pattern.match(self.utts[i])]
        if utts is not None:
            listed = self._listed(utts)
            chosen = [i for i in chosen if i in listed]
        if self.utts and not chosen and (subset or utts):
            raise InputError(
                f"No utterance of {self.name} is selected. "
                f"--subset and --utts must fit the start of its ids ({examples(self.utts, 3)})."
            )
        return chosen

    def is_ignored(self, i: int) -> bool:
        return bool(self.segments) and self.segments[i].ignored

    def find(self, utts: Iterable[str], fold: bool = False) -> dict[str, int]:
        """The position of each id that has a reference. As in sclite, trn ids have no case."""
        if self.segments:
            return locate(self.segments, utts)
        exact = {utt: i for i, utt in enumerate(self.utts)}
        folded = {u.lower(): i for u, i in exact.items()} if fold or self.form == "trn" else {}
        found = ((utt, exact.get(utt, folded.get(utt.lower()))) for utt in utts)
        return {utt: i for utt, i in found if i is not None}

    def pair(self, hyp: Source, rewrite: Rewrite) -> Paired:
        """The rewritten hypothesis of each reference that has one."""
        if hyp.form == "stm":
            raise InputError(
                f"{hyp.name} is an STM, which holds references. "
                "Give 'utt-id words', trn or CTM as the hypotheses, and give them second."
            )
        by_time = self.form == "stm" and hyp.form == "ctm"
        paired, extra = (self._by_time if by_time else self._by_id)(hyp, rewrite)
        if extra:
            log.warning(
                "%d %s in %s have no reference, and are not scored (%s)",
                len(extra), "channels" if by_time else "hypotheses", hyp.name, examples(extra, 3),
            )  # fmt: skip
        return paired

    def check_covered(self, chosen: Sequence[int], paired: Paired, hyp: Source) -> None:
        """Each needs a hypothesis, but for STM segments of noise alone, which recipes leave out."""
        absent = [i for i in chosen if i not in paired]
        problem = (
            f"{len(absent)} of {len(chosen)} utterances in {self.name} have no hypothesis in "
            f"{hyp.name} ({examples((self.utts[i] for i in absent), 3)})."
        )
        if absent and self.segments and not any(required(self.words[i]) for i in absent):
            log.warning("%s They have only optional words, and are scored as silence.", problem)
        elif absent:
            remedy = "Rescore the whole set"
            if hyp.form == "ctm" and not self.segments:
                remedy = "Give an STM as the reference if the CTM is of whole recordings"
            raise InputError(
                f"{problem} {remedy}, or pass --missing empty to count their words as deletions."
            )

    def _by_time(self, hyp: Source, rewrite: Rewrite) -> tuple[Paired, list[str]]:
        sides = read_ctm(hyp.name)
        paired: Paired = {}
        for side, group in groupby(range(len(self.utts)), lambda i: self.segments[i].side):
            if side in sides:
                ends = {i: self.segments[i].end for i in group}
                paired.update(zip(ends, distribute([*ends.values()], sides.pop(side), rewrite)))
        return paired, [" ".join(side) for side in sides]

    def _by_id(self, hyp: Source, rewrite: Rewrite) -> tuple[Paired, list[str]]:
        hypotheses = hyp.transcripts()
        found = self.find(hypotheses, fold=hyp.form != "text")
        paired: Paired = {}
        for utt, i in found.items():
            if i in paired:
                raise InputError(
                    f"{hyp.name}: '{utt}' is a second hypothesis for {self.utts[i]} of "
                    f"{self.name}. Each utterance must appear once."
                )
            paired[i] = rewrite(hypotheses[utt])
        return paired, [utt for utt in hypotheses if utt not in found]

    def _listed(self, path: PathLike) -> set[int]:
        names = {canonical(name): name for _, (name, *_) in read_fields(path)}
        found = self.find(names.values())
        listed, used = set(found.values()), set(map(canonical, found))
        for i, utt in enumerate(map(canonical, self.utts)):
            # A name ends where a part of the id does, so that u1 does not select u10.
            for end in re.finditer(r"[\W_]|$", utt):
                if (name := utt[: end.start()]) in names:
                    listed.add(i)
                    used.add(name)
        if unused := [name for key, name in names.items() if key not in used]:
            log.warning(
                "%d of %d names in %s are not in %s (%s)",
                len(unused), len(names), path, self.name, examples(unused, 3),
            )  # fmt: skip
        return listed
