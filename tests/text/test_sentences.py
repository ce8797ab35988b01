import gzip
import lzma
import random
from dataclasses import asdict

import numpy as np
import pytest
from helpers import random_sentences, train, write

import lmkit
from lmkit import InputError, files
from lmkit.text.digits import numbers
from lmkit.text.lexicon import intern
from lmkit.text.sentences import read_sentences
from lmkit.text.spans import Fields
from lmkit.text.vocabulary import Vocabulary

CLEAN = "the cat\u00a0sat down\n手機 ok\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a", CLEAN.encode("utf-8-sig")),
        ("a", CLEAN.replace("\n", "\r\n")),
        ("a", CLEAN.replace("\n", "\r")),
        ("a", CLEAN.replace(" ", " \t ").replace("\n", " \n \n\n")),
        ("a", CLEAN.strip()),
        ("a", "<s> the cat\u00a0sat down </s>\n<S> 手機 ok\n"),
        ("a.gz", gzip.compress(CLEAN.encode(), mtime=0)),
        ("no-suffix", lzma.compress(CLEAN.encode())),
    ],
)
def test_files_as_people_save_them_read_alike(name, content):
    sentences = read_sentences(write(name, content))
    assert sentences.tolist() == [["the", "cat\u00a0sat", "down"], ["手機", "ok"]]
    assert len(sentences.words) == 5


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a", " \n\n", "no words"),
        ("a", "ok\ncafé\n".encode("latin-1"), "a:2: not UTF-8"),
        ("a", "ok\n".encode("utf-16-le"), "a:1: a NUL byte"),
        ("a", "ok\n\na </s> b\n", "a:3: </s> inside"),
        ("a", "utt-1 a b\nutt-2 b a\nutt-3 a\n", "--ids"),
        ("a.gz", gzip.compress(b"a b c\n" * 99, mtime=0)[:-12], "cut off"),
        ("a.gz", gzip.compress(b"a b c\n" * 99, mtime=0)[:10] + b"\xff" * 30, "damaged"),
    ],
)
def test_bad_text_is_named(name, content, message):
    with pytest.raises(InputError, match=message):
        read_sentences(write(name, content))


def test_ids_come_from_the_flag_a_data_directory_or_a_manifest():
    write("data/text", "u1 a b\nu2\n")
    write("s.jsonl", '{"id": "u1", "text": "a b"}\n{"supervisions": [{"id": "u2", "text": ""}]}\n')
    for found in (read_sentences("data/text", True), *map(read_sentences, ("data", "s.jsonl"))):
        assert (found.ids, found.tolist()) == (["u1", "u2"], [["a", "b"], []])


def test_blocks_join_up_and_count_lines(monkeypatch):
    monkeypatch.setattr(files, "_BLOCK", 7)
    rng = random.Random(0)
    rows = [rng.choices(["a", "bb", "é" * 9], k=rng.randint(0, 5)) for _ in range(200)]
    write("a", "\n".join(map(" ".join, rows)))
    assert read_sentences("a").tolist() == [row for row in rows if row]
    assert list(files.read_fields("a")) == [(i, row) for i, row in enumerate(rows, 1) if row]


def test_interning_agrees_with_a_dictionary():
    rng = random.Random(0)
    words = ["".join(rng.choices("abé", k=rng.randint(1, 12))) for _ in range(50_000)]
    fields = Fields.of(" ".join(words).encode())
    ids, distinct = intern(fields.data, fields.spans)
    assert distinct == list(dict.fromkeys(words))
    assert [distinct[i] for i in ids] == words


def test_numbers_agree_with_float():
    good = ["0", "-99", "+1.5", ".5", "5.", "-3.7377644E7", "1e-05", "-inf", "Infinity", "0.1"]
    bad = ["-", ".", "1e", "1e+", "1,5", "1.2.3", "abc", "nan", "1x"]
    fields = Fields.of(" ".join(good + bad).encode())
    expected = [*map(float, good), *[np.nan] * len(bad)]
    np.testing.assert_allclose(numbers(fields.data, fields.spans), expected, rtol=1e-14)


def test_case_is_resolved_only_where_the_vocabulary_has_one():
    assert Vocabulary.of(["the", "us"]).find(["THE", "Us", "<UNK>", "x"]).tolist() == [3, 4, 0, -1]
    assert Vocabulary.of(["the", "US", "us"]).find(["THE", "US"]).tolist() == [-1, 4]


@pytest.mark.parametrize("settings", [{}, {"backward": True, "subwords": 20}])
def test_a_text_scored_in_parts_gives_what_the_whole_gives(settings, monkeypatch):
    model = train("lm", random_sentences(0), **settings)
    lines = [" ".join(words) * (i % 7 < 4) for i, words in enumerate(random_sentences(1, 43, 35))]
    write("text", "\n\n" + "\n".join(lines) + "\n\n")
    monkeypatch.setattr("lmkit.files._BLOCK", 2)
    assert lmkit.score(model, "text") == pytest.approx(lmkit.score(model, ["", "", *lines]))
    whole = lmkit.ppl(model, list(filter(None, lines)))
    assert asdict(lmkit.ppl(model, "text")) == pytest.approx(asdict(whole))
