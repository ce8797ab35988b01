"""mlm-scoring's JSON: `{"utt": {"hyp_1": {"score": -1.2, "text": "a b"}, "ref": "a b"}}`."""

import json
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from lmkit.arrays import owners
from lmkit.errors import InputError
from lmkit.hyps.collection import Batch, Hypotheses
from lmkit.hyps.columns import to_score
from lmkit.hyps.features import ACOUSTIC
from lmkit.hyps.nbest import NBest, in_table
from lmkit.hyps.parts import Part, text_start
from lmkit.hyps.words import WordTable
from lmkit.outputs import write_lines
from lmkit.text.sentences import Sentences
from lmkit.text.transcripts import is_id, read_json

_START = re.compile(rb'\{\s*("(\\.|[^"\\])*"\s*:\s*\{|\})')


def parts(path: Path) -> list[Part]:
    return [Part([path], partial(_read, path))] if _START.match(text_start(path)) else []


def _read(path: Path, table: WordTable) -> Iterator[Batch]:
    """The score, a weighted total, becomes the acoustic feature."""
    rows = [row for utt, entry in read_json(path).items() for row in _rows(path, utt, entry)]
    if rows:
        utts, texts, totals = zip(*rows)
        sentences = in_table(Sentences.of(texts), table)
        yield NBest.grouped(utts, sentences, {ACOUSTIC: np.array(totals)}, {ACOUSTIC: 1.0})


def _rows(path: Path, utt: str, entry: Any) -> list[tuple[str, str, float]]:
    where, rows = f"{path}, {utt}", []
    try:
        ranks = {key: int(key[4:]) for key in entry if key.startswith("hyp_")}
        for key in sorted(ranks, key=ranks.__getitem__):
            text, score = entry[key]["text"], str(entry[key]["score"])
            rows.append((utt, text.encode().decode(), to_score(score, f"{where}, {key}")))
    except (AttributeError, KeyError, TypeError, ValueError):
        rows = []
    if not rows or not is_id(utt):
        raise InputError(
            f"{where}: expected an id with no spaces and, as in mlm-scoring, hyp_1, hyp_2 and so "
            "on, each with a 'score' and a 'text'."
        )
    return rows


def write(hyps: Hypotheses, path: Path) -> None:
    """The references of an input in this format are kept."""
    source = read_json(hyps.path) if hyps.format == "mlm" else {}
    content: dict[str, dict[str, Any]] = {utt: {} for utt in hyps.utts}
    for lists in hyps.lists():
        rows = zip(owners(lists.offsets), lists.ranks(), lists.sentences.tolist(), lists.totals())
        for utt, rank, words, total in rows:
            hypothesis = {"score": float(f"{total:.9g}"), "text": " ".join(words)}
            content[lists.utts[utt]][f"hyp_{rank + 1}"] = hypothesis
    for name in (name for name in content if "ref" in source.get(name, ())):
        content[name]["ref"] = source[name]["ref"]
    write_lines(path, [json.dumps(content, ensure_ascii=False, indent=1)])
