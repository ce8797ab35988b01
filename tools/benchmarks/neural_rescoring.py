"""LSTM rescoring of the bundled eval lattices and their 1000-best lists: neural_rescoring.py WORK.

WORK is where the recipe has run with --size paper --models "kn5 lstm_2x200 lstm_2x200_vr".
The peer is length-bucketed PyTorch with a bfloat16 output layer, after Kaldi's lattice-to-nbest.
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import plain_torch
from timing import RECIPE, race, run, scratch

import lmkit
from lmkit.arrays import Ragged
from lmkit.hyps.formats import Source
from lmkit.report.exports import markdown
from lmkit.text.sentences import Sentences

RESCORE = "lmkit rescore lattices/eval --old-lm exp/first_pass"


def timed(job: Callable[[], np.ndarray]) -> tuple[float, np.ndarray]:
    started = time.perf_counter()
    scores = job()
    return time.perf_counter() - started, scores


def eval_lists() -> Sentences:
    hyps = Source.find(RECIPE / "lattices/eval").read()
    rows = Ragged.join([batch.nbest(batch.weights, 1000).sentences.rows for batch in hyps.batches])
    print(f"{len(rows):,} hypotheses, {len(rows.values) + len(rows):,} tokens")
    return Sentences(hyps.table.words, rows)


def list_scoring() -> float:
    """Times scoring alone, from words in memory. Returns the peer's time."""
    sentences = eval_lists()
    exact, fast = (lmkit.load(f"exp/{name}", "cpu") for name in ("lstm_2x200", "lstm_2x200_vr"))
    peer, theirs = timed(
        lambda: plain_torch.score_bucketed(exact.network, sentences.encode(exact.vocab))
    )
    seconds, ours = timed(lambda: exact.score(sentences))
    table = [["1000-best lists", "Time", "Ratio"], ["Length-bucketed PyTorch", f"{peer:.1f} s", ""]]
    for label, own in (
        ("exact", seconds),
        ("self-normalised", timed(lambda: fast.score(sentences))[0]),
    ):
        table.append([f"lmkit, {label}", f"{own:.1f} s", f"{peer / own:.1f}x"])
    print("\n".join(markdown(table)))
    print(
        f"The exact scores differ by {np.abs(ours - theirs).mean():.3f} nats a sentence on average"
    )
    return peer


def error_rates() -> None:
    """Each with KN5 and weights tuned on dev, and tested against the first."""
    with_sum = lmkit.load("exp/lstm_2x200_vr")
    with_sum.self_normalized = False
    for name, lms, nbest in (
        ("lists", ["exp/lstm_2x200"], 1000),
        ("lattice", ["exp/lstm_2x200"], None),
        ("vr_lists_self_normalised", ["exp/lstm_2x200_vr"], 1000),
        ("vr_lists_exact", [with_sum], 1000),
    ):
        tuning = {"tune": "lattices/dev", "tune_ref": "data/dev/text", "nbest": nbest}
        lmkit.rescore(
            "lattices/eval", name, lm=["exp/kn5", *lms], old_lm="exp/first_pass", **tuning
        )
        rate = lmkit.wer("data/eval/text", name, against="lists")
        print(f"{name}: WER {rate.wer:.2f}, p = {rate.comparison.p_value:.2f}")


def main() -> None:
    work = Path(sys.argv[1]).resolve()
    with scratch():
        for target in (work / "exp", work / "data", RECIPE / "lattices"):
            Path(target.name).symlink_to(target)
        peer = list_scoring()
        error_rates()
        run(
            "gunzip -c lattices/eval/lat.1.gz | "
            "lattice-determinize-pruned --acoustic-scale=0.1 ark:- ark:eval.ark"
        )
        kaldi, ours = race(
            "lattice-to-nbest --acoustic-scale=0.1 --n=1000 ark:eval.ark ark:/dev/null",
            f"{RESCORE} --lm exp/kn5 --lm exp/lstm_2x200 --weights lattice/weights.yaml --out out",
            clean="rm -rf out",
            repeats=1,
        )
    print(
        f"lattice-to-nbest {kaldi.seconds:.1f} s + PyTorch {peer:.1f} s; lmkit on lattices {ours}"
    )
    print(f"Ratio {(kaldi.seconds + peer) / ours.seconds:.1f}x")


if __name__ == "__main__":
    main()
