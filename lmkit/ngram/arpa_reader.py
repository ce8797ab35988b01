"""Reading ARPA files, as SRILM, KenLM, IRSTLM, pocolm and the CMU toolkits write them."""

import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lmkit.errors import InputError
from lmkit.files import PathLike, read_blocks, read_bytes
from lmkit.ngram.model import NgramModel
from lmkit.ngram.tables import DuplicateNgram, Table, build_trie
from lmkit.ngram.trie import LN10, LOG_ZERO, MAX_ORDER
from lmkit.progress import progress
from lmkit.text.spans import Fields, intern, numbers
from lmkit.text.vocabulary import MARKS, UNK_SPELLINGS, Vocabulary, WordIndex
from lmkit.threads import imap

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
    index = WordIndex()
    parts = {order: [Table.blank(np.empty((0, order), np.int32))] for order in sorted(declared)}
    with progress(f"Reading {Path(path).name}", sum(declared.values()), "n-grams") as advance:
        for table, words in imap(lambda piece: _parse(path, piece, len(declared)), pieces):
            ids = index.ids(words).take(table.words)
            parts[ids.shape[1]].append(table._replace(words=ids))
            advance(len(ids))
    tables = [Table.join(parts.pop(order)) for order in sorted(declared)]
    for order, table in enumerate(tables, 1):
        if len(table.words) != declared[order]:
            raise InputError(
                f"{path}: the header promises {declared[order]:,} {order}-grams and the file has "
                f"{len(table.words):,}. Copy it again or, if it was edited, correct the header."
            )
    words = list(index)
    if MARKS[1] not in index:  # the whole file may have been put in upper case
        words = [word.lower() if word.lower() in MARKS else word for word in words]
    unigrams = [words[i] for i in tables[0].words[:, 0].tolist()]
    if MARKS[1] not in unigrams:
        raise InputError(f"{path} has no unigram for </s>, so it cannot score sentences. Add one.")
    vocab = Vocabulary.of(unigrams, closed=not any(word in unigrams for word in UNK_SPELLINGS))
    if stray := next((word for word in words if word not in vocab.index), None):
        raise InputError(f"{path}: '{stray}' is in an n-gram but has no unigram. Add one.")
    renumber = vocab.encode(words)
    for table in tables:
        table.words[:] = renumber[table.words]
    return vocab, tables


def _parse(path: PathLike, piece: _Piece, top_order: int) -> tuple[Table, list[str]]:
    """A piece's entries, with word ids of its own."""
    order = piece.order
    if not 1 <= order <= top_order:
        raise InputError(f"{path}:{piece.line}: the header has no 'ngram {order}=' line. Add it.")
    fields = Fields.of(piece.text, piece.line)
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
    ids, words = intern(fields.data, fields.at(first[:, None] + np.arange(1, order + 1)))
    logs = (
        (np.maximum(x, LOG_ZERO / LN10) * LN10).astype(np.float32)
        for x in (logp.clip(max=0), backoff)
    )
    return Table(ids.reshape(-1, order), *logs), words
