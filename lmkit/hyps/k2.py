"""k2 lattices, in the form that `k2.Fsa.as_dict` gives. torch is imported only once one is met.

An arc is four int32: source, destination, label, and the bits of a float32 score. State 0 starts,
and the arcs into the final state have the label -1.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from lmkit.arrays import Floats, Ints, Ragged, offsets_of, owners
from lmkit.errors import InputError
from lmkit.files import bare, read_fields
from lmkit.hyps import chains
from lmkit.hyps.collection import Batch, Hypotheses
from lmkit.hyps.features import (
    ACOUSTIC,
    GRAPH,
    MAX_SCORE,
    Scores,
    acoustic_and_graph,
    standard_weights,
)
from lmkit.hyps.lattice import Graphs, Lattices, runs
from lmkit.hyps.parts import Part, files_under, text_start
from lmkit.hyps.search import FINAL, NOWHERE
from lmkit.hyps.timing import Timing
from lmkit.hyps.words import WordTable
from lmkit.scorers import END
from lmkit.threads import imap

LIVE = Path("<k2.Fsa>")  # stands for an object in messages; as no file, it is never up to date
UTTS, LM_SCALE = "utt_ids", "lm_scale"  # attributes that lmkit defines
_ZIP = b"PK\x03\x04"


def parts(path: Path) -> list[Part]:
    if path.is_dir():
        files = files_under(path, [".pt"])
    else:
        files = [path] if bare(path).suffix == ".pt" or text_start(path).startswith(_ZIP) else []
    return [_Reader(file).part() for file in files]


def live_parts(fsa: Any) -> list[Part]:
    return [_Reader(LIVE, fsa.as_dict()).part()]


class _Reader:
    def __init__(self, path: Path, content: Mapping[str, Any] | None = None) -> None:
        self.path, self.content, self.ragged = path, content, False
        self.ids_file = path.with_name(f"{path.name}.utts")

    def part(self) -> Part:
        files = [self.path, *filter(Path.is_file, [self.ids_file])]
        return Part(files, self.read, form=lambda: "k2-ragged" if self.ragged else "k2")

    def read(self, table: WordTable) -> Iterator[Batch]:
        from lmkit.hyps.k2_files import load

        content = self.content or load(self.path)
        try:
            yield from self._lattices(content, table)
        except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"{self.path} is not a k2 lattice ({error!r}). Save one, or a vector of them, "
                "with torch.save(fsa.as_dict(), path)."
            ) from None

    def _utts(self, own: Any, count: int) -> list[str]:
        stem = "fsa" if self.content else "_".join(bare(self.path).stem.split())
        if self.ids_file.is_file():
            own = [fields[0] for _, fields in read_fields(self.ids_file)]
        if own is None:
            return [stem] if count == 1 else [f"{stem}-{i}" for i in range(count)]
        utts = [own] if isinstance(own, str) else list(own)
        if len(utts) != count or any(len(utt.split()) != 1 for utt in utts):
            raise InputError(
                f"{self.path} has {count} lattice(s) and {len(utts)} id(s). Give each one id with "
                f"no spaces, in fsa.{UTTS} or on a line of {self.ids_file.name}."
            )
        return utts

    def _lattices(self, content: Mapping[str, Any], table: WordTable) -> Iterator[Lattices]:
        scale = float(content.get(LM_SCALE, 1.0))
        if not 1 / MAX_SCORE < scale < MAX_SCORE:
            raise ValueError(f"its {LM_SCALE} is {scale}")
        arcs, offsets = _arcs(_array(content["arcs"], "i"))
        utts = self._utts(content.get(UTTS), len(offsets) - 1)
        words, lm = self._words(content, arcs[:, 2], table), None
        if "lm_scores" in content:  # icefall's copy of the whole graph's scores
            lm = _array(content["lm_scores"], "f").reshape(len(arcs))

        def convert(job: tuple[int, int, Ragged]) -> Lattices:
            first, end, spelt = job
            own, shape = slice(offsets[first], offsets[end]), offsets[first : end + 1]
            graphs = _graphs(arcs[own], shape - own.start, None if lm is None else lm[own], scale)
            weights = standard_weights(graphs.scores, scale)
            lattices = Lattices.of(utts[first:end], graphs, table.words, weights, str(self.path))
            spelt = Ragged.join([spelt, Ragged.of([[]])])  # for a lattice with no path
            return chains.with_words(lattices, spelt.take(lattices.origin))

        batches = runs(range(len(utts)), np.diff(offsets).tolist().__getitem__)
        bounds = ((run[0], run[-1] + 1) for run in batches)
        return imap(convert, ((a, b, words(offsets[a], offsets[b])) for a, b in bounds))

    def _words(
        self, content: Mapping[str, Any], labels: Ints, table: WordTable
    ) -> Callable[[int, int], Ragged]:
        """Gives those of each arc in a range. In an acceptor they are its labels."""
        name = "aux_labels" if "aux_labels" in content else "labels"
        self.ragged = name in content and not hasattr(content[name], "numpy")
        if self.ragged:
            splits, _, values = content[name].__getstate__()
            every = Ragged(_array(values, "i"), _array(splits, "i"))
        else:
            ids = _array(content[name], "i") if name in content else labels
            every = Ragged(ids, np.arange(len(ids) + 1, dtype=np.int32))
        _check_rows(every.offsets, len(every.values))
        if len(every) != len(labels):
            raise ValueError("aux_labels does not have an entry for each arc")

        def between(lo: int, hi: int) -> Ragged:
            words = every.run(lo, hi)
            words = words.keeping(words.values > 0)
            if f"{name}_sym" not in content:
                return Ragged(table.checked(words.values, str(self.path)), words.offsets)
            used, place = np.unique(words.values, return_inverse=True)
            spelt = map(content[f"{name}_sym"]._id2sym.__getitem__, used.tolist())
            return Ragged(table.add(spelt)[place], words.offsets)

        return between


@np.errstate(all="ignore")  # `Lattices.of` names scores that are out of range
def _graphs(arcs: Ints, offsets: Ints, lm: Floats | None, scale: float) -> Graphs:
    """Without their words."""
    src, dst, label, bits = np.ascontiguousarray(arcs.T)
    if min(src.min(initial=0), dst.min(initial=0)) < 0:
        raise ValueError("a state is negative")
    total, ends = bits.view(np.float32), label == -1
    scores: Scores = {} if lm is None else {GRAPH: lm.astype(np.float32)}
    scores[ACOUSTIC] = (total - scores.get(GRAPH, 0)) * scale
    timing = Timing.of_transitions(Ragged(label[~ends], offsets_of(~ends)))
    src, dst = np.where(total == -np.inf, NOWHERE, src), np.where(ends, FINAL, dst)
    start = np.zeros(len(offsets) - 1, np.int32)
    return Graphs(start, offsets, src, dst, np.zeros_like(src), scores, timing)


def _array(tensor: Any, kind: str) -> np.ndarray:
    array = tensor.numpy(force=True)
    if array.dtype.kind != kind:
        raise TypeError(f"a tensor of {array.dtype}")
    return array.astype(np.int32, copy=False) if kind == "i" else array


def _arcs(values: Ints) -> tuple[Ints, Ints]:
    """All arcs, and where each lattice's start. A vector has `n, 0`, and two offsets tables."""
    if values.ndim == 2:
        return values.reshape(len(values), 4), np.array([0, len(values)])
    size = int(values[0]) + 1
    offsets, arcs = values[2 + size : 2 + 2 * size], values[2 + 2 * size :].reshape(-1, 4)
    _check_rows(offsets, len(arcs))
    return arcs, offsets


