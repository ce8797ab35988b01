"""The discrete sampler and AugSA, against enumeration."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest
import torch
from fields import (
    chi_square_z,
    count_matrix,
    discrete_field,
    distribution,
    flows,
    imbalance,
    log_norms,
    random_lengths,
)

from lmkit.arrays import Ragged
from lmkit.text.vocabulary import Vocabulary
from lmkit.trf.annealing import log_weights
from lmkit.trf.discrete import sampler
from lmkit.trf.discrete.augsa import AugSA
from lmkit.trf.discrete.config import Config
from lmkit.trf.discrete.potential import Chains
from lmkit.trf.lengths import Lengths
from lmkit.trf.training import Corpus


@pytest.fixture(params=[(4, 4), (2, 11)], ids=["short", "long"])
def moves(request, monkeypatch):
    """The kernels' own source, run by Python with choices injected, under a wrong zeta."""
    words, longest = request.param
    potential, sentences, phi = discrete_field(words, longest)
    rng = np.random.default_rng(1)
    by_length = random_lengths(rng, longest).log_target(rng.normal(size=longest + 1))
    target = potential.target(by_length)
    monkeypatch.setattr(sampler, "pick", lambda choices, probs: choices.choose(probs))

    def move(sentence, choices, site=None):
        x = potential.features.with_classes(np.array([*sentence, 0]))
        length = len(sentence)
        if site is None:
            length = sampler.jump.py_func(target, x, length, choices)
        elif site < length:
            sampler.redraw.py_func(target, x, length, site, choices)
        return tuple(x[::2][:length].tolist())

    return sentences, distribution(sentences, phi, by_length), move


def test_the_jump_is_reversible(moves):
    assert imbalance(flows(*moves)) < 1e-12


