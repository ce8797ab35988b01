"""Every hypothesis writer, from a Kaldi archive, and every reader, to the best paths as text."""

import json
import sys
from collections.abc import Iterator
from importlib.util import find_spec

from bundled import lattices
from lattices import nbest
from timing import Job

from lmkit.hyps.formats import FORMATS
from lmkit.outputs import write_lines
from lmkit.text.transcripts import read_transcripts

LENGTH = 10  # of lists
# For each format that Kaldi has too: how it is written, and how it is named to be read.
KALDI = {
    "kaldi": ("'ark:| gzip >copy'", "'ark:gunzip -c kaldi/lat.1.gz |'"),
    "kaldi-scp": ("ark,scp:copy,copy.scp", "scp:kaldi-scp/lat.scp"),
    "kaldi-ark": ("ark:copy", "ark:kaldi-ark/lat.ark"),
    "kaldi-text": ("ark,t:copy", "ark:kaldi-text/lat.txt"),
    "kaldi-plain-ark": ("ark:copy", "ark:kaldi-plain-ark/lat.ark"),
    "kaldi-plain-text": ("ark,t:copy", "ark:kaldi-plain-text/lat.txt"),
}
WRITE_ONLY = ("kaldi-data", "lhotse")


def kaldi_writer(name: str) -> tuple[str, tuple[str, ...]]:
    if name in KALDI:
        compact = "--write-compact=false" * ("plain" in name)
        return "lattice-copy", (f"lattice-copy {compact} ark:in.ark {KALDI[name][0]}",)
    if name == "kaldi-nbest":
        return "lattice-to-nbest", (nbest("in.ark", LENGTH),)
    if name == "kaldi-ints":
        return "lattice-best-path", ("lattice-best-path ark:in.ark ark:best",)
    return "", ()


def kaldi_reader(name: str) -> tuple[str, tuple[str, ...]]:
    if name in KALDI:
        return "lattice-best-path", (f"lattice-best-path {KALDI[name][1]} ark,t:best",)
    return "", ()


def jobs(scale: float) -> Iterator[Job]:
    size = lattices("in", round(1000 * scale))
    segment = {"recording_id": "r", "start": 0, "duration": 1}
    write_lines("in.jsonl", (json.dumps({"id": u, **segment}) for u in read_transcripts("in.text")))
    for name, form in FORMATS.items():
        if name == "kaldi-ints" and not find_spec("kaldiio"):
            print(f"Not timing {name}, which needs the extra kaldi", file=sys.stderr)
            continue
        path = f"{name}/{form.file_name or ''}"
        lists = "" if form.lattices or form.single else f"--nbest {LENGTH}"
        write = f"lmkit convert in.ark {path} --to {name} --words words.txt {lists}"
        write += " --like in.jsonl" * (name == "lhotse")
        yield Job(f"Write {name}", size, write, *kaldi_writer(name), clean=f"rm -rf {name}")
        if name not in WRITE_ONLY:
            read = f"lmkit convert {path} out --to text" + " --words words.txt" * form.ids
            yield Job(f"Read {name}", size, read, *kaldi_reader(name))
