#!/usr/bin/env python3
"""Speak PTB sentences with flite, as a Kaldi data directory OUT.

Takes the sentences of TEXT that have 6 to 25 words, all plain dictionary words. The voices take
turns, and an id is VOICE-PART-LINE.
"""

import shutil
import subprocess
from pathlib import Path

import click
import numpy as np
import pocketsphinx
import soundfile

from lmkit.cli.failures import run
from lmkit.errors import InputError
from lmkit.files import read_fields
from lmkit.text.transcripts import write_transcripts
from lmkit.threads import imap

VOICES = ("awb", "kal16", "rms", "slt")
SNR_DB = 60.0  # just enough noise that pauses are not digital silence


def speak(words: list[str], voice: str, seed: int, path: Path) -> None:
    subprocess.run(["flite", "-voice", voice, "-t", " ".join(words), "-o", path], check=True)
    speech, rate = soundfile.read(path)
    noise = np.random.default_rng(seed).normal(0, speech.std() * 10 ** (-SNR_DB / 20), len(speech))
    soundfile.write(path, (speech + noise).clip(-1, 1), rate)


@click.command(help=__doc__)
@click.argument("text", type=Path)
@click.argument("out", type=Path)
def synthesize(text: Path, out: Path) -> None:
    if not shutil.which("flite"):
        raise InputError("flite is not installed. On Debian: apt-get install flite.")
    known = {word for _, (word, *_) in read_fields(pocketsphinx.Config()["dict"])}
    usable = [
        (line, words)
        for line, words in read_fields(text)
        if 6 <= len(words) <= 25 and all(word in known and "'" not in word for word in words)
    ]
    jobs = {}
    for i, (line, words) in enumerate(usable):
        voice = VOICES[i % len(VOICES)]
        utt = f"{voice}-{text.stem}-{line:04}"
        jobs[utt] = (words, voice, line, out.absolute() / "wav" / f"{utt}.wav")
    (out / "wav").mkdir(parents=True, exist_ok=True)
    list(imap(lambda job: speak(*job), jobs.values()))
    write_transcripts(out / "text", {utt: jobs[utt][0] for utt in sorted(jobs)})
    write_transcripts(out / "wav.scp", {utt: [str(jobs[utt][3])] for utt in sorted(jobs)})


if __name__ == "__main__":
    run(synthesize)
