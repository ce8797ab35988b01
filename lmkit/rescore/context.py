"""Context across utterances: what the first pass heard just before each, in the same recording."""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from lmkit.arrays import Floats, Ints, Ragged, owners
from lmkit.errors import InputError, examples
from lmkit.files import PathLike, read_fields
from lmkit.hyps.collection import Hypotheses
from lmkit.hyps.nbest import NBest
from lmkit.rescore.expansion import score_by_steps
from lmkit.scorers import END, Context, ContextScorer, Stepper, StepScorer, walk
from lmkit.text.sentences import Sentences
from lmkit.text.transcripts import is_manifest, manifest_entries, supervisions

# A context grows to the most words, then is cut to the fewest. So neighbours' contexts start alike,
# and models read the shared part once.
FEWEST, MOST = 60, 180
_HYPOTHESES, _UTTERANCES = 8192, 128  # scored by one stepper, which keeps their states
_ID = re.compile(r"(.*)[-_](\d{5,})[-_]\d{5,}|(.*?)(\d+)")  # it ends in two times, or in a number

Places = Mapping[str, tuple[str, float]]  # by utterance: its recording, and its start there

log = logging.getLogger(__name__)


def segments_file(path: PathLike) -> Path:
    return Path(path, "segments") if Path(path).is_dir() else Path(path)


def read_places(paths: Iterable[PathLike]) -> Places:
    """From Kaldi's `segments` files or lhotse's manifests."""
    places = {}
    for path in map(segments_file, paths):
        rows: Iterable[tuple[str, Sequence[Any]]]
        if is_manifest(path):
            rows = (
                (where, [own["id"], own.get("recording_id"), _start(entry, own)])
                for where, entry in manifest_entries(path)
                for own in supervisions(entry, where)
            )
        else:
            rows = ((f"{path}:{line}", fields) for line, fields in read_fields(path))
        for where, fields in rows:
            try:
                places[fields[0]] = str(fields[1]), float(fields[2])
            except (IndexError, TypeError, ValueError):
                raise InputError(
                    f"{where}: expected an utterance, its recording and its start, as in Kaldi's "
                    "segments or a lhotse supervision."
                ) from None
    return places


def _start(entry: Any, supervision: Any) -> float | None:
    """A supervision in a cut counts from the cut's start."""
    times = [entry.get("start", 0) if entry is not supervision else 0, supervision.get("start")]
    return sum(times) if all(isinstance(time, int | float) for time in times) else None


def places_in_ids(utts: Iterable[str]) -> Places:
    found = ((utt, _ID.fullmatch(utt)) for utt in utts)
    return {utt: (m[1] or m[3] or "", float(m[2] or m[4])) for utt, m in found if m}


def contexts_of(hyps: Hypotheses, segments: Places | None) -> dict[str, Context]:
    places = places_in_ids(hyps.utts) if segments is None else segments
    if lost := [utt for utt in hyps.utts if utt not in places]:
        cause = "do not end in a number" if segments is None else "are not in --segments"
        raise InputError(
            f"The spoken order of {hyps.path} is not known: {len(lost)} ids {cause} "
            f"({examples(lost)}). Pass --segments with each set's segments file or manifest."
        )
    recordings = len({places[utt][0] for utt in hyps.utts})
    if recordings == len(hyps.utts) > 1:
        raise InputError(
            f"Each utterance of {hyps.path} seems to be a recording of its own, so none has a "
            "context. Pass --segments with a file that names the recordings that they share."
        )
    log.info("Context: %d utterances in %d recordings", len(hyps.utts), recordings)
    best, contexts = hyps.best(), {}
    for _, utts in groupby(sorted(best, key=lambda u: (places[u], u)), lambda u: places[u][0]):
        context: Context = ()
        for utt in utts:
            contexts[utt] = context
            if best[utt]:
                context = _cut((*context, tuple(best[utt][-MOST:])))
    return contexts


def _cut(context: Context) -> Context:
    words = np.cumsum([len(sentence) for sentence in reversed(context)])
    if words[-1] <= MOST:
        return context
    return context[-min(np.searchsorted(words, FEWEST) + 1, np.searchsorted(words, MOST + 1)) :]


def uses_context(model: object) -> bool:
    return isinstance(model, ContextScorer) or (isinstance(model, StepScorer) and model.carries)


def primed(
    model: StepScorer, words: Sequence[str], contexts: Sequence[Context]
) -> tuple[Stepper, Ints]:
    """A stepper over `words`, and its state after each context."""
    heard = Sentences.of([sentence for context in contexts for sentence in context])
    tokens = heard.per_token(len(words) + np.arange(len(heard.words)), END)
    sizes = [sum(len(sentence) + 1 for sentence in context) for context in contexts]
    stepper = model.stepper([*words, *heard.words])
    return stepper, walk(stepper, Ragged(tokens, np.cumsum([0, *sizes])), stepper.start)[1]


def score_lists(model: object, lists: NBest, contexts: Mapping[str, Context]) -> Floats:
    if isinstance(model, ContextScorer):
        own = [contexts[lists.utts[utt]] for utt in owners(lists.offsets)]
        return model.score_after(lists.sentences, own)
    assert isinstance(model, StepScorer)
    pieces = lists.offsets[:-1] // _HYPOTHESES + np.arange(len(lists.utts)) // _UTTERANCES
    cuts = np.flatnonzero(np.diff(pieces, prepend=-1, append=-1))
    scores = []
    for some in map(lists.between, cuts[:-1], cuts[1:]):
        stepper, starts = primed(model, some.sentences.words, [contexts[u] for u in some.utts])
        scores.append(score_by_steps(stepper, some.sentences.rows, starts[owners(some.offsets)]))
    return np.concatenate(scores)
