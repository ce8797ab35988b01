"""Reading ARPA files, as SRILM, KenLM, IRSTLM, pocolm and the CMU toolkits write them."""

import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lmkit.arrays import Floats, Ints
from lmkit.errors import InputError
from lmkit.files import PathLike, read_blocks, read_bytes
from lmkit.ngram.model import NgramModel
from lmkit.ngram.tables import DuplicateNgram, Table, build_trie
from lmkit.ngram.trie import LN10, LOG_ZERO, MAX_ORDER
from lmkit.progress import progress
from lmkit.text.digits import numbers
from lmkit.text.lexicon import Lexicon, intern
from lmkit.text.spans import Fields
from lmkit.text.vocabulary import MARKS, UNK_SPELLINGS, Vocabulary
from lmkit.threads import imap
from lmkit.workspace import Growing, Workspace

_OTHER_FORMATS = {
    b"mmap lm": "a KenLM binary file. Give the ARPA file that it was built from",
    b"blmt": "an IRSTLM binary file. Convert it with compile-lm --text=yes",
    b"qblmt": "an IRSTLM binary file. Convert it with compile-lm --text=yes",
    b"iARPA": "in IRSTLM's iARPA format. Convert it with compile-lm --text=yes",
    b"qARPA": "in IRSTLM's qARPA format. Give the ARPA file that it was built from",
    b"Trie Language Model": "a pocketsphinx binary file. Convert it with pocketsphinx_lm_convert",
}
_MARKER = re.compile(rb"\\(data\\|end\\|(\d{1,9})-grams:)[ \t]*$", re.MULTILINE | re.IGNORECASE)
_COUNT = re.compile(rb"ngram\s+(\d{1,9})\s*=\s*(\d{1,18})", re.IGNORECASE)
_HEADER = 0
_MAX_BACKOFF = 1e30
_MOST_RESERVED = 1 << 27  # numbers


class _Piece(NamedTuple):
    """Whole lines from one section."""

    order: int  # or _HEADER
    line: int
    text: bytes


def read_arpa(path: PathLike) -> NgramModel:
    if not Path(path).exists():
        raise InputError(f"{path}: no such model. Give a model directory or an ARPA file.")
    start = read_bytes(path, 32).lstrip() if Path(path).is_file() else b""
    for magic, what in _OTHER_FORMATS.items():
        if start.startswith(magic):
            raise InputError(f"{path} is {what}.")
    pieces = _pieces(path)
    header = b""
    while (piece := next(pieces, None)) and piece.order == _HEADER:
        header += piece.text
    declared = {int(order): int(count) for order, count in _COUNT.findall(header)}
    if not piece or not declared or sorted(declared) != list(range(1, len(declared) + 1)):
        raise InputError(f"{path}: expected 'ngram N=count' for orders 1, 2, ... after \\data\\.")
    if len(declared) > MAX_ORDER:
        raise InputError(f"{path}: the order is {len(declared):,}. Give at most {MAX_ORDER}.")
    vocab, tables = _read_sections(path, chain([piece], pieces), declared)
    try:
        return NgramModel(vocab, build_trie(vocab, tables))
    except DuplicateNgram as error:
        ngram = " ".join(vocab.words[i] for i in error.args[0])
        raise InputError(f"{path}: '{ngram}' is listed twice. Remove one of the two.") from None


def _pieces(path: PathLike) -> Iterator[_Piece]:
    """What lies between `\\data\\` and `\\end\\`, cut at the section headings."""
    order: int | None = None
    for line, block in read_blocks(path):
        at = 0
        for marker in _MARKER.finditer(block) if b"\\" in block else ():
            before = block[block.rfind(10, 0, marker.start()) + 1 : marker.start()]
            name = marker[1].lower()
            if before.strip() or (order is None) != (name == b"data\\"):
                continue
            if order is not None:
                yield _Piece(order, line, block[at : marker.start()])
            if name == b"end\\":
                return
            order = int(marker[2] or _HEADER)
            line, at = line + block.count(10, at, marker.end()), marker.end()
        if order is not None:
            if not block.endswith(b"\n"):
                break  # the file stops in the middle of a line
            yield _Piece(order, line, block[at:])
    if order is None:
        raise InputError(f"{path} has no \\data\\ line. Give a model directory or an ARPA file.")
    raise InputError(f"{path} is cut off: it has no \\end\\ line. Copy or make it again.")


