"""The hypothesis closest to the reference: the best that any rescoring could do."""

import logging
from collections.abc import Mapping, Sequence

import numpy as np

from lmkit.arrays import Ints, Ragged
from lmkit.compiled import kernel
from lmkit.errors import InputError
from lmkit.files import PathLike
from lmkit.hyps.formats import Source
from lmkit.hyps.lattice import Lattices
from lmkit.locks import locks_out
from lmkit.metrics.references import Comparable, read_references
from lmkit.outputs import OutputDir, digest
from lmkit.text.transcripts import Transcripts, read_transcripts, text_file, write_transcripts
from lmkit.threads import imap

MAX_CELLS = 1 << 29  # states times reference words; each takes four bytes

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
    found = source.read()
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
        if int(end - first) * len(reference) > MAX_CELLS:
            raise InputError(
                f"{utt} is too large for the oracle: its {end - first:,} states times its "
                f"{len(reference):,} reference words passes {MAX_CELLS:,}. "
                "Prune it with lmkit convert --beam."
            )
        path = _closest(first, end, lattices.arcs, lattices.dst, labels, reference)
        paths[utt] = [lattices.words[word] for word in lattices.word[path].tolist() if word > 0]
    return paths


@kernel
def _closest(first: int, end: int, arcs: Ints, dst: Ints, labels: Ints, reference: Ints) -> Ints:
    """The arcs of a path at the least edit distance. A label of -1 is no word."""
    size = len(reference)
    # errors[s, j]: the fewest errors from state first + s on, against reference[j:]
    errors = np.full((end - first, size + 1), 1 << 30, np.int32)
    errors[-1, size] = 0
    for state in range(end - 1, first - 1, -1):
        row = errors[state - first]
        for arc in range(arcs[state], arcs[state + 1]):
            onward, label = errors[dst[arc] - first], labels[arc]
            for j in range(size + 1):
                row[j] = min(row[j], onward[j] + (label >= 0))
            for j in range(size if label >= 0 else 0):
                row[j] = min(row[j], onward[j + 1] + (label != reference[j]))
        for j in range(size - 1, -1, -1):
            row[j] = min(row[j], row[j + 1] + 1)
    path, length, state, j = np.empty(end - first, np.int64), 0, first, 0
    while state < end - 1:
        here, taken = errors[state - first, j], -1
        for arc in range(arcs[state], arcs[state + 1]):
            onward, label = errors[dst[arc] - first], labels[arc]
            if label >= 0 and j < size and here == onward[j + 1] + (label != reference[j]):
                taken, j = arc, j + 1
                break
            if here == onward[j] + (label >= 0):
                taken = arc
                break
        if taken < 0:  # a deletion
            j += 1
        else:
            path[length], length, state = taken, length + 1, dst[taken]
    return path[:length]
