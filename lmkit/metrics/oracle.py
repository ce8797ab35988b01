"""The hypothesis closest to the reference: the best that any rescoring could do."""

import logging
from collections.abc import Mapping, Sequence

import numpy as np

from lmkit.arrays import Ints, Ragged, owners
from lmkit.compiled import kernel
from lmkit.errors import InputError
from lmkit.files import PathLike
from lmkit.hyps.formats import Source
from lmkit.hyps.lattice import Lattices
from lmkit.locks import locks_out
from lmkit.metrics.references import Comparable, read_references
from lmkit.records import OutputDir, digest
from lmkit.text.transcripts import Transcripts, read_transcripts, text_file, write_transcripts
from lmkit.threads import imap

MAX_CELLS = 1 << 29  # rows of errors that are held, times reference words; each takes four bytes
BLOCK = 4096  # states

log = logging.getLogger(__name__)


@locks_out
def oracle(
    hyps: PathLike, ref: PathLike, out: PathLike, *, words: PathLike | None = None
) -> Transcripts:
    """Write each utterance's hypothesis with the fewest errors to `out/text`."""
    source = Source.find(hyps, words)
    inputs = {"hyps": source.digest(), "ref": digest(text_file(ref))}
    output = OutputDir(out, "oracle hypotheses", inputs, [source.path, ref])
    if output.up_to_date():
        return read_transcripts(out)
    found = source.read(aligned=False)
    references = read_references(ref, found.utts)
    best: Transcripts = {}
    for part in imap(lambda batch: closest_paths(batch, references), found.lattices()):
        best |= part
    with output.writing() as directory:
        write_transcripts(directory / "text", best)
    log.info("Wrote %s: %d utterances", out, len(best))
    return best


def closest_paths(lattices: Lattices, references: Mapping[str, Sequence[str]]) -> Transcripts:
    comparable = Comparable([references[utt] for utt in lattices.utts])
    labels = np.where(lattices.word > 0, comparable.ids(lattices.words)[lattices.word], -1)
    rows, paths = Ragged.of(comparable.references), {}
    for i, utt in enumerate(lattices.utts):
        reference = rows.values[rows.offsets[i] : rows.offsets[i + 1]]
        first, end = lattices.starts[i : i + 2]
        row = _rows(lattices, first, end)
        if (int(row.max()) + 1) * len(reference) > MAX_CELLS:
            raise InputError(
                f"{utt} is too large for the oracle: it has {end - first:,} states and "
                f"{len(reference):,} reference words. Prune it with lmkit convert --beam."
            )
        path = _closest(BLOCK, first, row, lattices.arcs, lattices.dst, labels, reference)
        paths[utt] = [lattices.words[word] for word in lattices.word[path].tolist() if word > 0]
    return paths


def _rows(lattices: Lattices, first: int, end: int) -> Ints:
    """Where each state keeps its errors. Blocks of states take turns in the same rows, but for the
    states that an earlier block leads to.
    """
    row = np.arange(end - first) % BLOCK
    if end - first > BLOCK:
        arcs = lattices.arcs[first : end + 1]
        dst = lattices.dst[arcs[0] : arcs[-1]] - first
        entered = np.unique(dst[dst // BLOCK > owners(arcs) // BLOCK])
        row[entered] = BLOCK + np.arange(len(entered))
    return row


@kernel
def _closest(
    block: int, first: int, row: Ints, arcs: Ints, dst: Ints, labels: Ints, reference: Ints
) -> Ints:
    """The arcs of a path at the least edit distance. A label of -1 is no word."""
    size = len(reference)
    errors = np.empty((row.max() + 1, size + 1), np.int32)
    _fill(0, len(row), errors, first, row, arcs, dst, labels, reference)
    path, length, state, j, end = np.empty(len(row), np.int64), 0, 0, 0, block
    while state < len(row) - 1:
        if state >= end:
            end = min(len(row), (state // block + 1) * block)
            _fill(state, end, errors, first, row, arcs, dst, labels, reference)
        here, taken = errors[row[state], j], -1
        for arc in range(arcs[first + state], arcs[first + state + 1]):
            onward, label = errors[row[dst[arc] - first]], labels[arc]
            if label >= 0 and j < size and here == onward[j + 1] + (label != reference[j]):
                taken, j = arc, j + 1
                break
            if here == onward[j] + (label >= 0):
                taken = arc
                break
        if taken < 0:  # a deletion
            j += 1
        else:
            path[length], length, state = taken, length + 1, dst[taken] - first
    return path[:length]


@kernel
def _fill(
    start: int, end: int, errors: Ints,
    first: int, row: Ints, arcs: Ints, dst: Ints, labels: Ints, reference: Ints,
) -> None:  # fmt: skip
    """For the states `start .. end` and each j: the fewest errors on, against reference[j:]."""
    size = len(reference)
    for state in range(end - 1, start - 1, -1):
        own = errors[row[state]]
        for j in range(size + 1):
            own[j] = size - j if state == len(row) - 1 else 1 << 30
        for arc in range(arcs[first + state], arcs[first + state + 1]):
            onward, label = errors[row[dst[arc] - first]], labels[arc]
            for j in range(size + 1):
                own[j] = min(own[j], np.int32(onward[j] + (label >= 0)))
            for j in range(size if label >= 0 else 0):
                own[j] = min(own[j], np.int32(onward[j + 1] + (label != reference[j])))
        for j in range(size - 1, -1, -1):
            own[j] = min(own[j], own[j + 1] + 1)
