"""Language models for speech recognition. The verbs here are those of the `lmkit` command.

Each is imported when first used, so that a program pays only for what it calls.
"""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

from lmkit.errors import InputError

__version__ = "0.1.0"

_VERBS = {
    "train": "lmkit.models",
    "load": "lmkit.models",
    "mix": "lmkit.mixture",
    "normalize": "lmkit.trf.annealing",
    "prune": "lmkit.backoff",
    "export": "lmkit.backoff",
    "ppl": "lmkit.metrics.perplexity",
    "score": "lmkit.metrics.perplexity",
    "decode": "lmkit.decoding.first_pass",
    "convert": "lmkit.hyps.conversion",
    "to_k2": "lmkit.hyps.live",
    "rescore": "lmkit.rescore.pipeline",
    "merge": "lmkit.rescore.shards",
    "oracle": "lmkit.metrics.oracle",
    "wer": "lmkit.metrics.wer",
    "report": "lmkit.report.table",
    "plot": "lmkit.report.curves",
    "recipe": "lmkit.recipes",
}

__all__ = ["InputError"]
__all__ += _VERBS


def __getattr__(name: str) -> Any:
    if name not in _VERBS:
        raise AttributeError(f"module 'lmkit' has no attribute {name!r}")
    return getattr(import_module(_VERBS[name]), name)


class _Package(ModuleType):
    def __setattr__(self, name: str, value: object) -> None:
        # Importing the subpackage `rescore` or `report` must not hide the verb of that name.
        if name not in _VERBS or not isinstance(value, ModuleType):
            super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Package
