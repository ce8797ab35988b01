"""k2 lattices, in the form that `k2.Fsa.as_dict` gives. torch is imported only once one is met.

An arc is four int32: source, destination, label, and the bits of a float32 score. State 0 starts,
and the arcs into the final state have the label -1.
"""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from lmkit.arrays import Ints, Ragged, offsets_of, owners
from lmkit.errors import InputError
from lmkit.files import bare, read_fields
from lmkit.hyps.collection import Batch, Hypotheses
from lmkit.hyps.features import ACOUSTIC, GRAPH, MAX_SCORE, Scores, standard_weights
from lmkit.hyps.kaldi_writer import as_graph, write_words
from lmkit.hyps.lattice import Graph, Lattices
from lmkit.hyps.parts import Part, files_under, text_start
from lmkit.hyps.search import FINAL
from lmkit.hyps.timing import Timing
from lmkit.hyps.words import WordTable
from lmkit.scorers import END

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
            scale = float(content.get(LM_SCALE, 1.0))
            if not 1 / MAX_SCORE < scale < MAX_SCORE:
                raise ValueError(f"its {LM_SCALE} is {scale}")
            with np.errstate(all="ignore"):  # `Lattices.of` names scores that are out of range
                graphs = list(self._graphs(content, table))
                for graph in graphs:
                    graph.scores[ACOUSTIC] *= scale
            utts = self._utts(content.get(UTTS), len(graphs))
        except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"{self.path} is not a k2 lattice ({error!r}). Save one, or a vector of them, "
                "with torch.save(fsa.as_dict(), path)."
            ) from None
        for utt, graph in zip(utts, graphs):
            weights = standard_weights(graph.scores, scale)
            yield Lattices.of(utt, graph, table.words, weights, f"{self.path}: lattice '{utt}'")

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

    def _graphs(self, content: Mapping[str, Any], table: WordTable) -> Iterator[Graph]:
        arcs, offsets = _arcs(_array(content["arcs"], "i"))
        src, dst, label = arcs[:, 0], arcs[:, 1], arcs[:, 2]
        total = arcs[:, 3].copy().view(np.float32)
        scores: Scores = {ACOUSTIC: total}
        if "lm_scores" in content:  # icefall's copy of the whole graph's scores
            graph = _array(content["lm_scores"], "f").astype(np.float32).reshape(len(arcs))
            scores = {GRAPH: graph, ACOUSTIC: total - np.where(np.isinf(total), 0, graph)}
        words = self._words(content, label, table)
        for lo, hi in pairwise(offsets.tolist()):
            own = lo + np.flatnonzero(total[lo:hi] != -np.inf)
            ends = label[own] == -1
            tokens = Ragged(label[own][~ends], offsets_of((~ends).view(np.int8)))
            states = np.unique(np.concatenate([[0], src[own], dst[own]]), return_inverse=True)[1]
            before, after = np.split(states[1:], 2)
            picked = {name: values[own] for name, values in scores.items()}
            timing = Timing.of_transitions(tokens)
            unspelt = Graph(states[0], before, np.where(ends, FINAL, after), own, picked, timing)
            yield unspelt.with_words(words.take(own))

    def _words(self, content: Mapping[str, Any], labels: Ints, table: WordTable) -> Ragged:
        """Of each arc. In an acceptor they are its labels."""
        name = "aux_labels" if "aux_labels" in content else "labels"
        self.ragged = name in content and not hasattr(content[name], "numpy")
        if self.ragged:
            splits, _, values = content[name].__getstate__()
            words = Ragged(_array(values, "i"), _array(splits, "i"))
        else:
            ids = _array(content[name], "i") if name in content else labels
            words = Ragged(ids, np.arange(len(ids) + 1))
        _check_rows(words.offsets, len(words.values))
        if len(words) != len(labels):
            raise ValueError("aux_labels does not have an entry for each arc")
        words = words.without(np.flatnonzero(words.values <= 0))
        if f"{name}_sym" not in content:
            return Ragged(table.checked(words.values, str(self.path)), words.offsets)
        used, place = np.unique(words.values, return_inverse=True)
        spelt = map(content[f"{name}_sym"]._id2sym.__getitem__, used.tolist())
        return Ragged(table.add(spelt)[place], words.offsets)


