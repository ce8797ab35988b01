"""Fisher English transcripts, spelt to match Switchboard's."""

import logging
import re
from collections.abc import Iterator

from lmkit.files import PathLike, read_lines
from lmkit.text.corpora.layout import Layout, malformed

LAYOUT = Layout(
    "the Fisher English transcripts (LDC2004T19, LDC2005T19)",
    "fe_03_p{1,2}_tran/data/trans/NNN/fe_03_NNNNN.txt",
    "--fisher to a directory that holds one or both parts",
)

_TURN = re.compile(r"\s*[\d.]+\s+[\d.]+\s+[AB]\d?:(.*)")
_RULES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"[*?()]", ""),
        (r"<[^>]*>|\[\[skip\]\]|\[pause\]|,", " "),
        (r"\[(breath|cough|lipsmack|sigh|sneeze)\]", "[noise]"),
        (r"\[mn\]", "[vocalized-noise]"),
        (r"\[laugh\]", "[laughter]"),
        (r"(?<!\S)'(?=(blade|cause|course|frisco|okay|plain|specially)(?!\S))", ""),
        (r"(?<!\S)'(?!em\b)([^']*)'(?!\S)", r"\1"),  # quotation marks
        (r"(?<!\S)'", "-"),
        (r"(?<!\S)-(?!\S)", ""),
        (r"(?<!\S)non-(?=\w)", "non "),
    )
]

log = logging.getLogger(__name__)


def read_fisher(root: PathLike) -> Iterator[list[str]]:
    """The words of each turn."""
    calls = LAYOUT.find(root, r"trans/\d{3}/fe_03_\d{5}\.txt")
    log.info("Fisher: %d calls, where both parts have 11,699", len(calls))
    for path in calls:
        for line, content in read_lines(path):
            if content.startswith(b"#"):
                continue
            if not (turn := _TURN.fullmatch(content.decode())):
                raise malformed(path, line, "'start end A: words'")
            text = turn[1].lower()
            for pattern, replacement in _RULES:
                text = pattern.sub(replacement, text)
            yield text.split()
