"""Training and loading a model of any family.

A family is a module with `load(directory, facts, device)` and, if it trains from text, a `Config`
struct and `train(config, job)`, whose model says how many `parameters` it has. It may set
`MEMORY`, a default cap on what the text and the work on it take.
"""

import json
import logging
import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from tokenize import TokenError
from typing import Any

import msgspec
import numpy as np

import lmkit
from lmkit.arrays import Ragged
from lmkit.checkpoints import Checkpoints
from lmkit.config import read_settings, unknown, validate
from lmkit.errors import InputError
from lmkit.files import PathLike, read_bytes
from lmkit.locks import locks_out
from lmkit.records import COST, OutputDir, digest, read_record
from lmkit.scorers import SentenceScorer, StepScorer
from lmkit.text.selection import VocabularyConfig, vocabulary_keys
from lmkit.text.sentences import Sentences, read_sentences
from lmkit.text.subwords import OpenVocabulary
from lmkit.text.transcripts import text_file
from lmkit.text.vocabulary import Vocabulary
from lmkit.threads import is_leader
from lmkit.workspace import Workspace

FAMILIES = {
    "ngram": "lmkit.ngram.family",
    "neural": "lmkit.neural.family",
    "trf-discrete": "lmkit.trf.discrete.family",
    "trf-neural": "lmkit.trf.neural.family",
    "backward": "lmkit.backward",
    "subwords": "lmkit.subwords",
    "mixture": "lmkit.mixture",
}
PRETRAINED = "hf:"
KIND = "a model"  # as messages name it
_HELD_OUT = 0.05  # of the sentences, when there is no dev text
_MOST_HELD_OUT = 3000

Model = PathLike | SentenceScorer

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingJob:
    train: Sentences
    dev: Sentences | None
    checkpoints: Checkpoints
    device: str | None
    finish: Callable[[SentenceScorer], SentenceScorer] = lambda model: model  # before it is stored

    @property
    def out(self) -> OutputDir:
        return self.checkpoints.out

    @property
    def name(self) -> str:
        """For log lines."""
        return self.out.path.absolute().name

    def split(self, vocab: Vocabulary) -> tuple[Ragged, Ragged]:
        """The sentences to train on, and those held out."""
        ids = vocab.encode(self.train.words)
        rows = self.train.respelt(vocab.words, lambda part: part.rows.mapped(ids)).rows
        if self.dev:
            return rows, self.dev.encode(vocab)
        if len(rows) < 2:
            raise InputError("One sentence is too few to hold any out. Give more text, or --dev.")
        count = int(np.clip(_HELD_OUT * len(rows), 1, _MOST_HELD_OUT))
        log.info("No --dev: the last %d sentences are held out", count)
        cut = len(rows) - count
        return rows.run(0, cut), rows.run(cut, len(rows))

    def train_part(self, name: str, family: str, config: msgspec.Struct) -> SentenceScorer:
        """Another model of the same text, which is kept in the subdirectory `name`."""
        own = self.out.source["config"]  # whose keys say how the text has been transformed
        text = {key: own[key] for key in ("backward", "subwords") if own[key]}
        output = _output(self.out.path / name, config, self.out.source | text)
        if output.up_to_date():
            with suppress(InputError, ValueError, KeyError):
                self.checkpoints.count(json.loads(read_bytes(output.path / COST))["seconds"])
            return load(output.path, self.device)
        job = TrainingJob(self.train, self.dev, Checkpoints(output), self.device)
        return _fit(_family(family, name), config, job)


@locks_out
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
    memory: int | str | None = None,
) -> SentenceScorer:
    """Train the model that `conf` describes into `out`, unless it is already there."""
    settings = read_settings(conf, size, overrides or {})
    name = settings.pop("family", None)
    family = _family(name, conf)
    if not hasattr(family, "train"):
        instead = (
            "Use lmkit mix." if name == "mixture" else f"Set the key {name} of another family."
        )
        raise InputError(f"{conf}: a {name} model is not trained by name. {instead}")
    config = validate(settings, family.Config, conf)
    texts = {"train": train, "dev": dev, "vocab": getattr(config, "vocab", None)}
    files = {key: text_file(path) for key, path in texts.items() if path}
    if isinstance(reference := getattr(config, "reference", None), str):
        files["reference"] = Path(reference)
    source = {"inputs": {key: digest(path) for key, path in files.items()}, "ids": bool(ids)}
    output = _output(out, config, source, [*texts.values(), files.get("reference")])
    space = Workspace.of(memory, out, getattr(family, "MEMORY", None))
    if output.up_to_date():
        return load(out, device)
    checkpoints = Checkpoints(output)
    held_out = read_sentences(dev, ids) if dev else None
    job = TrainingJob(read_sentences(train, ids, space=space), held_out, checkpoints, device)
    if config.backward:
        config, job = _backwards(config, job)
    if config.subwords:
        config, job = _in_subwords(config, job)
    model = _fit(family, config, job)
    if held_out:
        log.info("dev %s", lmkit.ppl(model, held_out))
    return model


