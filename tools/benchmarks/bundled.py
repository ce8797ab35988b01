"""The bundled lattices and their models, in lmkit's forms and Kaldi's."""

import shlex
from dataclasses import replace
from functools import cache
from itertools import chain, count, islice
from pathlib import Path

import numpy as np
from timing import RECIPE, run

from lmkit.hyps.formats import Source
from lmkit.hyps.kaldi_writer import write_archive
from lmkit.hyps.lattice import Lattices
from lmkit.hyps.words import EPSILON, WordTable
from lmkit.outputs import write_lines
from lmkit.scorers import END
from lmkit.text.transcripts import read_transcripts, write_transcripts

_RECIPE = shlex.quote(str(RECIPE))
_SECONDS = 4.8  # about the mean length of an utterance


@cache
def word_ids() -> dict[str, str]:
    table = WordTable.read(RECIPE / "lattices/words.txt")
    return {word: str(i) for i, word in enumerate([*table.words, "<unk>", "<s>", "</s>"])}


def lattices(name: str, number: int, source: str = "eval") -> str:
    """Write that many as `name/lat.1.gz` and `name.ark`, with `name.text` and `name.int`.

    The set is repeated as often as it takes. Returns its size, for the table.
    """
    if not Path("../data").exists():
        run(f"{_RECIPE}/run.sh --work .. --stop-stage 1")
    run(f"lattice-copy 'ark:gzip -cd {_RECIPE}/lattices/{source}/lat.1.gz |' ark,scp:a.ark,a.scp")
    for file, target in (("a.scp", "all.scp"), (f"../data/{source}/text", f"{name}.text")):
        once = sorted(read_transcripts(file).items())
        many = dict(islice(((f"{n}-{utt}", words) for n in count() for utt, words in once), number))
        write_transcripts(target, many)
    ids = word_ids()
    write_transcripts(f"{name}.int", {utt: [ids[w] for w in words] for utt, words in many.items()})
    run(f"lattice-copy scp:all.scp ark:{name}.ark; cp {_RECIPE}/lattices/words.txt .")
    run(f"mkdir {name}; gzip -1 <{name}.ark >{name}/lat.1.gz")
    return f"{number:,} lattices"


def recording(name: str, seconds: float) -> str:
    """Write lattices end to end as one, in `name.ark`, with its `name.text`."""
    lattices("parts", round(seconds / _SECONDS))
    hyps = Source.find("parts").read()
    parts = Lattices.join(list(hyps.lattices()))
    onward = (parts.word == END) & (parts.dst < parts.starts[-2])
    word, dst = np.where(onward, EPSILON, parts.word), parts.dst + onward
    one = replace(parts, utts=[name], starts=parts.starts[[0, -1]], word=word, dst=dst)
    write_archive(replace(hyps, batches=[one]), Path(f"{name}.ark"), binary=True, compact=True)
    write_transcripts(f"{name}.text", {name: list(chain(*read_transcripts("parts.text").values()))})
    return (
        f"{one.forward(one.timing.seconds[one.origin]).max() / 60:.0f} minutes, {len(one):,} arcs"
    )


def models() -> None:
    """Write the first pass's bigram and a 5-gram, as `../exp/NAME` and `../NAME.carpa`."""
    if Path("../kn5.carpa").exists():
        return
    run(f"{_RECIPE}/run.sh --work .. --models kn5 --stop-stage 3")
    ids = word_ids()
    symbols = "--bos-symbol={<s>} --eos-symbol={</s>} --unk-symbol={<unk>}".format_map(ids)
    for model in ("first_pass", "kn5"):
        run(f"lmkit export ../exp/{model} lm.arpa")
        rows = [line.split("\t") for line in Path("lm.arpa").read_text().splitlines()]
        for row in (row for row in rows if len(row) > 1):
            row[1] = " ".join(ids[word] for word in row[1].split())
        write_lines("lm.arpa", map("\t".join, rows))
        run(f"arpa-to-const-arpa {symbols} lm.arpa ../{model}.carpa")
