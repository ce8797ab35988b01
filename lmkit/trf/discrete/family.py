"""The `trf-discrete` family: from text to classes, features and a trained field."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lmkit.models import TrainingJob
from lmkit.text.vocabulary import Vocabulary
from lmkit.trf.discrete.augsa import AugSA
from lmkit.trf.discrete.classes import cluster
from lmkit.trf.discrete.config import Config
from lmkit.trf.discrete.features import Features
from lmkit.trf.discrete.potential import LinearPotential
from lmkit.trf.model import RandomField, alphabet
from lmkit.trf.training import Corpus, learn

log = logging.getLogger(__name__)


def train(config: Config, job: TrainingJob) -> RandomField:
    corpus = Corpus.of(config, job, config.choose_vocabulary(job.train))
    class_of = cluster(corpus.rows, len(corpus.log_unigram), config.classes)
    log.info("%s: %d classes, %.0f s", job.name, class_of.max() + 1, job.checkpoints.seconds)
    features = Features.extract(config.patterns(), corpus.rows, class_of)
    log.info("%s: %s features, %.0f s", job.name, f"{len(features):,}", job.checkpoints.seconds)
    return learn(AugSA(config, corpus, features), corpus, config.average, job)


def load(directory: Path, facts: Mapping[str, Any], device: str | None) -> RandomField:
    vocab = Vocabulary.load(directory)
    potential = LinearPotential.load(directory, facts, len(alphabet(vocab)))
    return RandomField.load(vocab, potential, facts)
