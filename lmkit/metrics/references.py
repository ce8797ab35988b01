"""References for a set of hypotheses."""

from collections.abc import Sequence
from itertools import repeat

import numpy as np

from lmkit.arrays import Ints
from lmkit.errors import InputError, examples
from lmkit.files import PathLike
from lmkit.metrics.nist.markup import required
from lmkit.metrics.pairing import References
from lmkit.text.transcripts import Transcripts
from lmkit.text.vocabulary import WordIndex


def read_references(path: PathLike, utts: Sequence[str]) -> Transcripts:
    """A transcript for each of `utts`. From trn and STM, only the words that must be there."""
    found = References(path)
    plain = list if found.form == "text" else required
    references = {
        utt: plain(found.words[i]) for utt, i in found.find(utts).items() if not found.is_ignored(i)
    }
    if missing := [utt for utt in utts if utt not in references]:
        raise InputError(
            f"{len(missing)} of {len(utts)} utterances have no reference in {path} "
            f"({examples(missing, 3)}). Give this very set's 'utt-id words' or trn file, or an "
            "STM with a scored segment for each utterance."
        )
    return references


class Comparable:
    """Numbers words so that two are equal if they differ at most in letter case."""

    def __init__(self, references: Sequence[Sequence[str]]) -> None:
        self._index = WordIndex({"": 0})  # 0 is any word that no reference has
        self.references = [[self._index[word.lower()] for word in words] for words in references]

    def ids(self, words: Sequence[str]) -> Ints:
        return np.fromiter(map(self._index.get, map(str.lower, words), repeat(0)), np.int32)
