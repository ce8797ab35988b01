"""Running pocketsphinx with one of lmkit's n-grams."""

import logging
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pocketsphinx

from lmkit.decoding.audio import Utterance, pcm
from lmkit.errors import InputError, examples
from lmkit.files import PathLike, read_fields
from lmkit.ngram.arpa_writer import write_arpa
from lmkit.ngram.model import NgramModel
from lmkit.ngram.tables import truncated
from lmkit.outputs import write_lines

_SEARCH_ORDER = 3  # pocketsphinx looks no further back
_NO_LATTICE = ["N=0 L=0"]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Recognizer:
    """The files that a decoder needs. Each worker process makes its own decoder from them."""

    scratch: Path
    acoustic_model: str

    @classmethod
    def prepare(
        cls, scratch: Path, lm: NgramModel, lexicon: PathLike | None, acoustic: PathLike | None
    ) -> "Recognizer":
        defaults = pocketsphinx.Config()
        write_lines(scratch / "lexicon", _pronunciations(lm, lexicon or defaults["dict"]))
        write_arpa(NgramModel(lm.vocab, truncated(lm.trie, _SEARCH_ORDER)), scratch / "lm.arpa")
        return cls(scratch, str(acoustic or defaults["hmm"]))

    def decode(self, number: int, utterance: Utterance) -> Path:
        """Returns an SLF file, which has acoustic scores only."""
        decoder, path = _decoder(self), self.scratch / f"{number}.slf"
        lattice = None
        if samples := pcm(utterance, int(decoder.config["samprate"])):
            decoder.reinit_feat()  # forget the last utterance's noise estimate
            decoder.start_utt()
            decoder.process_raw(samples, full_utt=True)
            decoder.end_utt()
            lattice = decoder.get_lattice()
        if lattice is None:
            write_lines(path, _NO_LATTICE)
        else:
            lattice.write_htk(str(path))
        return path


@cache
def _decoder(recognizer: Recognizer) -> pocketsphinx.Decoder:
    lm, lexicon = str(recognizer.scratch / "lm.arpa"), str(recognizer.scratch / "lexicon")
    try:
        return pocketsphinx.Decoder(
            hmm=recognizer.acoustic_model, lm=lm, dict=lexicon, loglevel="FATAL"
        )
    except RuntimeError:
        raise InputError(
            f"pocketsphinx cannot start with {recognizer.acoustic_model}. "
            "Give a CMU Sphinx acoustic model directory and a lexicon in its phones."
        ) from None


def _pronunciations(lm: NgramModel, lexicon: PathLike) -> list[str]:
    """The lexicon's entries for the model's words, in the model's spelling."""
    phones = defaultdict(list)
    for _, (word, *rest) in read_fields(lexicon):
        phones[(word.partition("(")[0] or word).lower()].append(" ".join(rest))
    words, case = lm.vocab.words[3:], lm.vocab.case or str
    # A token in the other case, like PTB's N for a number, is a class and not the word "n".
    spoken = {word: phones[word.lower()] for word in words if case(word) == word}
    mute = [word for word in words if not spoken.get(word)]
    if len(mute) == len(words):
        raise InputError(f"{lexicon} has none of the model's words. Pass --lexicon with its own.")
    if mute:
        log.warning(
            "%d of the model's %d words have no pronunciation, and cannot be recognised: %s",
            len(mute), len(words), examples(mute),
        )  # fmt: skip
    return [
        f"{word}{f'({variant})' if variant > 1 else ''} {pronunciation}"
        for word, pronunciations in spoken.items()
        for variant, pronunciation in enumerate(pronunciations, 1)
    ]
