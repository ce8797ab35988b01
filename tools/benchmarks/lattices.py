"""Lattice algorithms against Kaldi's programs, on the bundled lattices.

Where Kaldi takes minutes for thousands of lattices, a job has hundreds.
"""

import sys
from collections.abc import Iterator

from bundled import lattices, models, recording, word_ids
from timing import Job, run

from lmkit.text.transcripts import read_transcripts

RESCORE = """
lattice-lmrescore-const-arpa --lm-scale=-1 "ark:gunzip -c {}/lat.1.gz |" ../first_pass.carpa ark:- |
  lattice-lmrescore-const-arpa ark:- ../kn5.carpa"""
# Subtract the bigram, add the 5-gram, choose among Kaldi's 33 weights on dev, and score eval.
TUNE = rf"""
best() {{
  lattice-scale --inv-acoustic-scale=$2 ark:new.$1 ark:- |
    lattice-add-penalty --word-ins-penalty=$3 ark:- ark:- | lattice-best-path ark:- ark,t:-
}}
wer() {{ echo $(best "$@" | compute-wer --text ark:$1.int ark:- | grep WER) $2 $3; }}
export -f best wer
{RESCORE.format("dev")} ark:new.dev &
{RESCORE.format("eval")} ark:new.eval; wait $!
weights=$(echo {{7..17}}\ {{0.0,0.5,1.0}} | xargs -n 2 -P $(nproc) bash -c 'wer dev $0 $1' |
  sort -k 2n | awk 'NR == 1 {{ print $(NF - 1), $NF }}')
wer eval $weights
"""
MODELS = "--lm ../exp/kn5 --old-lm ../exp/first_pass"


def same_paths(*_: str) -> bool:
    """Whether `out/text` and Kaldi's `best` agree, but for a few ties."""
    ours, theirs, ids = read_transcripts("out"), read_transcripts("best"), word_ids()
    same = sum([ids[word] for word in ours[utt]] == theirs[utt] for utt in theirs)
    print(f"{same} of {len(theirs)} best paths are the same", file=sys.stderr)
    return same >= 0.98 * len(theirs)


def shown(ours: str, theirs: str) -> bool:
    """Each side chooses its own weights, so the WERs may differ."""
    print(f"lmkit: {ours.splitlines()[0]}\nKaldi: {theirs.strip()}", file=sys.stderr)
    return True


def jobs(scale: float) -> Iterator[Job]:
    size = lattices("most", round(20_000 * scale))
    models()
    zipped = "'ark:gunzip -c most/lat.1.gz |'"
    for name, ours, theirs in (("archive", "most.ark", "ark:most.ark"), ("gzip", "most", zipped)):
        kaldi = (f"lattice-best-path --lm-scale=10 {theirs} ark,t:best",)
        ours = f"lmkit rescore {ours} --out out"
        yield Job(f"Best paths, {name}", size, ours, "lattice-best-path", kaldi, same_paths)
    kaldi = (f"lattice-mbr-decode --acoustic-scale=0.1 {zipped} ark,t:best",)
    yield Job("rescore --mbr", size, f"{ours} --mbr", "lattice-mbr-decode", kaldi, same_paths)

    size, ours = lattices("many", round(2000 * scale)), "lmkit rescore many --lm-scale 10 --out out"
    kaldi = ("lattice-oracle 'ark:gunzip -c many/lat.1.gz |' ark:many.int ark,t:best",)
    yield Job("oracle", size, "lmkit oracle many many.text --out out", "lattice-oracle", kaldi)
    kaldi = (f"{RESCORE.format('many')} ark:- | lattice-best-path --lm-scale=10 ark:- ark,t:best",)
    yield Job("rescore", size, f"{ours} {MODELS} --unk-words 1", "Kaldi", kaldi, same_paths)
    run("for i in 1 2; do lmkit rescore many --shard $i/2 --out shard$i; done")
    yield Job("merge", size, "lmkit merge shard1 shard2 --out out")

    lattices("dev", max(5, round(438 * scale)), "dev")
    size = lattices("eval", round(447 * scale))
    ours = f"lmkit rescore eval {MODELS} --tune dev --tune-ref dev.text --out out"
    ours += "; lmkit wer eval.text out"
    yield Job("rescore --tune, wer", f"{size}, and dev", ours, "Kaldi", (TUNE,), shown)

    size = lattices("few", round(100 * scale))
    ours = "lmkit convert few.ark out --to kaldi-nbest --nbest 1000 --lm-scale 10 --words words.txt"
    yield Job("1000-best", size, ours, "lattice-to-nbest", (nbest("few.ark", 1000),))

    size, ours = recording("long", 3600 * scale), "lmkit rescore long.ark --out out"
    yield Job("One lattice: rescore", size, f"{ours} {MODELS}")
    yield Job("One lattice: rescore --mbr", size, f"{ours} --mbr")
    yield Job("One lattice: oracle", size, "lmkit oracle long.ark long.text --out out")


def nbest(archive: str, length: int) -> str:
    """Kaldi's way to the files of its n-best directory."""
    return (
        f"lattice-to-nbest --acoustic-scale=0.1 --n={length} ark:{archive} ark:- | "
        "nbest-to-linear ark:- ark,t:ali ark,t:words ark,t:lm_cost ark,t:ac_cost"
    )
