import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import soundfile
from helpers import kaldi_best, lists, train, write

import lmkit
from lmkit.decoding.audio import list_utterances, pcm

SAID = "the market is going up today"


@pytest.fixture
def model():
    return train("lm", [SAID.upper().split(), ["THE", "PRICE", "IS", "DOWN", "XQZT"]], order=4)


def test_synthetic_speech_in_a_kaldi_directory(peer, model):
    peer(f"flite -voice rms -t '{SAID}' -o 'a b.wav'")
    write("data/wav.scp", "rec a b.wav\n")
    write("data/segments", "whole rec 0 -1\nblip rec 0 0.01\n")
    lmkit.decode("data", "lm", "out")
    assert Path("out/text").read_text() == f"whole {SAID.upper()}\nblip\n"
    assert kaldi_best(peer, "out/lat.1.gz", "out/words.txt")["whole"] == SAID.upper().split()
    for words, scores, frames in lists("out")["whole"]:
        assert scores["graph"] == pytest.approx(lmkit.score(model, [words])[0], abs=1e-3)
        assert 0 < soundfile.info("a b.wav").duration - len(frames) / 100 < 0.5


def test_a_killed_run_leaves_no_workers_and_a_rerun_finishes(peer, model):
    peer(f"flite -voice rms -t '{SAID}' -o a.wav")
    write("data/wav.scp", "".join(f"u{i} touch started; cat a.wav |\n" for i in range(4)))
    arguments = ["decode", "data", "--lm", "lm", "--out", "out", "--allow-commands"]
    env = os.environ | {"TMPDIR": str(Path.cwd())}
    run = subprocess.Popen(
        [sys.executable, "-m", "lmkit", *arguments], stdout=subprocess.PIPE, env=env
    )
    while not Path("started").exists() and run.poll() is None:
        time.sleep(0.01)
    run.kill()
    run.communicate(timeout=60)  # the pipe closes with the last worker
    lmkit.decode("data", "lm", "out", allow_commands=True)
    assert Path("out/text").read_text() == "".join(f"u{i} {SAID.upper()}\n" for i in range(4))


def test_a_lhotse_manifest_at_another_rate_in_stereo(peer, model):
    import lhotse
    import soxr

    peer(f"flite -voice rms -t '{SAID}' -o a.wav")
    speech = soxr.resample(soundfile.read("a.wav")[0], 16000, 44100)
    soundfile.write("rec.flac", np.column_stack([speech, speech]), 44100)
    recordings = lhotse.RecordingSet.from_recordings([lhotse.Recording.from_file("rec.flac")])
    segment = lhotse.SupervisionSegment("utt", "rec", 0, recordings[0].duration)
    supervisions = lhotse.SupervisionSet.from_segments([segment])
    lhotse.CutSet.from_manifests(recordings, supervisions).to_file("utt.jsonl.gz")
    recordings.to_file("rec.jsonl.gz")
    for utt in ("rec", "utt"):
        lmkit.decode(f"{utt}.jsonl.gz", model, utt)
        assert Path(utt, "text").read_text() == f"{utt} {SAID.upper()}\n"


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("touch ran |", "--allow-commands"),
        ("absent.wav", "does not exist"),
        ("lm.txt", "cannot be read"),
    ],
)
def test_bad_audio_is_named_and_no_command_is_run(model, entry, message):
    write("data/wav.scp", f"u {entry}\n")
    with pytest.raises(lmkit.InputError, match=message):
        lmkit.decode("data", model, "out")
    assert not Path("ran").exists()
    assert not Path("out").exists()


@pytest.mark.parametrize(
    "options",
    [{}, {"write_function": "soundfile", "write_kwargs": {"format": "flac"}}],
    ids=["wav", "flac"],
)
def test_audio_in_an_archive_is_that_of_the_file(kaldiio, options):
    samples = np.random.default_rng(0).integers(-9999, 9999, (2, 8000, 2)).astype(np.int16)
    Path("data").mkdir()
    recordings = {key: (16000, x) for key, x in zip("ab", samples)}
    kaldiio.save_ark("a b.ark", recordings, scp="data/wav.scp", **options)
    write("data/segments", "u a 0 -1\nv b 0.1 0.2 1\n")
    found = [pcm(utterance, 16000) for utterance in list_utterances(Path("data"), False)[0]]
    assert found == [samples[0, :, 0].tobytes(), samples[1, 1600:3200, 1].tobytes()]


def test_a_pickle_in_an_archive_is_not_loaded(kaldiio, model):
    class Intruder:
        def __reduce__(self):
            return os.mkdir, ("ran",)

    Path("data").mkdir()
    kaldiio.save_ark("a.ark", {"u": Intruder()}, scp="data/wav.scp", write_function="pickle")
    with pytest.raises(lmkit.InputError, match="has no audio at byte 2"):
        lmkit.decode("data", model, "out")
    assert not Path("ran").exists()
