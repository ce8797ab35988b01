"""Reading HTK Standard Lattice Format, as HTK, pocketsphinx, sphinx4 and Kaldi write it."""

import math
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NoReturn

import numpy as np

from lmkit.arrays import Bools, Bytes, Floats, Ints, owners
from lmkit.compiled import kernel
from lmkit.errors import InputError
from lmkit.files import bare, read_text, suffix
from lmkit.hyps.collection import Batch
from lmkit.hyps.features import ACOUSTIC, GRAPH, LM, MAX_SCORE, WORDS, Scores
from lmkit.hyps.lattice import Graphs, Lattices
from lmkit.hyps.parts import Part, files_under, text_start
from lmkit.hyps.search import FINAL
from lmkit.hyps.timing import Timing
from lmkit.hyps.words import EPSILON, WordTable
from lmkit.text.digits import numbers
from lmkit.text.lexicon import intern
from lmkit.text.spans import Fields, find_byte

MAX_SECONDS = 36_000  # of a link
SUFFIXES = (".slf", ".lat", ".htk")
NON_WORD = re.compile(
    r"|!NULL|</?s>|!ENTER|!EXIT|!SENT_START|!SENT_END|<sil>|<eps>|\[SPEECH\]|\[NOISE\]|\+\+.*\+\+"
)
WHOLE_GRAPH = "# l= is a whole graph score: LM, pronunciations and transitions"
_HEADER = re.compile(rb"(^|\s)(VERSION|N|NODES)=\d")
_QUOTED = re.compile(rb"""=(["'])((?:\\.|(?!\1|[ \t]\w+=)[^\\\n])*)\1(?=\s|$)""")
_ESCAPE = re.compile(rb"\\([0-3][0-7][0-7]|.)", re.DOTALL)
_FEATURE_FILE = re.compile(r"\.(plp|mfc|mfcc|fbk|wav|htk|rec|lab)$")


def parts(path: Path) -> list[Part]:
    if path.is_dir():
        files = files_under(path, SUFFIXES)
    else:
        start = text_start(path)
        files = [path] if start and (suffix(path) == ".slf" or _HEADER.search(start)) else []
    return [Part([file], partial(_read, file)) for file in files]


def _read(path: Path, table: WordTable) -> Iterator[Batch]:
    yield read_lattice(path, table)


def read_lattice(path: Path, table: WordTable) -> Lattices:
    file = _File(path)
    nodes, links = file.lines_with("I"), file.lines_with("J")
    header = ~(nodes | links)
    if (sub := file.lines_with("L") & nodes).any():
        file.fail(sub.argmax(), "sub-lattices are not supported. Expand them with HLRescore")
    for what, lines, names in (("nodes", nodes, "N NODES"), ("links", links, "L LINKS")):
        if (promised := file.setting(header, names, math.nan)) != lines.sum():
            raise InputError(
                f"{path}: the header promises {promised:.0f} {what} and the file has "
                f"{lines.sum()}. It is cut off, or is not one SLF lattice; copy it again."
            )
    src, dst, start, end = _shape(file, header, nodes, links)

    # pocketsphinx puts a word on the node where it starts; everyone else, where it ends. One more
    # link holds the word that this leaves over, and a last one the sentence end.
    times = np.append(file.numbers(nodes, "t time", 0.0), [0.0, 0.0])
    spare = len(times) - 1
    if file.by_pocketsphinx:
        src, dst = np.append(src, [end, spare]), np.append(dst, [spare, FINAL])
        holder, times[spare] = src, times[end]
    else:
        src, dst, start = np.append(src, [spare, end]), np.append(dst, [start, FINAL]), spare
        holder = dst
    labels = {}
    for names in ("W WORD", "v var", "d div"):
        own = np.append(file.strings(links, names), ["", ""])
        labels[names[0]] = np.where(
            own == "", np.append(file.strings(nodes, names), ["", ""])[holder], own
        )
    ids = _word_ids(path, set(labels["W"]), table)
    word = np.array([ids[label] for label in labels["W"]], np.int32)
    seconds = np.where(dst == FINAL, 0.0, times[dst] - times[src])
    if seconds.max() > MAX_SECONDS:
        raise InputError(f"{path}: a link lasts over {MAX_SECONDS:,} s. Give t= in seconds.")

    scores, weights = _scores(file, header, links)
    filler = (word == EPSILON) & (labels["W"] != "") & (labels["W"] != "!NULL")
    scores[GRAPH] += weights[WORDS] * filler
    name = _unescape(path, "".join(file.strings(header, "U UTTERANCE")))
    utt = (Path(name).stem if _FEATURE_FILE.search(name) else name) or bare(path).stem
    graph = Graphs.one(
        start if nodes.any() else -1, src, dst, word, scores, Timing(seconds, None, labels)
    )
    return Lattices.of(["_".join(utt.split())], graph, table.words, weights, str(path))


