"""One hypothesis an utterance: transcripts, Kaldi data directories and lhotse manifests."""

import json
import shutil
from collections.abc import Collection, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from lmkit.errors import InputError, examples
from lmkit.files import bare, suffix
from lmkit.hyps.collection import Batch, Hypotheses
from lmkit.hyps.features import ACOUSTIC
from lmkit.hyps.nbest import NBest, in_table
from lmkit.hyps.parts import Part
from lmkit.hyps.words import WordTable
from lmkit.outputs import write_lines
from lmkit.text.sentences import Sentences
from lmkit.text.transcripts import (
    Transcripts,
    is_manifest,
    manifest_entries,
    read_transcripts,
    supervisions,
    text_file,
    write_transcripts,
)

_DATA_FILES = ("*.scp", "segments", "utt2*", "spk2*", "reco2*", "frame_shift")


def parts(path: Path) -> list[Part]:
    file = text_file(path)
    known = file.is_file() and (bare(file).name == "text" or is_manifest(file))
    return [Part([file], partial(_read, file))] if known else []


def _read(path: Path, table: WordTable) -> Iterator[Batch]:
    if text := read_transcripts(path):
        yield unscored(list(text), in_table(Sentences.of(text.values()), table))


def unscored(utts: list[str], sentences: Sentences) -> NBest:
    return NBest.grouped(utts, sentences, {ACOUSTIC: np.zeros(len(utts))}, {ACOUSTIC: 1.0})


def write_text(hyps: Hypotheses, path: Path) -> None:
    write_transcripts(path, hyps.best())


def write_data_directory(hyps: Hypotheses, directory: Path) -> None:
    """With the audio and speakers of `hyps.like`; without, each utterance is its own speaker."""
    text = dict(sorted(hyps.best().items()))
    write_transcripts(directory / "text", text)
    for name in ("utt2spk", "spk2utt"):
        write_lines(directory / name, (f"{utt} {utt}" for utt in text))
    if hyps.like is None:
        return
    if not (hyps.like / "utt2spk").is_file():
        raise InputError(f"{hyps.like} has no utt2spk. Give --like a Kaldi data directory.")
    speakers = read_transcripts(hyps.like / "utt2spk")
    _check_same(text, speakers, hyps)
    by_speaker: Transcripts = {}
    for speaker, utt in sorted((" ".join(value), utt) for utt, value in speakers.items()):
        by_speaker.setdefault(speaker, []).append(utt)
    write_transcripts(directory / "spk2utt", by_speaker)
    for file in filter(Path.is_file, (f for name in _DATA_FILES for f in hyps.like.glob(name))):
        shutil.copyfile(file, directory / file.name)


def write_manifest(hyps: Hypotheses, path: Path) -> None:
    """The supervisions or cuts of `hyps.like`, with the hypotheses as their text."""
    if hyps.like is None or not is_manifest(hyps.like) or not is_manifest(path):
        raise InputError(
            "A manifest takes its recordings and times from another. Pass --like with the "
            "supervisions or cuts of these utterances, and name an output that ends in .jsonl."
        )
    text, entries = hyps.best(), list(manifest_entries(hyps.like))
    segments = [segment for where, entry in entries for segment in supervisions(entry, where)]
    _check_same(text, {segment["id"] for segment in segments}, hyps)
    for segment in segments:
        segment["text"] = " ".join(text[segment["id"]])
        segment.pop("alignment", None)  # of the old text
    lines = [json.dumps(entry, ensure_ascii=False) for _, entry in entries]
    write_lines(path, lines if suffix(path) == ".jsonl" else ["[", ",\n".join(lines), "]"])


def _check_same(ours: Collection[str], theirs: Collection[str], hyps: Hypotheses) -> None:
    if odd := sorted(set(ours) ^ set(theirs)):
        raise InputError(
            f"{len(odd)} utterance(s) are in only one of {hyps.path} and {hyps.like} "
            f"({examples(odd, 3)}). Give --like the data of this very set."
        )
