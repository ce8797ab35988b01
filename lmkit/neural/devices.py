"""Where networks run, and in what precision."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import torch
from torch import Tensor
from torch.nn import functional

from lmkit.errors import InputError
from lmkit.threads import cores, is_worker

_SMALL = 1 << 18  # output weights; below this, bfloat16 saves nothing
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h


def choose_device(name: str | None) -> torch.device:
    if os.environ.get("LMKIT_THREADS"):
        torch.set_num_threads(cores())
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
    except RuntimeError:
        raise InputError(f"--device is cpu, cuda or cuda:N, not '{name}'.") from None
    if device.type != "cpu" and (
        device.type != "cuda" or (device.index or 0) >= torch.cuda.device_count()
    ):
        raise InputError(f"PyTorch finds no device '{name}' here. Pass --device cpu.")
    _keep_freed_memory()
    return device


def _keep_freed_memory() -> None:
    """Large tensors come and go at every step. Left to itself, glibc hands each back to the
    kernel, and faulting the pages in again takes a fifth of the time.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        if mallopt(_M_MMAP_THRESHOLD, 1 << 30) or mallopt(
            _M_MMAP_THRESHOLD, 1 << 25
        ):  # its old cap
            mallopt(_M_TRIM_THRESHOLD, 1 << 30)


def product_dtype(device: torch.device, output_weights: int) -> torch.dtype:
    """bfloat16 for large matrix products, if the processor has it and `LMKIT_FLOAT32` is unset."""
    if os.environ.get("LMKIT_FLOAT32") or output_weights < _SMALL:
        return torch.float32
    if device.type == "cuda":
        native = torch.cuda.get_device_capability(device)[0] >= 8
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


@contextmanager
def mixed_precision(like: Tensor, dtype: torch.dtype) -> Iterator[torch.dtype]:
    """Runs a block's products in `dtype`, and yields it. On a GPU, cuDNN is left in float32."""
    low = dtype == torch.bfloat16 and like.is_cpu
    with torch.autocast("cpu", torch.bfloat16, enabled=low):
        yield dtype if low else like.dtype


def own_random_state(device: torch.device) -> AbstractContextManager[None]:
    """Leaves the caller's as it was."""
    return torch.random.fork_rng(devices=[device] if device.type == "cuda" else [])


def rounded(rows: Tensor) -> Tensor:
    """With rows of zeros added, so that few matrix shapes are compiled."""
    spare = -len(rows) % max(32, 1 << len(rows).bit_length() >> 5)
    return functional.pad(rows, (0, 0) * (rows.dim() - 1) + (0, spare)) if spare else rows


def block_rows(device: torch.device, columns: int) -> int:
    """Rows of logits to hold at a time. On a CPU they should stay in the cache."""
    return max(64, (5 << 20 if device.type == "cpu" else 1 << 27) // columns // 64 * 64)


def one_core_if_worker() -> None:
    """There is a worker thread for each core already, so each keeps to one."""
    if is_worker() and torch.get_num_threads() > 1:
        torch.set_num_threads(1)