def _check_rows(offsets: Ints, size: int) -> None:
    if offsets[0] or offsets[-1] != size or (offsets[1:] < offsets[:-1]).any():
        raise ValueError("its row splits do not match its size")


def as_dict(hyps: Hypotheses, ragged: bool = False) -> dict[str, Any]:
    """A vector of lattices, for `k2.Fsa.from_dict`. Its scores are the weighted totals."""
    import torch

    from lmkit.hyps.k2_files import RaggedTensor

    aligned = any(
        b.timing.transitions and len(b.timing.transitions.values) for b in hyps.lattices()
    )
    columns = zip(*imap(partial(_columns, aligned=aligned), hyps.lattices()))
    states, sizes, arcs, words, graph = columns

    def ints(*pieces: Any) -> Any:
        return torch.from_numpy(np.concatenate(pieces, axis=None, dtype=np.int32))

    ids = ints(*words)
    head = [len(hyps.utts), 0], *(offsets_of(np.concatenate(own)) for own in (states, sizes))
    return {
        "arcs": ints(*head, *arcs),
        "aux_labels": RaggedTensor((ints(offsets_of(ids.numpy() != 0)), "row_ids1", ids[ids != 0]))
        if ragged
        else ids,
        "lm_scores": torch.from_numpy(np.concatenate(graph)),
        UTTS: hyps.utts,
        LM_SCALE: 1 / (hyps.batches[0].weights.get(ACOUSTIC) or 1.0),
    }


def _columns(lattices: Lattices, aligned: bool) -> tuple[Ints, Ints, Ints, Ints, Floats]:
    """By lattice, its numbers of states and arcs; then the arcs, words and graph scores.

    A label is a token or transition id, or else the word.
    """
    lattices = chains.with_one_id_an_arc(lattices) if aligned else lattices
    label = word = np.where(lattices.word == END, -1, lattices.word)
    if aligned:
        ids = lattices.timing.alignments(lattices.origin)
        label = word.clip(max=0)
        label[ids.lengths > 0] = ids.values
    acoustic, rest = acoustic_and_graph(lattices.scores, lattices.weights)
    total = rest + (lattices.weights.get(ACOUSTIC) or 1.0) * acoustic
    sizes = np.diff(lattices.arcs[lattices.starts])
    first = np.repeat(lattices.starts[:-1].astype(np.int32), sizes)
    bits = total.astype(np.float32).view(np.int32)
    arcs = np.column_stack([owners(lattices.arcs) - first, lattices.dst - first, label, bits])
    whole = np.array([utt not in lattices.empty for utt in lattices.utts])
    own = np.repeat(whole, sizes) if lattices.empty else slice(None)
    states = np.diff(lattices.starts) * whole
    return states, sizes * whole, arcs[own], word[own], rest[own].astype(np.float32)


def write(hyps: Hypotheses, path: Path, ragged: bool = False) -> None:
    from lmkit.hyps.k2_files import save

    hyps.table.write_beside(path)
    save(as_dict(hyps, ragged), path)
