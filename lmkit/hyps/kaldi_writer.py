"""Writing Kaldi lattices: archives, scp files and decode directories."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from lmkit.arrays import Ragged, owners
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
    write_words(hyps, path)
    _write(path, hyps.lattices(), binary, compact)


def write_scp(hyps: Hypotheses, path: Path) -> None:
    """An index, and the binary archive that it points into beside it."""
    archive = path.with_name(f"{path.name}.ark")
    write_words(hyps, path)
    offsets = _write(archive, hyps.lattices(), True, True)
    name = bytes(archive.absolute()).decode(errors="surrogateescape")  # the same in any locale
    write_lines(path, (f"{utt} {name}:{at}" for utt, at in offsets.items()))


def write_words(hyps: Hypotheses, path: Path) -> None:
    if not hyps.table.nameless and not is_stream(path):
        hyps.table.write(path.with_name(f"{path.name}.words.txt"))


def _write(path: Path, batches: Iterable[Lattices], binary: bool, compact: bool) -> dict[str, int]:
    serialize = kaldi_binary.serialize if binary else kaldi_text.serialize
    offsets, size = {}, 0
    with writing(path) as stream:
        for lattice in (one for batch in batches for one in batch.each()):
            graph = _one_final_weight(as_graph(lattice))
            size += stream.write(f"{lattice.utts[0]} ".encode())
            offsets[lattice.utts[0]] = size
            size += stream.write(
                serialize(graph if compact else graph.with_one_id_an_arc(), compact)
            )
    return offsets


def as_graph(lattice: Lattices) -> Graph:
    """One lattice, with Kaldi's two scores."""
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


def _one_final_weight(graph: Graph) -> Graph:
    """A state of Kaldi's has no more. k2's may have several, which become arcs to a new state."""
    ends = graph.dst == FINAL
    if np.diff(graph.src[ends]).all():
        return graph
    state, ids = graph.src.max() + 1, graph.timing.alignments(np.arange(len(ends)))
    return Graph(
        start=graph.start,
        src=np.append(graph.src, state),
        dst=np.append(np.where(ends, state, graph.dst), FINAL),
        word=np.pad(graph.word, (0, 1)),
        scores={name: np.pad(values, (0, 1)) for name, values in graph.scores.items()},
        timing=Timing.of_transitions(Ragged.join([ids, Ragged.of([[]])])),
    )
