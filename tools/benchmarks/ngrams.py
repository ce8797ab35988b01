"""5-grams against KenLM, on the novels and on text invented from them."""

import json
import math
from collections.abc import Iterator
from pathlib import Path

from invented import invent
from timing import Job, librispeech, run

from lmkit.files import read_bytes

TRAIN = "lmkit train kn5 --train text"
LMPLZ = "lmplz -o 5 --discount_fallback -T . -S {} <text >kenlm.arpa"
BUILD = "build_binary kenlm.arpa kenlm.bin"
QUERY = "query -v {} kenlm.bin"


def size_of(text: str) -> str:
    return f"{int(run(f'wc -w <{text}').output) / 1e6:.3g}M words"


def same_perplexity(ours: str, theirs: str) -> bool:
    expected = float(theirs.split("Perplexity including OOVs:")[1].split()[0])
    return math.isclose(json.loads(ours)["ppl"], expected, rel_tol=1e-3)


def jobs(scale: float) -> Iterator[Job]:
    lines = read_bytes(librispeech() / "novels.txt.xz").splitlines(keepends=True)
    Path("text").write_bytes(b"".join(lines[: round(scale * len(lines))]))
    Path("line").write_bytes(lines[0])
    size, lmplz, train = size_of("text"), LMPLZ.format("4G"), f"{TRAIN} --out lm"
    yield Job("train", size, train, "lmplz, build_binary", (lmplz, BUILD), clean="rm -rf lm")
    to_arpa = f"{TRAIN} --out out; lmkit export out out/arpa"
    yield Job("train, export", size, to_arpa, "lmplz", (lmplz,))
    yield Job("train --memory 500M", size, f"{TRAIN} --out out --memory 500M")
    yield Job("Load its ARPA", size, "lmkit ppl kenlm.arpa line", "build_binary", (BUILD,))
    yield Job("prune", size, "lmkit prune lm --threshold 1e-7 --out out")

    invent(Path("text"), round(40e6 * scale), Path("test"))
    query, ppl = QUERY.format("summary") + " <test", "lmkit ppl lm test --json"
    yield Job("ppl", size_of("test"), ppl, "query", (query,), same_perplexity)
    query = QUERY.format("sentence") + " <test >scores"
    yield Job("score", size_of("test"), "lmkit score lm test >out", "query", (query,))
    run("head -n $(($(wc -l <test) / 10)) test >dev; lmkit train kn3 --train dev --out other")
    yield Job("mix", size_of("dev"), "lmkit mix lm other --dev dev --out out")


def large_jobs(scale: float) -> Iterator[Job]:
    """lmkit ends with a model that answers queries; lmplz, with an ARPA file."""
    invent(librispeech() / "novels.txt.xz", round(140e6 * scale), Path("text"))
    train = f"{TRAIN} --out out --memory 2G"
    yield Job("train --memory 2G", size_of("text"), train, "lmplz -S 2G", (LMPLZ.format("2G"),))
