"""Running recipes, and invented speech with a first pass that a language model can improve."""

import random
import re
import subprocess
from pathlib import Path

from helpers import write

import lmkit

ENGLISH = (("i", "we", "they"), ("sold", "like", "saw"), ("the", "some"), ("cars", "dogs", "books"))
CANTONESE = (("我", "你", "佢"), ("听日", "而家"), ("去", "想", "要"), ("买", "食", "睇"))
TINY = {
    "rnn": "base: rnn_lbfgs\nquick: {network: {hidden: 8}, output: {loss: softmax}}\n",
    "trf": "base: trf_discrete\nquick: {features: [w], classes: 2, iterations: 60, rate: 0.02}\n",
}


def run(script, *arguments, **options):
    return subprocess.run([script, *map(str, arguments)], capture_output=True, text=True, **options)


def all_stages(script, *arguments, **options):
    done = run(script, "--nj", 1, *arguments, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.findall(r"^\[(\d)/8\]", done.stdout, re.MULTILINE) == list("12345678")
    return done


def tiny_copy(recipe):
    lmkit.recipe(recipe, "copy")
    for name, conf in TINY.items():
        write(f"copy/conf/{name}.yaml", conf)
    return "copy/run.sh"


def train_the_other_families():
    """Rescoring with them is the same in every recipe, and too slow to repeat for each."""
    done = run("copy/run.sh", "--nj", 1, "--stage", 4, "--stop-stage", 6, "--models", "rnn+trf")
    assert done.returncode == 0, done.stdout + done.stderr
    assert all(Path("copy/exp", name, "lmkit.json").is_file() for name in TINY)


def table(exp):
    """The cells of RESULTS.md, by model and heading."""
    lines = [x for x in Path(exp, "RESULTS.md").read_text().splitlines() if x.startswith("|")]
    header, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    return {row[0]: dict(zip(header, row)) for row in rows}


def figure(cell):
    return float(cell.split()[0])


def sentences(count, slots=ENGLISH, seed=0):
    rng = random.Random(seed)
    return [" ".join(map(rng.choice, slots)) for _ in range(count)]


def first_pass(references, out, form, lm=None):
    """Each reference, and its reverse. That sounds better for every other utterance."""
    rows = ["utt\ttext\tacoustic\tlm"]
    for i, (utt, text) in enumerate(references.items()):
        rivals = [text, " ".join(text.split()[::-1])]
        scores = lmkit.score(lm, rivals) if lm else (-1, -1)
        rows += [
            f"{utt}\t{words}\t{-20 + 0.5 * (rank == i % 2)}\t{score}"
            for rank, (words, score) in enumerate(zip(rivals, scores))
        ]
    lmkit.convert(write("lists.tsv", "\n".join(rows) + "\n"), out, form)
    return out
