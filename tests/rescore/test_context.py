import json
import random
from itertools import chain

import numpy as np
import pytest
from helpers import (
    plain_token_scores,
    random_archive,
    random_network,
    random_sentences,
    read,
    write,
)
from helpers import train as train_ngram

import lmkit
from lmkit.hyps.nbest import NBest
from lmkit.mixture import Mixture
from lmkit.neural.cache import Cache
from lmkit.neural.model import NeuralModel
from lmkit.rescore import context
from lmkit.rescore.beam_search import Search
from lmkit.rescore.context import contexts_of, read_places
from lmkit.rescore.scoring import Rescorer
from lmkit.text.sentences import Sentences


def carrying(cell="lstm"):
    model = random_network(cell=cell)
    return NeuralModel(model.vocab, model.network, carries=True, cache=Cache(9, 3.0, -2.0))


def lists(utts, name="lists.tsv"):
    """The first pass prefers each utterance's own id, in capitals, to a rival."""
    rows = [
        f"{utt}\t{text}\t{score}" for utt in utts for text, score in (("w1", -2), (utt.upper(), -1))
    ]
    write(name, "\n".join(["utt\ttext\tacoustic", *rows]))
    return read(name)


def heard(hyps, places=None):
    found = contexts_of(hyps, places)
    return {utt: " ".join(words[0].lower() for words in own) for utt, own in found.items()}


def test_ids_give_the_spoken_order():
    utts = ["a-10", "b-3", "a-9", "a-11", "sw1-a_000900-001000", "sw1-a_000100-000200"]
    expected = ["a-9", "", "", "a-9 a-10", "sw1-a_000100-000200", ""]
    assert heard(lists(utts)) == dict(zip(utts, expected))


def test_segments_and_manifests_give_it_too():
    hyps, expected = lists("xyz"), {"x": "y", "y": "", "z": ""}
    write("data/segments", "\ufeffx r 10.5 11\r\n\r\ny\tr 9 10\r\n")
    write("more", "z s 0 1\n")
    assert heard(hyps, read_places(["data", "more"])) == expected
    cuts = [
        {"start": start, "supervisions": [{"id": utt, "recording_id": "r", "start": own}]}
        for utt, start, own in (("x", 10, 0.5), ("y", 2, 7))
    ]
    write("cuts.jsonl", "\n".join(map(json.dumps, cuts)))
    assert heard(hyps, read_places(["cuts.jsonl", "more"])) == expected


@pytest.mark.parametrize("seed", range(3))
def test_a_context_is_the_latest_words_within_the_limits(seed):
    rng = random.Random(seed)
    texts = [[f"w{i}"] * rng.choice([0, 3, 20, 70, 250]) for i in range(60)]
    rows = [f"u{i}\t{' '.join(words)}" for i, words in enumerate(texts)]
    write("l.tsv", "\n".join(["utt\ttext\tacoustic", *(f"{row}\t0" for row in rows)]))
    for utt, own in contexts_of(read("l.tsv"), None).items():
        words, before = tuple(chain(*own)), list(chain(*texts[: int(utt[1:])]))
        assert bool(words) == bool(before)
        assert len(words) <= context.MOST
        assert len(own) > 1 or words == tuple(before[len(before) - len(words) :])


@pytest.mark.parametrize("kind", ["lstm", "transformer", "mixture"])
@pytest.mark.parametrize("as_lists", [False, True])
def test_scores_are_those_of_a_text_read_with_the_state_carried(kind, as_lists, monkeypatch):
    monkeypatch.setattr(context, "_HYPOTHESES", 7)
    model = network = carrying("lstm" if kind == "mixture" else kind)
    forgetful = [train_ngram("kn", random_sentences(0, 200, 12)), random_network(seed=1)]
    if kind == "mixture":
        model = Mixture([network, *forgetful], [0.5, 0.3, 0.2])
    random_archive("lat", 0, 8)
    hyps = read("lat")
    contexts, [batch] = contexts_of(hyps, None), hyps.batches
    rescorer = Rescorer(hyps, {"new": model}, search=Search(np.inf, 10**6), contexts=contexts)
    scored = rescorer(batch.nbest(batch.weights, 1000) if as_lists else batch)
    scored = scored if isinstance(scored, NBest) else scored.nbest(batch.weights, 1000)
    utts = np.repeat(scored.utts, np.diff(scored.offsets))
    for utt, words, score in zip(utts, scored.sentences.tolist(), scored.scores["new"]):
        text = Sentences.of([*contexts[utt], words])
        expected = plain_token_scores(network, text, carry=True)[-len(words) - 1 :]
        if kind == "mixture":
            others = [part.score_tokens(Sentences.of([words])) for part in forgetful]
            expected = np.log(model.weights @ np.exp([expected, *others]))
        assert score == pytest.approx(expected.sum(), abs=1e-3)


def test_a_mixture_carries_only_the_parts_that_learned_to():
    parts, text = [carrying(), random_network(seed=1)], Sentences.of(random_sentences(0, 9, 12))
    expected = [plain_token_scores(part, text, carry=part.carries) for part in parts]
    found = Mixture(parts, [0.5, 0.5]).score_tokens(text, carry=True)
    assert found == pytest.approx(np.log(np.exp(expected).mean(0)), abs=1e-4)


def test_shards_see_the_utterances_of_other_shards():
    random_archive("lat", 1, 30)
    write("w.yaml", "weights: {acoustic: 0.001, graph: 0, new: 1}")
    write("new.txt", "\n".join(map(" ".join, random_sentences(0, 300, 4))))
    settings = {"network.hidden": 8, "network.init": 2, "schedule.epochs": 1, "cache": 9}
    lmkit.train("lstm", "new.txt", "new", overrides=settings)
    options = {"lm": "new", "weights": "w.yaml", "context": "carry"}
    whole = lmkit.rescore("lat", "whole", **options)
    for i in range(1, 16):
        lmkit.rescore("lat", f"part{i}", shard=f"{i}/15", **options)
    assert lmkit.merge([f"part{i}" for i in range(1, 16)], "merged") == whole
    assert lmkit.rescore("lat", "whole", **options | {"context": "reset"}) != whole


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "2 ids do not end in a number"),
        ({"segments": "short"}, "1 ids are not in --segments"),
        ({"segments": "apart"}, "a recording of its own"),
        ({"segments": "bad"}, "bad:2: expected an utterance"),
        ({"segments": "short", "context": "reset"}, "Pass that too"),
        ({"carries": False}, "No --lm can use"),
    ],
)
def test_an_unknown_order_is_never_guessed(options, message):
    write("lists.tsv", "utt\ttext\tacoustic\nx\tw1\t0\ny\tw2\t0\n")
    write("short", "x r 0 1\n")
    write("apart", "x r 0 1\ny s 0 1\n")
    write("bad", "x r 0 1\ny r\n")
    options = {"context": "carry", "lm_scale": 1} | options
    model = carrying() if options.pop("carries", True) else random_network()
    with pytest.raises(lmkit.InputError, match=message):
        lmkit.rescore("lists.tsv", "out", lm=model, **options)