class _File:
    """The `name=value` fields of a file, as columns over chosen lines."""

    def __init__(self, path: Path) -> None:
        self.path = path
        text = read_text(path)
        self.by_pocketsphinx = b"pocketsphinx" in text[: text.find(b"\n")].lower()
        self.whole_graph = text.startswith(WHOLE_GRAPH.encode())
        text = _QUOTED.sub(lambda m: b"=" + m[2].replace(b" ", rb"\040"), text)
        self.fields = fields = Fields.of(text.replace(b"\\ ", rb"\040"))
        comment = fields.data[fields.spans[fields.offsets[:-1], 0]] == ord("#")
        line = owners(fields.offsets)
        self._line, spans = line[~comment[line]], fields.spans[~comment[line]]
        equals = _find_equals(fields.data, spans)
        if (bad := equals == spans[:, 1]).any():
            self.fail(self._line[bad.argmax()], "expected fields of the form name=value")
        self._name, self._names = intern(fields.data, np.column_stack([spans[:, 0], equals]))
        self._values = np.column_stack([equals + 1, spans[:, 1]])

    def fail(self, line: int | np.integer, problem: str) -> NoReturn:
        found = self.fields.line(int(line))[:80]
        raise InputError(f"{self.path}:{self.fields.numbers[line]}: {problem}, in '{found}'.")

    def lines_with(self, names: str) -> Bools:
        lines = np.zeros(len(self.fields.numbers), bool)
        lines[self._line[self._named(names)]] = True
        return lines

    def numbers(self, lines: Bools, names: str, default: float) -> Floats:
        at, spans = self._column(lines, names)
        values = np.full(len(lines), default)
        values[at] = found = numbers(self.fields.data, spans)
        if not (good := abs(found) <= MAX_SCORE).all():
            self.fail(at[good.argmin()], f"{names.split()[0]}= is not a number, or is too large")
        return values[lines]

    def strings(self, lines: Bools, names: str) -> np.ndarray:
        at, spans = self._column(lines, names)
        ids, strings = intern(self.fields.data, spans)
        values = np.full(len(lines), "", object)
        values[at] = np.array(strings, object)[ids]
        return values[lines]

    def setting(self, header: Bools, names: str, default: float) -> float:
        values = self.numbers(header & self.lines_with(names), names, default)
        return float(values[0]) if len(values) else default

    def _named(self, names: str) -> Bools:
        return np.array([name in names.split() for name in self._names], bool)[self._name]

    def _column(self, lines: Bools, names: str) -> tuple[Ints, Ints]:
        chosen = np.flatnonzero(self._named(names))
        chosen = chosen[lines[self._line[chosen]]]
        return self._line[chosen], self._values.take(chosen, axis=0)


def _shape(file: _File, header: Bools, nodes: Bools, links: Bools) -> tuple[Ints, Ints, int, int]:
    """Links' ends, the start and the end, as positions among the node lines."""
    ids = file.numbers(nodes, "I", -1.0)
    if not len(ids):
        return np.empty(0, np.int64), np.empty(0, np.int64), 0, 0
    order = np.argsort(ids)
    if (twice := np.diff(ids[order]) == 0).any():
        file.fail(np.flatnonzero(nodes)[order[twice.argmax() + 1]], "a node is listed twice")

    def positions(lines: Bools, names: str) -> Ints:
        wanted = file.numbers(lines, names, math.nan)
        at = order[np.searchsorted(ids, wanted, sorter=order).clip(max=len(ids) - 1)]
        if (bad := ids[at] != wanted).any():
            file.fail(np.flatnonzero(lines)[bad.argmax()], f"{names.split()[0]}= names no node")
        return at

    def terminal(name: str, linked: Ints, latest: bool) -> int:
        if len(named := positions(header & file.lines_with(name), name)):
            return int(named[0])
        free = np.flatnonzero(np.bincount(linked, minlength=len(ids)) == 0)
        times = file.numbers(nodes, "t time", 0.0)[free]  # dead ends stop early or start late
        free = free[times == (times.max(initial=0) if latest else times.min(initial=np.inf))]
        if len(free) != 1:
            raise InputError(
                f"{file.path}: {len(free)} nodes could be the {name}. Add {name}=NODE."
            )
        return int(free[0])

    src, dst = positions(links, "S START"), positions(links, "E END")
    return src, dst, terminal("start", dst, False), terminal("end", src, True)


def _scores(file: _File, header: Bools, links: Bools) -> tuple[Scores, dict[str, float]]:
    """Natural logs, and the header's weights divided by its LM scale."""
    base = file.setting(header, "base", math.e)
    if base < 0 or base == 1:
        file.fail(file.lines_with("base").argmax(), "the base must be 0, or positive and not 1")
    unit = math.log(base) if base else 1.0

    def logs(names: str) -> Floats:
        values = file.numbers(links, names, 0.0 if base else 1.0)
        return np.append(values * unit if base else np.log(values.clip(1e-300)), [0.0, 0.0])

    lm_scale = file.setting(header, "lmscale", 1.0)
    scale = lm_scale if lm_scale > 1 / MAX_SCORE else 1.0
    pronunciation = file.setting(header, "prscale", 1.0) / scale * logs("r")
    scores = {ACOUSTIC: logs("a acoustic"), GRAPH: pronunciation, LM: logs("l language")}
    weights = {
        ACOUSTIC: file.setting(header, "acscale", 1.0) / scale,
        GRAPH: 1.0,
        LM: lm_scale / scale,
        WORDS: file.setting(header, "wdpenalty", 0.0) * unit / scale,
    }
    if file.whole_graph:
        scores[GRAPH] += weights.pop(LM) * scores.pop(LM)
    return scores, weights


def _word_ids(path: Path, labels: set[str], table: WordTable) -> dict[str, int]:
    words = sorted(label for label in labels if not NON_WORD.fullmatch(label))
    ids = table.add("_".join(_unescape(path, word).split(" ")) for word in words)
    return dict.fromkeys(labels, EPSILON) | dict(zip(words, ids.tolist()))


def _unescape(path: Path, value: str) -> str:
    raw = _ESCAPE.sub(lambda m: bytes([int(m[1], 8)]) if len(m[1]) == 3 else m[1], value.encode())
    try:
        return raw.decode()
    except UnicodeDecodeError:
        raise InputError(f"{path}: '{value}' is not UTF-8. Convert the lattice's words.") from None


@kernel
def _find_equals(data: Bytes, spans: Ints) -> Ints:
    found = np.empty(len(spans), np.int32)
    for i in range(len(spans)):
        found[i] = find_byte(data, spans[i, 0], spans[i, 1], ord("="))
    return found
