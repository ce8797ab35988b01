"""Toy inputs, and slow, plain versions of the algorithms to check lmkit against."""

import math
import random
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import lmkit
from lmkit.files import read_bytes
from lmkit.hyps.formats import Source

ROOT = Path(__file__).parents[1]
LN10 = math.log(10)


def write(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content.encode() if isinstance(content, str) else content)
    return Path(path)


def command(*arguments):
    program = Path(sys.executable).with_name("lmkit")
    return subprocess.run([program, *map(str, arguments)], capture_output=True, text=True)


def random_sentences(seed, count=300, words=30):
    """Zipfian words that depend on the one before."""
    rng = random.Random(seed)
    weights = [1 / (i + 1) ** 1.3 for i in range(words)]
    sentences = []
    for _ in range(count):
        ids = rng.choices(range(words), weights, k=rng.randint(1, 9))
        sentences.append([f"w{(i + 3 * (j % 2)) % words}" for j, i in zip([0, *ids], ids)])
    return sentences


def train(name, sentences, **settings):
    text = write(f"{name}.txt", "".join(" ".join(words) + "\n" for words in sentences))
    return lmkit.train("kn3", text, name, overrides=settings)


class PlainArpa:
    """A back-off model by the textbook recursion, in log10."""

    def __init__(self, path):
        self.entries, self.order = {}, 0
        for line in read_bytes(path).decode().rpartition("\n\\1-grams:")[2].splitlines():
            fields = line.split()
            self.order = max(self.order, 1) + line.endswith("-grams:")
            if len(fields) > 1:
                backoff = fields[self.order + 1 :] or [0]
                ngram = tuple(fields[1 : self.order + 1])
                self.entries[ngram] = float(fields[0]), float(backoff[0])

    def logp(self, history, word):
        history = tuple(history)[max(0, len(history) - self.order + 1) :]
        if (*history, word) in self.entries or not history:
            return self.entries[*history, word][0]
        return self.entries.get(history, (0, 0))[1] + self.logp(history[1:], word)

    def sentence(self, words):
        """In natural logs."""
        words = ["<s>", *(w if (w,) in self.entries else "<unk>" for w in words), "</s>"]
        return LN10 * sum(self.logp(words[:i], words[i]) for i in range(1, len(words)))

    def mass(self, history):
        words = [ngram[0] for ngram in self.entries if len(ngram) == 1 and ngram != ("<s>",)]
        return sum(10 ** self.logp(history, word) for word in words)


def plain(model, name="plain.arpa"):
    lmkit.export(model, name)
    return PlainArpa(name)


def random_lattice(rng, words=("w0", "w1", "w2", "w3", "<eps>")):
    """Kaldi text for an unsorted, undeterminised lattice with dead ends; and its paths, each as
    words, graph cost, acoustic cost and alignment."""
    size = rng.randint(2, 8)
    names = rng.sample(range(50), size + 2)

    def weight():
        ids = tuple(rng.choices(range(1, 99), k=rng.randint(0, 3)))
        return round(rng.uniform(0, 5), 3), round(rng.uniform(0, 50), 2), ids

    arcs = [
        (src, rng.randint(src + 1, min(src + 3, size - 1)), rng.choice(words), weight())
        for src in range(size - 1)
        for _ in range(rng.randint(1, 3))
    ]
    arcs += [(rng.randrange(size), size, words[0], weight()), (size + 1, 1, words[0], weight())]
    finals = {state: weight() for state in (size - 1, rng.randrange(size))}

    def text(w):
        return f"{w[0]},{w[1]},{'_'.join(map(str, w[2]))}"

    lines = [f"{names[s]} {names[d]} {word} {text(w)}" for s, d, word, w in arcs]
    lines += [f"{names[state]} {text(w)}" for state, w in finals.items()]

    def paths(state):
        if state in finals:
            yield ((), *finals[state])
        for src, dst, word, (g, a, ids) in arcs:
            for rest in paths(dst) if src == state else ():
                head = () if word == "<eps>" else (word,)
                yield head + rest[0], g + rest[1], a + rest[2], ids + rest[3]

    return "\n".join([lines[0], *rng.sample(lines[1:], len(lines) - 1)]), list(paths(0))


def random_archive(path, seed, count=25, **options):
    """Writes lattices and returns their paths by utterance."""
    rng = random.Random(seed)
    lattices = {f"u{i}": random_lattice(rng, **options) for i in range(count)}
    write(path, "".join(f"{utt} \n{text}\n\n" for utt, (text, _) in lattices.items()))
    return {utt: paths for utt, (_, paths) in lattices.items()}


def ranked(paths, cost):
    """Distinct word sequences with their least cost, best first."""
    best = {}
    for path in sorted(paths, key=cost):
        best.setdefault(path[0], cost(path))
    return list(best.items())


def read(path, **options):
    return Source.find(path, **options).read()


def lists(path, n=1000, **options):
    """By utterance: (words, scores, alignment) of each hypothesis, under the file's weights."""
    found = {}
    for batch in read(path, **options).batches:
        best = batch.nbest(batch.weights, n, aligned=True)
        words = best.sentences.tolist()
        alignments = best.alignments.tolist() if best.alignments else [[]] * len(words)
        for utt, lo, hi in zip(best.utts, best.offsets, best.offsets[1:]):
            found[utt] = [
                (tuple(words[i]), {k: v[i] for k, v in best.scores.items()}, tuple(alignments[i]))
                for i in range(lo, hi)
            ]
    return found


