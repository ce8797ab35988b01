from pathlib import Path

import pytest
from helpers import ROOT, write
from recipes.toy_recipes import (
    CANTONESE,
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
from lmkit.text.corpora.babel import in_lexicon, read_babel, read_lexicon

RUN = ROOT / "egs/babel_cantonese/run.sh"
TOP = "ldc/BABEL_BP_101/conversational"
SIDE = "BABEL_BP_101_9000{}_20120101_101500_{}Line"
MARKED = """[0.000]
<no-speech>
[1.250]
<hes> 我 听日 (()) 去 买 iphone <breath>
[4.1]
[4.35]
<sta> <foreign> *食* 听日- 睇~ ~ 未知 <male-to-female> <click> <laugh> <female-to-male>
[6]
<overlap> <prompt> <cough> <lipsmack> <ring> <dtmf> <int>
[7.5]
"""


def write_side(part, name, texts):
    lines = "".join(f"[{i}.000]\n{text}\n" for i, text in enumerate(texts))
    return write(f"{TOP}/{part}/transcription/{name}.txt", f"{lines}[{len(texts)}.000]\n")


@pytest.fixture
def babel():
    write_side("training", SIDE.format(1, "in"), sentences(200, CANTONESE))
    write_side("dev", SIDE.format(2, "in"), sentences(10, CANTONESE, 1))
    write_side("dev", SIDE.format(2, "out"), sentences(14, CANTONESE, 2))
    for part in ("training", "dev"):
        write(f"{TOP}/{part}/transcription/{SIDE.format(0, 'out')}.txt", MARKED)
        write(f"{TOP}/{part}/transcript_roman/{SIDE.format(0, 'out')}.txt", "not to be read\n")
    write(f"{TOP}/../scripted/training/transcription/{SIDE.format(3, 'in')}.txt", "nor this\n")
    words = ["iphone", *(word for slot in CANTONESE for word in slot)]
    lexicon = "".join(f"{word}\tting1jat6\tt_h i: N _1 . j 6 t _6\n" for word in words)
    write(f"{TOP}/reference_materials/lexicon.txt", lexicon)
    return "ldc"


def test_tags_and_ids_are_kaldis(babel):
    known = in_lexicon(read_babel(babel, "training"), read_lexicon(babel))
    assert {utt: " ".join(words) for utt, words in known.items() if "90000" in utt} == {
        "90000_B_20120101_101500_000125": "<hes> 我 听日 <unk> 去 买 iphone <v-noise>",
        "90000_B_20120101_101500_000434": "<unk> 食 听日 睇 <unk> <noise> <v-noise>",
    }
    assert "90001_A_20120101_101500_000100" in known


@pytest.mark.parametrize(
    ("content", "line"), [("我\n[1]\n", 1), ("[2]\n我\n[1]\n", 3), ("[2]\n我\n", 2)]
)
def test_a_damaged_transcript_is_named(babel, content, line):
    write(f"{TOP}/dev/transcription/{SIDE.format(4, 'in')}.txt", content)
    with pytest.raises(lmkit.InputError, match=f"inLine.txt:{line}: expected a time"):
        read_babel(babel, "dev")


def test_all_stages_on_htk_lattices(babel):
    spoken = {utt: " ".join(words) for utt, words in read_babel(babel, "dev").items()}
    first_pass(spoken, "lattices", "slf")
    write("one.list", SIDE.format(2, "in") + "\n")
    write("two.list", "".join(f"{utt}\n" for utt in spoken if "90000" in utt))
    all_stages(
        tiny_copy("babel_cantonese"), "--babel", babel, "--dev-hyps", "lattices",
        "--devsub1", "one.list", "--devsub2", "two.list", "--models", "kn4",
    )  # fmt: skip
    train_the_other_families()
    rows = table("copy/exp")
    for column in ("CER dev", "CER devsub1"):
        assert figure(rows["kn4"][column]) < 15 < figure(rows["first pass"][column])
    assert (
        Path("copy/exp/oracle/decode_dev/wer_devsub1").read_text().startswith("%CER 0.00 [ 0 / 50,")
    )
    assert rows["kn4"]["CER devsub2, paper"] == "42.7"
    assert "cross-validation" in rows["kn4"]["Weights tuned on"]


def test_without_babel_it_runs_on_hkcancor():
    for call in range(1, 11):
        turns = "".join(
            f"*XXA:\t{text} ?\n%mor:\tr|ngo5\n\t?\n" for text in sentences(20, CANTONESE, call)
        )
        marked = '*XXB:\t" 好 - , OK ...\n\tpart-time ○ !\n'
        write(f"cha/FC-{call:03d}_v.cha", f"@UTF8\n@Begin\n{marked}{turns}@End\n")
    done = all_stages(RUN, "--work", ".", "--hkcancor", "cha", "--models", "kn4")
    assert "runs on HKCanCor" in done.stdout
    expected = ["好 ok part-time", *sentences(20, CANTONESE, 10)]
    assert Path("data/lm/test.txt").read_text().splitlines() == expected
    assert figure(table("exp")["kn4"]["PPL test"]) < 4


def test_a_missing_corpus_is_named_with_its_layout_and_option():
    done = run(RUN, "--work", ".", "--babel", ".")
    assert done.returncode == 1
    assert all(text in done.stderr for text in ("babel101b", "conversational/", "--babel"))
