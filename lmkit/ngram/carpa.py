"""Reading Kaldi's `G.carpa`, a trie of int32 cells.

A state is its log probability, its back-off and its number of children, then a word and a pointer
for each child. An even pointer is a leaf's log probability. An odd one, halved, is the distance
to the child's state or, if not positive, an index into a table of far addresses.
"""

import struct
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from lmkit.arrays import Ints, ranges
from lmkit.errors import InputError
from lmkit.files import read_bytes
from lmkit.ngram.model import NgramModel
from lmkit.ngram.tables import DuplicateNgram, Table, build_trie
from lmkit.ngram.trie import MAX_ORDER
from lmkit.text.vocabulary import MARKS, UNK_SPELLINGS, Vocabulary

MAGIC = b"\0B<ConstArpaLm> "


def read_carpa(path: Path, words: Sequence[str]) -> NgramModel:
    """`words` spells the ids, as the `words.txt` that the file was built with."""
    data = read_bytes(path)
    try:
        at = data.index(b"<LmInfo> ") + len(b"<LmInfo> ")
        bos, eos, unk, order = struct.unpack_from("<xixixixi", data, at)
        cells, at = _array(data, at, b"<LmStates> ", "<i4")
        unigrams, at = _array(data, at, b"<LmUnigram> ", "<i8")
        far, at = _array(data, at, b"<LmOverflow> ", "<i8")
        ids = np.flatnonzero(unigrams)
        if ids.max() >= len(words) or (words[bos], words[eos]) != MARKS:
            raise InputError(f"{path} was built with another words.txt. Put its own beside it.")
        names = [
            UNK_SPELLINGS[0] if i == unk and words[i] not in UNK_SPELLINGS else words[i]
            for i in ids.tolist()
        ]
        vocab = Vocabulary.of(names, closed=unk not in ids)
        renumber = np.zeros(len(unigrams), np.int32)
        renumber[ids] = vocab.encode(names)
        tables = _tables(cells, ids, unigrams[ids] - 1, far, order)
        tables = [table._replace(words=renumber[table.words]) for table in tables]
        return NgramModel(vocab, build_trie(vocab, tables))
    except (ValueError, IndexError, OverflowError, struct.error, DuplicateNgram):
        raise InputError(f"{path} is cut off or damaged. Run arpa-to-const-arpa again.") from None


def _array(data: bytes, at: int, token: bytes, dtype: str) -> tuple[Ints, int]:
    at = data.index(token, at) + len(token)
    start = at + 1 + data[at]  # a byte gives the width of the length
    values = np.frombuffer(data, dtype, int.from_bytes(data[at + 1 : start], "little"), start)
    return values, start + values.nbytes


def _tables(cells: Ints, ids: Ints, states: Ints, far: Ints, order: int) -> list[Table]:
    if not 1 <= order <= MAX_ORDER:
        raise ValueError
    floats, room = cells.view("<f4"), len(cells) // 2  # for children: no two states share any
    words = ids[:, None].astype(np.int32)
    tables = [Table(words, floats[states], floats[states + 1])]
    for _ in range(1, order):
        sizes = cells[states + 2]
        if sizes.min(initial=0) < 0 or (room := room - sizes.sum()) < 0:
            raise ValueError
        parent = np.repeat(np.arange(len(states)), sizes)
        slots = states[parent] + 3 + 2 * ranges(np.zeros_like(sizes), sizes)
        words, pointers = np.column_stack([words[parent], cells[slots]]), cells[slots + 1]
        inner = pointers % 2 == 1
        distance = (pointers[inner] / 2).astype(np.int64)  # rounded towards zero
        states = states[parent[inner]] + distance
        states[distance <= 0] = far[-distance[distance <= 0]] - 1
        table = Table(words, floats[slots + 1], np.zeros(len(words), np.float32))
        table.logp[inner], table.backoff[inner] = floats[states], floats[states + 1]
        tables.append(table)
        words = words[inner]
    if not all((table.logp < np.inf).all() and (table.backoff < np.inf).all() for table in tables):
        raise ValueError
    return tables
