"""Hypotheses as a live `k2.Fsa`. In the other direction, the verbs take one in place of a path."""

from importlib.util import find_spec
from typing import Any

from lmkit.errors import InputError
from lmkit.files import PathLike
from lmkit.hyps.formats import Source
from lmkit.hyps.k2 import as_dict


def to_k2(hyps: PathLike, *, words: PathLike | None = None, lm_scale: float | None = None) -> Any:
    """A vector of lattices with `utt_ids`, and `aux_labels_sym` if the words are known."""
    if not find_spec("k2"):
        raise InputError("This needs k2, built for your torch; docs/formats.md says how to get it.")
    import k2

    found = Source.find(hyps, words).read(need_words=False, lm_scale=lm_scale)
    fsa = k2.Fsa.from_dict(as_dict(found))
    if not found.table.nameless:
        fsa.aux_labels_sym = k2.SymbolTable.from_str("\n".join(found.table.lines()))
    return fsa
