"""Training and loading a model of any family.

A family is a module with `load(directory, facts, device)` and, if it trains from text, a `Config`
struct and `train(config, job)`.
"""

import logging
import os
import time
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import msgspec

import lmkit
from lmkit.config import read_settings, unknown, validate
from lmkit.errors import InputError
from lmkit.files import PathLike
from lmkit.outputs import OutputDir, digest, read_record
from lmkit.scorers import SentenceScorer, StepScorer
from lmkit.text.sentences import Sentences, read_sentences
from lmkit.text.transcripts import text_file

FAMILIES = {
    "ngram": "lmkit.ngram.family",
    "neural": "lmkit.neural.family",
    "mixture": "lmkit.mixture",
}
KIND = "a model"  # as messages name it

Model = PathLike | SentenceScorer

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingJob:
    train: Sentences
    dev: Sentences | None
    out: OutputDir
    device: str | None


def train(
    conf: PathLike,
    train: PathLike,
    out: PathLike,
    *,
    dev: PathLike | None = None,
    size: str = "paper",
    overrides: Mapping[str, Any] | None = None,
    ids: bool | None = None,
    device: str | None = None,
) -> SentenceScorer:
    """Train the model that `conf` describes into `out`, unless it is already there."""
    settings = read_settings(conf, size, overrides or {})
    name = settings.pop("family", None)
    family = _family(name, conf)
    if not hasattr(family, "train"):
        raise InputError(f"{conf}: a {name} is not trained from text. Use lmkit mix.")
    config = validate(settings, family.Config, conf)
    texts = {"train": train, "dev": dev, "vocab": getattr(config, "vocab", None)}
    inputs = {key: digest(text_file(path)) for key, path in texts.items() if path}
    source = {"config": msgspec.to_builtins(config), "inputs": inputs, "ids": bool(ids)}
    output = OutputDir(out, KIND, source, texts.values())
    if output.up_to_date():
        return load(out, device)
    started = time.monotonic()
    held_out = read_sentences(dev, ids) if dev else None
    model = family.train(config, TrainingJob(read_sentences(train, ids), held_out, output, device))
    store(model, output)
    log.info("Wrote %s in %.1f s: %s", out, time.monotonic() - started, model)
    if held_out and isinstance(model, StepScorer):
        log.info("dev %s", lmkit.ppl(model, held_out))
    return model


def store(model: SentenceScorer, output: OutputDir) -> None:
    with output.writing() as directory:
        output.facts["model"] = model.save(directory)
    output.checkpoint.unlink(missing_ok=True)


def load(model: Model, device: str | None = None) -> SentenceScorer:
    """A model directory or an ARPA file. A model that is already loaded is returned as it is."""
    if not isinstance(model, str | os.PathLike):
        return model
    if not Path(model).is_dir():
        from lmkit.ngram.arpa_reader import read_arpa

        return read_arpa(model)
    facts = read_record(model).get("model")
    if facts is None:
        raise InputError(f"{model} is not a finished model directory. Run lmkit train to make it.")
    return restore(Path(model), facts, device)


def load_left_to_right(model: Model, device: str | None = None) -> StepScorer:
    loaded = load(model, device)
    if not isinstance(loaded, StepScorer):
        raise InputError(f"{model} scores only whole sentences. Give a left-to-right model.")
    return loaded


def restore(directory: Path, facts: Mapping[str, Any], device: str | None) -> SentenceScorer:
    """The model whose `save` wrote to `directory` and returned `facts`."""
    try:
        return _family(facts["family"], directory).load(directory, facts, device)
    except (OSError, EOFError, ValueError, KeyError) as error:
        raise InputError(f"{directory} is damaged ({error}). Copy or train it again.") from None


def model_digest(model: Model) -> str:
    """Changes when the model does. One that exists only in memory never counts as unchanged."""
    return digest(model) if isinstance(model, str | os.PathLike) else os.urandom(16).hex()


def _family(name: object, where: object) -> Any:
    if name is None:
        raise InputError(
            f"{where}: no 'family' key. Add one, or 'base: kn5' to start from a model."
        )
    if not isinstance(name, str) or name not in FAMILIES:
        raise InputError(f"{where}: {unknown('family', name, list(FAMILIES))}")
    return import_module(FAMILIES[name])
