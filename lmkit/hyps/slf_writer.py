"""Writing HTK Standard Lattice Format: a file for each utterance, with words on links."""

import re
from functools import cache
from pathlib import Path
from urllib.parse import quote

import numpy as np

from lmkit.arrays import owners
from lmkit.hyps.collection import Hypotheses
from lmkit.hyps.features import ACOUSTIC, LM, WORDS, acoustic_and_graph
from lmkit.hyps.lattice import Lattices
from lmkit.hyps.slf_reader import NON_WORD, WHOLE_GRAPH
from lmkit.hyps.words import EPSILON
from lmkit.outputs import write_lines


def write(hyps: Hypotheses, directory: Path) -> None:
    for lattice in (b.between(i, i + 1) for b in hyps.lattices() for i in range(len(b.utts))):
        name = re.sub(
            r"^\.|[/%]", lambda m: quote(m[0], safe="").replace(".", "%2E"), lattice.utts[0]
        )
        write_lines(directory / f"{name}.slf.gz", _lines(lattice))


def _lines(lattice: Lattices) -> list[str]:
    weights, timing = lattice.weights, lattice.timing
    scale, penalty = 1 / (weights.get(ACOUSTIC) or 1.0), weights.get(WORDS, 0.0)
    labels = {name: values[lattice.origin] for name, values in timing.labels.items()}
    written = labels.pop("W", np.full(len(lattice), "", object))
    names = [
        _escape(lattice.words[word]) if word > EPSILON else label or "!NULL"
        for word, label in zip(lattice.word.tolist(), written)
    ]
    acoustic, rest = acoustic_and_graph(lattice.scores, weights | {WORDS: 0.0})
    rest -= penalty * ((lattice.word <= EPSILON) & (np.array(names) != "!NULL"))  # readers add it
    lm = lattice.scores[LM] * weights.get(LM, 1.0) if LM in lattice.scores else rest
    extras = np.full(len(lattice), "", object)
    for name, values in labels.items():
        extras[values != ""] += f" {name}=" + values[values != ""]
    times = lattice.forward(timing.seconds[lattice.origin])
    links = zip(
        owners(lattice.arcs).tolist(), lattice.dst.tolist(), names,
        acoustic.tolist(), lm.tolist(), (rest - lm).tolist(), extras,
    )  # fmt: skip
    return [
        *([] if LM in lattice.scores else [WHOLE_GRAPH]),
        "VERSION=1.0",
        f"UTTERANCE={_escape(lattice.utts[0])}",
        f"lmscale={scale:.9g} prscale={scale:.9g} wdpenalty={penalty * scale:.9g}",
        f"start=0 end={len(times) - 1}",
        f"N={len(times)} L={0 if lattice.empty else len(lattice)}",
        *(f"I={i} t={time:.3f}" for i, time in enumerate(times.tolist())),
        *(
            f"J={j} S={src} E={dst} W={word} a={a:.9g} l={lm:.9g} r={r:.9g}{extra}"
            for j, (src, dst, word, a, lm, r, extra) in enumerate(() if lattice.empty else links)
        ),
    ]


@cache
def _escape(word: str) -> str:
    """A backslash also marks a real word that is spelt like a filler."""
    word = word.replace("\\", "\\\\")
    return f"\\{word}" if word[0] in "'\"" or NON_WORD.fullmatch(word) else word
