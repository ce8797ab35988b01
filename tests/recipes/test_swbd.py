import gzip
import lzma
import tarfile
from pathlib import Path

import pytest
from helpers import ROOT, write
from recipes.toy_recipes import (
    ENGLISH,
    all_stages,
    figure,
    first_pass,
    run,
    sentences,
    table,
    tiny_copy,
    train_the_other_families,
)

import lmkit
from lmkit.text.corpora.fisher import read_fisher
from lmkit.text.corpora.switchboard import read_switchboard, split_acronyms
from lmkit.text.transcripts import read_transcripts

RUN = ROOT / "egs/swbd/run.sh"
MARKED = {
    "[silence]": None,
    "<b_aside> [silence] <e_aside>": None,
    "[noise] tom[orrow]- i [laughter-really] [silence] sold them_1 to IBM": (
        "[noise] tom- i really sold them to i._b._m."
    ),
    "[laughter-th[at]-] [wanta/want] [tomm[ato]-/tomato] [vocalized-noise] [laughter]": (
        "th- wanta tomm- [vocalized-noise] [laughter]"
    ),
    "<B_ASIDE> -[be]cause -[a]b[out]- {gardenish} them_1's <E_ASIDE>": (
        "-cause -b- gardenish them's"
    ),
    "I saw a US TV's TVs NASA and us F B I": "i saw a u._s. t._v.'s t._v.s nasa and us f. b. i.",
}
LEXICON = """file: sw-ms98-dict.text
# words and phones
IBM ay b iy eh m
NASA n ae s ax
US y uw eh s
us ah s
a ey
i ay
TV's t iy v iy z
TVs t iy v iy z
tom[orrow]- t ax m
"""
FISHER = {
    "i (( think )) the t._v. was [laugh] *borderish [mn] 'em": (
        "i think the t._v. was [laughter] borderish [vocalized-noise] -em"
    ),
    "I'm <german (( ja wohl )) > [pause] [[skip]] non-stop 'cause why? [cough] [sigh] 'so it' -": (
        "i'm non stop cause why [noise] [noise] so it"
    ),
}
STM = """;; LABEL "sw" "Switchboard" ""
en_9102 B en_9102_B 0.00 1.00 <O,en,F,en-F> IGNORE_TIME_SEGMENT_IN_SCORING
en_9102 B en_9102_B 4.35 5.75 <O,en,F,en-F> (%HESITATION) <B_ASIDE> WE SAW ((TH-) THE DOGS <E_ASIDE>
sw_9101 A sw_9101_A 0.40 0.90 <O,sw,M,sw-M> I { LIKE / LIKED } GOING TO { @ / THE } I B M
"""
GLM = """;; invented rules
* name "toy.glm"
* desc "toy"
* format = 'NIST1'
* max_nrules = '10'
* copy_no_hit = 'T'
* case_sensitive = 'F'
GONNA => GOING TO / [ ] __ [ ]
UH => %HESITATION / [ ] __ [ ]
"""


def write_side(name, texts):
    lines = (f"{name}-ms98-a-{i:04d} {i}.402500 {i}.997625 {t}\n" for i, t in enumerate(texts))
    folder = f"swb_ms98_transcriptions/{name[2:4]}/{name[2:6]}"
    write(f"{folder}/{name}-ms98-a-word.text", "not to be read\n")
    return write(f"{folder}/{name}-ms98-a-trans.text", "".join(lines))


@pytest.fixture
def swbd():
    write_side("sw9001A", sentences(150))
    write_side("sw9001B", sentences(150, seed=1))
    write_side("sw9002B", MARKED)
    words = "".join(f"{word} ax\n" for slot in ENGLISH for word in slot)
    write("swb_ms98_transcriptions/sw-ms98-dict.text", LEXICON + words + "uh ah\ngonna g\n")
    with tarfile.open("ms98.tar.gz", "w:gz") as archive:
        archive.add("swb_ms98_transcriptions")
    return "swb_ms98_transcriptions"


@pytest.fixture
def fisher():
    turns = "".join(f"3.50 5.25 A: {text}\n\n" for text in [*FISHER, *sentences(100, seed=2)])
    write("fisher/fe_03_p1_tran/data/trans/090/fe_03_09003.txt", f"# fe_03_09003.sph\n\n{turns}")
    write("fisher/fe_03_p1_tran/data/bbn_orig/090/fe_03_09003.txt", "not to be read\n")
    return "fisher"


def test_markup_and_ids_are_kaldis(swbd, fisher):
    transcripts, lexicon = read_switchboard(swbd)
    assert {utt: " ".join(w) for utt, w in transcripts.items() if "9002" in utt} == {
        f"sw09002-B_{100 * i + 40:06d}-{100 * i + 100:06d}": text
        for i, text in enumerate(MARKED.values())
        if text
    }
    assert {"i._b._m.", "tom-", "[noise]", "i", "i.", "us"} <= lexicon
    assert not {"ibm", "file:", "#"} & lexicon
    assert [" ".join(words) for words in read_fisher(fisher)][:2] == list(FISHER.values())
    assert split_acronyms(["i._b._m.'s", "f."]) == ["i", "b", "m's", "f"]


