"""Full-softmax training speed on PTB against a plain float32 PyTorch loop.

Each side runs in a process of its own, with the same network, batch and optimizer. The
figure is the median of three turns.
"""

import itertools
import statistics
import sys
import time
from collections.abc import Iterator

import plain_torch
from timing import RECIPE, run, scratch

from lmkit.config import read_settings, validate
from lmkit.neural.batches import Streams
from lmkit.neural.blocks import Blocks
from lmkit.neural.config import Config
from lmkit.neural.devices import choose_device
from lmkit.neural.training import Trainer
from lmkit.report.exports import markdown
from lmkit.text.sentences import read_sentences
from lmkit.workspace import Workspace

CASES = {
    "RNN 512, 128 x 16": "rnn_adam",
    "RNN 512, 32 x 8": "rnn_sgd",
    "LSTM 2x200, 20 x 20": "lstm_2x200",
    "LSTM 2x650, 20 x 35": "lstm_2x650",
    "LSTM 2x1500, 20 x 35": "lstm_2x1500",
}
WARM_UP, SECONDS = 1.0, 2.0


def load_config(name: str, **overrides: object) -> Config:
    settings = read_settings(name, "paper", overrides)
    del settings["family"]
    return validate(settings, Config, name)


def updates(side: str, config: Config) -> Iterator[int]:
    text = read_sentences("data/lm/train.txt")
    vocab = config.choose_vocabulary(text)
    rows = text.encode(vocab)
    if side == "plain":
        yield from plain_torch.training(
            plain_torch.PlainLm(config, len(vocab)), config, rows, False
        )
    trainer = Trainer(config, Blocks(rows, Workspace()), rows, len(vocab), choose_device("cpu"))
    streams = Streams(rows, config.batch.streams, config.batch.steps, trainer.reset)
    for trainer.position.chunk in itertools.count():
        trainer.step(streams)
        yield config.batch.streams * config.batch.steps


def speed(side: str, name: str) -> float:
    steps = updates(side, load_config(name))
    next(steps)
    for seconds in (WARM_UP, SECONDS):
        started, tokens = time.perf_counter(), 0
        while time.perf_counter() - started < seconds:
            tokens += next(steps)
    return tokens / (time.perf_counter() - started)


def main() -> None:
    table = [["Tokens a second", "Plain PyTorch", "lmkit", "Ratio"]]
    with scratch():
        run(f"'{RECIPE}/run.sh' --work . --stop-stage 1")
        for label, name in CASES.items():
            commands = [f"python '{__file__}' {side} {name}" for side in ("plain", "lmkit")]
            turns = [[float(run(command).output) for command in commands] for _ in range(3)]
            plain, ours = map(statistics.median, zip(*turns))
            table.append([label, f"{plain:,.0f}", f"{ours:,.0f}", f"{ours / plain:.2f}x"])
    print("\n".join(markdown(table)))


if __name__ == "__main__":
    print(speed(*sys.argv[1:])) if sys.argv[1:] else main()
