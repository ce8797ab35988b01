"""Audio to a Kaldi decode directory."""

import logging
import multiprocessing
import os
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from threading import Thread

from lmkit.backoff import load_ngram
from lmkit.errors import InputError
from lmkit.files import PathLike
from lmkit.hyps.collection import KIND, Hypotheses
from lmkit.hyps.features import ACOUSTIC, GRAPH, KALDI_LM_SCALE, WORDS, standard_weights
from lmkit.hyps.kaldi_writer import write_directory
from lmkit.hyps.lattice import Lattices, batched
from lmkit.hyps.slf_reader import read_lattice
from lmkit.hyps.storage import Shelf
from lmkit.hyps.timing import Timing
from lmkit.hyps.words import WordTable
from lmkit.locks import locks_out
from lmkit.models import Model, model_digest
from lmkit.ngram.model import NgramModel
from lmkit.progress import progress
from lmkit.records import OutputDir, digest
from lmkit.rescore.expansion import expand
from lmkit.text.transcripts import write_transcripts
from lmkit.threads import cores

log = logging.getLogger(__name__)


@locks_out
def decode(
    audio: PathLike,
    lm: Model,
    out: PathLike,
    *,
    beam: float = 10.0,
    lexicon: PathLike | None = None,
    acoustic_model: PathLike | None = None,
    allow_commands: bool = False,
) -> None:
    """Write lattices whose graph cost is exactly `lm`'s, and their best paths as `text`."""
    if not all(map(find_spec, ("lhotse", "pocketsphinx", "soundfile", "soxr"))):
        raise InputError(
            "Decoding needs lmkit's 'decode' extra: pip install '.[decode]' in a clone."
        )
    from lmkit.decoding.audio import list_utterances
    from lmkit.decoding.sphinx import Recognizer

    utterances, lists = list_utterances(Path(audio), allow_commands)
    files = dict.fromkeys(file for utterance in utterances for file in utterance.files())
    sphinx = [Path(lexicon)] if lexicon else []
    sphinx += sorted(Path(acoustic_model).glob("*")) if acoustic_model else []
    inputs = {"audio": digest(*lists, *files), "lm": model_digest(lm), "sphinx": digest(*sphinx)}
    output = OutputDir(out, KIND, {"inputs": inputs, "beam": beam}, [audio, lm])
    if output.up_to_date():
        return
    model, table = load_ngram(lm), WordTable()
    table.add(model.vocab.words[3:])

    def lattices(recognizer: Recognizer) -> Iterator[Lattices]:
        pool = ProcessPoolExecutor(
            min(cores(), len(utterances)), multiprocessing.get_context("fork"), _end_with_parent
        )
        try:
            with progress("Decoding", len(utterances), "utterances") as advance:
                for utterance, slf in zip(
                    utterances, pool.map(recognizer.decode, count(), utterances)
                ):
                    yield _with_lm(read_lattice(slf, table), utterance.id, model, beam)
                    slf.unlink()
                    advance(1)
        finally:
            pool.shutdown(cancel_futures=True)

    with tempfile.TemporaryDirectory() as scratch:
        recognizer = Recognizer.prepare(Path(scratch), model, lexicon, acoustic_model)
        batches = Shelf(table, batched(lattices(recognizer)))
    hyps = Hypotheses(Path(audio), "kaldi", batches, batches.utts, table)
    with output.writing() as directory:
        write_directory(hyps, directory)
        write_transcripts(directory / "text", hyps.best())
    log.info("Wrote %s: %d lattices, %s arcs", out, len(utterances), f"{sum(map(len, batches)):,}")


def _end_with_parent() -> None:
    """If it were killed, a worker would wait for work for ever."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    Thread(target=watch, daemon=True).start()


def _with_lm(lattice: Lattices, utt: str, model: NgramModel, beam: float) -> Lattices:
    lattice, graph = expand(lattice, model.stepper(lattice.words))
    scores = {GRAPH: graph, ACOUSTIC: lattice.scores[ACOUSTIC], WORDS: lattice.scores[WORDS]}
    weights = standard_weights(scores, KALDI_LM_SCALE)
    lattice = replace(lattice, scores=scores, weights=weights).pruned(weights, beam)
    empty = frozenset([utt] if lattice.empty else [])
    return replace(lattice, utts=[utt], empty=empty, timing=Timing(lattice.timing.seconds))
