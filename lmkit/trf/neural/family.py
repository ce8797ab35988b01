"""The `trf-neural` family: from text to a field, with any reference LM trained on the way."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from lmkit import models
from lmkit.errors import InputError
from lmkit.models import TrainingJob
from lmkit.neural import parallel
from lmkit.neural.devices import choose_device, own_random_state
from lmkit.neural.model import NeuralModel
from lmkit.text.selection import vocabulary_keys
from lmkit.text.vocabulary import Vocabulary
from lmkit.trf.model import RandomField, alphabet
from lmkit.trf.neural.config import Config
from lmkit.trf.neural.jsa import Jsa
from lmkit.trf.neural.nce import Nce
from lmkit.trf.neural.potential import NeuralPotential
from lmkit.trf.training import Corpus, learn

METHODS = {"jsa": Jsa, "nce": Nce}


def train(config: Config, job: TrainingJob) -> RandomField:
    device, reference = parallel.join(job.device), _reference(config, job)
    vocab = reference.vocab if reference else config.choose_vocabulary(job.train)
    corpus = Corpus.of(config, job, vocab)
    with own_random_state(device):
        learner = METHODS[config.method](config, corpus, reference, device)
        return learn(learner, corpus, config.average, job)


def _reference(config: Config, job: TrainingJob) -> models.SentenceScorer | None:
    if config.reference is None:
        return None
    if not isinstance(config.reference, str):
        settings = msgspec.structs.replace(config.reference, **vocabulary_keys(config))
        return job.train_part("reference", "neural", settings)
    reference = models.load(config.reference, job.device)
    if not isinstance(reference, NeuralModel):
        raise InputError(f"The reference, {config.reference}, is not a neural LM over words.")
    return reference


def load(directory: Path, facts: Mapping[str, Any], device: str | None) -> RandomField:
    vocab = Vocabulary.load(directory)
    potential = NeuralPotential.load(directory, facts, len(alphabet(vocab)), choose_device(device))
    return RandomField.load(vocab, potential, facts)
