"""The files of `--mbr`: confidences, confusion networks and word times."""

import logging
from collections.abc import Iterator, Mapping
from itertools import accumulate, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lmkit.errors import examples
from lmkit.hyps import consensus
from lmkit.hyps.collection import Batch
from lmkit.hyps.lattice import Lattices
from lmkit.hyps.words import EPSILON
from lmkit.outputs import write_lines
from lmkit.text.transcripts import Transcripts

FILES = ("confidences", "sausages", "ctm")
_FRACTIONS = np.array([f" {i / 10_000:.4f}" for i in range(10_001)], object)

log = logging.getLogger(__name__)


class Sausage(NamedTuple):
    """An utterance's words, and its text for each of the files."""

    words: list[str]
    confidences: str
    slots: str
    ctm: str | None  # None if the lattice's arcs do not span their words


def decode(batch: Batch, weights: Mapping[str, float]) -> dict[str, Sausage]:
    lattices = batch if isinstance(batch, Lattices) else Lattices.of_lists(batch)
    return dict(zip(lattices.utts, _spelt(consensus.decode(lattices, weights), lattices)))


def _spelt(found: consensus.Networks, lattices: Lattices) -> Iterator[Sausage]:
    used, word = np.unique(found.word, return_inverse=True)
    words = np.array([lattices.words[i] for i in used.tolist()], object)[word]
    posteriors = _FRACTIONS[np.rint(10_000 * found.posterior).astype(np.int64)]
    opens, closes = np.diff(found.slot, prepend=-1) > 0, np.diff(found.slot, append=-1) != 0
    marks = np.array([" ", " [ ", "", " ]"], object)
    cells = np.column_stack([marks[0 + opens], words, posteriors, marks[2 + closes]])
    cells[opens & closes & (found.word == EPSILON)] = ""
    # Kaldi's frames lie on their words' arcs only once lattice-align-words has put them there.
    timed = lattices.timing.seconds[lattices.origin] > 0
    odd = np.where(lattices.word > EPSILON, ~timed, timed & (lattices.word < EPSILON))
    untimed = np.logical_or.reduceat(odd, lattices.arcs[lattices.starts[:-1]]).tolist()

    pieces, spans = cells.ravel().tolist(), found.spans.ravel().tolist()
    text, confidences, values = (
        x[found.chosen].tolist() for x in (words, posteriors, found.posterior)
    )
    bounds = (
        pairwise(found.offsets.tolist()),
        pairwise(np.searchsorted(found.chosen, found.offsets)),
    )
    for utt, vague, (first, end), (lo, hi) in zip(lattices.utts, untimed, *bounds):
        times = list(accumulate(spans[2 * lo : 2 * hi], max))
        lines = (
            f"{utt} 1 {start:.2f} {stop - start:.2f} {word} {value:.2f}"
            for start, stop, word, value in zip(times[::2], times[1::2], text[lo:hi], values[lo:hi])
        )
        own = "".join(confidences[lo:hi]), "".join(pieces[4 * first : 4 * end])
        yield Sausage(text[lo:hi], *own, None if vague else "\n".join(lines))


def write(found: Mapping[str, Sausage], directory: Path) -> Transcripts:
    """Returns the words. There is a CTM only if every lattice has word times."""
    confidences, sausages, ctm = (directory / name for name in FILES)
    write_lines(confidences, (utt + own.confidences for utt, own in found.items()))
    write_lines(sausages, (utt + own.slots for utt, own in found.items()))
    if untimed := [utt for utt, own in found.items() if own.ctm is None]:
        log.info(
            "No ctm: not every word has a duration in %s. Lists have no times, nor have Kaldi's "
            "lattices until they are aligned",
            examples(untimed, 3),
        )
    else:
        write_lines(ctm, (own.ctm for _, own in sorted(found.items()) if own.ctm))
    return {utt: own.words for utt, own in found.items()}
