"""`lmkit rescore`: read hypotheses, apply models, settle the weights, write the best."""

import json
import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from lmkit.errors import InputError
from lmkit.files import PathLike
from lmkit.hyps import storage
from lmkit.hyps.collection import Batch, Hypotheses
from lmkit.hyps.conversion import narrowed
from lmkit.hyps.features import Weights
from lmkit.locks import locks_out
from lmkit.metrics.references import read_references
from lmkit.models import load
from lmkit.outputs import write_lines
from lmkit.progress import progress
from lmkit.rescore import sausages, shards
from lmkit.rescore.checks import check_like, check_models, check_weights_are_known
from lmkit.rescore.context import contexts_of, uses_context
from lmkit.rescore.options import Options
from lmkit.rescore.results import Rescored, Stopwatch, cost, write_hyps
from lmkit.rescore.scoring import Rescorer
from lmkit.rescore.tuning import Tuner, folds
from lmkit.rescore.weighting import Weighting, at_lm_scale, folded, normalized, untuned
from lmkit.text.transcripts import write_transcripts
from lmkit.threads import imap

FOLDS = 5

Folds = list[tuple[set[str], Weights]]  # utterances, and the weights tuned without them

log = logging.getLogger(__name__)


@locks_out
def rescore(hyps: PathLike, out: PathLike, **options: Any) -> Rescored:
    """Write the best hypotheses to `out/text`. The keywords are the fields of `Options`."""
    job = Options(hyps, out, **options)
    output = job.output()
    if output.up_to_date():
        return Rescored.read(out)

    found = job.source.read(shard=job.piece, lm_scale=job.lm_scale, aligned=job.write_hyps)
    names = list(job.lms)
    output.facts["utterances"] = len(found.utts)
    if not found.batches:  # a shard may get none
        output.cost = cost(0, 0.0)
        with output.writing() as directory:
            write_transcripts(directory / "text", {})
        return Rescored({}, {})
    settled = job.tuned and not job.scales  # a grid has no weight for an LM left in the graph cost
    scale = job.lm_scale or max(job.scales, default=None)
    _check(lambda h: check_weights_are_known(h, names, bool(job.old), settled, scale), found, job)
    chosen = Weighting.read(job.weights) if job.weights else None
    models = {name: load(model, job.device) for name, model in job.lms.items()}
    old = job.old.load(found.table, job.device) if job.old else None
    rescorer = Rescorer(found, models, old, job.unk_words, job.search, job.write_hyps)
    _check(lambda h: check_models(replace(rescorer, hyps=h)), found, job)
    rescorer = _with_context(rescorer, job)

    watch = Stopwatch()
    scored: Iterable[Batch] = _scored(rescorer, job, watch)  # lazy
    by_fold: Folds = []
    curve = None
    tuned_here = bool(job.dev)
    if job.dev and job.dev != job.source:
        dev = replace(rescorer, hyps=check_like(job.dev.read(aligned=False), found))
        check_models(dev)
        dev = _with_context(dev, job)
        chosen, by_fold, curve = _tune(
            storage.Shelf(dev.hyps.table, _scored(dev, job, Stopwatch())), job
        )
        tuned_here = job.dev.digest() == job.source.digest()
    elif job.dev or job.cross_validate:
        scored = storage.Shelf(found.table, scored)
        chosen, by_fold, curve = _tune(scored, job)

    def choose(batch: Batch, weights: Weights) -> dict[str, Any]:
        return sausages.decode(batch, weights) if job.mbr else batch.nbest(weights, 1).firsts()

    def decide(batch: Batch) -> tuple[dict[str, Any], Weighting, Batch | None]:
        own = chosen or Weighting(untuned(batch, names, job.word_penalty), "not tuned")
        own = own.for_features(batch.scores, names, job.weights or job.tune)
        best = choose(batch, own.weights)
        for fold, held_out in by_fold:
            best |= {u: w for u, w in choose(batch, held_out).items() if u in fold}
        return best, own, folded(batch, own.weights, names) if job.write_hyps else None

    text, kept, used = dict[str, Any](), storage.Shelf(found.table), None
    for best, own, batch in imap(decide, scored):
        text |= best
        used = used or own
        if batch:
            kept.append(batch)
    assert used
    output.cost = cost(len(text), watch.seconds if models else 0.0)
    with output.writing() as directory:
        if job.mbr:
            text = sausages.write(text, directory)
        if curve:
            write_lines(directory / "lm_scales.json", [json.dumps(curve)])
        write_transcripts(directory / "text", text)
        used.write(directory, tuned_on_itself=tuned_here, unk_words=rescorer.shares)
        if job.write_hyps and job.piece:
            storage.save(replace(found, batches=kept), directory / shards.HYPS)
        elif job.write_hyps:
            write_hyps(replace(found, batches=kept), directory)
    shown = ", ".join(f"{name} {weight:.3g}" for name, weight in used.weights.items())
    log.info("Wrote %s: %d utterances. Weights: %s", out, len(text), shown)
    return Rescored(text, used.weights)


def _check(check: Callable[[Hypotheses], None], hyps: Hypotheses, job: Options) -> None:
    """A shard may be too small to judge by, so one that fails gets the verdict on the whole."""
    try:
        check(hyps)
    except InputError:
        if not job.piece:
            raise
        check(job.source.read(lm_scale=job.lm_scale, aligned=False))


def _with_context(rescorer: Rescorer, job: Options) -> Rescorer:
    if not job.carry:
        return rescorer
    if not any(map(uses_context, rescorer.models.values())):
        raise InputError(
            "No --lm can use --context carry. Give a pretrained LM, or a forward network that was "
            "trained with batch.context: carry, such as lstm."
        )
    whole = job.source.read(lm_scale=job.lm_scale, aligned=False) if job.piece else rescorer.hyps
    return replace(rescorer, contexts=contexts_of(whole, job.places))


def _scored(rescorer: Rescorer, job: Options, watch: Stopwatch) -> Iterator[Batch]:
    old, new = replace(rescorer, models={}), replace(rescorer, old=None)

    def score(batch: Batch) -> Batch:
        batch = old(narrowed(batch, job.beam, job.nbest, aligned=job.write_hyps))
        with watch.running():
            return new(batch)

    hyps = rescorer.hyps
    with progress(f"Rescoring {hyps.path}", len(hyps.utts), "utterances") as advance:
        for batch in imap(score, hyps.batches):
            advance(len(batch.utts))
            yield batch


def _tune(
    batches: storage.Shelf, job: Options
) -> tuple[Weighting, Folds, list[tuple[float, float]]]:
    utts, names = batches.utts, list(job.lms)
    tuner = Tuner(batches, read_references(job.tune_ref or job.cross_validate or "", utts))
    held_out = [] if job.dev else folds(utts, FOLDS)
    if job.scales:
        candidates = [at_lm_scale(batches[0], names, scale) for scale in job.scales]
        weights, *others = tuner.choose(candidates, [set(), *held_out])
    else:
        start = untuned(batches[0], names, tuning=True)
        weights = normalized(tuner.tune(start), names)
        others = [tuner.tune(start, fold) for fold in held_out]
    tuned_on = job.dev.path.absolute().name if job.dev else f"{FOLDS}-fold cross-validation"
    return Weighting(weights, tuned_on), list(zip(held_out, others)), tuner.by_lm_scale(weights)
