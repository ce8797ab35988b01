import numpy as np
import pytest
import torch
from helpers import plain_token_scores, random_network, random_sentences
from torch.nn.utils.rnn import PackedSequence, pack_sequence

from lmkit.neural import losses
from lmkit.neural.batches import Streams
from lmkit.neural.config import OutputConfig
from lmkit.neural.dropouts import dropout, shared_dropout
from lmkit.neural.losses import Criterion, SoftmaxLoss
from lmkit.neural.model import NeuralModel
from lmkit.neural.recurrences import Recurrence, run_gated
from lmkit.rescore.expansion import score_by_steps
from lmkit.text.sentences import Sentences

CELLS = ["sigmoid", "lstm", "gru", "transformer"]
TEXT = Sentences.of([*random_sentences(0, 40, 12), [], ["never", "seen"]])
CPU = torch.device("cpu")


@pytest.mark.parametrize("cell", CELLS)
@pytest.mark.parametrize("layers", [1, 2])
def test_every_way_of_scoring_equals_the_equations(cell, layers):
    model = random_network(cell=cell, layers=layers, shortlist=5, bias=layers == 2)
    expected = plain_token_scores(model, TEXT)
    assert model.score_tokens(TEXT) == pytest.approx(expected, abs=1e-4)
    carried = plain_token_scores(model, TEXT, carry=True)
    assert model.score_tokens(TEXT, carry=True) == pytest.approx(carried, abs=1e-4)
    stepped = score_by_steps(model.stepper(TEXT.words), TEXT.rows)
    assert stepped == pytest.approx(model.score(TEXT), abs=1e-4)
    for streams, steps in ((1, 3), (7, 4), (100, 50)):  # spliced, with resets inside chunks
        spliced = Streams(TEXT.encode(model.vocab), streams, steps, reset=True)
        scores = model.engine.score_streams(spliced)[0]
        assert np.sort(scores) == pytest.approx(np.sort(expected), abs=1e-4)


def test_a_shortlist_model_is_normalised_over_the_whole_vocabulary():
    model = random_network(shortlist=4)
    assert len(model.network.weight) == 6  # with </s> and the shared output
    words = [word for word in model.vocab.words if word not in ("<s>", "</s>")]
    scores = model.score_tokens(Sentences.of([["w1", word] for word in words] + [["w1"]]))
    assert np.exp(scores[1::3]).sum() == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("cell", CELLS)
def test_bfloat16_scores_stay_near_float32(cell, monkeypatch):
    model = random_network(words=3000, cell=cell, hidden=96, init=0.3, bias=True)
    fast = model.score_tokens(TEXT), model.score_tokens(TEXT, carry=True)
    monkeypatch.setenv("LMKIT_FLOAT32", "1")
    exact = NeuralModel(model.vocab, model.network)
    assert fast[0] == pytest.approx(exact.score_tokens(TEXT), abs=0.05)
    assert fast[1] == pytest.approx(exact.score_tokens(TEXT, carry=True), abs=0.05)


def test_the_recurrence_has_the_gradient_of_finite_differences():
    torch.manual_seed(0)
    x, weight = (torch.randn(n, 4, dtype=torch.float64, requires_grad=True) for n in (8, 4))
    first = torch.rand(3, 4, dtype=torch.float64)
    assert torch.autograd.gradcheck(
        lambda x, weight: Recurrence.apply(x, first, weight, [3, 2, 2, 1])[0], (x, weight)
    )


@pytest.mark.parametrize("cell", CELLS)
def test_no_error_flows_back_across_a_reset(cell):
    model = random_network(cell=cell)
    rows = Sentences.of(["w0 w1", "w2 w3"]).encode(model.vocab)
    for reset in (True, False):
        chunk = Streams(rows, 1, 9, reset).chunk(0, CPU)
        hidden = model.network(chunk, model.network.start(1), torch.float32)
        last = hidden[chunk.inputs == model.vocab.index["w3"], 0].sum()
        [gradient] = torch.autograd.grad(last, model.network.embedding)
        assert bool(gradient.to_dense()[model.vocab.index["w1"]].any()) != reset


