import copy

import pytest
import torch

from lmkit.neural.config import ScheduleConfig
from lmkit.neural.lbfgs import LBFGS, HiddenSpaceLBFGS, two_loop
from lmkit.neural.optimizers import rate_factor


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def dense_bfgs(diagonal, pairs):
    inverse, eye = torch.diag(diagonal), torch.eye(len(diagonal), dtype=diagonal.dtype)
    for s, y in pairs:
        left = eye - torch.outer(s, y) / (s @ y)
        inverse = left @ inverse @ left.T + torch.outer(s, s) / (s @ y)
    return inverse


def quadratic(size=8):
    root = torch.randn(size, size, dtype=torch.float64)
    return root @ root.T + torch.eye(size)


@pytest.mark.parametrize("count", [0, 1, 5])
def test_the_recursion_is_the_dense_formula_and_meets_the_secant_condition(count):
    hessian, diagonal = quadratic(), torch.rand(8, dtype=torch.float64)
    pairs = [(s, hessian @ s) for s in torch.randn(count, 8, dtype=torch.float64)]
    stored = [(s, y, 1 / (s @ y)) for s, y in pairs]
    vector = torch.randn(8, dtype=torch.float64)
    expected = dense_bfgs(diagonal, pairs) @ vector
    torch.testing.assert_close(two_loop(vector, stored, diagonal), expected)
    for s, y in pairs[-1:]:
        torch.testing.assert_close(two_loop(y.clone(), stored, diagonal), s)


@pytest.mark.parametrize("history", [0, 3])
def test_the_optimizer_follows_the_written_algorithm(history):
    hessian, x = quadratic(), torch.randn(8, dtype=torch.float64)
    parts = [torch.nn.Parameter(part.clone()) for part in x.split([5, 3])]
    optimizer = LBFGS(parts, lr=0.5, scale=0.1, history=history, max_norm=5)
    pairs, squares, before = [], 0, None
    for step in range(1, 12):
        noise = torch.randn(8, dtype=torch.float64)
        gradient = hessian @ x + noise
        if before and history and (s := x - before[0]) @ (y := gradient - before[1]) > 0:
            pairs = [*pairs, (s, y + s / before[2])][-history:]
        clipped = gradient * min(1, 5 / gradient.norm())
        squares = 0.999 * squares + 0.001 * clipped**2
        diagonal = 0.1 / ((squares / (1 - 0.999**step)).sqrt() + 1e-8)
        before, x = (x, gradient, diagonal), x - 0.5 * dense_bfgs(diagonal, pairs) @ clipped
        for part, own in zip(parts, (hessian @ torch.cat(parts).detach() + noise).split([5, 3])):
            part.grad = own
        optimizer.step()
        torch.testing.assert_close(torch.cat(parts), x)


def test_it_trains_anyones_model_with_a_closure_and_a_saved_state():
    model, x = torch.nn.Linear(4, 1), torch.randn(64, 4)
    optimizer = LBFGS(model.parameters(), scale=0.05)

    def closure():
        optimizer.zero_grad()
        loss = (model(x)[:, 0] - x.sum(1)).square().mean()
        loss.backward()
        return loss

    for _ in range(300):
        saved, optimizer = copy.deepcopy(optimizer.state_dict()), LBFGS(model.parameters())
        optimizer.load_state_dict(saved)
        loss = optimizer.step(closure)
    assert loss < 1e-3


def test_hidden_space_pairs_are_the_dense_formula_on_the_gradient():
    weight = torch.nn.Parameter(torch.randn(3, 13, dtype=torch.float64))  # 12 units and a bias
    hidden, gradient = torch.rand(50, 12, dtype=torch.float64), torch.randn_like(weight)
    optimizer = HiddenSpaceLBFGS([weight], [weight], history=4, kappa=0.3)
    optimizer.observe(hidden)
    weight.grad = gradient.clone()
    optimizer.step()
    ones, pairs, residual = torch.ones(12, dtype=torch.float64), [], hidden.mean(0)
    for _ in range(4):
        s = -dense_bfgs(ones, pairs) @ residual
        y = s + hidden.T @ hidden @ s / 50 / 0.3
        residual = residual - y * (residual @ s) / (s @ y)
        pairs.append((s, y))
    torch.testing.assert_close(weight.grad[:, :12], gradient[:, :12] @ dense_bfgs(ones, pairs))
    torch.testing.assert_close(weight.grad[:, 12], gradient[:, 12])


def test_schedules():
    losses = [6, 5, 4.999, 4.8, 4.7, 4.699]
    newbob = [rate_factor(ScheduleConfig(), n, losses[:n]) for n in range(7)]
    assert newbob == [1, 1, 1, 0.5, 0.25, 0.125, 0]
    linear = ScheduleConfig(name="linear", epochs=4, hold=2)
    assert [rate_factor(linear, at, []) for at in (0, 2, 3, 3.5, 4)] == [1, 1, 0.5, 0.25, 0]
    steps = ScheduleConfig(name="steps", epochs=6, hold=4)
    assert [rate_factor(steps, at, []) for at in (3.9, 4, 5.5, 6)] == [1, 0.5, 0.25, 0]
