"""IARPA Babel conversational transcripts, with the ids and tags of Kaldi's recipe."""

import logging
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from lmkit.files import PathLike, read_fields
from lmkit.text.corpora.layout import Layout, malformed
from lmkit.text.transcripts import Transcripts, check_unique

LAYOUT = Layout(
    "Babel 101 Cantonese (IARPA-babel101b-v0.4c)",
    "conversational/{training,dev}/transcription/BABEL_*_{in,out}Line.txt and "
    "conversational/reference_materials/lexicon.txt",
    "--babel to a directory that holds them, or leave it out to use HKCanCor",
)
UNK, HESITATION = "<unk>", "<hes>"

_TAGS = {
    **dict.fromkeys(("(())", "<foreign>", "<overlap>", "<prompt>"), UNK),
    **dict.fromkeys(("<breath>", "<cough>", "<lipsmack>", "<laugh>"), "<v-noise>"),
    **dict.fromkeys(("<click>", "<ring>", "<dtmf>", "<int>"), "<noise>"),
    **dict.fromkeys(("<sta>", "<male-to-female>", "<female-to-male>"), ""),
    "<no-speech>": "<silence>",
}
_NOT_SPEECH = frozenset(_TAGS.values()) - {""}
_MARKS = "*~"  # mispronounced, cut off
_SIDE = r"BABEL_[^_/]+_\d+_(\d+)_(\d+_\d+)_(in|out)Line"

log = logging.getLogger(__name__)


def read_babel(root: PathLike, part: str) -> Transcripts:
    """The segments of `training` or `dev` that hold speech. Fragments keep their hyphens."""
    sides = LAYOUT.find(root, rf"conversational/{part}/transcription/{_SIDE}\.txt")
    log.info("Babel %s: %d sides", part, len(sides))
    segments = [(u, words) for path in sides for u, words in _segments(path) if _has_speech(words)]
    check_unique((utt for utt, _ in segments), root)
    return dict(segments)


def read_lexicon(root: PathLike) -> set[str]:
    """Its words, and the tags."""
    path = LAYOUT.one(root, r"conversational/reference_materials/lexicon\.txt")
    return {fields[0] for _, fields in read_fields(path)} | {HESITATION, *_NOT_SPEECH}


def in_lexicon(transcripts: Transcripts, lexicon: Collection[str]) -> Transcripts:
    """A word that is not listed, even without its hyphens, is unknown."""

    def listed(word: str) -> str:
        return next((w for w in (word, word.rstrip("-"), word.strip("-")) if w in lexicon), UNK)

    known = ((utt, list(map(listed, words))) for utt, words in transcripts.items())
    return {utt: words for utt, words in known if _has_speech(words)}


def _has_speech(words: list[str]) -> bool:
    return not _NOT_SPEECH.issuperset(words)


def _segments(path: Path) -> Iterator[tuple[str, list[str]]]:
    """Text runs from the time before it to the time after it. Two times may be adjacent."""
    side = re.match(_SIDE, path.name, re.IGNORECASE)
    assert side
    prefix = f"{side[1]}_{'A' if side[3].lower() == 'in' else 'B'}_{side[2]}"
    start: float | None = None
    words: list[str] = []
    for line, fields in read_fields(path):
        time = re.fullmatch(r"\[(\d+\.?\d*)\]", " ".join(fields))
        if not time:
            if start is None:
                raise malformed(path, line, "a time such as [0.000] before the first words")
            words += filter(None, (_TAGS.get(word, word.strip(_MARKS)) for word in fields))
            continue
        end = float(time[1])
        if start is not None:
            if end < start:
                raise malformed(path, line, f"a time after [{start}]")
            yield f"{prefix}_{int(100 * start):06d}", words
        start, words = end, []
    if _has_speech(words):
        raise malformed(path, line, "a time after the last words")
