"""A lattice of a whole recording, and a large vocabulary."""

import re
from itertools import chain
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    ROOT,
    lists,
    random_archive,
    random_network,
    random_sentences,
    read,
    train,
    write,
)

import lmkit
from lmkit.hyps import consensus
from lmkit.metrics import oracle
from lmkit.rescore import beam_search

LATTICES = ROOT / "egs/ptb_wsj92/lattices"


def end_to_end(source, target):
    """One text lattice, in which each of an archive's goes on into the next."""
    lines, first = ["long "], 0
    for record in Path(source).read_text().strip().split("\n\n"):
        rows = [line.split() for line in record.splitlines()[1:]]
        after = first + 1 + max(int(row[0]) for row in rows)
        for src, *rest in rows:
            dst, word = (first + int(rest[0]), rest[1]) if rest[1:] else (after, 0)
            lines.append(f"{first + int(src)} {dst} {word} {rest[-1]}")
        first = after
    write(target, "\n".join([*lines, str(first), "\n"]))


@pytest.fixture
def long():
    lmkit.convert(LATTICES / "dev", "all", "kaldi-text", beam=4)
    write("parts", "\n\n".join(Path("all").read_text().split("\n\n")[:60]) + "\n\n")
    Path("all.words.txt").rename("words.txt")
    end_to_end("parts", "long")


def test_a_long_lattice_gives_what_its_parts_give(long, monkeypatch):
    def joined(text):
        return {"long": list(chain(*text.values()))}

    best = lmkit.rescore("parts", "ref", lm_scale=2).text
    assert lmkit.rescore("long", "long_ref", lm_scale=2).text == joined(best)
    assert len(joined(best)["long"]) > 3 * consensus.NARROWEST

    whole = lmkit.rescore("long", "whole", mbr=True).text
    apart = joined(lmkit.rescore("parts", "apart", mbr=True).text)
    assert (
        lmkit.wer(apart, whole).errors
        <= 2
        < lmkit.wer(apart, lmkit.rescore("long", "a").text).errors
    )
    monkeypatch.setattr(consensus, "WHOLE_CELLS", 0)
    assert lmkit.rescore("long", "windows", mbr=True).text == whole
    assert Path("windows/sausages").read_text() == Path("whole/sausages").read_text()

    assert lmkit.oracle("long", "long_ref", "oracle") == joined(best)
    monkeypatch.setattr(consensus, "MAX_CELLS", 100)
    with pytest.raises(lmkit.InputError, match="long is too large for --mbr"):
        lmkit.rescore("long", "refused", mbr=True)


def test_tuning_on_a_long_lattice_never_ends_worse_than_it_began(long):
    lmkit.rescore("long", "ref", lm_scale=13, word_penalty=2)
    tuned = lmkit.rescore("long", "tuned", tune="long", tune_ref="ref").text
    assert (
        lmkit.wer("ref", tuned).errors <= lmkit.wer("ref", lmkit.rescore("long", "a").text).errors
    )


def test_the_search_merges_histories_only_far_into_a_lattice(monkeypatch):
    monkeypatch.setattr(beam_search, "LONG_WORDS", 6)
    monkeypatch.setattr(beam_search, "LONG_NGRAM", 3)
    arcs = "".join(f"{i} {i + 1} w{word}\n" for i in range(20) for word in (0, 1))
    [lattice] = read(write("lat", f"u \n{arcs}20\n\n")).batches
    stepper, settings = random_network().stepper(lattice.words), beam_search.Search(beam=np.inf)
    found, _ = beam_search.search(lattice, stepper, settings, {}, {}, 1.0)
    copies = np.bincount(found.forward(found.scores["words"]).astype(int))
    assert copies[:20].tolist() == [1, 2, 4, 8, 16, 32, 64, *[4] * 13]


def test_windows_hold_all_of_the_probability_however_narrow(monkeypatch):
    random_archive("lat", 0, 100)
    monkeypatch.setattr(consensus, "WHOLE_CELLS", 0)
    monkeypatch.setattr(consensus, "NARROWEST", 2)
    lmkit.rescore("lat", "out", mbr=True, weights=write("w", "{acoustic: 0.02, graph: 0.2}"))
    for slot in re.findall(r"\[(.*?)\]", Path("out/sausages").read_text()):
        assert sum(map(float, slot.split()[1::2])) == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("block", [1, 2, 3])
def test_the_oracle_is_the_same_in_blocks(block, monkeypatch):
    utts = random_archive("lat", 0, 40)
    references = zip(utts, random_sentences(0, 40, 4))
    write("ref", "".join(f"{utt} {' '.join(words)}\n" for utt, words in references))
    whole = lmkit.oracle("lat", "ref", "whole")
    monkeypatch.setattr(oracle, "BLOCK", block)
    assert lmkit.oracle("lat", "ref", "blocks") == whole


@pytest.mark.parametrize("family", ["ngram", "neural", "trf"])
def test_a_vocabulary_of_100_000_words(family):
    words = [f"w{i}" for i in range(100_000)]
    late = words[-4:]
    text = [[late[int(word[1:])] for word in row] for row in random_sentences(0, 100, 4)]
    train("text", text)
    conf, overrides = {
        "ngram": ("kn3", {}),
        "neural": ("rnn_adam", {"network.hidden": 2, "schedule.epochs": 1}),
        "trf": ("trf_discrete", {"features": ["w"], "classes": 2, "iterations": 1}),
    }[family]
    overrides["vocab"] = str(write("vocab", "\n".join(words)))
    model = lmkit.train(conf, "text.txt", "model", size="quick", overrides=overrides)
    assert len(model.vocab) == 100_003
    random_archive("lat", 0, 5, words=(*late, "<eps>"))
    weights = write("w", "{acoustic: 0.1, graph: 1, model: 1}")
    found = lmkit.rescore("lat", "out", lm="model", weights=weights, beam=np.inf).text
    for utt, hypotheses in lists("lat").items():
        totals = lmkit.score(model, [h[0] for h in hypotheses])
        totals += [0.1 * h[1]["acoustic"] + h[1]["graph"] for h in hypotheses]
        assert tuple(found[utt]) == hypotheses[totals.argmax()][0]
