"""`lmkit rescore`: read hypotheses, apply models, settle the weights, write the best."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from lmkit.files import PathLike
from lmkit.hyps.collection import Batch, Hypotheses
from lmkit.hyps.features import Weights
from lmkit.hyps.formats import FORMATS, narrowed
from lmkit.metrics.references import read_references
from lmkit.models import load
from lmkit.progress import progress
from lmkit.rescore import weighting
from lmkit.rescore.checks import check_like, check_models, check_weights_are_known
from lmkit.rescore.options import Options
from lmkit.rescore.scoring import Rescorer
from lmkit.rescore.tuning import Tuner, folds
from lmkit.rescore.weighting import Weighting, folded, normalized, untuned
from lmkit.text.transcripts import Transcripts, read_transcripts, write_transcripts
from lmkit.threads import imap

FOLDS = 5

Folds = list[tuple[set[str], Weights]]  # utterances, and the weights tuned without them

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Rescored:
    text: Transcripts
    weights: Weights


def rescore(hyps: PathLike, out: PathLike, **options: Any) -> Rescored:
    """Write the best hypotheses to `out/text`. The keywords are the fields of `Options`."""
    job = Options(hyps, out, **options)
    output = job.output()
    if output.up_to_date():
        return Rescored(read_transcripts(out), Weighting.read(Path(out, weighting.FILE)).weights)

    found, names = job.source.read().at_scale(job.lm_scale), list(job.lms)
    check_weights_are_known(found, names, bool(job.old), job.tuned, job.lm_scale)
    chosen = Weighting.read(job.weights) if job.weights else None
    models = {name: load(model, job.device) for name, model in job.lms.items()}
    old = job.old.load(found.table, job.device) if job.old else None
    rescorer = Rescorer(found, models, old, job.unk_words, job.search, job.write_hyps)

    scored: Iterable[Batch] = _scored(rescorer, job)  # lazy: only a tuning set is held whole
    by_fold: Folds = []
    if job.dev and job.dev != job.source:
        dev = replace(rescorer, hyps=check_like(job.dev.read(), found))
        chosen, by_fold = _tune(list(_scored(dev, job)), job)
    elif job.dev or job.cross_validate:
        scored = list(scored)
        chosen, by_fold = _tune(scored, job)

    def decide(batch: Batch) -> tuple[Transcripts, Weighting, Batch | None]:
        own = chosen or Weighting(untuned(batch, names, job.word_penalty), "not tuned")
        own = own.for_features(batch.scores, names, job.weights or job.tune)
        best = batch.nbest(own.weights, 1).firsts()
        for fold, held_out in by_fold:
            best |= {u: w for u, w in batch.nbest(held_out, 1).firsts().items() if u in fold}
        return best, own, folded(batch, own.weights, names) if job.write_hyps else None

    parts, (used, *_), kept = zip(*imap(decide, scored))
    text = {utt: best for part in parts for utt, best in part.items()}
    with output.writing() as directory:
        write_transcripts(directory / "text", text)
        used.write(directory, unk_words=rescorer.shares)
        if job.write_hyps:
            _write_hyps(replace(found, batches=list(kept)), directory)
    shown = ", ".join(f"{name} {weight:.3g}" for name, weight in used.weights.items())
    log.info("Wrote %s: %d utterances. Weights: %s", out, len(text), shown)
    return Rescored(text, used.weights)


def _scored(rescorer: Rescorer, job: Options) -> Iterator[Batch]:
    def score(batch: Batch) -> Batch:
        return rescorer(narrowed(batch, job.beam, job.nbest, aligned=job.write_hyps))

    check_models(rescorer)
    hyps = rescorer.hyps
    with progress(f"Rescoring {hyps.path}", len(hyps.utts), "utterances") as advance:
        for batch in imap(score, hyps.batches):
            advance(len(batch.utts))
            yield batch


def _tune(batches: list[Batch], job: Options) -> tuple[Weighting, Folds]:
    utts, names = [utt for batch in batches for utt in batch.utts], list(job.lms)
    tuner = Tuner(batches, read_references(job.tune_ref or job.cross_validate or "", utts))
    start = untuned(batches[0], names, tuning=True)
    weights = normalized(tuner.tune(start), names)
    if job.dev:
        return Weighting(weights, job.dev.path.absolute().name), []
    by_fold = [(fold, tuner.tune(start, fold)) for fold in folds(utts, FOLDS)]
    return Weighting(weights, f"{FOLDS}-fold cross-validation"), by_fold


def _write_hyps(hyps: Hypotheses, directory: Path) -> None:
    target = FORMATS[hyps.format]
    if not target.lattices:
        ranked: list[Batch] = [batch.nbest(batch.weights, len(batch)) for batch in hyps.batches]
        hyps = replace(hyps, batches=ranked)
    target.write(hyps, directory / (target.file_name or ""))
