"""Stochastic L-BFGS, as two optimizers for any PyTorch model.

The recursion alone does not train a network from minibatch gradients. Both optimizers rest it on a
diagonal made from the running mean of squared gradients.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

Pair = tuple[Tensor, Tensor, Tensor]  # a step s, the change y in the gradient, and 1 / (s . y)


def two_loop(vector: Tensor, pairs: Sequence[Pair], diagonal: Tensor | float) -> Tensor:
    """Multiply by the inverse Hessian that BFGS builds from `diagonal` and the pairs, in place.

    Pairs go from oldest to newest. `vector` may be a matrix of column vectors.
    """

    def add(direction: Tensor, amount: Tensor) -> None:
        vector.addcmul_(direction if vector.dim() == 1 else direction[:, None], amount)

    alphas = []
    for s, y, rho in reversed(pairs):
        alphas.append(rho * (s @ vector))
        add(y, -alphas[-1])
    vector *= diagonal
    for s, y, rho in pairs:
        add(s, alphas.pop() - rho * (y @ vector))
    return vector


class LBFGS(torch.optim.Optimizer):
    """L-BFGS on pairs from consecutive minibatches, with one gradient a step and no line search.

    The initial matrix is H0 = scale / (sqrt(mean g^2) + eps), elementwise, and each pair is damped:
    y <- y + s / H0. The step is `lr` times the recursion's result, so schedulers work as usual.
    `history=0` gives RMSprop. Pass `max_norm` in place of clipping beforehand, since the pairs need
    the gradients as they are. Each parameter group is one vector.
    """

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1.0,
        scale: float = 0.005,
        history: int = 3,
        max_norm: float = 5.0,
        decay: float = 0.999,
        eps: float = 1e-8,
    ) -> None:
        settings = {"scale": scale, "history": history, "max_norm": max_norm}
        super().__init__(params, {"lr": lr, "decay": decay, "eps": eps, **settings})

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        for group in self.param_groups:
            params = group["params"]
            move = self._move(group, self.state[params[0]])
            for param, part in zip(params, move.split([param.numel() for param in params])):
                param.add_(part.view_as(param))
        return loss

    def _move(self, group: dict[str, Any], state: dict[str, Any]) -> Tensor:
        # Vectors are reused from step to step: at this size, allocating costs more than arithmetic.
        params = group["params"]
        if not state:
            size = sum(param.numel() for param in params)
            names = ("s", "gradient", "spare", "squares", "diagonal")
            state.update({name: params[0].new_zeros(size) for name in names}, step=0, pairs=[])
        gradient, y, s, pairs = state["spare"], state["gradient"], state["s"], state["pairs"]
        gradients = (torch.zeros_like(p) if p.grad is None else p.grad for p in params)
        torch.cat([part.reshape(-1) for part in gradients], out=gradient)
        torch.sub(gradient, y, out=y)
        if group["history"] and s @ y > 0:
            y.addcdiv_(s, state["diagonal"])
            pairs.append((s, y, 1 / (s @ y)))
            full = len(pairs) > group["history"]
            s, y = pairs.pop(0)[:2] if full else (torch.empty_like(s), torch.empty_like(y))
        state.update(s=s, gradient=gradient, spare=y, step=state["step"] + 1)

        shrink = (group["max_norm"] / (gradient @ gradient).sqrt()).clamp(max=1)
        torch.mul(gradient, shrink, out=s)
        decay, diagonal = group["decay"], state["diagonal"]
        state["squares"].mul_(decay).addcmul_(s, s, value=1 - decay)
        unbias = (1 - decay ** state["step"]) ** 0.5
        torch.sqrt(state["squares"], out=diagonal).add_(group["eps"] * unbias)
        torch.div(diagonal.new_tensor(group["scale"] * unbias), diagonal, out=diagonal)
        return two_loop(s, pairs, diagonal).mul_(-group["lr"])


class HiddenSpaceLBFGS(torch.optim.Adam):
    """L-BFGS pairs in the space of a layer's activations, shared by all rows of its readers.

    Activations h with a large common mean make one direction stiff in every row of a matrix that
    multiplies them. A few pairs approximate the inverse of M = I + mean(h h^T) / kappa, and the
    gradients of those matrices, `readers`, are multiplied by it before Adam's update. Call
    `observe` with the activations before each `step`.
    """

    def __init__(
        self,
        params: Iterable[Any],
        readers: Sequence[Tensor],
        lr: float = 0.005,
        betas: tuple[float, float] = (0.7, 0.999),
        history: int = 4,
        kappa: float = 0.3,
    ) -> None:
        super().__init__(params, lr, betas, fused=True)
        self.readers, self.history, self.kappa = list(readers), history, kappa

    @torch.no_grad()
    def observe(self, activations: Tensor, pool: Callable[..., None] | None = None) -> None:
        """Takes [examples, units]. The pairs are renewed at first, then every tenth time.

        In data-parallel training, `pool` sums its arguments over the processes, in place.
        """
        state = self.state["hidden"]  # type: ignore[index]
        state["seen"] = seen = state.get("seen", 0) + 1
        if seen > 10 and seen % 10:
            return
        h = activations.to(self.readers[0].dtype)
        count, total, squares = h.new_tensor(len(h)), h.sum(0), h.T @ h
        if pool:
            pool(count, total, squares)
        for name, value in (("mean", total / count), ("moment", squares / count)):
            state[name] = value.lerp(state.get(name, value).to(value), 0.5 if seen <= 10 else 0.9)
        pairs: list[Pair] = []
        residual = state["mean"]
        for _ in range(min(self.history, len(residual))):
            s = two_loop(-residual / residual.norm().clamp(min=1e-30), pairs, 1.0)
            y = s + state["moment"] @ s / self.kappa
            pairs.append((s, y, 1 / (s @ y).clamp(min=1e-30)))
            residual = residual - y * (residual @ s) * pairs[-1][2]
        if pairs:  # the result differs from I only within the pairs' span
            basis = torch.linalg.qr(torch.stack([v for pair in pairs for v in pair[:2]], 1)).Q
            state["basis"] = basis.contiguous()
            state["change"] = (two_loop(basis.clone(), pairs, 1.0) - basis).T.contiguous()

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        state = self.state["hidden"]  # type: ignore[index]
        for gradient in (reader.grad for reader in self.readers):
            if gradient is not None and "basis" in state:
                gradient = gradient[:, : len(state["basis"])]  # any further columns are biases
                gradient.addmm_(
                    gradient @ state["basis"].to(gradient), state["change"].to(gradient)
                )
        super().step()
        return loss
