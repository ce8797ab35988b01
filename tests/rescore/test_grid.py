"""The protocol of the random field papers, on invented lists in the WSJ'92 layout."""

import random
from pathlib import Path

import pytest
import yaml
from helpers import command, edit_distance, plain, random_sentences, train, transcripts, write

import lmkit
from lmkit.hyps import wsj92

GRID = [0.1, 0.2, 0.4, 0.7, 1.0, 1.01]


@pytest.fixture
def lists(monkeypatch):
    """By utterance: the reference, and each hypothesis with its acoustic and LM costs."""
    monkeypatch.setattr(wsj92, "_BATCH", 100)
    rng, made = random.Random(0), {}
    for i, truth in enumerate(random_sentences(5, 30, 8)):
        rivals = [
            [
                w if rng.random() < 0.7 else f"w{rng.randrange(10)}"
                for w in truth[rng.random() < 0.2 :]
            ]
            for _ in range(rng.randint(1, 14))
        ]
        costs = [(edit_distance(w, truth) + rng.randint(0, 4), rng.randint(0, 3)) for w in rivals]
        made[f"44{i:02}-c"] = truth, [(w, *cost) for w, cost in zip(rivals, costs)]
    rows = [(f"{u}-{n}", *h) for u, (_, hs) in made.items() for n, h in enumerate(hs, 1)]
    write("wsj/1000best.sent", "".join(f"{r[0]}  {' '.join(r[1]).upper()} \r\n" for r in rows))
    write("wsj/1000best.acscore", "".join(f"{r[0]} {r[2]}\n" for r in rows[::-1]))
    write("wsj/1000best.lmscore", "".join(f"{r[0]}\t{r[3]}\n" for r in rows))
    write("ref", "".join(f"{utt} {' '.join(truth).upper()}\n" for utt, (truth, _) in made.items()))
    return made


def best(lists, cost):
    return {u: [w.upper() for w in min(hs, key=cost)[0]] for u, (_, hs) in lists.items()}


def protocol(lists, models, without=()):
    def decoded(scale):
        return best(lists, lambda h: h[1] - scale * sum(m.sentence(h[0]) for m in models) / 2)

    def errors(scale):
        pairs = ((utt, [w.lower() for w in words]) for utt, words in decoded(scale).items())
        return sum(edit_distance(w, lists[utt][0]) for utt, w in pairs if utt not in without)

    return min(GRID, key=errors), decoded(min(GRID, key=errors))


@pytest.fixture
def models():
    return [
        plain(train(name, random_sentences(n, 99, 8), order=n)) for n, name in ((2, "a"), (3, "b"))
    ]


def test_the_first_pass_sums_the_costs_and_the_earlier_entry_wins(lists):
    assert lmkit.rescore("wsj", "out").text == best(lists, lambda h: h[1] + h[2])
    Path("wsj/1000best.lmscore").unlink()
    assert lmkit.rescore("wsj", "out").text == best(lists, lambda h: h[1])
    write("wsj/1000best.acscore", "4400-c-1 1\n")
    with pytest.raises(lmkit.InputError, match=r"is in .*sent but not in .*acscore"):
        lmkit.rescore("wsj", "out")


def test_the_authors_protocol(lists, models):
    options = ["--lm", "a", "--lm", "b", "--unk-words", 1, "--tune", "wsj", "--tune-ref", "ref"]
    done = command("rescore", "wsj", *options, "--grid", ", ".join(map(str, GRID)), "--out", "out")
    assert done.returncode == 0, done.stderr
    scale, text = protocol(lists, models)
    assert transcripts(Path("out/text").read_text()) == text
    written = yaml.safe_load(Path("out/weights.yaml").read_text())
    halves = {"a": scale / 2, "b": scale / 2}
    assert written["weights"] == {"acoustic": 1, "lm": 0, "words": 0, "unks": 0} | halves
    assert written["tuned_on_itself"]


def test_a_cross_validated_grid(lists, models):
    found = lmkit.rescore("wsj", "out", lm=["a", "b"], unk_words=1, cross_validate="ref", grid=GRID)
    for start in range(0, 30, 6):
        fold = sorted(lists)[start : start + 6]
        text = protocol(lists, models, fold)[1]
        assert [found.text[utt] for utt in fold] == [text[utt] for utt in fold]
    assert not yaml.safe_load(Path("out/weights.yaml").read_text())["tuned_on_itself"]


def test_the_earlier_scale_wins_a_tie(lists, models):
    options = {"lm": "a", "tune": "wsj", "tune_ref": "ref"}
    for grid in ([0.5, 0.500001], [0.500001, 0.5]):
        assert lmkit.rescore("wsj", "out", grid=grid, **options).weights["a"] == grid[0]


@pytest.mark.parametrize("grid", ["0.1,...,1", "", "-1", "nan"])
def test_a_bad_grid_is_named(grid):
    with pytest.raises(lmkit.InputError, match="expected every LM scale"):
        lmkit.rescore("wsj", "out", tune="wsj", tune_ref="ref", grid=grid)
