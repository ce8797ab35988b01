"""The utterances of a Kaldi data directory or a lhotse manifest."""

import io
import re
import subprocess
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import soundfile
import soxr

from lmkit.arrays import Floats
from lmkit.errors import InputError
from lmkit.files import read_fields, read_lines
from lmkit.hyps.columns import to_score
from lmkit.hyps.kaldi_vectors import kaldiio
from lmkit.text.transcripts import check_unique, duplicate_id

_IN_ARCHIVE = re.compile(r"(.+):\d+")
_AUDIO_RECORDS = (b"RIFF", b"fLaC", b"AUDIO")


class Utterance(Protocol):
    @property
    def id(self) -> str: ...

    def files(self) -> list[str]:
        """The audio files that it is made from; for a command, the command."""

    def load(self) -> tuple[Floats, int]:
        """Samples as [frames, channels], and their rate."""


@dataclass(frozen=True)
class KaldiUtterance:
    id: str
    recording: str  # a path, `archive:offset`, or a shell command ending in |
    start: float = 0.0
    end: float = -1.0  # seconds; negative for the end of the recording
    channel: int = 0

    def files(self) -> list[str]:
        place = _IN_ARCHIVE.fullmatch(self.recording)
        return [place[1] if place and not Path(self.recording).is_file() else self.recording]

    def load(self) -> tuple[Floats, int]:
        source: str | io.BytesIO = self.recording
        if self.recording.endswith("|"):
            source = io.BytesIO(_output_of(self.recording[:-1]))
        elif self.files() != [self.recording]:
            source = io.BytesIO(_from_archive(*self.recording.rsplit(":", 1)))
        with soundfile.SoundFile(source) as sound:
            if self.channel >= sound.channels:
                raise ValueError(f"it has no channel {self.channel}.")
            first = sound.seek(round(self.start * sound.samplerate))
            frames = round(self.end * sound.samplerate) - first if self.end >= 0 else -1
            samples = sound.read(frames, "float32", always_2d=True)
            return samples[:, self.channel :], sound.samplerate


@dataclass(frozen=True)
class LhotseUtterance:
    id: str
    cut: Any

    def files(self) -> list[str]:
        cuts = (
            [track.cut for track in self.cut.tracks] if hasattr(self.cut, "tracks") else [self.cut]
        )
        sources = (s for cut in cuts if hasattr(cut, "recording") for s in cut.recording.sources)
        return [
            f"{s.source}{'' if s.type == 'file' else ' |'}" for s in sources if s.type != "memory"
        ]

    def load(self) -> tuple[Floats, int]:
        return self.cut.load_audio().T, self.cut.sampling_rate


def list_utterances(path: Path, allow_commands: bool) -> tuple[list[Utterance], list[Path]]:
    """The utterances, and the files that describe them."""
    if path.is_dir():
        lists = [path / "wav.scp", *path.glob("segments")]
        utterances = _from_kaldi(*lists)
    else:
        lists, utterances = [path], _from_lhotse(path)
    if not utterances:
        raise InputError(f"{path} lists no audio.")
    check_unique((utterance.id for utterance in utterances), path)
    for utt, file in ((u.id, file) for u in utterances for file in u.files()):
        if file.endswith("|") and not allow_commands:
            raise InputError(
                f"{lists[0]}: the audio of '{utt}' comes from a command or URL. "
                "Pass --allow-commands if you trust this file."
            )
        if not file.endswith("|") and not Path(file).is_file():
            raise InputError(f"{lists[0]}: the audio of '{utt}', {file}, does not exist.")
    return utterances, lists


def pcm(utterance: Utterance, rate: int) -> bytes:
    """The first channel as 16-bit samples at `rate`."""
    try:
        samples, own_rate = utterance.load()
    except (RuntimeError, OSError, ValueError, subprocess.CalledProcessError) as error:
        raise InputError(f"The audio of '{utterance.id}' cannot be read: {error}") from None
    mono = soxr.resample(samples[:, 0], own_rate, rate) if own_rate != rate else samples[:, 0]
    return np.rint(mono * 32768).clip(-32768, 32767).astype("<i2").tobytes()


def _from_kaldi(wav_scp: Path, segments: Path | None = None) -> list[Utterance]:
    recordings: dict[str, str] = {}
    for number, line in read_lines(wav_scp):
        key, *value = (part.strip().decode() for part in line.split(maxsplit=1))
        if not value:
            raise InputError(f"{wav_scp}:{number}: expected a recording id and a path.")
        if key in recordings:
            raise duplicate_id(f"{wav_scp}:{number}", key)
        recordings[key] = value[0]
    if segments is None:
        return [KaldiUtterance(key, value) for key, value in recordings.items()]
    utterances: list[Utterance] = []
    for number, fields in read_fields(segments):
        where, channel = f"{segments}:{number}", " ".join(fields[4:]) or "0"
        if len(fields) < 4 or fields[1] not in recordings or not channel.isdecimal():
            raise InputError(f"{where}: expected 'utt recording start end', as in {wav_scp}.")
        start, end = (to_score(time, where) for time in fields[2:4])
        if start < 0 or 0 <= end <= start:
            raise InputError(f"{where}: a segment must start at 0 or later, and end after that.")
        utterances.append(
            KaldiUtterance(fields[0], recordings[fields[1]], start, end, int(channel))
        )
    return utterances


def _from_lhotse(path: Path) -> list[Utterance]:
    """Each supervision of a cut is an utterance; a recording or a cut with none is one itself."""
    import lhotse

    expected = "Give a Kaldi data directory, or a lhotse manifest of cuts or recordings."
    try:
        manifest = lhotse.load_manifest(path)
    except (OSError, ValueError, AssertionError, EOFError) as error:
        raise InputError(f"{path} cannot be read ({error}). {expected}") from None
    if isinstance(manifest, lhotse.RecordingSet):
        return [LhotseUtterance(recording.id, recording.to_cut()) for recording in manifest]
    if not isinstance(manifest, lhotse.CutSet) or not all(cut.has_recording for cut in manifest):
        raise InputError(f"{path} has no audio. {expected}")
    return [
        LhotseUtterance(part.supervisions[0].id if part.supervisions else part.id, part)
        for cut in manifest
        for part in (
            cut.trim_to_supervisions(keep_overlapping=False) if cut.supervisions else [cut]
        )
    ]


@lru_cache(1)
def _from_archive(path: str, offset: str) -> bytes:
    """A recording as a WAV file. kaldiio sees only audio records: it would unpickle others."""
    with Path(path).open("rb") as stream:
        stream.seek(int(offset))
        if not stream.read(5).startswith(_AUDIO_RECORDS):
            raise ValueError(f"{path} has no audio at byte {offset}.")
        stream.seek(int(offset))
        matio = kaldiio(f"The audio in {path}")
        try:
            rate, samples = matio.read_kaldi(stream)
        except Exception as error:  # it has no one error for a damaged record
            raise ValueError(f"{path} is damaged at byte {offset} ({error}).") from None
    if samples.dtype == np.uint8:
        samples = (samples.astype(np.int16) - 128) << 8
    sound = io.BytesIO()
    soundfile.write(sound, samples, rate, "PCM_16", format="WAV")
    return sound.getvalue()


@lru_cache(1)
def _output_of(command: str) -> bytes:
    return subprocess.run(command, shell=True, check=True, stdout=subprocess.PIPE).stdout