def test_an_archive_a_download_and_a_resaved_copy_read_the_same(swbd, server):
    expected = read_switchboard(swbd)
    server.files["ms98"] = Path("ms98.tar.gz").read_bytes()
    assert read_switchboard("ms98.tar.gz") == read_switchboard(f"{server.url}/ms98") == expected
    for path in list(Path(swbd).rglob("*.text")):
        resaved = "\ufeff" + path.read_text().replace(" ", "\t").replace("\n", "\r\n\r\n")
        write(f"deep/er/{path}.gz", gzip.compress(resaved.encode()))
    assert read_switchboard("deep") == expected


def test_damage_is_named(swbd, server):
    server.files["cut"] = Path("ms98.tar.gz").read_bytes()[:-900]
    for source in (f"{server.url}/cut", write("cut.tar.gz", server.files["cut"])):
        with pytest.raises(lmkit.InputError, match=r"(?s)cut off.*Set --swbd"):
            read_switchboard(str(source))
    write(write_side("sw9003A", []), "\nsw9003A-ms98-a-0001 zero 1.0 hello\n")
    with pytest.raises(lmkit.InputError, match=r"sw9003A-ms98-a-trans.text:2: expected"):
        read_switchboard(swbd)


def test_a_missing_corpus_is_named_with_its_layout_and_option(swbd, closed_port):
    for arguments, expected in (
        (["--swbd", closed_port[1]], ["Mississippi", "refused", "a-trans.text", "--swbd"]),
        (["--swbd", swbd, "--fisher", swbd], ["LDC2004T19", "data/trans", "--fisher"]),
        (["--swbd", swbd, "--eval2000", "no"], ["LDC2002T43", ".stm", "--eval2000"]),
        (["--swbd", swbd, "--eval-hyps", swbd], ["no references in data/eval2000/text"]),
    ):
        done = run(RUN, "--work", ".", *arguments)
        assert done.returncode == 1
        assert [text for text in expected if text not in done.stderr] == []
        assert "Traceback" not in done.stderr


def test_all_stages_on_kaldi_lattices(swbd, fisher):
    spoken = {"sw_9101-A_000040-000090": "uh i like gonna [noise] i._b._m."}
    spoken["en_9102-B_000434-000575"] = "we saw the dogs"
    stm = STM
    for i, text in enumerate(sentences(20, seed=3), 10):
        side = "sw_9101 A" if i < 18 else "en_9102 B"
        stm += f"{side} {side.replace(' ', '_')} {i}.00 {i}.50 <O> {text.upper()}\n"
        spoken[f"{side.replace(' ', '-')}_{i:04d}00-{i:04d}50"] = text
    write("ldc/2000_hub5_eng_eval_tr/reference/hub5e00.english.000405.stm", stm)
    write("ldc/2000_hub5_eng_eval_tr/reference/en20000405_hub5.glm", GLM)
    dev = dict(sorted(read_switchboard(swbd)[0].items())[:30])
    old = lmkit.train(
        "kn3", write("old.txt", "\n".join(sentences(50))), "old", overrides={"order": 1}
    )
    lmkit.export(old, "old.arpa")
    first_pass({utt: " ".join(words) for utt, words in dev.items()}, "tri/decode_x", "kaldi", old)
    first_pass(spoken, "tri/decode_y", "kaldi", old)

    all_stages(
        tiny_copy("swbd"), "--swbd", "ms98.tar.gz", "--fisher", fisher, "--eval2000", "ldc",
        "--dev-hyps", "tri/decode_x", "--eval-hyps", "tri/decode_y", "--old-lm", "old.arpa",
        "--models", "kn4_fisher+kn4",
    )  # fmt: skip
    train_the_other_families()
    references = read_transcripts("copy/data/eval2000")
    assert references.keys() == spoken.keys()
    assert " ".join(references["en_9102-B_000434-000575"]) == "uh we saw th- the dogs"
    assert " ".join(references["sw_9101-A_000040-000090"]) == "i like going to i b m"
    assert "tom-" in lmkit.load("copy/exp/kn4").vocab.words
    fisher_model, own = (lmkit.load(f"copy/exp/{name}") for name in ("kn4_fisher", "kn4"))
    assert lmkit.score(fisher_model, ["i sold some cars"]) != lmkit.score(own, ["i sold some cars"])
    rows = table("copy/exp")
    for column in ("WER eval2000", "WER swbd", "WER callhm"):
        assert figure(rows["oracle"][column]) == 0
        assert figure(rows["kn4_fisher+kn4"][column]) < 15 < figure(rows["first pass"][column])
    assert " / 39," in Path("copy/exp/oracle/decode_eval2000/wer_swbd").read_text()
    assert rows["kn4"]["WER callhm, paper"] == "25.4"
    assert rows["kn4_fisher+kn4"]["Weights tuned on"] == "dev"


def test_ready_made_text_gives_perplexities_alone():
    for seed, name in enumerate(("train", "dev", "test")):
        lines = "".join(f"{name}{i} {text}\n" for i, text in enumerate(sentences(99, seed=seed)))
        write(f"text/{name}.text.xz", lzma.compress(lines.encode()))
    done = all_stages(RUN, "--work", ".", "--text", "text", "--models", "kn4")
    assert "only perplexities" in done.stdout
    row = table("exp")["kn4"]
    assert figure(row["PPL test"]) == pytest.approx(54 ** (1 / 5), rel=0.3)
    assert (row["PPL test, paper"], row["WER swbd"]) == ("97.2", "not run")
