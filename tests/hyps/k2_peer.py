"""Run by the Python that has real k2: `make` saves random lattices, and `read FILE` loads any.

Both print each lattice's paths as JSON, and the score of its best path by k2's own search.
"""

import json
import random
import sys

import k2
import torch


def random_fsa(rng, ragged):
    size, lines, words = rng.randint(2, 6), [], []
    for src in range(size):
        for dst in [src + 1, *(rng.randint(src + 1, size) for _ in range(rng.randint(0, 2)))]:
            token = -1 if dst == size else rng.randint(0, 9)
            lines.append(f"{src} {dst} {token} {rng.uniform(-9, 0):.3f}")
            own = [rng.randint(0, 4) for _ in range(rng.randint(0, 3) if ragged else dst < size)]
            words.append(own + [-1] * (dst == size))
    fsa = k2.Fsa.from_str("\n".join([*lines, str(size)]))
    fsa.aux_labels = k2.RaggedTensor(words, torch.int32) if ragged else ints(w[0] for w in words)
    fsa.lm_scores = -torch.rand(len(lines))
    return fsa


def ints(values):
    return torch.tensor(list(values), dtype=torch.int32)


def paths(fsa):
    """Each as its words, tokens, score and LM score."""
    labels = getattr(fsa, "aux_labels", fsa.labels).tolist()
    words = [w if isinstance(w, list) else [w] for w in labels]
    arcs = list(zip(fsa.arcs.values().tolist(), words, fsa.scores.tolist(), fsa.lm_scores.tolist()))

    def after(state):
        for (src, dst, token, _), own, score, lm in arcs:
            if src == state:
                for rest in after(dst) if token >= 0 else [([], [], 0, 0)]:
                    said = [w for w in own if w > 0] + rest[0]
                    yield said, [token] * (token >= 0) + rest[1], score + rest[2], lm + rest[3]

    return list(after(0))


def describe(fsas):
    best = k2.shortest_path(fsas, use_double_scores=True)
    filled = fsas.arcs.row_splits(1).diff().nonzero().flatten().tolist()  # k2 may not index others
    return {
        "utts": getattr(fsas, "utt_ids", None),
        "ragged": isinstance(fsas.aux_labels, k2.RaggedTensor),
        "paths": [paths(fsas[i]) for i in filled],
        "best": [best[i].scores.sum().item() for i in filled],
    }


def make():
    rng, made = random.Random(0), {}
    torch.manual_seed(0)
    for name in ("plain", "ragged"):
        fsas = k2.create_fsa_vec([random_fsa(rng, name == "ragged") for _ in range(20)])
        torch.save(fsas.as_dict(), f"{name}.pt")
        made[name] = describe(fsas)
    one = k2.Fsa.from_str("0 1 7 -1\n0 1 2 -2\n1 2 -1 0\n2")
    one.labels_sym = k2.SymbolTable.from_str("<eps> 0\nno 2\nyes 7")
    torch.save(one.as_dict(), "acceptor.pt")
    return made


if __name__ == "__main__":
    names = sys.argv[2:]
    loaded = {name: describe(k2.Fsa.from_dict(torch.load(name))) for name in names}
    print(json.dumps(make() if sys.argv[1] == "make" else loaded))