def _array(tensor: Any, kind: str) -> np.ndarray:
    array = tensor.numpy(force=True)
    if array.dtype.kind != kind:
        raise TypeError(f"a tensor of {array.dtype}")
    return array.astype(np.int32) if kind == "i" else array


def _arcs(values: Ints) -> tuple[Ints, Ints]:
    """All arcs, and where each lattice's start. A vector has `n, 0`, and two offsets tables."""
    if values.ndim == 2:
        return values.reshape(len(values), 4), np.array([0, len(values)])
    size = int(values[0]) + 1
    offsets, arcs = values[2 + size : 2 + 2 * size], values[2 + 2 * size :].reshape(-1, 4)
    _check_rows(offsets, len(arcs))
    return arcs, offsets


def _check_rows(offsets: Ints, size: int) -> None:
    if offsets[0] or offsets[-1] != size or (np.diff(offsets) < 0).any():
        raise ValueError("its row splits do not match its size")


def as_dict(hyps: Hypotheses, ragged: bool = False) -> dict[str, Any]:
    """A vector of lattices, for `k2.Fsa.from_dict`. Its scores are the weighted totals."""
    import torch

    from lmkit.hyps.k2_files import RaggedTensor

    batches = hyps.lattices()
    aligned = any(b.timing.transitions and len(b.timing.transitions.values) for b in batches)
    each = (lattice for batch in batches for lattice in batch.each())
    arcs, words, graph = zip(*map(partial(_columns, aligned=aligned), each))
    states = [rows[:, 1].max(initial=-1) + 1 for rows in arcs]
    head = [[len(arcs), 0], offsets_of(states), offsets_of(list(map(len, arcs)))]

    def ints(*pieces: Any) -> Any:
        return torch.from_numpy(np.concatenate(pieces, axis=None).astype(np.int32))

    ids = np.concatenate(words)
    return {
        "arcs": ints(*head, *arcs),
        "aux_labels": RaggedTensor(
            (ints(offsets_of(np.sign(ids) ** 2)), "row_ids1", ints(ids[ids != 0]))
        )
        if ragged
        else ints(ids),
        "lm_scores": torch.from_numpy(np.concatenate(graph)),
        UTTS: hyps.utts,
        LM_SCALE: 1 / (batches[0].weights.get(ACOUSTIC) or 1.0),
    }


def _columns(lattice: Lattices, aligned: bool) -> tuple[Ints, Ints, np.ndarray]:
    """Arcs, words and graph scores. A label is a token or transition id, or else the word."""
    if lattice.empty:
        return np.empty((0, 4), np.int32), np.empty(0, np.int32), np.empty(0, np.float32)
    graph = as_graph(lattice).with_one_id_an_arc() if aligned else as_graph(lattice)
    ordered = Lattices.of(lattice.utts[0], graph, lattice.words, {}, lattice.utts[0])
    ends = ordered.word == END
    label = word = np.where(ends, -1, ordered.word)
    if aligned:
        ids = ordered.timing.alignments(ordered.origin)
        label = np.where(ends, -1, 0)
        label[ids.lengths > 0] = ids.values
    rest = ordered.scores[GRAPH]
    total = rest + (lattice.weights.get(ACOUSTIC) or 1.0) * ordered.scores[ACOUSTIC]
    bits = total.astype(np.float32).view(np.int32)
    arcs = np.column_stack([owners(ordered.arcs), ordered.dst, label, bits])
    return arcs, word, rest.astype(np.float32)


def write(hyps: Hypotheses, path: Path, ragged: bool = False) -> None:
    from lmkit.hyps.k2_files import save

    write_words(hyps, path)
    save(as_dict(hyps, ragged), path)
