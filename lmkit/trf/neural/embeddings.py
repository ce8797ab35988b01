"""Word vectors for a potential to start from."""

import numpy as np
import torch
from torch import Tensor

from lmkit.arrays import Ragged

_WINDOW = 2
_MOST_TOKENS = 2_000_000
_SPREAD = 0.1


def word_vectors(rows: Ragged, words: int, size: int) -> Tensor:
    """The last word is the sentence boundary.

    They factorise the positive mutual information of words and their neighbours. That is what
    word2vec's skip-gram approaches (Levy and Goldberg, 2014), and it takes seconds.
    """
    tokens = np.insert(rows.values, rows.offsets, words - 1)[:_MOST_TOKENS].astype(np.int64)
    ends = [(tokens[:-k], tokens[k:]) for k in range(1, _WINDOW + 1)]
    keys = [
        (2 * a + side) * words + b
        for pair in ends
        for side, (a, b) in enumerate((pair, pair[::-1]))
    ]
    pairs, counts = np.unique(np.concatenate(keys), return_counts=True)
    word, context = np.divmod(pairs, 2 * words)
    by_word, by_context = np.bincount(word, counts), np.bincount(context, counts) ** 0.75
    gain = np.log(counts * by_context.sum() / (by_word[word] * by_context[context])).clip(0)
    matrix = torch.sparse_coo_tensor(
        torch.from_numpy(np.stack([word, context])),
        gain,
        (words, 2 * words),
        dtype=torch.float32,
        check_invariants=True,
    )
    left, values, _ = torch.svd_lowrank(matrix.coalesce(), min(size, words))
    vectors = torch.nn.functional.normalize(left * values.sqrt(), dim=1)
    # A random rotation spreads them evenly over the dimensions.
    return vectors @ torch.linalg.qr(torch.randn(size, size)).Q[: len(values)] * _SPREAD * size**0.5
