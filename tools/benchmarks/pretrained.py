"""GPT-2 on LibriSpeech 10-best lists, against length-bucketed transformers under bfloat16."""

import numpy as np
import torch
import transformers
from neural_rescoring import timed
from timing import librispeech, run, scratch

import lmkit
from lmkit.hyps.formats import Source
from lmkit.text.sentences import Sentences

NAME = "openai-community/gpt2"
UTTERANCES, TOKENS = 200, 512  # the first of test_other; and in one of the peer's batches


@torch.no_grad()
def bucketed(model: torch.nn.Module, rows: list[list[int]]) -> np.ndarray:
    scores, lengths = np.empty(len(rows)), np.array(list(map(len, rows)))
    for length in np.unique(lengths):
        bucket = np.flatnonzero(lengths == length)
        for own in np.array_split(bucket, min(len(bucket), -(-len(bucket) * length // TOKENS))):
            ids = torch.tensor([rows[i] for i in own])
            log_probs = model(ids[:, :-1], use_cache=False).logits.log_softmax(2)
            scores[own] = log_probs.gather(2, ids[:, 1:, None]).float().sum((1, 2)).numpy()
    return scores


def main() -> None:
    archive = librispeech() / "espnet_10best.tar.xz"
    with scratch():
        run(f"tar -xf '{archive}'")
        batches = list(Source.find("test_other").read().lists())
    words = [words for lists in batches for words in lists.sentences.tolist()][: 10 * UTTERANCES]
    ours = lmkit.load(f"hf:{NAME}", "cpu")
    theirs = transformers.AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.bfloat16)
    rows = [[ours.start, *ours.tokenizer.encode(ours.written(own))] for own in words]
    peer, _ = timed(lambda: bucketed(theirs, rows))
    seconds, _ = timed(lambda: ours.score(Sentences.of(words)))
    print(f"{len(rows):,} hypotheses, {sum(map(len, rows)) - len(rows):,} tokens")
    print(f"transformers {peer:.1f} s, lmkit {seconds:.1f} s: {peer / seconds:.1f}x")


if __name__ == "__main__":
    main()
