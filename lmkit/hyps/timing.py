"""What a lattice file says of each arc besides its word and scores. Rescoring carries it along."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from lmkit.arrays import Floats, Ints, Ragged, offsets_of
from lmkit.errors import InputError

FRAME = 0.01  # seconds
MAX_FRAMES = 1 << 30  # made up from times, for one lattice or batch of lists


@dataclass(frozen=True)
class Timing:
    seconds: Floats  # each arc's duration
    transitions: Ragged | None = None  # Kaldi's transition ids, one a frame
    labels: dict[str, np.ndarray] = field(default_factory=dict)  # SLF fields as written, by name

    @classmethod
    def of_transitions(cls, transitions: Ragged, frame: float = FRAME) -> "Timing":
        return cls(transitions.lengths * frame, transitions)

    @classmethod
    def join(cls, parts: Sequence["Timing"]) -> "Timing":
        ids = [part.transitions for part in parts if part.transitions is not None]
        labels = {name: np.concatenate([p.labels[name] for p in parts]) for name in parts[0].labels}
        seconds = np.concatenate([part.seconds for part in parts])
        return cls(seconds, Ragged.join(ids) if ids else None, labels)

    def blank(self) -> "Timing":
        """Of this kind, for one arc that takes no time."""
        labels = {name: np.array([""], object) for name in self.labels}
        return Timing(np.zeros(1), None if self.transitions is None else Ragged.of([[]]), labels)

    def alignments(self, arcs: Ints) -> Ragged:
        """The arcs' transition ids. Where only times are known, each frame has the id 1."""
        if self.transitions is not None:
            return self.transitions.take(arcs)
        offsets = offsets_of(np.rint(self.seconds[arcs].clip(0) / FRAME).astype(np.int64))
        if offsets[-1] > MAX_FRAMES:
            raise InputError(
                f"The alignments would have over {MAX_FRAMES:,} frames. "
                "Prune the lattices with --beam, or lower --nbest."
            )
        return Ragged(np.ones(offsets[-1], np.int32), offsets)
