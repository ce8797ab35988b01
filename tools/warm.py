"""Compile the commonly used kernels into numba's cache, by running each job on a toy input."""

import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import lmkit
import lmkit.cli.main

LATTICE = "u \n0 1 a 1,2,1_1\n0 1 b 2,1,1\n1 0,0,\n\n"


def models(work: Path) -> None:
    (work / "train").write_text("a b\nb a a\n")
    lmkit.train("kn3", work / "train", work / "lm")
    lmkit.export(work / "lm", work / "lm.arpa")
    lmkit.ppl(work / "lm.arpa", work / "train")
    lmkit.prune(work / "lm", work / "pruned", size=7)
    (work / "lat.txt").write_text(LATTICE)
    lmkit.rescore(work / "lat.txt", work / "out", lm=work / "lm", old_lm=work / "lm")
    tiny = {"network.hidden": 4, "schedule.epochs": 1}
    lmkit.train("rnn_sgd", work / "train", work / "rnn", overrides=tiny, device="cpu")
    lmkit.rescore(work / "lat.txt", work / "out", lm=work / "rnn", old_lm=work / "lm")
    lmkit.plot([work / "rnn"], work / "curve.png")


def fields(work: Path) -> None:
    (work / "train").write_text("a b\nb a a\n")
    lmkit.train("trf_discrete", work / "train", work / "trf", overrides={"iterations": 1})


def hypotheses(work: Path) -> None:
    (work / "lat.txt").write_text(LATTICE)
    (work / "ref").write_text("u a\n")
    lmkit.wer(work / "ref", work / "ref")
    lmkit.wer(work / "ref", work / "ref", preset="nist")
    for form in ("kaldi", "slf"):
        lmkit.convert(work / "lat.txt", work / form, form)
        lmkit.rescore(work / form, work / f"{form}.best")
        lmkit.oracle(work / form, work / "ref", work / f"{form}.oracle")
    lmkit.rescore(work / "kaldi", work / "mbr", mbr=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(2) as pool:
        jobs = (models, fields, hypotheses)
        for done in [pool.submit(job, Path(tempfile.mkdtemp(dir=scratch))) for job in jobs]:
            done.result()
