"""`lmkit rescore`: read hypotheses, apply models, settle the weights, write the best."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from lmkit.errors import InputError
from lmkit.files import PathLike, bare
from lmkit.hyps import features
from lmkit.hyps.collection import Batch, Hypotheses
from lmkit.hyps.features import Weights
from lmkit.hyps.formats import FORMATS, Source, narrowed
from lmkit.metrics.references import read_references
from lmkit.models import Model, load, model_digest
from lmkit.outputs import OutputDir, digest
from lmkit.progress import progress
from lmkit.rescore import weighting
from lmkit.rescore.beam_search import Search
from lmkit.rescore.checks import check_like, check_models, check_weights_are_known
from lmkit.rescore.old_lm import OldLm
from lmkit.rescore.scoring import Rescorer
from lmkit.rescore.tuning import Tuner, folds
from lmkit.rescore.weighting import Weighting, folded, normalized, untuned
from lmkit.text.transcripts import Transcripts, read_transcripts, text_file, write_transcripts
from lmkit.threads import imap

FOLDS = 5

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Rescored:
    text: Transcripts
    weights: Weights


def rescore(
    hyps: PathLike,
    out: PathLike,
    *,
    lm: Model | Sequence[Model] = (),
    old_lm: Model | None = None,
    words: PathLike | None = None,
    tune: PathLike | None = None,
    tune_ref: PathLike | None = None,
    cross_validate: PathLike | None = None,
    weights: PathLike | None = None,
    lm_scale: float | None = None,
    word_penalty: float | None = None,
    beam: float | None = None,
    nbest: int | None = None,
    max_histories: int = Search.max_histories,
    merge_ngram: int = Search.ngram,
    merge_distance: float = Search.distance,
    unk_words: int | None = None,
    write_hyps: bool = False,
    device: str | None = None,
) -> Rescored:
    """Write the best hypotheses to `out/text`. The arguments are the command's options."""
    fixed = lm_scale is not None or word_penalty is not None
    if sum(map(bool, (tune, cross_validate, weights, fixed))) > 1:
        raise InputError("Pass only one of --tune, --cross-validate, --weights and --lm-scale.")
    if bool(tune) != bool(tune_ref):
        raise InputError("--tune and --tune-ref go together: dev hypotheses and their references.")
    lms = _named([lm] if isinstance(lm, str) or not isinstance(lm, Sequence) else lm)
    names, old = list(lms), OldLm.find(old_lm) if old_lm else None
    source = Source.find(hyps, words, fallback=old.words if old else None)
    dev = Source.find(tune, words, fallback=source.words) if tune else None
    search = Search(
        Search.beam if beam is None else beam, max_histories, merge_ngram, merge_distance
    )
    texts = {"tune_ref": tune_ref, "cross_validate": cross_validate, "weights": weights}
    inputs = {"hyps": source, "tune": dev, "old_lm": old}
    used_paths = [source.path, dev and dev.path, tune_ref, cross_validate, old_lm, *lms.values()]
    output = OutputDir(out, "rescored hypotheses", {
        "inputs": {key: value.digest() for key, value in inputs.items() if value}
        | {key: digest(text_file(path)) for key, path in texts.items() if path},
        "lms": {name: model_digest(model) for name, model in lms.items()},
        "lm_scale": lm_scale, "word_penalty": word_penalty, "beam": beam, "nbest": nbest,
        "unk_words": unk_words, "write_hyps": write_hyps, "search": asdict(search),
    }, used_paths)  # fmt: skip
    if output.up_to_date():
        return Rescored(read_transcripts(out), Weighting.read(Path(out, weighting.FILE)).weights)

    found = source.read().at_scale(lm_scale)
    tuned = bool(tune or cross_validate or weights)
    beside = check_weights_are_known(found, names, bool(old), tuned, lm_scale)
    models = {name: load(model, device) for name, model in lms.items()}
    rescorer = Rescorer(
        found, models, old.load(found.table, device) if old else None, unk_words, search
    )
    scored: Iterable[Batch] = _scored(rescorer, beam, nbest, write_hyps)

    chosen = Weighting.read(weights) if weights else None
    by_fold: list[tuple[set[str], Weights]] = []
    if reference := tune_ref or cross_validate:
        if dev is None or dev == source:
            scored = batches = list(scored)
        else:
            batches = list(
                _scored(replace(rescorer, hyps=check_like(dev.read(), found)), beam, nbest, False)
            )
        tuner = Tuner(batches, read_references(reference, [u for b in batches for u in b.utts]))
        start = untuned(batches[0], names, tuning=True)
        label = dev.path.absolute().name if dev else f"{FOLDS}-fold cross-validation"
        chosen = Weighting(normalized(tuner.tune(start), names), label)
        if cross_validate:
            by_fold = [(fold, tuner.tune(start, fold)) for fold in folds(tuner.utts, FOLDS)]

    def decide(batch: Batch) -> tuple[Transcripts, Weighting, Batch | None]:
        own = chosen or Weighting(untuned(batch, names, word_penalty), "not tuned")
        own = own.for_features(batch.scores, names, weights or tune)
        best = batch.nbest(own.weights, 1).firsts()
        for fold, held_out in by_fold:
            best |= {u: w for u, w in batch.nbest(held_out, 1).firsts().items() if u in fold}
        return best, own, folded(batch, own.weights, names) if write_hyps else None

    parts, used, kept = zip(*imap(decide, scored))
    text = {utt: best for part in parts for utt, best in part.items()}
    with output.writing() as directory:
        write_transcripts(directory / "text", text)
        used[0].write(
            directory, unk_words=rescorer.shares, old_lm_subtracted=bool(models) and not beside
        )
        if write_hyps:
            _write_hyps(replace(found, batches=list(kept)), directory)
    shown = ", ".join(f"{name} {weight:.3g}" for name, weight in used[0].weights.items())
    log.info("Wrote %s: %d utterances. Weights: %s", out, len(text), shown)
    return Rescored(text, used[0].weights)


def _named(models: Sequence[Model]) -> dict[str, Model]:
    """Each model's feature is named after its file or directory."""
    named: dict[str, Model] = {}
    for model in models:
        path = Path(model).absolute() if isinstance(model, str | os.PathLike) else Path("model")
        name = stem = bare(path).name.removesuffix(".arpa")
        while name in named or name in features.RESERVED:
            name = f"{stem}_{len(named) + 1}" if name == stem else f"{name}_"
        named[name] = model
    return named


def _scored(
    rescorer: Rescorer, beam: float | None, nbest: int | None, aligned: bool
) -> Iterator[Batch]:
    check_models(rescorer)
    hyps = rescorer.hyps
    with progress(f"Rescoring {hyps.path}", len(hyps.utts), "utterances") as advance:
        for batch in imap(lambda b: rescorer(narrowed(b, beam, nbest, aligned)), hyps.batches):
            advance(len(batch.utts))
            yield batch


def _write_hyps(hyps: Hypotheses, directory: Path) -> None:
    target = FORMATS[hyps.format]
    if not target.lattices:
        ranked: list[Batch] = [b.nbest(b.weights, len(b)) for b in hyps.batches]
        hyps = replace(hyps, batches=ranked)
    target.write(hyps, directory / (target.file_name or ""))
