import numpy as np
import pytest
import torch
import transformers
from helpers import write

import lmkit
from lmkit.neural import pretrained
from lmkit.text.sentences import Sentences

NAME = "distilbert/distilgpt2"
SENTENCES = [
    "the cat sat on the mat",
    "the cat sat",
    "the cat sat on a mat",
    "",
    "a dog",
    *(f"the {n} cats sat on the {n + 1} mats that lay in the hall" for n in range(12)),
    "the cat sat",
]


@pytest.fixture(scope="module")
def model(unavailable):
    try:
        return lmkit.load(f"hf:{NAME}", "cpu")
    except lmkit.InputError as error:
        unavailable(str(error))


def test_trees_give_each_sentence_the_score_of_a_plain_float32_pass(model, monkeypatch):
    plain, expected = transformers.AutoModelForCausalLM.from_pretrained(NAME), []
    for sentence in SENTENCES:
        ids = torch.tensor([model.tokenizer.encode(f"<|endoftext|>{sentence.capitalize()}.")])
        expected.append(-plain(ids, labels=ids).loss.item() * (ids.numel() - 1))
    np.testing.assert_allclose(lmkit.score(model, SENTENCES), expected, atol=0.3)
    monkeypatch.setenv("LMKIT_FLOAT32", "1")
    exact = lmkit.load(f"hf:{NAME}", "cpu")
    for nodes in (1000, 5):
        monkeypatch.setattr(pretrained, "_NODES", nodes)
        np.testing.assert_allclose(lmkit.score(exact, SENTENCES), expected, atol=1e-3)


def test_a_context_goes_before_the_sentence_and_is_not_scored(model, monkeypatch):
    monkeypatch.setenv("LMKIT_FLOAT32", "1")
    model = lmkit.load(f"hf:{NAME}", "cpu")
    contexts = [(), (("A", "DOG"),), (("A", "DOG"), ("THE", "CAT")), (("A", "DOG"),)]
    texts = ["", "A dog.", "A dog. The cat.", "A dog."], ["The cat.", " The cat.", " It.", " It."]
    plain, expected = transformers.AutoModelForCausalLM.from_pretrained(NAME), []
    for before, own in zip(*texts):
        ids = torch.tensor([model.tokenizer.encode(f"<|endoftext|>{before}{own}")])
        labels, size = ids.clone(), len(model.tokenizer.encode(own))
        labels[:, :-size] = -100
        expected.append(-plain(ids, labels=labels).loss.item() * size)
    found = model.score_after(Sentences.of(["THE CAT", "THE CAT", "IT", "IT"]), contexts)
    np.testing.assert_allclose(found, expected, atol=1e-3)


@pytest.mark.parametrize(
    ("heard", "typed"),
    [
        ("WELL I'M TOLD THAT HENRY'S IN SCOTLAND", "Well I'm told that Henry's in Scotland."),
        ("[noise] so i said <unk>", "So I said."),
        ("!SIL in london N times", "In London n times."),
        ("is NATO in Paris?", "Is NATO in Paris?"),
    ],
)
def test_recogniser_text_is_written_as_the_model_expects(model, heard, typed):
    assert model.written(heard.split()) == typed


def test_it_rescores_by_name_and_is_not_run_twice(model, caplog):
    write("l.tsv", "utt\ttext\tacoustic\nu\tI SEA YOU\t-1\nu\tI SEE YOU\t-2\n")
    for _ in range(2):
        with caplog.at_level("INFO"):
            found = lmkit.rescore("l.tsv", "out", lm=f"hf:{NAME}", lm_scale=1)
    assert (found.text, found.weights["distilgpt2"]) == ({"u": ["I", "SEE", "YOU"]}, 1)
    assert caplog.text.count("up to date") == 1


def test_a_tag_is_not_free(model):
    write("words.txt", "<eps> 0\nit 1\nexpects 2\na 3\nloss 4\n[noise] 5\n")
    write("lat", "u \n0 1 1 1,0,\n1 2 2\n2 3 3\n3 4 4 0,0,\n3 4 5 0,20,\n4\n\n")
    write("w.yaml", "weights: {acoustic: 0.1, graph: 0, model: 1}")
    found = lmkit.rescore("lat", "out", lm=model, words="words.txt", weights="w.yaml")
    assert found.text["u"][-1] == "loss"


def test_bad_input_is_named(model):
    with pytest.raises(lmkit.InputError, match="takes 1024 tokens"):
        lmkit.score(model, ["word " * 1100])
    transformers.BertConfig(architectures=["BertForMaskedLM"]).save_pretrained("bert")
    with pytest.raises(lmkit.InputError, match="not a causal LM"):
        lmkit.load("hf:bert")
    write("empty/file", "")
    with pytest.raises(lmkit.InputError, match="cannot be loaded"):
        lmkit.load("hf:./empty")
