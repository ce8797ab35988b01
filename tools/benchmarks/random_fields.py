"""The parts of the random fields that take the time, on PTB: random_fields.py WORK.

WORK is where the recipe has run with --size paper --models "lstm_2x200 trf_discrete trf_nce".
"""

import os
import sys
import time
from pathlib import Path

import numpy as np
import plain_torch
import torch
from neural_rescoring import eval_lists, timed

import lmkit
from lmkit.config import read_settings, validate
from lmkit.report.exports import markdown
from lmkit.text.sentences import read_sentences
from lmkit.trf.discrete.augsa import AugSA
from lmkit.trf.discrete.classes import cluster
from lmkit.trf.discrete.config import Config
from lmkit.trf.model import symbols_of
from lmkit.trf.neural.cnn import Cnn
from lmkit.trf.neural.config import PotentialConfig
from lmkit.trf.neural.potential import NeuralPotential
from lmkit.trf.neural.proposal import Proposal
from lmkit.trf.training import Corpus

ITERATIONS = 100


def discrete(work: Path) -> None:
    """AugSA goes on from the trained model, whose samples hit more features than a new one's."""
    model = lmkit.load(work / "exp/trf_discrete")
    rows = symbols_of(read_sentences(work / "data/lm/train.txt").encode(model.vocab))
    log_unigram = model.potential.log_unigram
    print(f"200 classes: {timed(lambda: cluster(rows, len(log_unigram), 200))[0]:.1f} s")
    settings = read_settings("trf_discrete", "paper", {})
    del settings["family"]
    corpus = Corpus(model.vocab, rows, rows, model.lengths, log_unigram)
    learner = AugSA(validate(settings, Config, "trf_discrete"), corpus, model.potential.features)
    learner.weights[:], learner.zeta = model.potential.weights, model.log_norms - model.log_norms[1]
    for _ in range(2):  # the first round warms up
        wall, cpu = time.perf_counter(), time.process_time()
        for _ in range(ITERATIONS):
            learner.step(learner.iterations)
    cpu, wall = (time.process_time() - cpu) / ITERATIONS, (time.perf_counter() - wall) / ITERATIONS
    print(f"An AugSA iteration: {cpu:.3f} CPU s, {wall:.3f} s")


def scoring(work: Path) -> None:
    """The CNN has the paper's size and random weights, which take as long as trained ones."""
    sentences = eval_lists()
    names = ("lstm_2x200", "trf_discrete", "trf_nce")
    models = {name: lmkit.load(work / "exp" / name, "cpu") for name in names}
    field, config = models["trf_discrete"], PotentialConfig()
    rows, log_unigram = symbols_of(sentences.encode(field.vocab)), field.potential.log_unigram
    torch.manual_seed(0)
    cnn = Cnn(config, len(log_unigram))
    torch.nn.init.normal_(cnn.output.weight, std=0.1)
    potential = NeuralPotential(
        config, [cnn], Proposal(8, log_unigram), log_unigram, field.lengths, None
    )
    peer, theirs = timed(lambda: plain_torch.score_cnn_bucketed(cnn, rows))
    seconds, ours = timed(lambda: potential(rows))
    times = {"CNN, length-bucketed PyTorch": peer, "CNN, lmkit": seconds}
    times |= {name: timed(lambda m=model: m.score(sentences))[0] for name, model in models.items()}  # type: ignore[misc]
    table = [[name, f"{own:.1f} s", f"{peer / own:.1f}x"] for name, own in times.items()]
    print("\n".join(markdown([["1000-best lists", "Time", "Against the first"], *table])))

    os.environ["LMKIT_FLOAT32"] = "1"
    some = np.arange(0, len(rows), 100)
    exact = potential(rows.take(some))
    ours_off, theirs_off = (np.abs(scores[some] - exact).mean() for scores in (ours, theirs))
    print(f"Mean distance from float32: lmkit {ours_off:.4f}, the peer {theirs_off:.4f}; ", end="")
    print(f"the scores' standard deviation is {exact.std():.2f}")


if __name__ == "__main__":
    discrete(Path(sys.argv[1]))
    scoring(Path(sys.argv[1]))
