"""What an experiment directory holds about each model.

A row is a directory in it, with any of `ppl_TEXT.json` (from `lmkit ppl --json`),
`decode_SET/wer` and `decode_SET/wer_SUBSET` (from `lmkit wer`), and `cost.json`.
"""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from lmkit.config import read_yaml
from lmkit.errors import InputError
from lmkit.files import read_bytes
from lmkit.records import COST

FIRST, LAST = "first_pass", "oracle"
_RATE = re.compile(r"(?s)%([WC]ER) (\S+) .*?interval (\S+) to (\S+)(?:.*\), p = ([\d.]+))?")


@dataclass(frozen=True)
class Perplexity:
    figure: str
    counted: str  # over what
    bound: str | None  # how a random field's normalisers were estimated

    @classmethod
    def read(cls, path: Path) -> "Perplexity":
        try:
            found = json.loads(read_bytes(path))
            counted = "{tokens} tokens, {oovs} OOVs ({oov_rule})".format(**found)
            figure = f"{'>= ' if found.get('bound') else ''}{found['ppl']:.1f}"
        except (ValueError, KeyError, TypeError):
            raise _foreign(path, "ppl --json") from None
        return cls(figure, counted.replace("<unk>", "`<unk>`"), found.get("bound"))


@dataclass(frozen=True)
class Rate:
    metric: str  # WER or CER
    figure: str
    p_value: float | None  # of the difference from the first pass

    @classmethod
    def read(cls, path: Path) -> "Rate":
        if not (found := _RATE.search(read_bytes(path).decode(errors="replace"))):
            raise _foreign(path, "wer")
        metric, rate, low, high, p_value = found.groups()
        return cls(metric, f"{rate} ({low} to {high})", float(p_value) if p_value else None)


@dataclass(frozen=True)
class Decode:
    rates: dict[str, Rate]  # by subset; "" is the whole set
    tuned_on: str
    self_tuned: bool
    seconds: float | None  # of scoring, an utterance

    @classmethod
    def read(cls, directory: Path) -> "Decode":
        files = [*directory.glob("wer"), *sorted(directory.glob("wer_[a-z]*"), reverse=True)]
        path, cost = directory / "weights.yaml", _cost(directory, "seconds", "utterances")
        weights = read_yaml(path) if path.is_file() else {}
        tuned_on = str(weights.get("tuned_on", ""))
        by_name = directory.name in (tuned_on, f"decode_{tuned_on}")  # older files do not say
        return cls(
            {path.name[len("wer_") :]: Rate.read(path) for path in files},
            tuned_on,
            bool(weights.get("tuned_on_itself", by_name)),
            cost[0] / max(cost[1], 1) if cost else None,
        )


@dataclass(frozen=True)
class Row:
    name: str
    perplexities: dict[str, Perplexity]  # by text
    decodes: dict[str, Decode]  # by set
    parameters: float | None  # like the training time, summed over the parts of a+b
    seconds: float | None

    @classmethod
    def read(cls, directory: Path) -> "Row":
        texts = {p.stem.removeprefix("ppl_"): p for p in sorted(directory.glob("ppl_*.json"))}
        scored = {path.parent for path in directory.glob("decode_*/wer*")}
        sets = {path.name.removeprefix("decode_"): path for path in sorted(scored)}
        names = [name for name in directory.name.split("+") if name not in ("", "context", "mbr")]
        parts = list(map(directory.with_name, names))
        costs = [_cost(part, "parameters", "seconds") for part in parts if texts or sets]
        parameters, seconds = map(sum, zip(*costs)) if costs and all(costs) else (None, None)
        return cls(
            directory.name,
            {text: Perplexity.read(path) for text, path in texts.items()},
            {name: Decode.read(path) for name, path in sets.items()},
            parameters,
            seconds,
        )

    def tuned_on(self, name: str) -> str:
        """For a set: the set that its weights were tuned on, or else how they were found."""
        own = self.decodes[name]
        tuning = [n for n, d in self.decodes.items() if d.self_tuned and d.tuned_on == own.tuned_on]
        return name if own.self_tuned else tuning[0] if tuning else own.tuned_on


def is_dev(name: str) -> bool:
    return name.startswith(("dev", "valid"))


def _cost(directory: Path, *keys: str) -> list[float]:
    """Empty for a directory made before costs were kept."""
    path = directory / COST
    try:
        return [float(json.loads(read_bytes(path))[key]) for key in keys] if path.is_file() else []
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is damaged. Remove it.") from None


def _foreign(path: Path, command: str) -> InputError:
    return InputError(f"{path} is not the output of lmkit {command}. Make it again.")
