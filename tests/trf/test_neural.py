"""Mixture sampling and the NCE objective, against enumeration."""

import inspect
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from fields import (
    chi_square_z,
    distribution,
    every_sentence,
    flows,
    imbalance,
    log_norms,
    random_lengths,
)

from lmkit.arrays import Ragged
from lmkit.trf.annealing import log_weights
from lmkit.trf.neural import sampler
from lmkit.trf.neural.cnn import Cnn
from lmkit.trf.neural.config import JsaConfig, PotentialConfig
from lmkit.trf.neural.nce import nce_loss
from lmkit.trf.neural.potential import NeuralPotential
from lmkit.trf.neural.proposal import Proposal


@dataclass
class PoorProposal:
    """By the word before and the words left, with no regard for the target."""

    table = np.random.default_rng(0).dirichlet([2, 2], (3, 5))

    def fill(self, x, lengths, starts, stops, drawn, context, choices):
        scores = np.zeros(len(x))
        for row in range(len(x)):
            for at in range(starts[row], stops[row]):
                probs = self.table[x[row, at - 1] if at else 2, lengths[row] - at]
                x[row, at] = choices.choose(probs) if drawn[row] else x[row, at]
                scores[row] += np.log(probs[x[row, at]])
        return scores


def target(words, longest):
    rng, sentences = np.random.default_rng(1), every_sentence(words, longest)
    table = dict(zip(sentences, rng.normal(size=len(sentences))))
    by_length = random_lengths(rng, longest).log_target(rng.normal(size=longest + 1))  # wrong zeta

    def phi(rows):
        return np.array([table[tuple(row)] for row in rows.tolist()])

    return sentences, distribution(sentences, phi(Ragged.of(sentences)), by_length), phi, by_length


def balance(start, trials, omission=("", "")):
    """Of the jump, or of the block at `start`, in a copy of the sampler with a term left out."""
    source, module = inspect.getsource(sampler), {"__name__": __name__}
    assert omission[0] in source
    exec(source.replace("@dataclass", "@(lambda c: c)").replace(*omission), module)
    module["pick"] = lambda choices, w: np.array([choices.choose(np.exp(w[0]) / np.exp(w).sum())])
    sentences, probs, phi, by_length = target(2, 4)

    def move(sentence, choices):
        chains = module["Chains"]()
        chains.x, chains.lengths = np.array([[*sentence, 0, 0, 0][:4]]), np.array([len(sentence)])
        chains.proposal, chains.rng = PoorProposal(), choices
        chains.config = JsaConfig(trials=trials, block=2)
        if start is None:
            chains.jump(phi, by_length)
        elif start < len(sentence):
            chains.redraw(phi, start)
        return tuple(chains.rows.values.tolist())

    return imbalance(flows(sentences, probs, move))


@pytest.mark.parametrize("trials", [1, 2, 3])
@pytest.mark.parametrize("start", [None, 0, 2])
def test_jumps_and_blocks_are_reversible(start, trials):
    assert balance(start, trials) < 1e-12


@pytest.mark.parametrize(
    ("start", "omission"),
    [
        (None, ("np.log(legal[short].sum(1) / legal[long].sum(1))", "0")),
        (None, (" - np.log(trials)", "")),
        (None, (" - log_g", "")),
        (0, (" - log_g", "")),
    ],
)
def test_they_are_not_without_gamma_or_m_or_g(start, omission):
    assert balance(start, 2, omission) > 1e-4


def test_batched_chains_with_the_lstm_pass_a_chi_square_test():
    sentences, probs, phi, by_length = target(2, 4)
    torch.manual_seed(0)
    q = Proposal(4, np.zeros(2))
    for parameter in q.parameters():
        torch.nn.init.normal_(parameter, 0, 0.7)
    config = JsaConfig(trials=2, block=2, context=1)
    chains = sampler.Chains.start(np.full(1500, 2), 4, q, config, seed=0)
    for _ in range(25):
        chains.jump(phi, by_length)
        chains.sweep(phi)
    assert chi_square_z(list(map(tuple, chains.rows.tolist())), sentences, probs) < 3


def test_ais_finds_the_normalisers_of_a_cnn():
    torch.manual_seed(0)
    config = PotentialConfig(hidden=4, embedding=4, widths=2)
    net, sentences = Cnn(config, 3), every_sentence(3, 4)
    for parameter in net.parameters():
        torch.nn.init.normal_(parameter, 0.1, 0.5)
    net.output.weight.data *= 4
    potential = NeuralPotential(config, [net], Proposal(4, np.zeros(3)), np.zeros(3), None, None)
    phi = potential(Ragged.of(sentences))
    assert phi[-81:].std() > 0.2
    estimates = np.exp(log_weights(potential, np.repeat([2, 4], 300), 8, 0)).reshape(2, -1)
    errors = estimates.mean(1) - np.exp(log_norms(sentences, phi)[[2, 4]])
    assert (abs(errors) < 3.5 * estimates.std(1) / np.sqrt(300)).all()


@pytest.mark.parametrize(("real_share", "ratio"), [(1, 1), (1, 5), (0.5, 1), (0.3, 2)])
def test_the_optimum_of_nce_is_the_data_or_its_mixture_with_the_noise(real_share, ratio):
    """Each sentence stands in the sample exactly as often as it is expected to."""
    data, noise = torch.tensor([1, 2, 3, 4]), torch.tensor([5, 1, 3, 1])
    labelled = (10 * (real_share * data + (1 - real_share) * noise)).round().long()
    sample = torch.arange(4).repeat(2).repeat_interleave(torch.cat([labelled, 10 * ratio * noise]))
    table = torch.zeros(4, dtype=torch.float64, requires_grad=True)
    optimizer = torch.optim.LBFGS([table], max_iter=100, line_search_fn="strong_wolfe")

    def closure():
        optimizer.zero_grad()
        log_odds = table - (ratio * noise / 10).log()
        (loss := nce_loss(log_odds[sample], torch.arange(len(sample)) < 100)).backward()
        return loss

    optimizer.step(closure)
    np.testing.assert_allclose(table.detach().exp(), labelled / 100, atol=1e-4)
