"""The decorator for compiled loops: cached on disk and free of the GIL."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    return cast(F, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def inline(function: F) -> F:
    """For small helpers in hot loops. They count no references to arrays, so they can make none."""
    return cast(F, numba.njit(forceinline=True, _nrt=False, error_model="numpy")(function))
