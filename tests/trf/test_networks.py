"""The potentials and the proposal, against plain PyTorch and enumeration."""

import numpy as np
import pytest
import torch
from fields import chi_square_z, every_sentence
from helpers import random_network
from torch.nn import functional

from lmkit.arrays import Ragged
from lmkit.neural.sampling import sample
from lmkit.text.sentences import Sentences
from lmkit.trf.neural import proposal
from lmkit.trf.neural.bilstm import BiLstm
from lmkit.trf.neural.cnn import Cnn
from lmkit.trf.neural.config import PotentialConfig


def plain_cnn(net, sentence):
    def convolve(layer, x):
        taps = layer.weight.view(sum(layer.widths), -1, len(x)).split(list(layer.widths))
        return torch.cat([
            functional.conv1d(functional.pad(x, ((k - 1) // 2, k // 2)), w.permute(1, 2, 0), b)
            for k, w, b in zip(layer.widths, taps, layer.bias.chunk(len(taps)))
        ]).relu()  # fmt: skip

    x = convolve(net.bank, net.projection(net.embedding[[-1, *sentence, -1]]).relu().T)
    x, total = functional.max_pool1d(functional.pad(x, (0, 1)), 2, 1), 0
    for layer, skip in zip(net.stack, net.skips):
        x = convolve(layer, x)
        total = total + x.T * skip
    return net.output(total.relu()).sum()


def plain_bilstm(net, sentence):
    x = net.embedding[[-1, *sentence, -1]]
    parts = zip(net.directions, net.gains, (x, x.flip(0)))
    return sum((lstm(own[:-1])[0] * gain * own[1:]).sum() for lstm, gain, own in parts)


@pytest.mark.parametrize(("kind", "plain"), [(Cnn, plain_cnn), (BiLstm, plain_bilstm)])
@pytest.mark.parametrize("seed", range(3))
def test_shared_work_gives_each_sentence_its_own_score_and_gradient(kind, plain, seed):
    torch.manual_seed(seed)
    net = kind(PotentialConfig(hidden=5, embedding=4, widths=10 - seed), 3).double()
    for parameter in net.parameters():
        torch.nn.init.normal_(parameter, 0.05, 0.4)
    rng = np.random.default_rng(seed)
    stem = rng.integers(3, size=30)
    sentences = [
        np.where(rng.random(30) < 0.1, 0, stem)[: rng.integers(1, 31)].tolist() for _ in range(20)
    ]
    sentences += [sentences[0], [1], [1]]
    expected = torch.stack([plain(net, sentence) for sentence in sentences])
    found = net(Ragged.of(sentences), torch.float64)
    torch.testing.assert_close(found, expected)
    gradients = (
        torch.autograd.grad(x.square().sum(), list(net.parameters())) for x in (found, expected)
    )
    torch.testing.assert_close(*gradients)
    with torch.no_grad():
        for rows in (slice(None, None, -1), slice(3, 4)):
            scores = net.score(Ragged.of(sentences[rows]), torch.float64)
            np.testing.assert_allclose(scores, expected.numpy()[rows], atol=1e-9)
        rounded = net.float().score(Ragged.of(sentences), torch.bfloat16)
        np.testing.assert_allclose(rounded, expected, atol=0.02 * expected.abs().max().item())


def test_the_papers_cnn_has_its_number_of_parameters():
    assert sum(p.numel() for p in Cnn(PotentialConfig(), 9999).parameters()) == 4_086_017


def test_the_proposal_sums_to_one_at_each_length_and_matches_its_sampler(monkeypatch):
    monkeypatch.setattr(proposal, "_HEAD", 1)  # so that there are several clusters
    torch.manual_seed(0)
    q = proposal.Proposal(6, np.array([-2.0, -1, -3, -5, -4]))
    for parameter in q.parameters():
        torch.nn.init.normal_(parameter, 0, 0.5)
    sentences = every_sentence(5, 3)
    probs = np.exp(q.score(Ragged.of(sentences)))
    np.testing.assert_allclose(np.bincount(list(map(len, sentences)), probs)[1:], 1, rtol=1e-5)
    rows, scores = q.sample(np.tile([1, 2, 3], 10_000), np.random.default_rng(0))
    np.testing.assert_allclose(scores, q.score(rows), atol=1e-4)
    assert chi_square_z(list(map(tuple, rows.tolist())), sentences, probs / 3) < 3


@pytest.mark.parametrize(
    "settings", [{"cell": "lstm", "tied": True, "bias": True}, {"shortlist": 1}]
)
def test_a_reference_is_sampled_as_it_scores(settings):
    model = random_network(words=2, **settings)
    sentences = [tuple((0, 3, 4)[i] for i in x) for x in every_sentence(3, 3)]
    probs = np.exp(model.score(Sentences(model.vocab.words, Ragged.of(sentences))))
    rows = sample(model.engine, 30_000, 3, np.random.default_rng(0))
    assert len(rows) == pytest.approx(30_000 * probs.sum(), rel=0.04)
    assert chi_square_z(list(map(tuple, rows.tolist())), sentences, probs / probs.sum()) < 3
