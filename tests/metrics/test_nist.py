"""Presets, utterance ids against an STM, subsets, and input that cannot be scored."""

import gzip
import json
from pathlib import Path

import pytest
from helpers import command, write

import lmkit
from lmkit.metrics.references import read_references

STM = """;; invented
en_9002 B en_9002_B 4.35 8.20 <O,en> (%HESITATION) HE IS ((TH-) AT THE B B C <B_ASIDE>
en_9002 B en_9002_B 9.00 9.90 <O,en> IGNORE_TIME_SEGMENT_IN_SCORING
en_9002 B en_9002_B 12.306 14.75 <O,en> { SUCH / @ } LAUGHTER
sw_9001 A sw_9001_A 0.40 3.10 <O,sw> A WELL-KNOWN ROAD
"""
GLM = """ERM => %HESITATION / [ ] __ [ ]
;; INPUT_DEPENDENT_APPLICATION = "ctm"
[HE'S] => [{HE IS / HE HAS}] / [ ] __ [ ]
"""
HYP = """en_9002-B_000434-000819 [noise] he's uh wh- at the b._b._c. <unk>
en_9002-B_001231-001475 [laughter] such laughter um
sw_9001-A_000040-000310 a well known rode
"""


@pytest.fixture
def hub5():
    for name, content in (("stm", STM), ("glm", GLM), ("hyp", HYP)):
        write(name, content)


def counts(*files, **options):
    result = lmkit.wer(*files, **options)
    return result.errors, result.words


def test_hub5_cleans_hypotheses_that_have_kaldis_ids(hub5, caplog):
    assert counts("stm", "hyp", preset="hub5") == (1, 15)
    assert counts("stm", "hyp", preset="hub5", subset="sw") == (1, 4)
    assert counts("stm", "hyp", preset="hub5", subset="en") == (0, 11)
    assert not caplog.text


def test_ids_and_word_times_give_the_same_result(hub5):
    rows = [
        f"{utt[:7]} {utt[8]} {int(utt[10:16]) / 100 + 0.2 * i} 0.2 {word} 0.9\n"
        for utt, *words in map(str.split, HYP.splitlines())
        for i, word in enumerate(words)
    ]
    write("ctm", "".join(reversed(rows)) + "en_9002 B 9.1 0.2 unheard\n")
    assert lmkit.wer("stm", "ctm", preset="hub5") == lmkit.wer("stm", "hyp", preset="hub5")


def test_a_recognisers_spelling_is_right_against_itself(hub5):
    assert counts("hyp", "hyp", preset="hub5") == (0, 17)


def test_files_as_windows_saves_them_score_the_same(hub5):
    expected = lmkit.wer("stm", "hyp", preset="hub5")
    for name, content in (("my ref.STM.gz", STM.lower()), ("rules.gz", GLM)):
        saved = content.replace("\n", "\r\n\r\n").replace(" b ", "\tb\t")
        Path(name).write_bytes(gzip.compress(saved.encode("utf-8-sig")))
    assert lmkit.wer("my ref.STM.gz", "hyp", preset="hub5", glm="rules.gz") == expected


def test_the_command_compares_two_systems(hub5):
    write("other", HYP.replace("such laughter", "much"))
    done = command("wer", "stm", "hyp", "--preset", "hub5", "--against", "other", "--json")
    result = json.loads(done.stdout)
    assert result["comparison"]["difference"] == pytest.approx(100 / 15 - 200 / 14)
    assert result["matched_pairs"]["segments"] == 2


def test_babel_ids_find_their_segments_and_lists_select_recordings(caplog):
    one, two = (f"BABEL_BP_101_90001_20120101_101500_{line}Line" for line in ("in", "out"))
    write(
        "ref.stm",
        f"{one} 1 x 0.0 1.255 (<hes>)\n{one} 1 x 1.255 4.75 我 听日 (()) 买 iPhone\n"
        f"{two} 1 y 1.255 3.0 好 (大概-)\n",
    )
    hyp = {
        "90001_A_20120101_101500_000125": "<hes> 我 今日 <unk> 买 iphone <v-noise>",
        "90001_B_20120101_101500_000126": "好",
    }
    assert counts("ref.stm", hyp, preset="babel") == (1, 8)
    assert "1 of 3 utterances" in caplog.text
    write("dev.list", f"{two}\nBABEL_BP_101_90009_20120101_101500_inLine\n")
    assert counts("ref.stm", hyp, preset="babel", cer=True, utts="dev.list") == (0, 3)
    assert "1 of 2 names" in caplog.text
    assert counts(hyp, hyp, preset="babel", utts="dev.list") == (0, 1)


