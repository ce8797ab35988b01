"""The peer for the neural benchmarks: the networks as one would write them in plain PyTorch."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from lmkit.arrays import Ragged
from lmkit.neural.config import Config
from lmkit.neural.network import Network
from lmkit.text.vocabulary import BOS, EOS
from lmkit.trf.neural.cnn import Cnn


class PlainLm(nn.Module):
    def __init__(self, config: Config, vocab_size: int) -> None:
        super().__init__()
        size, self.is_lstm = config.network.hidden, config.network.cell == "lstm"
        self.embedding = nn.Embedding(vocab_size, size)
        self.cell = (
            nn.LSTM(size, size, config.network.layers)
            if self.is_lstm
            else nn.Linear(size, size, bias=False)
        )
        self.output = nn.Linear(size, vocab_size, bias=config.network.bias)
        for parameter in self.parameters():
            nn.init.uniform_(parameter, -config.network.init, config.network.init)

    def forward(self, words: Tensor, state: Tensor | None) -> tuple[Tensor, Tensor]:
        x = self.embedding(words)
        if self.is_lstm:
            out, last = self.cell(x, None if state is None else state.chunk(2))
            return self.output(out), torch.cat(last).detach()
        hidden, steps = torch.zeros_like(x[0]) if state is None else state, []
        for word, step in zip(words, x):
            hidden = torch.sigmoid(step + self.cell(hidden.masked_fill(word[:, None] == BOS, 0.1)))
            steps.append(hidden)
        return self.output(torch.stack(steps)), hidden.detach()


def chunks(rows: Ragged, streams: int, steps: int) -> list[tuple[Tensor, Tensor]]:
    text = torch.from_numpy(np.insert(rows.values, rows.offsets[1:], EOS)).long()
    inputs = text.roll(1).masked_fill(text.roll(1) == EOS, BOS)
    size = len(text) // streams * streams
    return list(
        zip(*(x[:size].view(streams, -1).T.contiguous().split(steps) for x in (inputs, text)))
    )


def training(model: PlainLm, config: Config, rows: Ragged, autocast: bool) -> Iterator[int]:
    """Trains by SGD, or else by Adam on a linear schedule. Yields each update's tokens."""
    settings, schedule = config.optimizer, config.schedule
    optimizer = (
        torch.optim.SGD(model.parameters(), settings.rate, settings.momentum)
        if settings.name == "sgd"
        else torch.optim.Adam(model.parameters(), settings.rate, (settings.momentum, 0.999))
    )
    for epoch in range(schedule.epochs):
        order = np.random.default_rng(epoch).permutation(len(rows))
        batches, state = chunks(rows.take(order), config.batch.streams, config.batch.steps), None
        for i, (inputs, targets) in enumerate(batches):
            left = (schedule.epochs - epoch - i / len(batches)) / (schedule.epochs - schedule.hold)
            optimizer.param_groups[0]["lr"] = settings.rate * min(1, left)
            with torch.autocast("cpu", torch.bfloat16, enabled=autocast):
                logits, state = model(inputs, state)
                loss = functional.cross_entropy(logits.flatten(0, 1), targets.flatten())
            optimizer.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), settings.clip)
            optimizer.step()
            yield targets.numel()


@torch.no_grad()
def perplexity(model: PlainLm, rows: Ragged) -> float:
    total, count, state = 0.0, 0, None
    for inputs, targets in chunks(rows, 10, 64):
        logits, state = model(inputs, state)
        total += functional.cross_entropy(
            logits.flatten(0, 1), targets.flatten(), reduction="sum"
        ).item()
        count += targets.numel()
    return float(np.exp(total / count))


@torch.no_grad()
def score_bucketed(network: Network, rows: Ragged, batch: int = 256) -> np.ndarray:
    """An LSTM's sentence scores, batched by length, with a bfloat16 output layer in blocks."""
    lstm = network.cells.get_submodule("rnn")
    weight, bias = network.weight[:, :-1].bfloat16(), network.weight[:, -1].bfloat16()
    scores = np.empty(len(rows))
    for own, words in _buckets(rows, batch):
        inputs = functional.pad(words, (1, 0), value=BOS).T
        targets = network.outputs[functional.pad(words, (0, 1), value=EOS).T].flatten()
        hidden = lstm(network.embedding[inputs], network.start(len(own)).chunk(2))[0]
        logps = [
            functional.linear(h, weight, bias).log_softmax(1).gather(1, t[:, None])
            for h, t in zip(hidden.flatten(0, 1).bfloat16().split(256), targets.split(256))
        ]
        scores[own] = torch.cat(logps).float().view(-1, len(own)).sum(0).numpy()
    return scores


@torch.no_grad()
def score_cnn_bucketed(cnn: Cnn, rows: Ragged, batch: int = 128) -> np.ndarray:
    """The same network as oneDNN's convolutions, channels last, all in bfloat16."""
    cnn = copy.deepcopy(cnn).bfloat16()

    def kernels(layer: Any) -> list[tuple[Tensor, Tensor]]:
        taps = layer.weight.view(sum(layer.widths), -1, layer.weight.shape[1])
        shaped = (w.permute(1, 2, 0)[:, :, None] for w in taps.split(list(layer.widths)))
        weights = [w.contiguous(memory_format=torch.channels_last) for w in shaped]
        return list(zip(weights, layer.bias.chunk(len(weights))))

    def convolve(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        width = weight.shape[3]
        return functional.conv2d(x, weight, bias, padding=(0, width // 2))[..., 1 - width % 2 :]

    bank, stack = kernels(cnn.bank), [kernels(layer)[0] for layer in cnn.stack]
    table, scores = cnn.projection(cnn.embedding).relu(), np.empty(len(rows))
    for own, words in _buckets(rows, batch):
        x = table[functional.pad(words, (1, 1), value=-1)][:, None].permute(0, 3, 1, 2)
        x = torch.cat([convolve(x, *kernel) for kernel in bank], 1).relu_()
        x[..., :-1] = torch.maximum(x[..., :-1], x[..., 1:])
        total: Any = 0
        for kernel, skip in zip(stack, cnn.skips):
            x = convolve(x, *kernel).relu_()
            total = total + x.permute(0, 2, 3, 1) * skip
        scores[own] = cnn.output(total.relu_()).float().sum((1, 2, 3)).numpy()
    return scores


def _buckets(rows: Ragged, batch: int) -> Iterator[tuple[np.ndarray, Tensor]]:
    for length in np.unique(rows.lengths):
        bucket = np.flatnonzero(rows.lengths == length)
        for own in np.array_split(bucket, -(-len(bucket) // batch)):
            yield own, torch.from_numpy(rows.take(own).values).long().view(len(own), length)
