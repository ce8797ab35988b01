import random
from pathlib import Path

import pytest
from helpers import LN10, PlainArpa, random_sentences, train, write

import lmkit

TINY = (
    "\\data\\\nngram 1=3\nngram 2=1\n\n\\1-grams:\n-99\t<s>\t-0.5\n-0.3\t</s>\n-0.2\ta\t-0.1\n\n"
    "\\2-grams:\n-0.1\t<s> a\n\n\\end\\\n"
)


@pytest.mark.parametrize(
    ("name", "sentence", "log10"),
    [
        ("kenlm-test.arpa", "looking on a little more loin", -1.567985),
        ("kenlm-test.arpa", "looking on a little the biarritz not_found more .", -30.916813),
        ("kaldi-input.arpa", "a b", -1.89388),
        ("kaldi-input.arpa", "b b b a", -25.73836),
        ("kaldi-missing_backoffs.arpa", "a b", -1.89388),
        ("cmu-100.lm.gz", "huggins daines", -3.8101),
        ("srilm-104.lm.gz", "go forward ten meters", -1.50515),
        ("quicklm-turtle.lm", "GO FORWARD TEN METERS", -3.4963),
        ("lmplz-3gram.arpa", "he was a zebra", -6.101119),
        ("irstlm-wb3.arpa", "he was a zebra", -5.789373),
        ("irstlm-wb3.arpa", "he was not an ill disposed young man", -3.635655),
    ],
)
def test_other_tools_files_score_as_they_do_there(samples, name, sentence, log10):
    lmkit.export(samples / "arpa" / name, "again.arpa.gz")
    for model in (samples / "arpa" / name, "again.arpa.gz"):
        assert lmkit.score(model, [sentence])[0] / LN10 == pytest.approx(log10, abs=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_unsorted_files_with_gaps_follow_the_back_off_rule(seed):
    rng = random.Random(seed)
    words = ["a", "1", "-2.5", "<unk>"]
    orders = [[(word,) for word in (*words, "<s>", "</s>")]]
    for n in (2, 3, 4):
        ngrams = ((rng.choice([*words, "<s>"]), *rng.choices(words, k=n - 1)) for _ in range(n**3))
        orders.append(list(dict.fromkeys(ngrams)))
    text = "\n\\data\\\n" + "".join(f"ngram {n}={len(o)}\n" for n, o in enumerate(orders, 1))
    for n, ngrams in enumerate(orders, 1):
        text += f"\n\\{n}-grams:\n"
        for ngram in ngrams:
            backoff = f" {rng.uniform(-1, 0.2):.4f}" * (n < 4 and rng.random() < 0.7)
            text += f"{rng.uniform(-3, -1):.4f} {' '.join(ngram)}{backoff}\n"
    write("lm.arpa", text + "\\end\\")
    sentences = [rng.choices([*words, "new"], k=rng.randint(0, 9)) for _ in range(200)]
    expected = list(map(PlainArpa("lm.arpa").sentence, sentences))
    assert lmkit.score("lm.arpa", sentences) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("settings", [{}, {"prune_size": 150}, {"cutoffs": [0, 1]}])
def test_kenlm_kaldi_and_pocketsphinx_load_what_is_written(peer, settings):
    import pocketsphinx

    model = train("lm", random_sentences(0), order=4, **settings)
    lmkit.export("lm", "lm.arpa")
    test = random_sentences(1, 50, 35)
    write("test", "".join(" ".join(words) + "\n" for words in test))
    lines = peer("query -v sentence lm.arpa <test").splitlines()[: len(test)]
    theirs = [float(line.split()[1]) * LN10 for line in lines]
    assert lmkit.score(model, "test") == pytest.approx(theirs, abs=1e-3)
    assert "WARNING" not in peer("arpa2fst lm.arpa G.fst 2>&1")
    sphinx = pocketsphinx.NGramModel.readfile("lm.arpa")
    expected = PlainArpa("lm.arpa").logp(["w0"], "w1") * LN10
    assert pocketsphinx.LogMath().log_to_ln(sphinx.prob(["w1", "w0"])) == pytest.approx(
        expected, abs=0.01
    )


def test_a_model_without_unk_leaves_oovs_out_and_says_so():
    write("lm.arpa", b"\xef\xbb\xbf" + TINY.replace("\n", "\r\n").encode())
    result = lmkit.ppl("lm.arpa", ["a zebra"])
    assert (result.tokens, result.oovs) == (2, 1)
    assert result.ppl == pytest.approx(10 ** (0.4 / 2))
    assert "left out" in str(result)
    lmkit.export("lm.arpa", "again.arpa")
    assert "<unk>" not in Path("again.arpa").read_text()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TINY.replace("1=3", "1=4"), "promises 4 1-grams"),
        (TINY.replace("-0.2\ta", "0.2\ta"), "lm:8: expected a log probability"),
        (TINY.replace("<s> a", "a"), "lm:11: expected"),
        (TINY.replace("<s> a", "<s> b"), "'b' is in an n-gram but has no unigram"),
        (TINY.replace("2=1", "2=2").replace("<s> a", "<s> a\n-1 <s> a"), "'<s> a' is listed twice"),
        ("iARPA\n" + TINY, "compile-lm"),
        ("mmap lm \0\0", "KenLM binary"),
        ("just text\n", "no .data. line"),
    ],
)
def test_bad_files_are_named(content, message):
    with pytest.raises(lmkit.InputError, match=message):
        lmkit.load(write("lm", content))


def test_a_file_cut_anywhere_is_refused():
    for size in range(len("\\data\\"), len(TINY) - 1):
        with pytest.raises(lmkit.InputError, match="cut off"):
            lmkit.load(write("lm", TINY[:size]))
