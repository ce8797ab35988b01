"""`lmkit merge`: the shards of a rescoring job, joined into the result of one job."""

import json
import logging
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lmkit.errors import InputError, examples
from lmkit.files import PathLike, read_bytes, read_lines
from lmkit.hyps import storage
from lmkit.hyps.formats import Source, no_hypotheses
from lmkit.hyps.parts import Shard
from lmkit.locks import locks_out
from lmkit.outputs import write_lines
from lmkit.records import COST, OutputDir, digest, read_record
from lmkit.rescore import results, sausages, weighting
from lmkit.rescore.results import Rescored
from lmkit.text.transcripts import check_unique, write_transcripts

KIND = "a shard of rescored hypotheses"
HYPS = "hyps.safetensors"

log = logging.getLogger(__name__)


def describe(source: Source, shard: Shard) -> dict[str, Any]:
    """A shard's input, for its record: the sizes of all files, and the hashes of its own."""
    files, own = source.files(), set(source.files(shard))
    sizes = json.dumps([(file.name, file.stat().st_size) for file in files])
    return {
        "shard": str(shard),
        "hyps": digest(*filter(None, [source.words]), salt=sizes),
        "hashes": {i: digest(file) for i, file in enumerate(files) if file in own},
    }


@locks_out
def merge(shards: Sequence[PathLike], out: PathLike) -> Rescored:
    """Join the results of `rescore` with `shard`, given in any order."""
    ordered = _in_order([Path(shard) for shard in shards])
    output = OutputDir(out, results.KIND, {"shards": digest(*ordered)}, ordered)
    if output.up_to_date():
        return Rescored.read(out)
    parts = {shard: part for shard in ordered if (part := _read(shard)).text}
    if not parts:
        raise no_hypotheses(f"The input of {ordered[0]}")
    check_unique((utt for part in parts.values() for utt in part.text), "The shards")
    if len({frozenset(part.weights) for part in parts.values()}) > 1:
        raise InputError("The shards' hypotheses have different scores. Rescore them apart.")
    first, seconds = next(iter(parts)), sum(map(_seconds, parts))
    text = {utt: words for part in parts.values() for utt, words in part.text.items()}
    output.cost = results.cost(len(text), seconds)
    with output.writing() as directory:
        write_transcripts(directory / "text", text)
        shutil.copyfile(first / weighting.FILE, directory / weighting.FILE)
        for name in sausages.FILES:
            if all((shard / name).is_file() for shard in parts):
                lines = (line.decode() for shard in parts for _, line in read_lines(shard / name))
                by_id = (
                    sorted(lines, key=lambda line: line.split(" ")[0]) if name == "ctm" else lines
                )
                write_lines(directory / name, by_id)
        if read_record(first)["source"]["write_hyps"]:
            results.write_hyps(storage.joined([shard / HYPS for shard in parts]), directory)
    log.info("Wrote %s: %d utterances from %d shards", out, len(text), len(ordered))
    return Rescored(text, parts[first].weights)


def _in_order(shards: list[Path]) -> list[Path]:
    """Once it is clear that they are all the shards of one job."""
    if not shards:
        raise InputError("There are no shards. Name the directory of each.")
    by_number: dict[int, Path] = {}
    hashes: dict[str, str] = {}
    settings: dict[str, Any] = {}
    for path in shards:
        record = read_record(path)
        if record.get("kind") != KIND or "source" not in record:
            raise InputError(f"{path} is not a finished result of rescore --shard. Run that job.")
        own = dict(record["source"])
        shard, files = Shard.parse(own.pop("shard")), own.pop("hashes")
        own["the number of shards"] = shard.count
        settings = settings or own
        odd = {name for name in own | settings if own.get(name) != settings.get(name)}
        odd |= {"hyps" for i, value in files.items() if hashes.setdefault(i, value) != value}
        if odd:
            raise InputError(
                f"{path} differs from {shards[0]} in {', '.join(sorted(odd))}. "
                "Run every shard again, on the same input with the same options."
            )
        if shard.number in by_number:
            raise InputError(f"{by_number[shard.number]} and {path} are both shard {shard}.")
        by_number[shard.number] = path
    if len(by_number) < shard.count:
        missing = (n for n in range(1, shard.count + 1) if n not in by_number)
        raise InputError(f"Of {shard.count} shards, these are missing: {examples(missing)}.")
    return [by_number[number] for number in sorted(by_number)]


def _read(shard: Path) -> Rescored:
    part = Rescored.read(shard)
    if len(part.text) != read_record(shard)["utterances"]:
        raise InputError(f"{shard / 'text'} has lost or gained lines. Run that job again.")
    return part


def _seconds(shard: Path) -> float:
    try:
        return float(json.loads(read_bytes(shard / COST))["seconds"])
    except (InputError, ValueError, KeyError, TypeError):
        raise InputError(f"{shard / COST} is damaged. Remove {shard}, and rerun.") from None
