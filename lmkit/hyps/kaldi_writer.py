"""Writing Kaldi lattices: archives, scp files and decode directories."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from lmkit.arrays import Ragged, offsets_of, owners
from lmkit.hyps import kaldi_binary, kaldi_text
from lmkit.hyps.collection import Hypotheses
from lmkit.hyps.features import ACOUSTIC, GRAPH, acoustic_and_graph
from lmkit.hyps.lattice import Graph, Lattices
from lmkit.hyps.search import FINAL
from lmkit.hyps.timing import Timing
from lmkit.outputs import is_stream, write_lines, writing
from lmkit.scorers import END
from lmkit.threads import imap


def write_directory(hyps: Hypotheses, directory: Path) -> None:
    """`lat.N.gz` split as the input was, `num_jobs` and `words.txt`."""
    batches, jobs = hyps.lattices(), hyps.jobs

    def write_job(job: int) -> None:
        _write(directory / f"lat.{job}.gz", [b for b in batches if b.job == job], True, True)

    list(imap(write_job, range(1, jobs + 1)))
    write_lines(directory / "num_jobs", [str(jobs)])
    if not hyps.table.nameless:
        hyps.table.write(directory / "words.txt")


def write_archive(hyps: Hypotheses, path: Path, binary: bool, compact: bool) -> None:
    _write_words(hyps, path)
    _write(path, hyps.lattices(), binary, compact)


def write_scp(hyps: Hypotheses, path: Path) -> None:
    """An index, and the binary archive that it points into beside it."""
    archive = path.with_name(f"{path.name}.ark")
    _write_words(hyps, path)
    offsets = _write(archive, hyps.lattices(), True, True)
    write_lines(path, (f"{utt} {archive.absolute()}:{at}" for utt, at in offsets.items()))


def _write_words(hyps: Hypotheses, path: Path) -> None:
    if not hyps.table.nameless and not is_stream(path):
        hyps.table.write(path.with_name(f"{path.name}.words.txt"))


def _write(path: Path, batches: Iterable[Lattices], binary: bool, compact: bool) -> dict[str, int]:
    serialize = kaldi_binary.serialize if binary else kaldi_text.serialize
    offsets, size = {}, 0
    with writing(path) as stream:
        for lattice in (one for batch in batches for one in batch.each()):
            graph = _graph(lattice)
            size += stream.write(f"{lattice.utts[0]} ".encode())
            offsets[lattice.utts[0]] = size
            size += stream.write(serialize(graph if compact else _one_id_an_arc(graph), compact))
    return offsets


def _graph(lattice: Lattices) -> Graph:
    own = slice(0 if lattice.empty else None)
    acoustic, graph = acoustic_and_graph(lattice.scores, lattice.weights)
    return Graph(
        start=-1 if lattice.empty else 0,
        src=owners(lattice.arcs)[own],
        dst=np.where(lattice.word == END, FINAL, lattice.dst)[own],
        word=lattice.word[own].clip(0),
        scores={GRAPH: graph[own], ACOUSTIC: acoustic[own]},
        timing=Timing.of_transitions(lattice.timing.alignments(lattice.origin[own])),
    )


def _one_id_an_arc(graph: Graph) -> Graph:
    """Spread each arc over a chain, as a plain lattice has it: word and costs on the first link."""
    ids = graph.timing.transitions
    assert ids is not None
    chains = offsets_of(np.maximum(ids.lengths + (graph.dst == FINAL), 1))
    arc = owners(chains)
    step = np.arange(len(arc)) - chains[arc]
    inner = graph.src.max(initial=0) + np.cumsum(step > 0)  # the new state that a link leaves
    src, dst = np.where(step > 0, inner, graph.src[arc]), inner + 1
    dst[chains[1:] - 1] = graph.dst
    order = np.argsort(src, kind="stable")
    linked = Ragged(ids.values, offsets_of((step < ids.lengths[arc]).view(np.int8))).take(order)
    arc, first = arc[order], step[order] == 0
    scores = {name: values[arc] * first for name, values in graph.scores.items()}
    timing = Timing.of_transitions(linked)
    return Graph(graph.start, src[order], dst[order], graph.word[arc] * first, scores, timing)
