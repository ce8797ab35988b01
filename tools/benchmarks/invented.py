"""Any amount of text with n-gram statistics like those of real text.

It is a walk through a real text. After each word the walk goes on, or jumps to another occurrence
of that word, or jumps anywhere. Rare words are shuffled and some are respelt, so that new
bigrams and new words keep coming.
"""

from pathlib import Path

import numpy as np

from lmkit.arrays import Bools, Bytes, Ints, offsets_of
from lmkit.compiled import kernel
from lmkit.ngram.counting import marked
from lmkit.text.sentences import read_sentences
from lmkit.text.vocabulary import BOS, EOS, Vocabulary

SAME_WORD, ANYWHERE, RESPELT = 0.25, 0.03, 0.015  # the chance of each
RARE = 300  # occurrences
_BLOCK = 1_000_000  # words


def invent(source: Path, words: int, out: Path) -> None:
    sentences = read_sentences(source)
    vocab = Vocabulary.of(sentences.words)
    text = marked(sentences.rows, vocab.encode(sentences.words), sentences.space)[1:]
    counts = np.bincount(text)
    places, starts = np.argsort(text, kind="stable").astype(np.int32), offsets_of(counts)
    spellings = [word.encode() for word in vocab.words]
    letters, ends = np.frombuffer(b"".join(spellings), np.uint8), offsets_of([*map(len, spellings)])
    rare = (counts <= RARE) & (np.arange(len(counts)) > EOS)
    rare_tokens, rng = text[rare[text]], np.random.default_rng(0)
    with out.open("wb") as stream:
        for done in range(0, words, _BLOCK):
            walk = _walk(rng, min(_BLOCK, words - done), text, places, starts)
            walk[rare[walk]] = rng.choice(rare_tokens, rare[walk].sum())
            stream.write(_spell(rng, walk, letters, ends, rare).data)


@kernel
def _walk(rng: np.random.Generator, words: int, text: Ints, places: Ints, starts: Ints) -> Ints:
    """That many words, in sentences that each end with `</s>`."""
    walk, size, at = np.empty(2 * words, np.int32), 0, 0
    while words:
        word, chance = text[at], rng.random()
        if word > EOS:
            walk[size], size, words = word, size + 1, words - 1
        if size and walk[size - 1] != EOS and (word <= EOS or not words):
            walk[size], size = EOS, size + 1
        if word == EOS or chance < SAME_WORD:
            word = BOS if word == EOS else word
            at = places[starts[word] + int(rng.random() * (starts[word + 1] - starts[word]))]
        elif chance < SAME_WORD + ANYWHERE:
            at = int(rng.random() * (len(text) - 1))
        at += 1
    return walk[:size]


@kernel
def _spell(rng: np.random.Generator, walk: Ints, letters: Bytes, ends: Ints, rare: Bools) -> Bytes:
    out, at = np.empty((ends[walk + 1] - ends[walk] + 2).sum(), np.uint8), 0
    for word in walk:
        if word == EOS:
            out[at - 1] = ord("\n")
            continue
        for letter in letters[ends[word] : ends[word + 1]]:
            out[at], at = letter, at + 1
        if rare[word] and rng.random() < RESPELT:
            out[at], at = ord("a") + int(26 * rng.random()), at + 1
        out[at], at = ord(" "), at + 1
    return out[:at]
