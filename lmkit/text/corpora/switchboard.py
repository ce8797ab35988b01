"""The Mississippi State transcripts of Switchboard-1, with the ids and words of Kaldi's s5c."""

import gzip
import hashlib
import io
import logging
import re
import tarfile
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path, PurePosixPath
from string import ascii_uppercase

from lmkit.files import read_fields
from lmkit.text.corpora import download
from lmkit.text.corpora.layout import Layout, malformed
from lmkit.text.transcripts import Transcripts, duplicate_id

LAYOUT = Layout(
    "the Mississippi State transcripts of Switchboard (OpenSLR 5)",
    "switchboard_word_alignments.tar.gz, or what it unpacks to: sw-ms98-dict.text and "
    "NN/NNNN/swNNNN{A,B}-ms98-a-trans.text",
    "--swbd to that file, directory or URL, or --text DIR to ready-made text",
)
NOISES = ("[noise]", "[laughter]", "[vocalized-noise]")

_SIDE, _LEXICON = r"sw\d{4}[AB]-ms98-a-trans\.text", r"sw-ms98-dict\.text"
_SEGMENT = re.compile(r"sw(\d{4})([AB])\S* (\d+\.?\d*) (\d+\.?\d*)")
_UNSPOKEN = re.compile(r"\[silence\]|<[be]_aside>", re.IGNORECASE)
_MARKUP = (  # in this order, since the kinds nest
    (r"(?i)^\[laughter-(.+)\](-?)$", r"\1\2"),  # [laughter-really]
    (r"^\[(.+)/.+\](-?)$", r"\1\2"),  # [said/meant]
    (r"^-?\[[^][]+\](?=.)", "-"),  # -[be]cause
    (r"(?<=.)\[[^][]+\]-?$", "-"),  # tom[orrow]-
    (r"(?<=[^][])\[.+\]$", ""),  # what is left of unbalanced brackets
    (r"^\{(.+)\}$", r"\1"),  # {gardenish}
    (r"(?i)[a-z]\[[^][]*([^][])\][a-z]", r"\1-"),  # ammu[n]it- is ammn-t- in Kaldi's words
    (r"_\d", ""),  # them_1
)
_LETTER_NAMES = (
    "ey,b iy,s iy,d iy,iy,eh f,jh iy,ey ch,ay,jh ey,k ey,eh l,eh m,eh n,ow,p iy,k y uw,aa r,eh s,"
    "t iy,y uw,v iy,d ah b ax l y uw,eh k s,w ay,z iy"
)
_LETTERS = dict(zip(ascii_uppercase, _LETTER_NAMES.split(",")))

log = logging.getLogger(__name__)


def read_switchboard(source: str) -> tuple[Transcripts, set[str]]:
    """The utterances that have words, and the lexicon's words. From a directory, archive or URL."""
    with _unpacked(source) as root:
        sides = LAYOUT.find(root, _SIDE)
        entries = [
            (spoken(word), " ".join(phones))
            for _, (word, *phones) in read_fields(LAYOUT.one(root, _LEXICON))
            if not word.startswith(("#", "file:"))
        ]
        entries += _LETTERS.items()
        acronyms = {word: spelt for word, phones in entries if (spelt := _acronym(word, phones))}
        transcripts: Transcripts = {}
        for path in sides:
            for line, utt, words in _segments(path):
                if utt in transcripts:
                    raise duplicate_id(f"{path}:{line}", utt)
                if words:
                    transcripts[utt] = _respelt(words, acronyms)
    log.info("Switchboard: %d sides, where 2,438 calls have 4,876", len(sides))
    lexicon = {acronyms.get(word, word).lower() for word, _ in entries}
    return transcripts, lexicon | {"a", "i", *NOISES}


@cache
def spoken(word: str) -> str:
    """What was said, without the markup; a hyphen stands for any part that was not."""
    for pattern, replacement in _MARKUP:
        word = re.sub(pattern, replacement, word, count=1)
    return word


def split_acronyms(words: Sequence[str]) -> list[str]:
    """ESPnet's spelling: `i._b._m.'s` becomes `i b m's`."""
    return " ".join(words).replace("._", " ").replace(".", "").split()


def _segments(path: Path) -> Iterator[tuple[int, str, list[str]]]:
    for line, fields in read_fields(path):
        if not (found := _SEGMENT.fullmatch(" ".join(fields[:3]))):
            raise malformed(path, line, "'swNNNNA-ms98-a-NNNN start end words'")
        start, end = (int(100 * float(time) + 0.5) for time in found.groups()[2:])
        words = _UNSPOKEN.sub("", " ".join(fields[3:])).split()
        yield line, f"sw0{found[1]}-{found[2]}_{start:06d}-{end:06d}", list(map(spoken, words))


def _acronym(word: str, phones: str) -> str | None:
    """`i._b._m.` for a word that is pronounced as the names of its letters."""
    if word in ("a", "i") or not (found := re.fullmatch(r"([A-Za-z]+?)('?s)?", word)):
        return None
    letters, ending = found.groups("")
    names = " ".join(_LETTERS[letter] for letter in letters.upper())
    expected = (f"{names} s", f"{names} z") if ending else (names,)
    return "._".join(letters.lower()) + "." + ending if phones in expected else None


def _respelt(words: list[str], acronyms: dict[str, str]) -> list[str]:
    """In lower case, with dotted acronyms. `I` is a letter only beside another."""
    return [
        "i"
        if word == "I" and sum(w in _LETTERS for w in words[max(i - 1, 0) : i + 2]) == 1
        else acronyms.get(word, word).lower()
        for i, word in enumerate(words)
    ]


@contextmanager
def _unpacked(source: str) -> Iterator[str]:
    if download.is_url(source):
        name = f"switchboard-{hashlib.sha256(source.encode()).hexdigest()[:12]}.tar.gz"
        try:
            source = str(download.fetch(source, download.cache() / name, _is_whole_gzip))
        except download.DownloadError as error:
            raise LAYOUT.missing(str(error)) from None
    if not Path(source).is_file():
        yield source
        return
    with tempfile.TemporaryDirectory(prefix=f"{Path(source).name}-") as scratch:
        try:
            with tarfile.open(source) as archive:
                for member in archive:
                    name = PurePosixPath(member.name).name
                    wanted = member.isfile() and re.fullmatch(f"{_SIDE}|{_LEXICON}", name)
                    if wanted and (stream := archive.extractfile(member)):
                        Path(scratch, name).write_bytes(stream.read())
        except (tarfile.TarError, EOFError, zlib.error, gzip.BadGzipFile):
            raise LAYOUT.missing(f"{source} is cut off, or not a tar archive") from None
        yield scratch


def _is_whole_gzip(content: bytes) -> bool:
    """No hash of the archive is published, but gzip ends with a checksum of its own."""
    try:
        return gzip.GzipFile(fileobj=io.BytesIO(content)).seek(0, io.SEEK_END) > 0
    except (OSError, EOFError, zlib.error):
        return False