def transcripts(text):
    return {line.split()[0]: line.split()[1:] for line in text.splitlines()}


def kaldi_best(peer, archive, words, scale=10):
    """Kaldi's best paths, spelt out."""
    names = dict(line.split()[::-1] for line in Path(words).read_text().splitlines())
    found = peer(f"gzip -cdf {archive} | lattice-best-path --lm-scale={scale} ark:- ark,t:-")
    return {utt: [names[i] for i in ids] for utt, ids in transcripts(found).items()}


def edit_distance(a, b):
    row = list(range(len(b) + 1))
    for i, x in enumerate(a, 1):
        above, row = row, [i]
        for j, y in enumerate(b):
            row.append(min(above[j] + (x != y), above[j + 1] + 1, row[j] + 1))
    return row[-1]


def random_network(words=12, seed=0, **settings):
    """An untrained model whose large weights make its history matter."""
    import numpy as np
    import torch

    from lmkit.neural.config import NetworkConfig
    from lmkit.neural.model import NeuralModel
    from lmkit.neural.network import Network, assign_outputs
    from lmkit.text.vocabulary import Vocabulary

    torch.manual_seed(seed)
    vocab = Vocabulary.of(f"w{i}" for i in range(words))
    config = NetworkConfig(**{"hidden": 6, "init": 1.0, "heads": 2, "window": 5} | settings)
    outputs = assign_outputs(np.arange(len(vocab))[::-1], config.shortlist)
    return NeuralModel(vocab, Network(config, outputs))


def plain_token_scores(model, sentences, carry=False):
    """A network's scores from its equations, a word at a time, in double precision."""
    import numpy as np

    config, vocab = model.network.config, model.vocab
    w = {k.split(".rnn.")[-1]: v.double().numpy() for k, v in model.network.state_dict().items()}
    outputs, state, scores = model.network.outputs.tolist(), None, []
    attends = config.cell == "transformer"

    def sigmoid(x):
        return 1 / (1 + np.exp(-x))

    def norm(x):
        return (x - x.mean()) / np.sqrt(x.var() + 1e-5) / 4

    def attend(x, layer):
        def affine(name, x):
            name = f"cells.layers.{layer}.{name}"
            return w[f"{name}.weight"] @ x + w[f"{name}.bias"]

        x = x if layer else norm(x)
        query, key, value = affine("project", norm(x)).reshape(3, config.heads, -1)
        state[layer] = [(key, value), *state[layer]][: config.window + 1]
        keys, values = map(np.array, zip(*state[layer]))
        slopes = 2.0 ** np.linspace(0, -6, config.heads) * np.arange(len(keys))[:, None]
        bias = 8 * w[f"cells.layers.{layer}.by_distance"].T[: len(keys)] - slopes
        weights = np.exp((keys * query).sum(2) / np.sqrt(query.shape[1]) + bias)
        x = x + affine("gather", ((weights / weights.sum(0))[..., None] * values).sum(0).ravel())
        x = x + affine("narrow", affine("widen", norm(x)).clip(0))
        return x if layer < config.layers - 1 else norm(x)

    def step(x, layer):
        h = state[layer]
        if config.cell == "sigmoid":
            x = w[f"cells.upward.{layer - 1}"] @ x if layer else x
            return sigmoid(x + w[f"cells.recurrent.{layer}"] @ h)
        a, b = (
            w[f"weight_{k}_l{layer}"] @ v + w[f"bias_{k}_l{layer}"]
            for k, v in (("ih", x), ("hh", h))
        )
        if config.cell == "gru":
            r, z, _ = np.split(sigmoid(a + b), 3)
            return (1 - z) * np.tanh(np.split(a, 3)[2] + r * np.split(b, 3)[2]) + z * h
        i, f, g, o = np.split(a + b, 4)
        cell = state[config.layers + layer]
        cell[:] = sigmoid(f) * cell + sigmoid(i) * np.tanh(g)
        return sigmoid(o) * np.tanh(cell)

    def unit(x):
        return x / np.linalg.norm(x)

    heard = []  # outputs, each with the word that followed it
    for words in sentences.tolist():
        cached = heard[-model.cache.size :] if model.cache and carry else []
        if state is None or not carry:
            state = [[]] * config.layers if attends else w["initial"][:, 0].copy()
        ids = [vocab.index.get(word, 0) for word in ("<s>", *words, "</s>")]
        for previous, word in pairwise(ids):
            x = (
                w["weight"][outputs[previous], : config.hidden]
                if config.tied
                else w["embedding"][previous]
            )
            for layer in range(config.layers):
                if attends:
                    x = attend(x, layer)
                else:
                    x = state[layer] = step(x, layer)
            logits = w["weight"] @ (np.append(x, 1) if config.bias else x)
            sharers = (outputs[:1] + outputs[2:]).count(outputs[word])
            mass, total = np.exp(logits[outputs[word]]) / np.exp(logits).sum() / sharers, 1
            for then, followed in cached:
                extra = np.exp(model.cache.sharpness * unit(x) @ then + model.cache.offset)
                mass, total = mass + extra * (followed == word), total + extra
            heard.append((unit(x), word))
            scores.append(np.log(mass / total))
    return np.array(scores)
