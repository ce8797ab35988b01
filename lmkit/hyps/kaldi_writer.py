"""Writing Kaldi lattices: archives, scp files and decode directories."""

from collections.abc import Iterable
from itertools import chain, pairwise
from pathlib import Path

from lmkit.errors import InputError
from lmkit.hyps import chains, kaldi_binary, kaldi_text
from lmkit.hyps.collection import Hypotheses
from lmkit.hyps.kaldi_records import Arcs
from lmkit.hyps.lattice import Lattices
from lmkit.outputs import is_stream, published, write_lines, writing
from lmkit.threads import imap


def write_directory(hyps: Hypotheses, directory: Path) -> None:
    """`lat.N.gz` split as the input was, `num_jobs` and `words.txt`."""
    for job, batches in hyps.by_job(hyps.lattices()):
        _write(directory / f"lat.{job}.gz", batches, True, True)
    write_lines(directory / "num_jobs", [str(hyps.jobs)])
    if not hyps.table.nameless:
        hyps.table.write(directory / "words.txt")


def write_archive(hyps: Hypotheses, path: Path, binary: bool, compact: bool) -> None:
    hyps.table.write_beside(path)
    _write(path, hyps.lattices(), binary, compact)


def write_scp(hyps: Hypotheses, path: Path) -> None:
    """An index, and the binary archive that it points into beside it."""
    if is_stream(path):
        raise InputError(f"{path} is no place for an index and its archive. Name a file.")
    archive = path.with_name(f"{path.name}.ark")
    hyps.table.write_beside(path)
    offsets = _write(archive, hyps.lattices(), True, True)
    name = bytes(published(archive)).decode(errors="surrogateescape")  # the same in any locale
    write_lines(path, (f"{utt} {name}:{at}" for utt, at in offsets.items()))


def _write(path: Path, batches: Iterable[Lattices], binary: bool, compact: bool) -> dict[str, int]:
    serialize = kaldi_binary.serialize if binary else kaldi_text.serialize

    def records(lattices: Lattices) -> list[tuple[str, bytes]]:
        linked = lattices if compact else chains.with_one_id_an_arc(lattices)
        linked = chains.with_one_end_a_state(linked)
        arcs = Arcs.of(linked)  # Kaldi has no place for the final state, nor for a blank path
        return [
            (utt, serialize(arcs, first, first if utt in linked.empty else end - 1, compact))
            for utt, (first, end) in zip(linked.utts, pairwise(linked.starts.tolist()))
        ]

    offsets, size = {}, 0
    with writing(path) as stream:
        for utt, record in chain.from_iterable(imap(records, batches)):
            offsets[utt] = size = size + stream.write(f"{utt} ".encode())
            size += stream.write(record)
    return offsets