def _read_sections(
    path: PathLike, pieces: Iterator[_Piece], declared: dict[int, int]
) -> tuple[Vocabulary, list[Table]]:
    def known(piece: _Piece) -> _Piece:
        if piece.order not in declared:
            raise InputError(
                f"{path}:{piece.line}: the header has no 'ngram {piece.order}=' line. Add it."
            )
        return piece

    pieces, first, unigrams = map(known, pieces), [], list[str]()
    for piece in pieces:
        first.append(piece)
        if piece.order == 1:
            fields, spans, *_ = _entries(path, piece)
            unigrams += intern(fields.data, spans)[1]
        elif unigrams:
            break
    vocab, lexicon = _vocabulary(path, unigrams)
    columns = {order: _columns(order, declared[order]) for order in sorted(declared)}
    with progress(f"Reading {Path(path).name}", sum(declared.values()), "n-grams") as advance:
        for table in imap(lambda piece: _table(path, piece, lexicon), chain(first, pieces)):
            for column, values in zip(columns[table.words.shape[1]], table):
                column.append(values.ravel())
            advance(len(table.words))
    tables = [
        Table(words.array.reshape(-1, order), logp.array, backoff.array)
        for order, (words, logp, backoff) in columns.items()
    ]
    for order, table in enumerate(tables, 1):
        if len(table.words) != declared[order]:
            raise InputError(
                f"{path}: the header promises {declared[order]:,} {order}-grams and the file has "
                f"{len(table.words):,}. Copy it again or, if it was edited, correct the header."
            )
    return vocab, tables


def _columns(order: int, promised: int) -> list[Growing]:
    """For a table. The header is trusted only so far."""
    sizes = ((np.int32, order * promised), (np.float32, promised), (np.float32, promised))
    return [Growing(Workspace(), dtype, min(size, _MOST_RESERVED)) for dtype, size in sizes]


def _vocabulary(path: PathLike, unigrams: list[str]) -> tuple[Vocabulary, Lexicon]:
    marks = {}
    if MARKS[1] not in unigrams:  # the whole file may have been put in upper case
        marks = {mark.upper(): mark for mark in MARKS}
    words = [marks.get(word, word) for word in unigrams]
    if MARKS[1] not in words:
        raise InputError(f"{path} has no unigram for </s>, so it cannot score sentences. Add one.")
    vocab = Vocabulary.of(words, closed=not any(word in words for word in UNK_SPELLINGS))
    return vocab, Lexicon.of(vocab.index | {own: vocab.index[mark] for own, mark in marks.items()})


def _table(path: PathLike, piece: _Piece, lexicon: Lexicon) -> Table:
    fields, spans, *values = _entries(path, piece)
    ids = lexicon.find(fields.data, spans)
    if ids.min(initial=0) < 0:
        word = piece.text[slice(*spans[ids.argmin()])][:80].decode(errors="replace")
        line = fields.numbers[ids.argmin() // piece.order]
        raise InputError(f"{path}:{line}: '{word}' is in an n-gram but has no unigram. Add one.")
    logs = ((np.maximum(x, LOG_ZERO / LN10) * LN10).astype(np.float32) for x in values)
    return Table(ids.reshape(-1, piece.order), *logs)


def _entries(path: PathLike, piece: _Piece) -> tuple[Fields, Ints, Floats, Floats]:
    """A piece's lines, the spans of their words, and their log10 probabilities and back-offs."""
    order, fields = piece.order, Fields.of(piece.text, piece.line)
    first, sizes = fields.offsets[:-1], np.diff(fields.offsets)
    logp = numbers(fields.data, fields.at(first))
    backoff, weighted = np.zeros(len(first)), sizes == order + 2
    backoff[weighted] = numbers(fields.data, fields.at(first[weighted] + order + 1))
    good = (weighted | (sizes == order + 1)) & (logp < 1e-3) & (backoff < _MAX_BACKOFF)
    if not good.all():
        bad = int(good.argmin())
        raise InputError(
            f"{path}:{fields.numbers[bad]}: expected a log probability of at most 0, {order} "
            f"word(s) and an optional back-off weight, found '{fields.line(bad)[:80]}'."
        )
    return fields, fields.at(first[:, None] + np.arange(1, order + 1)), logp.clip(max=0), backoff
