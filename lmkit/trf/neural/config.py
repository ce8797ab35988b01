"""The settings of the `trf-neural` family. docs/trf.md explains each."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from lmkit.config import AboveZero, Count, Fraction, Positive
from lmkit.neural.config import Config as RecurrentConfig
from lmkit.text.selection import VocabularyConfig, vocabulary_keys
from lmkit.trf.training import FieldConfig


class PotentialConfig(Struct, kw_only=True):
    name: Literal["cnn", "bilstm"] = "cnn"
    hidden: Positive = 128  # the CNN's channels; the BiLSTM's units and embedding
    embedding: Positive = 256  # the CNN's
    widths: Annotated[int, Meta(ge=1, le=32)] = 10  # its bank has each width from 1 to this
    stack: Positive = 3  # its layers of width 3
    dropout: Fraction = 0.0  # the BiLSTM's
    unigram: bool = False  # whether a fixed unigram's score is added


class ProposalConfig(Struct, kw_only=True):
    hidden: Positive = 200
    rate: AboveZero = 0.003
    batch: Positive = 100  # sentences in an update


class JsaConfig(Struct, kw_only=True):
    chains: Positive = 10
    steps: Positive = 10  # of each chain in an iteration; each gives a sample
    trials: Positive = 10
    jump: Positive = 2  # the most words that a jump adds or drops
    block: Positive = 5
    context: Count = 5  # the words before a stretch that the proposal sees


class NceConfig(Struct, kw_only=True):
    noise: Literal["dynamic", "reference"] = "dynamic"
    ratio: AboveZero = 1.0  # nu: noise sentences for each one that is labelled as data
    real_share: Annotated[float, Meta(gt=0, le=1)] = 0.5  # alpha: of those labelled as data
    updates: Positive = 10  # in an iteration


class Config(FieldConfig, kw_only=True):
    method: Literal["jsa", "nce"] = "nce"
    potential: PotentialConfig = field(default_factory=PotentialConfig)
    reference: RecurrentConfig | str | None = None  # settings to train, or a model directory
    proposal: ProposalConfig = field(default_factory=ProposalConfig)
    jsa: JsaConfig = field(default_factory=JsaConfig)
    nce: NceConfig = field(default_factory=NceConfig)
    epochs: AboveZero = 10
    sentences: Positive = 1000  # of the text, in an iteration
    rate: AboveZero = 0.001
    clip: AboveZero = 10.0

    def __post_init__(self) -> None:
        if self.method == "jsa" and self.reference:
            raise ValueError("a reference needs method: nce")
        if self.method == "nce" and self.nce.noise == "reference" and not self.reference:
            raise ValueError("with no reference, set nce.noise to dynamic")
        own, plain = vocabulary_keys(self), vocabulary_keys(VocabularyConfig())
        if isinstance(self.reference, str) and own | {"vocab": None} != plain:
            raise ValueError("a trained reference fixes the words, their units and their order")
        if isinstance(self.reference, RecurrentConfig) and vocabulary_keys(self.reference) != plain:
            raise ValueError(f"set {', '.join(plain)} for the whole model, not under reference")
        if self.reference and self.potential.unigram:
            raise ValueError("give a reference or potential.unigram, not both")
