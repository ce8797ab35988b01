"""Time to a given PTB perplexity with the sampled output layer, for the 512-unit RNN.

The peer is a plain PyTorch loop under bfloat16 autocast, with the full softmax and Adam for two
epochs. lmkit then trains for as many epochs as it needs to do at least as well, by the same Adam
and by L-BFGS. lmkit's times are whole processes, and the peer's is its loop alone.
"""

import json
import time
from itertools import count

import plain_torch
from timing import RECIPE, run, scratch
from training import load_config

from lmkit.report.exports import markdown
from lmkit.text.sentences import read_sentences

EPOCHS = 2
TEXTS = "--train data/lm/train.txt --dev data/lm/valid.txt"


def plain() -> tuple[float, float]:
    config = load_config("rnn_adam", **{"schedule.epochs": EPOCHS, "schedule.hold": EPOCHS / 2})
    text = read_sentences("data/lm/train.txt")
    vocab = config.choose_vocabulary(text)
    model, started = plain_torch.PlainLm(config, len(vocab)), time.perf_counter()
    sum(plain_torch.training(model, config, text.encode(vocab), autocast=True))
    seconds, valid = time.perf_counter() - started, read_sentences("data/lm/valid.txt")
    return seconds, plain_torch.perplexity(model, valid.encode(vocab))


def main() -> None:
    with scratch():
        run(f"'{RECIPE}/run.sh' --work . --stop-stage 1")
        seconds, goal = plain()
        table = [["Trainer", "Epochs", "Valid PPL", "Time", "Ratio"]]
        table.append(["Plain PyTorch, Adam", str(EPOCHS), f"{goal:.1f}", f"{seconds:.0f} s", ""])
        for name in ("rnn_adam", "rnn_lbfgs"):
            for epochs in count(EPOCHS):
                schedule = f"--set schedule.epochs={epochs} --set schedule.hold={epochs / 2}"
                done = run(
                    f"lmkit train {name} {TEXTS} --set output.loss=sampled {schedule} --out m"
                )
                ppl = json.loads(run("lmkit ppl m data/lm/valid.txt --json").output)["ppl"]
                if ppl <= goal or epochs == 3 * EPOCHS:
                    break
            cells = [
                str(epochs),
                f"{ppl:.1f}",
                f"{done.seconds:.0f} s",
                f"{seconds / done.seconds:.1f}x",
            ]
            table.append([f"`{name}`, sampled", *cells])
    print("\n".join(markdown(table)))


if __name__ == "__main__":
    main()