def _backwards(config: VocabularyConfig, job: TrainingJob) -> tuple[Any, TrainingJob]:
    from lmkit.backward import Backward

    text, dev = job.train.reversed(), job.dev and job.dev.reversed()
    job = replace(job, train=text, dev=dev, finish=Backward)
    return msgspec.structs.replace(config, backward=False), job


def _in_subwords(config: VocabularyConfig, job: TrainingJob) -> tuple[Any, TrainingJob]:
    from lmkit.subwords import of_words

    vocab = OpenVocabulary.train(job.train, config.subwords or 0)
    text = job.train.respelt(vocab.units, lambda piece: vocab.split(piece)[0].rows)
    dev = job.dev and vocab.split(job.dev)[0]
    config = msgspec.structs.replace(config, **vocabulary_keys(VocabularyConfig()))
    return config, replace(
        job, train=text, dev=dev, finish=lambda m: job.finish(of_words(m, vocab))
    )


def _output(
    out: PathLike, config: msgspec.Struct, source: Mapping[str, Any], inputs: Iterable[object] = ()
) -> OutputDir:
    def complete(stored: dict[str, Any]) -> dict[str, Any]:
        with suppress(msgspec.ValidationError, KeyError):
            settings = msgspec.to_builtins(msgspec.convert(stored["config"], type(config)))
            if stored["config"].keys() <= settings.keys():  # or else it is of another family
                # A file is known by its hash, however its path is spelt.
                files = stored["inputs"].keys() & source["inputs"].keys() & settings.keys()
                return stored | {"config": settings | {key: getattr(config, key) for key in files}}
        return stored

    source = {**source, "config": msgspec.to_builtins(config)}
    return OutputDir(out, KIND, source, inputs, complete)


def _fit(family: Any, config: msgspec.Struct, job: TrainingJob) -> SentenceScorer:
    model: Any = job.finish(family.train(config, job))
    if not is_leader():
        return model
    job.out.cost = {"parameters": model.parameters, "seconds": round(job.checkpoints.seconds, 2)}
    store(model, job.out)
    log.info("Wrote %s in %.1f s: %s", job.out.path, job.checkpoints.seconds, model)
    return model


def store(model: SentenceScorer, output: OutputDir) -> None:
    with output.writing() as directory:
        output.facts["model"] = model.save(directory)
    output.checkpoint.unlink(missing_ok=True)


def load(model: Model, device: str | None = None) -> SentenceScorer:
    """A model directory, an ARPA file or `hf:NAME`. A loaded model is returned as it is."""
    if not isinstance(model, str | os.PathLike):
        return model
    if isinstance(model, str) and model.startswith(PRETRAINED):
        from lmkit.neural.pretrained import Pretrained

        return Pretrained(model.removeprefix(PRETRAINED), device)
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
    except (
        OSError,
        EOFError,
        ValueError,
        LookupError,
        TypeError,
        SyntaxError,
        TokenError,
    ) as error:
        raise InputError(f"{directory} is damaged ({error}). Copy or train it again.") from None


def model_digest(model: Model) -> str:
    """Changes when the model does. One that exists only in memory never counts as unchanged."""
    if isinstance(model, str) and model.startswith(PRETRAINED):
        local = Path(model.removeprefix(PRETRAINED)).glob("*")  # a hub's model goes by its name
        return digest(*sorted(filter(Path.is_file, local)), salt=model)
    return digest(model) if isinstance(model, str | os.PathLike) else os.urandom(16).hex()


def _family(name: object, where: object) -> Any:
    if name is None:
        raise InputError(
            f"{where}: no 'family' key. Add one, or 'base: kn5' to start from a model."
        )
    if not isinstance(name, str) or name not in FAMILIES:
        raise InputError(f"{where}: {unknown('family', name, list(FAMILIES))}")
    return import_module(FAMILIES[name])
