import math
import re
from itertools import groupby
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, edit_distance, random_archive, transcripts, write

import lmkit

LATTICES = ROOT / "egs/ptb_wsj92/lattices"


def test_it_can_choose_words_that_no_hypothesis_has_together():
    rows = {"a x c": 0.4, "a b y": 0.3, "z b c": 0.3}
    write(
        "l.tsv",
        "utt\ttext\tacoustic\n" + "".join(f"u\t{t}\t{math.log(p)}\n" for t, p in rows.items()),
    )
    assert lmkit.rescore("l.tsv", "out", mbr=True).text == {"u": ["a", "b", "c"]}
    assert Path("out/confidences").read_text() == "u 0.7000 0.6000 0.7000\n"
    sausages = "u [ a 0.7000 z 0.3000 ] [ b 0.6000 x 0.4000 ] [ c 0.7000 y 0.3000 ]\n"
    assert Path("out/sausages").read_text() == sausages
    assert not Path("out/ctm").exists()


def test_it_lowers_the_enumerated_risk_and_each_slot_sums_to_one():
    lattices = random_archive("lat", seed=0, count=60)
    write("w.yaml", "weights: {acoustic: 0.02, graph: 0.2}")

    def risk(out, **options):
        total = 0
        for utt, words in lmkit.rescore("lat", out, weights="w.yaml", **options).text.items():
            probs = np.exp([-0.2 * graph - 0.02 * sound for _, graph, sound, _ in lattices[utt]])
            total += probs @ [edit_distance(words, path[0]) for path in lattices[utt]] / probs.sum()
        return total

    assert risk("mbr", mbr=True) < 0.98 * risk("best")
    for slot in re.findall(r"\[(.*?)\]", Path("mbr/sausages").read_text()):
        assert sum(map(float, slot.split()[1::2])) == pytest.approx(1, abs=1e-3)


def test_words_confidences_and_times_are_kaldis(peer):
    ours = lmkit.rescore(LATTICES / "eval", "out", mbr=True, lm_scale=12).text
    lattices, spell = f"gunzip -c {LATTICES}/eval/lat.1.gz", (LATTICES / "words.txt").read_text()
    word = {number: text for text, number in map(str.split, spell.splitlines())}
    found = transcripts(
        peer(f"{lattices} | lattice-mbr-decode --acoustic-scale={1 / 12} ark:- ark,t:-")
    )
    best = lmkit.rescore(LATTICES / "eval", "best", lm_scale=12).text
    same, plain = ({u for u in t if t[u] == [word[i] for i in found[u]]} for t in (ours, best))
    # Rounding breaks Kaldi's ties: it changes 5 of these 447 when its scale moves by a millionth.
    assert len(same) >= 435 > 400 > len(plain)
    ctm = peer(f"{lattices} | lattice-to-ctm-conf --inv-acoustic-scale=12 ark:- -")

    def figures(ctm):
        rows = sorted(map(str.split, ctm.splitlines()), key=lambda row: row[0])
        return {
            u: np.array([r[2:4] + r[5:] for r in own], float)
            for u, own in groupby(rows, lambda r: r[0])
        }

    mine, theirs = figures(Path("out/ctm").read_text()), figures(ctm)
    gaps = np.concatenate(
        [abs(mine[u] - theirs[u]) for u in same if len(mine[u]) == len(theirs[u])]
    )
    assert (np.quantile(gaps, 0.98, axis=0) < [0.031, 0.031, 0.011]).all()
    assert lmkit.wer("out/text", "out/ctm").errors == 0


def test_shards_give_the_same_files_as_one_job():
    options = {"hyps": LATTICES / "dev", "mbr": True, "lm_scale": 10, "beam": 2}
    lmkit.rescore(out="one", **options)
    for i in (1, 2):
        lmkit.rescore(out=f"split/{i}", shard=f"{i}/2", **options)
    lmkit.merge(["split/1", "split/2"], "two")
    for name in ("text", "confidences", "sausages", "ctm"):
        assert Path("two", name).read_text() == Path("one", name).read_text()


def test_posteriors_sum_to_one_after_a_huge_score():
    write("lat", "u \n0 1 a 1e20,0,\n1 2 a 1,1,\n1 2 a 1,2,\n1 2 b 1,2,\n2\n\n")
    assert lmkit.rescore("lat", "out", mbr=True).text == {"u": ["a", "a"]}
    assert Path("out/confidences").read_text() == "u 1.0000 0.6667\n"
