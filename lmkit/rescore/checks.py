"""Stopping, before the slow work, on inputs that would give a quietly bad WER."""

import logging
import math

import numpy as np

from lmkit.arrays import Floats, owners
from lmkit.errors import InputError, examples
from lmkit.hyps.collection import Hypotheses
from lmkit.hyps.features import ACOUSTIC, LM, RESERVED, WORDS, graph_with_lm
from lmkit.hyps.formats import FORMATS
from lmkit.hyps.nbest import NBest
from lmkit.rescore.scoring import Rescorer, sentence_scores
from lmkit.rescore.weighting import lm_in_graph

_MOST_UNKNOWN = 1 / 3
_SAMPLE_BATCHES, _SAMPLE_DEPTH = 3, 10  # the hypotheses that are looked at

log = logging.getLogger(__name__)


def check_weights_are_known(
    hyps: Hypotheses, models: list[str], old_named: bool, tuned: bool, lm_scale: float | None
) -> None:
    """Refuse to guess weights, or to count the first pass's LM twice."""
    scores = hyps.batches[0].scores
    if taken := [name for name in models if name in scores]:
        raise InputError(f"{hyps.path} already has a score '{taken[0]}'. Rename it, or the model.")
    if lm_scale and not scores[ACOUSTIC].any() and scores.keys() - set(RESERVED):
        raise InputError(
            f"{hyps.path} has no '{ACOUSTIC}' column for --lm-scale to scale. Name one."
        )
    if hyps.format == "slf" and not models and not graph_with_lm(hyps.batches[0].scores).any():
        log.warning("%s has no LM scores: without --lm, this is the best acoustic path", hyps.path)
    beside = bool(models) and lm_in_graph(scores) and not old_named
    if beside and not tuned:
        raise InputError(
            f"The graph cost in {hyps.path} holds the first pass's LM, which would count twice. "
            "Name it with --old-lm (ARPA, G.fst, G.carpa or lang directory), or tune the weights."
        )
    if beside:
        log.info("No --old-lm: the new LM is added beside the one in the graph cost")
    has_scale = FORMATS[hyps.format].scaled and (LM not in scores or scores[LM].any())
    if models and not (tuned or lm_scale or has_scale):
        raise InputError(
            f"{hyps.path} does not say how to weigh an LM against its {ACOUSTIC} scores. "
            "Pass --tune with --tune-ref, --cross-validate, --weights or --lm-scale."
        )


def check_like(hyps: Hypotheses, like: Hypotheses) -> Hypotheses:
    """`hyps`, if weights tuned on it can serve for `like`."""
    ours, theirs = (sorted(h.batches[0].scores) for h in (hyps, like))
    if ours != theirs:
        raise InputError(
            f"{hyps.path} has the scores {', '.join(ours)}, and {like.path} has "
            f"{', '.join(theirs)}. Tune on hypotheses from the same first pass."
        )
    return hyps


def check_models(rescorer: Rescorer) -> None:
    """Each model must know the hypotheses' words, and the old LM must be in their scores."""
    hyps, old = rescorer.hyps, rescorer.old
    models = {**rescorer.models, **({"--old-lm": old} if old else {})}
    if not models:
        return
    some = hyps.batches[:: math.ceil(len(hyps.batches) / _SAMPLE_BATCHES)]
    sample = [batch.nbest(batch.weights, _SAMPLE_DEPTH, aligned=bool(old)) for batch in some]
    counts = np.sum([lists.sentences.counts() for lists in sample], axis=0)
    words = hyps.table.words
    for name, model in models.items():
        strange = model.vocab.strange(words)
        unknown = counts * (strange > 0)
        if counts @ strange >= _MOST_UNKNOWN * counts.sum() > 0:
            commonest = np.argsort(-unknown, kind="stable")[: np.count_nonzero(unknown)]
            raise InputError(
                f"{name} lacks {unknown.sum() / counts.sum():.0%} of the tokens in {hyps.path} "
                f"({examples(words[i] for i in commonest)}). Train it on text in the same case "
                "and units as the hypotheses, or check that words.txt is their own."
            )
    if old and not (
        lm_in_graph(sample[0].scores) or any(graph_with_lm(lists.scores).any() for lists in sample)
    ):
        raise InputError(f"{hyps.path} has no LM score to subtract. Leave out --old-lm.")
    if old and _is_foreign(sample, [sentence_scores(old, lists.sentences) for lists in sample]):
        raise InputError(
            f"The scores of --old-lm do not show in the graph costs of {hyps.path}. Either it is "
            "not the LM last applied to them, or the words.txt is another graph's: check both."
        )


def _is_foreign(sample: list[NBest], scores: list[Floats]) -> bool:
    """Taking the right LM out of a decoder's graph cost leaves rivals' costs closer together.

    Lattices without frames were not made by a decoder, and nothing is known of their costs.
    """
    frames = sum(len(lists.alignments.values) for lists in sample if lists.alignments)
    words = sum(lists.scores[WORDS].sum() for lists in sample)
    if frames < 5 * words or sum(len(lists) - len(lists.utts) for lists in sample) < 30:
        return False

    def spread(lists: NBest, values: Floats) -> float:
        return float(((values - values[lists.offsets[owners(lists.offsets)]]) ** 2).sum())

    before = sum(spread(lists, graph_with_lm(lists.scores)) for lists in sample)
    after = sum(
        spread(lists, graph_with_lm(lists.scores) - old) for lists, old in zip(sample, scores)
    )
    return after > before
