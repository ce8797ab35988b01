"""`hf:NAME`: a pretrained causal LM, through transformers.

Sentences go through it as trees of their shared prefixes. Each node is one position of a single
sequence, and attends only to its ancestors.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from lmkit.arrays import Floats, Ints
from lmkit.errors import InputError
from lmkit.neural.devices import choose_device, one_core_if_worker, product_dtype, rounded
from lmkit.scorers import Context
from lmkit.text.sentences import Sentences
from lmkit.text.vocabulary import UNK, Vocabulary
from lmkit.threads import imap

_NODES = 1000  # of a tree, that are scored
_BLOCK = 64  # a tree is padded to a multiple of this
_TAG = re.compile(r"<.*>|\[.*\]|!\w+")


class AnyWord(Vocabulary):
    """A pretrained model spells every word. Tags are unknown, and it has no score for them."""

    def find(self, words: Sequence[str]) -> Ints:
        return np.array([UNK if _TAG.fullmatch(word) else len(self) for word in words], np.int32)

    def sharers(self, listed: Sequence[str]) -> None:
        return None


class Row(NamedTuple):
    context: tuple[int, ...]  # tokens
    own: tuple[int, ...]


class Tree:
    def __init__(self, start: int) -> None:
        self.nodes = {(-1, start): 0}  # by parent and token
        self.scored: dict[int, int] = {}  # the nodes that predict a sentence's own tokens
        self.paths: dict[Row, list[int]] = {}  # places among those

    def add(self, row: Row) -> None:
        path = [0]
        for token in (*row.context, *row.own[:-1]):
            path.append(self.nodes.setdefault((path[-1], token), len(self.nodes)))
        places = self.scored
        self.paths[row] = [places.setdefault(n, len(places)) for n in path[len(row.context) :]]


class Pretrained:
    vocab: Vocabulary = AnyWord.of([])

    def __init__(self, name: str, device: str | None) -> None:
        self.name, self.device = name, choose_device(device)
        self.tokenizer, model = _fetch(name)
        head = model.get_output_embeddings()
        if not getattr(model.config, "final_logit_softcapping", None):
            # A softmax ignores what all logits share, and in bfloat16 that would swamp the rest.
            head.weight = torch.nn.Parameter(head.weight - head.weight.mean(0))
        self.model = model.to(self.device, product_dtype(self.device, head.weight.numel())).eval()
        self.start = self.tokenizer.bos_token_id
        self.start = self.tokenizer.eos_token_id if self.start is None else self.start
        self.longest = getattr(model.config, "max_position_embeddings", None) or 1 << 30
        self.cased = cache(self._cased)
        self._check_trees()

    def __repr__(self) -> str:
        return f"hf:{self.name}"

    def save(self, directory: Path) -> dict[str, Any]:
        raise InputError(f"{self} is not stored by lmkit. Give it to lmkit rescore as an --lm.")

    def written(self, words: Sequence[str]) -> str:
        """As it would be typed: in sentence case, without tags, and with a full stop."""
        words = [word for word in words if not _TAG.fullmatch(word)]
        text = " ".join(words)
        if all(word in (word.lower(), word.upper()) for word in words):
            text = " ".join(self.cased(word.lower()) for word in words)
        return text[:1].upper() + text[1:] + "." * (text[-1:] not in (".", "?", "!"))

    def _cased(self, word: str) -> str:
        """The tokenizer knows names: they take fewer tokens with a capital than without."""
        stem = word.partition("'")[0]
        lower, upper = (len(self.tokenizer.tokenize(f"a {w}")) for w in (stem, stem.capitalize()))
        return word.capitalize() if stem == "i" or upper == 2 < lower else word

    def score(self, sentences: Sentences) -> Floats:
        return self.score_after(sentences, [()] * len(sentences))

    def score_after(self, sentences: Sentences, contexts: Sequence[Context]) -> Floats:
        written = cache(self.written)
        texts = [" " * bool(c) + written(tuple(s)) for s, c in zip(sentences.tolist(), contexts)]
        before = {c: " ".join(map(written, c)) for c in contexts}
        lead = dict(zip(before, self._encode(list(before.values()))))
        rows = [Row(lead[context], own) for context, own in zip(contexts, self._encode(texts))]
        if (longest := max(len(row.own) for row in rows)) > self.longest:
            raise InputError(
                f"{self} takes {self.longest} tokens, and a sentence has {longest}. "
                "Split it into shorter ones."
            )
        rows = [Row(a[max(0, len(a) + len(b) - self.longest) :], b) for a, b in rows]
        scores: dict[Row, float] = {}
        for part in imap(self._score_tree, self._trees(sorted(set(rows)))):
            scores |= part
        return np.array([scores[row] for row in rows])

    def _encode(self, texts: list[str]) -> list[tuple[int, ...]]:
        return list(map(tuple, self.tokenizer(texts, add_special_tokens=False).input_ids))

    def _trees(self, rows: list[Row]) -> Iterator[Tree]:
        """Of runs of the rows."""
        tree = Tree(self.start)
        for row in rows:
            if len(tree.scored) >= _NODES or len(tree.nodes) >= 2 * _NODES:
                yield tree
                tree = Tree(self.start)
            tree.add(row)
        yield tree

    @torch.no_grad()
    def _score_tree(self, tree: Tree) -> dict[Row, float]:
        one_core_if_worker()
        size = len(tree.nodes) + -len(tree.nodes) % _BLOCK
        inputs, seen = np.zeros((2, 1, size), np.int64), np.eye(size, dtype=bool)
        for node, (parent, token) in enumerate(tree.nodes):
            seen[node] |= seen[max(parent, 0)]
            inputs[:, 0, node] = token, inputs[1, 0, parent] + 1 if node else 0
        tokens, positions = torch.from_numpy(inputs).to(self.device)
        hidden = torch.finfo(self.model.dtype).min * ~torch.from_numpy(seen)[None, None]
        scored, at, wanted = (
            torch.tensor([i for part in parts for i in part], device=self.device)
            for parts in ([tree.scored], tree.paths.values(), (row.own for row in tree.paths))
        )
        logits = self.model(
            tokens,
            attention_mask=hidden.to(self.device, self.model.dtype),
            position_ids=positions,
            logits_to_keep=rounded(scored),
            use_cache=False,
        ).logits[0]
        probs = torch.softmax(logits, 1, out=logits)[at, wanted].float().clamp(min=1e-37)
        by_row = probs.log().cpu().split([len(row.own) for row in tree.paths])
        return {row: float(own.sum()) for row, own in zip(tree.paths, by_row)}

    def _check_trees(self) -> None:
        """A sentence's score must not depend on the others in its tree."""
        other, last = Row((), (5,) * 20), Row((8,), (9, 10, 11))
        try:
            trees = (next(self._trees(rows)) for rows in ([last], [other, last]))
            alone, beside = (self._score_tree(tree)[last] for tree in trees)
        except (RuntimeError, TypeError, ValueError):
            alone = beside = np.nan
        by_index = "local" in getattr(self.model.config, "attention_layers", ())  # as in GPT-Neo
        if by_index or not abs(alone - beside) < 0.3:
            raise InputError(f"{self} does not follow attention masks. Choose a plain Transformer.")