@pytest.mark.parametrize(("variance", "rows"), [(0.0, 4), (0.7, 64)])
def test_the_fused_loss_equals_autograd(variance, rows, monkeypatch):
    monkeypatch.setattr(losses, "block_rows", lambda *_: rows)
    torch.manual_seed(0)
    inputs = [torch.randn(n, 5, requires_grad=True) for n in (10, 7)]
    offsets, targets = torch.randn(7), torch.randint(7, (10,))
    logits = inputs[0] @ inputs[1].T + offsets
    expected = torch.nn.functional.cross_entropy(logits, targets)
    expected = expected + variance / 2 * logits.logsumexp(1).var(correction=0)
    loss = SoftmaxLoss.apply(*inputs, offsets, targets, 1 / 10, variance)
    torch.testing.assert_close(loss, expected)
    torch.testing.assert_close(*(torch.autograd.grad(x, inputs) for x in (loss, expected)))


def test_sampled_candidates_give_an_unbiased_normaliser():
    network = random_network(words=400).network
    counts = 1e4 / torch.arange(1.0, len(network.outputs) + 1) * (torch.arange(403) != 1)
    criterion = Criterion(OutputConfig(loss="sampled", samples=100), network, counts)
    masses, estimates = torch.rand(len(network.weight)), []
    for _ in range(300):
        targets = network.outputs[torch.multinomial(counts, 20, replacement=True)]
        chosen, offsets, places = criterion.sample(targets)
        assert torch.equal(chosen[places[targets]], targets)
        estimates.append((masses[chosen] * offsets.exp()).sum().item())
    assert np.mean(estimates) == pytest.approx(masses.sum().item(), rel=0.03)


def test_the_written_out_lstm_has_pytorchs_outputs_and_gradients():
    torch.manual_seed(0)
    rnn, sizes = torch.nn.LSTM(3, 3, 2).double(), torch.tensor([4, 4, 3, 1])
    x, state = torch.randn(12, 3).double().requires_grad_(), torch.randn(4, 4, 3).double()
    ours = run_gated(rnn, x, sizes, state)
    out, final = rnn(PackedSequence(x, sizes), state.chunk(2))
    theirs = out.data, torch.cat(final)
    torch.testing.assert_close(ours, theirs)
    inputs = [x, *rnn.parameters()]
    torch.testing.assert_close(
        *(torch.autograd.grad(out.sin().sum(), inputs) for out, _ in (ours, theirs))
    )


def test_dropout_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    out = dropout(torch.ones(333, 301), 0.3)
    assert ((out == 0).float().mean(), out.mean()) == pytest.approx((0.3, 1), abs=0.01)


def test_variational_masks_hold_for_a_sequence_and_word_masks_for_a_word():
    model = random_network(hidden=64, dropout=0.5, variational=True)
    chunk = Streams(TEXT.encode(model.vocab), 4, 20, reset=True).chunk(0, CPU)
    ones = torch.ones(len(chunk.inputs), 64)
    masks = model.network.train().drop(chunk, 0.5, ones)
    same = (masks[:, None] == masks).all(2)
    assert torch.equal(same, chunk.sequences[:, None] == chunk.sequences)
    dropped = shared_dropout(ones, 0.5, chunk.inputs, 1).sum(1) == 0
    assert set(chunk.inputs[dropped].tolist()).isdisjoint(chunk.inputs[~dropped].tolist())
    assert 0 < dropped.sum() < len(dropped)


@pytest.mark.parametrize("cell", CELLS[:3])
def test_weight_dropout_leaves_its_share_of_the_recurrent_matrix_without_a_gradient(cell):
    model = random_network(cell=cell, hidden=32, weight_dropout=0.3)
    chunk, network = Streams(TEXT.encode(model.vocab), 4, 9, False).chunk(0, CPU), model.network
    for training, share in ((True, 0.3), (False, 0)):
        loss = network.train(training)(chunk, network.start(4), torch.float32).sum()
        [gradient] = torch.autograd.grad(loss, network.cells.readers())
        assert (gradient == 0).float().mean() == pytest.approx(share, abs=0.05)


def test_the_activation_penalty_follows_each_sequence():
    sequences = [torch.randn(length, 3) for length in (4, 2, 2, 1)]
    packed, config = pack_sequence(sequences), OutputConfig(size_penalty=2, change_penalty=5)
    expected = sum(2 * h.square().sum() + 5 * h.diff(dim=0).square().sum() for h in sequences) / 3
    torch.testing.assert_close(losses.activation_penalty(config, *packed[:2]), expected)
