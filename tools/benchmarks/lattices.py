"""Lattice rescoring against Kaldi's programs, on the bundled lattices: lattices.py [COPIES].

Both sides start from built models, subtract the bigram, add the 5-gram, choose weights on dev and
score eval. COPIES repeats each set, to show how the times grow.
"""

import re
import shlex
import sys
from pathlib import Path

from timing import RECIPE, print_table, race, run, scratch

from lmkit.hyps.words import WordTable
from lmkit.outputs import write_lines
from lmkit.text.transcripts import read_transcripts, write_transcripts

KALDI = r"""
rescore() {
  lattice-lmrescore-const-arpa --lm-scale=-1 "ark:gunzip -c $1/lat.1.gz |" first_pass.carpa ark:- |
    lattice-lmrescore-const-arpa ark:- kn5.carpa ark:out.$1.ark
}
best() {
  lattice-scale --inv-acoustic-scale=$2 ark:out.$1.ark ark:- |
    lattice-add-penalty --word-ins-penalty=$3 ark:- ark:- | lattice-best-path ark:- ark,t:-
}
wer() { echo $(best "$@" | compute-wer --text ark:$1.int ark:- | grep WER) $2 $3; }
export -f best wer
rescore dev & rescore eval; wait $!
weights=$(echo {7..17}\ {0.0,0.5,1.0} | xargs -n 2 -P $(nproc) bash -c 'wer dev $0 $1' |
  sort -k 2n | awk 'NR == 1 { print $(NF - 1), $NF }')
wer eval $weights
"""
RESCORE = "lmkit rescore eval --lm exp/kn5 --old-lm exp/first_pass --out out.lmkit"
LMKIT = f"{RESCORE} --tune dev --tune-ref dev.text; lmkit wer eval.text out.lmkit/text"


def prepare(copies: int) -> WordTable:
    recipe = shlex.quote(str(RECIPE))
    run(f"{recipe}/run.sh --work . --models kn5 --stop-stage 3; cp {recipe}/lattices/words.txt .")
    table = WordTable.read("words.txt")
    ids = {word: str(i) for i, word in enumerate([*table.words, "<unk>", "<s>", "</s>"])}
    symbols = "--bos-symbol={<s>} --eos-symbol={</s>} --unk-symbol={<unk>}".format_map(ids)
    for model in ("first_pass", "kn5"):
        run(f"lmkit export exp/{model} lm.arpa")
        rows = [line.split("\t") for line in Path("lm.arpa").read_text().splitlines()]
        for row in (row for row in rows if len(row) > 1):
            row[1] = " ".join(ids[word] for word in row[1].split())
        write_lines("lm.arpa", map("\t".join, rows))
        run(f"arpa-to-const-arpa {symbols} lm.arpa {model}.carpa")
    for name in ("dev", "eval"):
        run(f"lattice-copy 'ark:gunzip -c {recipe}/lattices/{name}/lat.1.gz |' ark,scp:a.ark,a.scp")
        for source, target in (("a.scp", "all.scp"), (f"data/{name}/text", f"{name}.text")):
            once = read_transcripts(source).items()
            many = {f"{copy}-{utt}": words for copy in range(copies) for utt, words in once}
            write_transcripts(target, many)
        write_transcripts(f"{name}.int", {u: [ids[w] for w in words] for u, words in many.items()})
        run(f"mkdir {name}; lattice-copy scp:all.scp ark:- | gzip >{name}/lat.1.gz")
    return table


def main() -> None:
    with scratch():
        table = prepare(int(sys.argv[1]) if sys.argv[1:] else 1)
        runs = race(KALDI, LMKIT, clean="rm -rf out.*")
        print_table("Kaldi", {"Rescore dev and eval with KN5, tune, score": runs})
        for name, result in zip(("Kaldi", "lmkit"), runs):
            print(name, *re.findall(r"%WER.*", result.output))
        run(f"{KALDI}best eval 10 0 >kaldi.best; {RESCORE} --lm-scale 10 --unk-words 1")
        ours, theirs = read_transcripts("out.lmkit"), read_transcripts("kaldi.best")
        same = sum(ours[utt] == [table.words[int(i)] for i in theirs[utt]] for utt in ours)
        print(f"At LMWT 10, {same} of {len(ours)} best paths are the same")


if __name__ == "__main__":
    main()
