"""Seeded random cases, against SCTK's programs."""

import random
import re
from pathlib import Path

import pytest
from helpers import write

import lmkit

WORDS = ["a", "b", "ab", "abc", "bc", "C", "a-", "ab-", "-c", "-bc", "(a)", "(b)", "(ab-)"]
WORDS += ["(-c)", "-b-", "(-b-)", "(())"]
MIXED = ["手", "手機", "機", "ok", "ok手機", "e-mail", "email", "(手機-)", "手-", "(ok)", "-機"]
SPOKEN = ["um", "uh", "uh-huh", "he's", "he", "is", "has", "gonna", "going", "to", "well-known"]
SPOKEN += ["well", "known", "colour", "colours", "new", "york", "st.", "(uh)", "(gonna)", "go-"]
GLM = """;; invented rules
* name "test.glm"
* format = 'NIST1'
* max_nrules = '100'
* copy_no_hit = 'T'
* case_sensitive = 'F'
UH-HUH => %YES / [ ] __ [ ] ;; before the rule for UH
uh => %HESITATION / [ ] __ [ ]
UM => %HESITATION / [ ] __ [ ]
GONNA => GOING TO
COLOUR => COLOR
COLOURS => NEVER
OR => RESCANNED / [COL] __
[NEW YORK ] => [NY ]
ST. => STREET / [YORK ] __
ST. => SAINT / __ [ HE]
;; INPUT_DEPENDENT_APPLICATION = "ctm"
[HE'S] => [{HE IS / HE HAS}] / [ ] __ [ ]
;; INPUT_DEPENDENT_APPLICATION = "ref"
WELL => FINE / [ ] __ [ ]
"""


def sentence(rng, words, alternatives=0.0, longest=8):
    def item():
        if rng.random() >= alternatives:
            return rng.choice(words)
        choices = (sentence(rng, words, alternatives / 2, 2) for _ in range(rng.randint(2, 3)))
        return f"{{ {' / '.join(choice or '@' for choice in choices)} }}"

    return " ".join(item() for _ in range(rng.randint(0, longest)))


def write_trn(name, sentences):
    write(name, "".join(f"{words} (s_{i:04})\n" for i, words in enumerate(sentences)))


def write_timed(rng, words, hyp_words):
    """Segments with gaps between them, and words whose midpoints often fall on their ends."""
    stm, ctm = [], []
    for side in (f"f{file} {channel}" for file in range(5) for channel in "AB"):
        end = 0
        for _ in range(25):
            start = end + rng.choice([0, 0, 30])
            end = start + 10 * rng.randint(3, 12)
            text = "IGNORE_TIME_SEGMENT_IN_SCORING" if rng.random() < 0.1 else sentence(rng, words)
            stm.append(f"{side} {side.replace(' ', '')} {start / 100} {end / 100} <O> {text}\n")
        for start in range(0, end + 60, 20):
            duration = rng.choice([0.2, 0.2, 0.07])
            ctm.append(f"{side} {start / 100} {duration} {rng.choice(hyp_words)}\n")
    write("ref.stm", "".join(stm))
    write("hyp.ctm", "".join(ctm))


def sclite(peer, ref, hyp, options):
    """Each utterance's numbers of correct, substituted, deleted and inserted words."""
    ids = "-i spu_id" if ref.endswith("trn") else ""
    report = peer(f"sclite -r {ref} {ref[-3:]} -h {hyp} {hyp[-3:]} {ids} {options} -o pra stdout")
    return [tuple(map(int, row.split())) for row in re.findall(r"#C #S #D #I\)(.*)", report)]


def ours(ref, hyp, **options):
    lmkit.wer(ref, hyp, alignments="ali", **options)
    rows = [line.split()[2:] for line in Path("ali").read_text().splitlines()]
    return [
        (len(words) - len(ops), *map(ops.count, "SDI")) for words, ops in zip(rows[::3], rows[2::3])
    ]


@pytest.mark.parametrize("alternatives", [0, 0.25])
@pytest.mark.parametrize(("preset", "flags"), [(None, ""), ("nist", "-F -D")])
def test_each_utterance_has_sclites_counts(peer, preset, flags, alternatives):
    rng = random.Random(0)
    for name in ("ref.trn", "hyp.trn"):
        write_trn(name, (sentence(rng, WORDS, alternatives) for _ in range(1500)))
    assert ours("ref.trn", "hyp.trn", preset=preset) == sclite(peer, "ref.trn", "hyp.trn", flags)


@pytest.mark.parametrize(("preset", "flags"), [(None, ""), ("babel", "-F -D")])
def test_mixed_script_characters_are_sclites(peer, preset, flags):
    rng = random.Random(1)
    for name in ("ref.trn", "hyp.trn"):
        write_trn(name, (sentence(rng, MIXED) for _ in range(500)))
    theirs = sclite(peer, "ref.trn", "hyp.trn", f"{flags} -e utf-8 -c NOASCII DH")
    assert ours("ref.trn", "hyp.trn", preset=preset, cer=True) == theirs


def test_timed_words_go_to_the_segments_that_sclite_gives_them(peer):
    write_timed(random.Random(2), WORDS, WORDS)
    assert ours("ref.stm", "hyp.ctm", preset="nist") == sclite(peer, "ref.stm", "hyp.ctm", "-F -D")


def test_glm_rules_act_as_in_csrfilt(peer):
    write("glm", GLM)
    write_timed(random.Random(3), [*SPOKEN, "(new york)", "{ he / um }"], SPOKEN)
    for role, form in (("ref", "stm"), ("hyp", "ctm")):
        peer(f"sctk csrfilt.sh -dh -i {form} -t {role} glm < {role}.{form} > filtered.{form}")
    theirs = sclite(peer, "filtered.stm", "filtered.ctm", "-F -D")
    assert ours("ref.stm", "hyp.ctm", glm="glm") == theirs


@pytest.mark.parametrize("alternatives", [0, 0.1])
def test_the_matched_pairs_test_agrees_with_sc_stats(peer, alternatives):
    rng = random.Random(4)
    truth = [sentence(rng, WORDS, alternatives, 20) for _ in range(300)]
    write_trn("ref.trn", truth)

    def heard(word, rate):
        return word if word in "{/}" or rng.random() > rate else sentence(rng, WORDS, 0, 2) or "@"

    for name, rate in (("one.trn", 0.2), ("two.trn", 0.23)):
        write_trn(name, (" ".join(heard(word, rate) for word in row.split()) for row in truth))
        peer(f"sclite -r ref.trn -h {name} -i spu_id -F -D -o sgml")
    report = peer("cat one.trn.sgml two.trn.sgml | sc_stats -p -t mapsswe -v -n -")
    segments, z = re.search(r"# segs: (\d+).*Z Stat: ([^)]+)", report).groups()
    result = lmkit.wer("ref.trn", "one.trn", preset="nist", against="two.trn")
    assert (result.matched_pairs.segments, f"{result.matched_pairs.z:.3f}") == (int(segments), z)
    other = lmkit.wer("ref.trn", "two.trn", preset="nist")
    assert result.comparison.difference == pytest.approx(result.wer - other.wer)
