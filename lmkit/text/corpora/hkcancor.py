"""The Hong Kong Cantonese Corpus (Luke and Wong, CC BY), in PyCantonese's CHAT files."""

import re
import tempfile
import zipfile
from pathlib import Path

from lmkit.files import bare, read_text
from lmkit.text.corpora.download import DownloadError, fetch_wheel
from lmkit.text.corpora.layout import Layout
from lmkit.text.transcripts import Transcripts

LAYOUT = Layout(
    "HKCanCor",
    "the FC-*.cha files of the package pycantonese",
    "--hkcancor to a directory that holds them, or --babel to the Babel corpus",
)

_WHEEL_SHA256 = "2585ae8070cc6a3a32f1cf0fd395c93f10aa531272e5292c4d082215104d7958"
_TURN = re.compile(r"^\*\w+:(.*(?:\n\t.*)*)", re.MULTILINE)  # a tab continues a line


def read_hkcancor(root: str = "") -> list[Transcripts]:
    """Each conversation, without punctuation and in lower case. Downloaded unless given."""
    if root:
        return [_conversation(path) for path in LAYOUT.find(root, r"FC-[^/]*\.cha")]
    try:
        wheel = fetch_wheel("pycantonese", "3.4.0", _WHEEL_SHA256)
    except DownloadError as error:
        raise LAYOUT.missing(str(error)) from None
    with zipfile.ZipFile(wheel) as archive, tempfile.TemporaryDirectory() as scratch:
        archive.extractall(scratch, [name for name in archive.namelist() if name.endswith(".cha")])
        return read_hkcancor(scratch)


def _conversation(path: Path) -> Transcripts:
    turns = enumerate(_TURN.findall(read_text(path).decode().lower()))
    return {
        f"{bare(path).stem}-{i:04d}": [w for w in turn.split() if any(map(str.isalnum, w))]
        for i, turn in turns
    }