def test_a_listed_id_does_not_select_longer_ids():
    ref = {"u1": "a", "u1-2": "a b", "u10": "a b c d"}
    write("list", "u1\n")
    assert counts(ref, {"u1": "a", "u1-2": "a"}, utts="list") == (1, 3)


def test_a_ctm_of_utterances_and_trn_score_against_any_reference():
    write("hyp.ctm", "U1 1 0.3 0.1 c\nU1 1 0.0 0.1 a\n")
    write("a.hyp", "a c (U1)\n")
    write("b.hyp", "U1 a c\n")
    for hyp in ("hyp.ctm", "a.hyp", "b.hyp"):
        assert counts({"U1": "a b c"}, hyp) == (1, 3)


def test_a_missing_segment_or_channel_never_improves_the_rate(hub5):
    write("part", HYP.split("\n", 1)[1])
    write("part.ctm", "sw_9001 A 1 0.1 a\n")
    for hyp, absent in (("part", 1), ("part.ctm", 2)):
        with pytest.raises(lmkit.InputError, match=f"{absent} of 3 .*en_9002-B_000435-000820"):
            lmkit.wer("stm", hyp, preset="hub5")
    assert lmkit.wer("stm", "part", preset="hub5", missing="empty").del_ == 7


def test_tuning_and_the_oracle_take_the_required_words(hub5):
    utt = "en_9002-B_001230-001475"
    assert read_references("stm", [utt]) == {utt: ["SUCH", "LAUGHTER"]}
    write("ref.trn", "(uh) { b c / a } @ d (U)\n")
    write("lists.tsv", "utt\ttext\tacoustic\nu\ta\t-1\nu\tb c d\t-2\n")
    assert lmkit.oracle("lists.tsv", "ref.trn", "out") == {"u": ["b", "c", "d"]}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("stm", "f A s 1.0\n", "stm:1: expected an STM line"),
        ("stm", "f A s 2 1 a\n", "stm:1: times 2.0 to 1.0"),
        ("stm", ";;\nf A s 1 2 { a / b\n", "stm:2: the braces"),
        ("stm", ";; nothing\n", "stm has no words"),
        ("glm", "A => B\nC D\n", "glm:2: expected a GLM rule"),
        ("glm", "* copy_no_hit = 'F'\n", "glm:1: this would delete"),
        ("x.ctm", "f A 1 0.1\n", "x.ctm:1: expected a CTM line"),
        ("x.ctm", "f A nan 0.1 a\n", "x.ctm:1: expected a CTM line"),
        ("x.ctm", "f A * * <ALT_BEGIN>\nf A 1 1 a\n", "x.ctm:1: alternatives must"),
        ("x.ctm", "f A 1 1 a\nf A * * <ALT>\n", "x.ctm:2: alternatives must"),
        ("x.trn", "a b\n", "x.trn:1: expected a trn line"),
        ("x.trn", "a (u)\nb (u)\n", "x.trn:2: duplicate id"),
        ("x.stm", STM, "holds references"),
        ("x.txt", HYP + "sw_9001-A_000039-000310 a\n", "a second hypothesis"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_files_are_named_with_their_line(hub5, name, content, message):
    write(name, content)
    with pytest.raises(lmkit.InputError, match=message):
        lmkit.wer("stm", name if "." in name else "hyp", preset="hub5")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"preset": "hub5"}, "Pass --glm"),
        ({"preset": "hub4"}, "Choose from"),
        ({"subset": "("}, "not a regular expression"),
        ({"subset": "x"}, "No utterance"),
        ({"glm": "glm", "case_sensitive": True}, "Leave out --case-sensitive"),
    ],
)
def test_bad_options_get_a_remedy(options, message):
    write("ref", "u a\n")
    with pytest.raises(lmkit.InputError, match=message):
        lmkit.wer("ref", "ref", **options)
