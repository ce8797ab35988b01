"""Writing ARPA files in the one dialect that KenLM, Kaldi, SRILM and pocketsphinx all accept."""

from pathlib import Path

import numpy as np

from lmkit.arrays import Bytes, Ints, offsets_of
from lmkit.compiled import inline, kernel
from lmkit.files import PathLike
from lmkit.ngram.model import NgramModel
from lmkit.ngram.trie import LN10, Trie
from lmkit.outputs import writing
from lmkit.progress import progress
from lmkit.text.vocabulary import UNK
from lmkit.threads import imap

_BLOCK = 1 << 15  # n-grams formatted at a time
_NUMBERS = 32  # bytes enough for a line's two numbers and separators
_CHUNK = 16  # words are copied in pieces of this size, so buffers have that much to spare
_TRIPLES = np.frombuffer("".join(f"{i:03}" for i in range(1000)).encode(), np.uint8)


def write_arpa(model: NgramModel, path: PathLike) -> None:
    """Log10 values have six decimals. Every context is listed; zero back-offs are left out."""
    trie = model.trie
    spellings = [f"{word} ".encode() for word in model.vocab.words]
    letters = np.frombuffer(b"".join(spellings) + bytes(_CHUNK), np.uint8)
    starts = offsets_of([len(spelling) for spelling in spellings]).astype(np.int32)

    def block(job: tuple[int, int]) -> tuple[int, Bytes]:
        order, lo = job
        hi = min(lo + _BLOCK, int(trie.levels[order]))
        return hi - lo, _format(trie, lo, _words_of(trie, order, lo, hi), letters, starts)

    with (
        writing(path) as stream,
        progress(f"Writing {Path(path).name}", sum(model.counts), "n-grams") as advance,
    ):
        header = "".join(f"ngram {k}={count}\n" for k, count in enumerate(model.counts, 1))
        stream.write(f"\\data\\\n{header}".encode())
        for order in range(1, model.order + 1):
            stream.write(f"\n\\{order}-grams:\n".encode())
            first = UNK + 1 if order == 1 and model.vocab.closed else trie.levels[order - 1]
            jobs = [(order, lo) for lo in range(first, trie.levels[order], _BLOCK)]
            for count, text in imap(block, jobs):
                stream.write(text.data)
                advance(count)
        stream.write(b"\n\\end\\\n")


@kernel
def _words_of(trie: Trie, order: int, lo: int, hi: int) -> Ints:
    words, nodes = np.empty((hi - lo, order), np.int32), np.arange(lo, hi)
    for column in range(order - 1, 0, -1):
        parent = np.searchsorted(trie.children, nodes[0], side="right") - 1
        for i in range(len(nodes)):
            words[i, column] = trie.word[nodes[i]]
            while trie.children[parent + 1] <= nodes[i]:
                parent += 1
            nodes[i] = parent
    for i in range(len(nodes)):
        words[i, 0] = nodes[i]
    return words


@kernel
def _format(trie: Trie, first: int, words: Ints, letters: Bytes, starts: Ints) -> Bytes:
    size = _NUMBERS * len(words) + _CHUNK
    for word in words.ravel():
        size += starts[word + 1] - starts[word]
    out, at = np.empty(size, np.uint8), 0
    for i in range(len(words)):
        node = first + i
        at = _put_log10(out, at, trie.logp[node])
        out[at] = 9
        at += 1
        for j in range(words.shape[1]):
            start, end = starts[words[i, j]], starts[words[i, j] + 1]
            for piece in range(0, end - start, _CHUNK):
                for k in range(_CHUNK):
                    out[np.uint64(at + piece + k)] = letters[np.uint64(start + piece + k)]
            at += end - start
        if node < len(trie.backoff) and trie.backoff[node] != 0:
            out[at - 1] = 9
            at = _put_log10(out, at, trie.backoff[node]) + 1
        out[at - 1] = 10
    return out[:at]


@inline
def _put_log10(out: Bytes, at: int, ln: float) -> int:
    millionths = int(min(abs(ln) * (1e6 / LN10), 99e6) + 0.5)
    millionths = 99_000_000 if millionths > 98_999_900 else millionths
    whole, fraction = divmod(millionths, 1_000_000)
    out[at] = ord("-")
    at += ln < 0
    out[at] = ord("0") + whole // 10
    at += whole >= 10
    out[at], out[at + 1] = ord("0") + whole % 10, ord(".")
    high, low = divmod(fraction, 1000)
    for k in range(3):
        out[at + 2 + k], out[at + 5 + k] = _TRIPLES[3 * high + k], _TRIPLES[3 * low + k]
    return at + 8