def test_each_site_is_reversible_and_so_a_sweep_keeps_the_target(moves):
    sentences, probs, move = moves
    after, longest = dict(zip(sentences, probs)), len(sentences[-1])
    for site in range(0, longest, 1 + longest // 4 * (longest > 4)):
        flow = flows(sentences, probs, lambda x, choices, site=site: move(x, choices, site))
        assert imbalance(flow) < 1e-12
        scale, after = (
            dict(zip(sentences, np.array([after[x] for x in sentences]) / probs)),
            defaultdict(float),
        )
        for (x, y), value in flow.items():
            after[y] += scale[x] * value
    np.testing.assert_allclose([after[x] for x in sentences], probs, atol=1e-12)


@pytest.mark.parametrize("beta", [1.0, 0.4])
def test_compiled_chains_pass_a_chi_square_test(beta):
    potential, sentences, phi = discrete_field(3, 4)
    base = replace(potential, weights=0 * potential.weights)(Ragged.of(sentences))
    phi = base + beta * (phi - base)
    by_length = random_lengths(np.random.default_rng(2), 4).log_target(log_norms(sentences, phi))
    chains = Chains(potential, np.array([1, 2, 3, 4]), 4, seed=0)
    samples = chains.walk(potential.target(by_length, beta), 60_000).take(np.arange(0, 240_000, 20))
    samples = list(map(tuple, samples.tolist()))
    assert chi_square_z(samples, sentences, distribution(sentences, phi, by_length)) < 3
    assert chi_square_z(samples, sentences, distribution(sentences, 0.8 * phi, by_length)) > 5


@pytest.fixture(scope="module")
def problem():
    """Text from a known field, and the exact mean log-likelihood of any weights."""
    potential, sentences, phi = discrete_field(3, 4, patterns=["w", "cc", "ww", "^w", "w$", "w.w"])
    by_length = np.log([1, 0.1, 0.2, 0.5, 0.2]) - log_norms(sentences, phi)
    drawn = np.random.default_rng(3).choice(
        len(phi), 500, p=distribution(sentences, phi, by_length)
    )
    rows = Ragged.of(sentences).take(drawn)
    counts, sizes = count_matrix(potential.features, sentences), Ragged.of(sentences).lengths
    base = torch.tensor(phi - counts @ potential.weights)

    def likelihood(weights):
        scores = base + torch.tensor(counts) @ weights
        norms = torch.stack([scores[sizes == n].logsumexp(0) for n in range(1, 5)])
        return (scores - norms[sizes - 1])[drawn].mean()

    lengths = Lengths(np.bincount(rows.lengths) / len(rows))
    corpus = Corpus(Vocabulary.of("ab"), rows, rows, lengths, potential.log_unigram)
    return potential, sentences, counts, corpus, likelihood


def test_the_gradient_is_the_data_mean_less_the_weighted_model_mean(problem):
    potential, sentences, counts, corpus, likelihood = problem
    weights, lengths = torch.tensor(potential.weights).double(), corpus.lengths
    steps = 1e-6 * torch.eye(len(weights)).double()
    differences = [float(likelihood(weights + h) - likelihood(weights - h)) / 2e-6 for h in steps]
    phi, sizes = potential(Ragged.of(sentences)), Ragged.of(sentences).lengths
    zeta, data = log_norms(sentences, phi), count_matrix(potential.features, corpus.rows.tolist())
    under_pi = distribution(sentences, phi, np.log(lengths.prior.clip(1e-300)) - zeta)
    under_pi0 = distribution(sentences, phi, lengths.log_target(zeta))
    assert abs(under_pi - under_pi0).max() > 0.01
    for probs in (under_pi, under_pi0 * lengths.weights(sizes) * len(sizes)):
        np.testing.assert_allclose(data.mean(0) - probs @ counts, differences, atol=1e-7)


def augsa(problem, weights, **settings):
    potential, _, _, corpus, _ = problem
    config = Config(
        sets={"all": potential.features.patterns}, features=["all"], chains=1, steps=100, **settings
    )
    learner = AugSA(config, corpus, potential.features)
    learner.weights[:] = weights
    for iteration in range(1, config.iterations + 1):
        learner.step(iteration)
        if iteration > config.iterations // 2:
            learner.keep()
    return learner.model(averaged=True)


def test_with_phi_frozen_the_normalisers_converge(problem):
    potential, sentences, *_ = problem
    model = augsa(problem, potential.weights, iterations=1500, rate=1e-30)
    exact = log_norms(sentences, potential(Ragged.of(sentences)))
    np.testing.assert_allclose(model.log_norms, exact, atol=0.05)
    assert model.log_norms[1] == pytest.approx(exact[1], abs=1e-6)


def test_augsa_approaches_the_optimum_of_the_penalised_likelihood(problem):
    potential, *_, likelihood = problem
    weights = torch.zeros(len(potential.weights), dtype=torch.float64, requires_grad=True)

    def loss(weights):
        return 0.05 / 2 * weights @ weights - likelihood(weights)

    start, optimizer = (
        loss(weights).item(),
        torch.optim.LBFGS([weights], max_iter=200, line_search_fn="strong_wolfe"),
    )

    def closure():
        optimizer.zero_grad()
        (value := loss(weights)).backward()
        return value

    optimizer.step(closure)
    found = augsa(problem, 0, iterations=2000, rate=0.02, l2=0.05).potential.weights
    best = loss(weights).item()
    assert loss(torch.tensor(found).double()) - best < 0.005 * (start - best)
    np.testing.assert_allclose(found, weights.detach(), atol=0.03)


def test_ais_is_exact_on_the_base_and_unbiased_beyond_it():
    potential, sentences, phi = discrete_field(3, 4)
    assert not log_weights(
        replace(potential, weights=0 * potential.weights), np.arange(1, 5), 5, 0
    ).any()
    estimates = np.exp(log_weights(potential, np.repeat([2, 4], 300), 10, 0)).reshape(2, -1)
    errors = estimates.mean(1) - np.exp(log_norms(sentences, phi)[[2, 4]])
    assert (abs(errors) < 3.5 * estimates.std(1) / np.sqrt(300)).all()
    assert (abs(errors) < 0.1 * estimates.mean(1)).all()
