"""Data-parallel training under torchrun. With one process, none of this does anything."""

import atexit
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed

from lmkit.neural.devices import choose_device, one_core_if_worker
from lmkit.threads import imap

T = TypeVar("T")
R = TypeVar("R")


def join(name: str | None) -> torch.device:
    """This process's device. Under torchrun, it first waits for the others."""
    device = choose_device(name)
    if not distributed.is_torchelastic_launched():
        return device
    if device.type == "cuda":
        device = choose_device(f"cuda:{os.environ['LOCAL_RANK']}")
        torch.cuda.set_device(device)
    if not distributed.is_initialized():
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
        atexit.register(distributed.destroy_process_group)
    return device


def size() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def pool(*tensors: Tensor) -> None:
    """Replace each with its sum over the processes."""
    if size() > 1:
        for work in [distributed.all_reduce(tensor, async_op=True) for tensor in tensors]:
            work.wait()


def sum_gradients(parameters: Iterable[Tensor], loss: Tensor) -> float:
    """Give every process the sum of their gradients. Returns the sum of their losses."""
    tensors = [loss.detach().clone()]
    for parameter in parameters:
        if parameter.grad is None:
            parameter.grad = torch.zeros_like(parameter)
        tensors.append(parameter.grad)
    pool(*tensors)
    return tensors[0].item()


def shared(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """`map` over processes and their cores. Every process gets all of the results."""

    def call(item: T) -> R:
        one_core_if_worker()
        return function(item)

    parts: list[Any] = [list(imap(call, items[rank() :: size()]))] * size()
    if size() > 1:
        distributed.all_gather_object(parts, parts[0])
    return [parts[i % size()][i // size()] for i in range(len(items))]


def agreed(value: T) -> T:
    """The first process's value. Another device's could differ in its last bits."""
    return shared(lambda _: value, range(size()))[0]