def _block_attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, mask: Tensor, **options: Any
) -> tuple[Tensor, None]:
    """Neighbouring nodes have few ancestors between them, so each block looks only at those."""
    from transformers.integrations.sdpa_attention import sdpa_attention_forward

    mask = mask[0, 0].unflatten(0, (-1, _BLOCK))
    unseen = mask.amax(1) < 0
    own = unseen.byte().argsort(stable=True)[:, : int((~unseen).sum(1).max())]
    queries = query[0].unflatten(1, (-1, _BLOCK)).transpose(0, 1)
    keys, values = (
        x[0].transpose(0, 1).index_select(0, own.ravel()).unflatten(0, own.shape).transpose(1, 2)
        for x in (key, value)
    )
    mask = mask.take_along_dim(own[:, None], 2)[:, None]
    out, _ = sdpa_attention_forward(module, queries, keys, values, mask, **options)
    return out.flatten(0, 1)[None], None


def _fetch(name: str) -> tuple[Any, Any]:
    """The tokenizer and the model. Neither code nor pickles are taken from the hub."""
    try:
        import transformers
    except ImportError:
        raise InputError(f"hf:{name} needs transformers. Run pip install '.[hf]'.") from None
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    safe: Any = {"trust_remote_code": False}
    try:
        config = transformers.AutoConfig.from_pretrained(name, **safe)
        if getattr(config, "activation_function", None) == "gelu_new":
            config.activation_function = "gelu_pytorch_tanh"  # the same function, in one pass
        if not re.search("CausalLM|LMHeadModel", " ".join(config.architectures or ["CausalLM"])):
            raise InputError(
                f"hf:{name} is not a causal LM. Give one such as openai-community/gpt2."
            )
        model = transformers.AutoModelForCausalLM.from_pretrained(
            name, config=config, use_safetensors=True, dtype=torch.float32, **safe
        )
        transformers.AttentionInterface.register("lmkit_tree", _block_attention)
        model.set_attn_implementation("lmkit_tree")
        return transformers.AutoTokenizer.from_pretrained(name, **safe), model
    except (OSError, ValueError) as error:
        reason = str(error).strip().splitlines()[0]
        raise InputError(
            f"hf:{name} cannot be loaded: {reason} Check the name and the network."
        ) from None
