"""The settings of the `neural` family. docs/neural.md explains each."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from lmkit.config import AboveZero, Count, Fraction, Positive, Seed
from lmkit.text.selection import VocabularyConfig

NotNegative = Annotated[float, Meta(ge=0)]


class NetworkConfig(Struct, kw_only=True):
    cell: Literal["sigmoid", "lstm", "gru", "transformer"] = "sigmoid"
    hidden: Positive = 512
    layers: Annotated[int, Meta(ge=1, le=1000)] = 1
    heads: Positive = 4  # of a transformer
    window: Annotated[int, Meta(ge=1, le=4096)] = 32  # the earlier words that a transformer sees
    dropout: Fraction = 0.0  # on the embedding and the top layer's output
    inner_dropout: Fraction | None = None  # between them; the same by default
    variational: bool = False  # whether a sequence keeps its masks from step to step
    word_dropout: Fraction = 0.0  # of the input words, by type
    weight_dropout: Fraction = 0.0  # on the recurrent matrices
    init: AboveZero = 0.1  # weights start uniform within this of zero
    bias: bool = False  # on the output layer
    tied: bool = False  # whether a word's output weights are also its input
    shortlist: Positive | None = None  # words with an output of their own; all by default

    def __post_init__(self) -> None:
        if self.cell == "transformer" and self.hidden % self.heads:
            raise ValueError("hidden must be a multiple of heads")
        if self.cell == "transformer" and self.weight_dropout:
            raise ValueError("weight_dropout applies only to recurrent cells")


class OutputConfig(Struct, kw_only=True):
    loss: Literal["softmax", "sampled", "nce"] = "softmax"
    samples: Positive = 1000  # words drawn for each batch by `sampled` and `nce`
    full_share: Fraction = 0.0  # of the epochs, at the end, that `sampled` leaves to `softmax`
    variance: NotNegative = 0.0  # gamma of variance regularisation
    size_penalty: NotNegative = 0.0  # on the mean square of the top layer's outputs
    change_penalty: NotNegative = 0.0  # on that of their change from word to word
    self_normalized: bool = False  # rescoring uses the mean normaliser


class BatchConfig(Struct, kw_only=True):
    streams: Positive = 128
    steps: Positive = 16  # the depth of truncated backpropagation
    context: Literal["reset", "carry"] = "reset"  # carry also keeps the sentences in order
    shift: bool = False  # whether carry starts each epoch at a random sentence


class OptimizerConfig(Struct, kw_only=True):
    name: Literal["sgd", "adam", "lbfgs"] = "adam"
    rate: AboveZero = 0.005
    momentum: Fraction = 0.0
    weight_decay: Fraction = 0.0  # Adam's, decoupled
    clip: AboveZero = 5.0  # the largest global norm of the per-word mean gradient
    pairs: Literal["parameters", "hidden"] = "parameters"  # the space of L-BFGS's pairs
    history: Count = 3  # how many it keeps
    kappa: AboveZero = 0.3  # the damping of hidden-space pairs


class ScheduleConfig(Struct, kw_only=True):
    name: Literal["newbob", "linear", "steps"] = "newbob"
    epochs: Positive = 30  # for newbob, the most
    hold: NotNegative = 0.0  # epochs at the full rate, for linear and steps
    decay: Annotated[float, Meta(gt=0, le=1)] = 0.5  # a factor an epoch, for newbob and steps
    min_gain: Annotated[float, Meta(ge=1)] = 1.003  # an epoch that gains less stalls newbob
    average: NotNegative = 0.0  # epochs that the running mean of weights spans


class Config(VocabularyConfig, kw_only=True):
    network: NetworkConfig = field(default_factory=NetworkConfig)
    output: OutputConfig = field(default_factory=OutputConfig)
    batch: BatchConfig = field(default_factory=BatchConfig)
    optimizer: OptimizerConfig = field(default_factory=OptimizerConfig)
    schedule: ScheduleConfig = field(default_factory=ScheduleConfig)
    cache: Annotated[int, Meta(ge=0, le=10_000)] = 0  # words of earlier sentences
    seed: Seed = 1

    def __post_init__(self) -> None:
        output, optimizer = self.output, self.optimizer
        if output.self_normalized and output.loss != "nce" and not output.variance:
            raise ValueError("output.self_normalized needs loss: nce, or a variance above 0")
        if self.cache and self.batch.context == "reset":
            raise ValueError("a cache needs batch.context: carry; set cache to 0")
        if output.full_share and self.schedule.name == "newbob":
            raise ValueError("output.full_share needs a schedule of known length, not newbob")
        if output.loss == "nce" and output.variance:
            raise ValueError("output.variance applies to the softmax losses, not to nce")
        if optimizer.weight_decay and optimizer.name != "adam":
            raise ValueError("optimizer.weight_decay applies only to adam")
        if (optimizer.name, optimizer.pairs) == ("lbfgs", "parameters") and optimizer.momentum:
            raise ValueError("L-BFGS with pairs: parameters has no momentum; set it to 0")
