"""`lmkit convert`: hypotheses in another format, pruned or cut to lists on the way."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from lmkit.config import unknown
from lmkit.errors import InputError
from lmkit.files import PathLike
from lmkit.hyps.collection import KIND, Batch
from lmkit.hyps.formats import FORMATS, Source
from lmkit.hyps.storage import Shelf
from lmkit.outputs import with_companions
from lmkit.records import OutputDir
from lmkit.threads import imap


def narrowed(batch: Batch, beam: float | None, nbest: int | None, aligned: bool) -> Batch:
    """Pruned, then cut to n-best lists, under the batch's own weights."""
    batch = batch if beam is None else batch.pruned(batch.weights, beam)
    return batch if nbest is None else batch.nbest(batch.weights, nbest, aligned)


def convert(
    hyps: PathLike,
    out: PathLike,
    to: str,
    *,
    nbest: int | None = None,
    words: PathLike | None = None,
    beam: float | None = None,
    lm_scale: float | None = None,
    like: PathLike | None = None,
) -> None:
    """Write hypotheses in another format, after any pruning or n-best extraction."""
    if to not in FORMATS:
        raise InputError(f"--to: {unknown('format', to, list(FORMATS))}")
    if like and to not in ("kaldi-data", "lhotse"):
        raise InputError("--like is for --to kaldi-data and --to lhotse. Leave it out.")
    if like and Path(like).resolve() == Path(out).resolve():
        raise InputError(f"{out} is an input. Name another output.")
    target = FORMATS[to]
    source, nbest = Source.find(hyps, words, single=target.single), 1 if target.single else nbest
    if FORMATS[source.format].lattices and not target.lattices and not nbest:
        raise InputError(f"{hyps} holds lattices. Pass --nbest N to say how long the lists are.")
    need_words = not (target.ids and (target.lattices or target.single))
    aligned = target.ids and not target.single
    found = source.read(need_words, lm_scale=lm_scale, aligned=aligned or target.lattices)
    found = replace(found, like=Path(like) if like else None)
    if nbest or beam is not None:
        narrow = partial(narrowed, beam=beam, nbest=nbest, aligned=aligned)
        found = replace(found, batches=Shelf(found.table, imap(narrow, found.batches)))
    if target.file_name:
        with with_companions(Path(out)) as path:
            target.write(found, path)
    else:
        settings = {"to": to, "nbest": nbest, "beam": beam, "lm_scale": lm_scale}
        output = OutputDir(out, KIND, {"hyps": source.digest(), **settings}, [source.path, like])
        with output.writing() as directory:
            target.write(found, directory)
