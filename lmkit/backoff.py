"""The verbs that need a model in back-off form: an n-gram, or a mixture of n-grams."""

import logging

from lmkit.errors import InputError
from lmkit.files import PathLike
from lmkit.locks import locks_out
from lmkit.mixture import Mixture
from lmkit.models import KIND, Model, load, model_digest, store
from lmkit.ngram.arpa_writer import write_arpa
from lmkit.ngram.merging import merge
from lmkit.ngram.model import NgramModel
from lmkit.ngram.pruning import entropy_prune
from lmkit.records import OutputDir

log = logging.getLogger(__name__)


def load_ngram(model: Model) -> NgramModel:
    loaded = load(model)
    if isinstance(loaded, Mixture):
        return merge([load_ngram(part) for part in loaded.models], loaded.weights, loaded.vocab)
    if not isinstance(loaded, NgramModel):
        raise InputError(f"{model} has no back-off form. Give an n-gram or a mixture of n-grams.")
    return loaded


def export(model: Model, out: PathLike) -> None:
    """Write an ARPA file, compressed if the name asks for it."""
    write_arpa(load_ngram(model), out)


@locks_out
def prune(
    model: Model, out: PathLike, *, threshold: float | None = None, size: int | None = None
) -> NgramModel:
    """Entropy-prune a model into the directory `out`, to a threshold or a number of n-grams."""
    source = {"pruned": model_digest(model), "threshold": threshold, "size": size}
    output = OutputDir(out, KIND, source, [model])
    if output.up_to_date():
        return load_ngram(out)
    pruned = entropy_prune(load_ngram(model), threshold, size)
    store(pruned, output)
    log.info("Wrote %s: %s", out, pruned)
    return pruned
