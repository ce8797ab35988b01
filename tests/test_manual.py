"""The manual names everything, its links lead somewhere, and its examples run."""

import re
import sys
from importlib import import_module
from pathlib import Path
from typing import get_args

import msgspec
import pytest
from helpers import ROOT, random_archive, random_sentences, train, write

import lmkit
from lmkit.cli.main import COMMANDS
from lmkit.hyps.formats import FORMATS, Format
from lmkit.models import FAMILIES

PAGES = {
    path: path.read_text()
    for pattern in ("*.md", "docs/*.md", "egs/*/RESULTS.md")
    for path in ROOT.glob(pattern)
}
MANUAL = "".join(text for path, text in PAGES.items() if path.parent.name == "docs")


def examples(page):
    return re.findall(r"```python\n(.*?)```", PAGES[ROOT / "docs" / page], re.DOTALL)


def keys(struct):
    for field in msgspec.structs.fields(struct):
        inner = [t for t in get_args(field.type) or [field.type] if hasattr(t, "__struct_fields__")]
        yield from keys(inner[0]) if inner else [field.name]


def test_every_command_option_key_format_and_model_is_named():
    families = map(import_module, FAMILIES.values())
    names = {key for family in families if hasattr(family, "Config") for key in keys(family.Config)}
    names |= {*FORMATS, *(path.stem for path in ROOT.glob("conf/*.yaml"))}
    for command in COMMANDS:
        names |= {command.name, *(o for p in command.params for o in p.opts if o[0] == "-")}
    assert [n for n in names if not re.search(rf"[`. []{n}[`., \]]", MANUAL)] == []


def test_links_lead_to_files_and_headings():
    for path, text in PAGES.items():
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            target = (path.parent / name).resolve() if name else path
            assert target.exists(), (path, name)
            headings = re.findall(r"^#+ (.*)", PAGES.get(target, ""), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
            assert not anchor or anchor in slugs, (path, name, anchor)


@pytest.fixture
def added(monkeypatch):
    for name, code in zip(("unigram", "scored"), examples("extending.md")):
        write(f"{name}.py", code)
        monkeypatch.delitem(sys.modules, name, raising=False)
    monkeypatch.syspath_prepend(Path.cwd())
    random_archive("lat", 0)


def test_the_example_family_scores_and_rescores(added, monkeypatch):
    monkeypatch.setitem(FAMILIES, "unigram", "unigram")
    conf, text = write("conf", "family: unigram"), write("text", "w0 w0 w1 w2 w3\n")
    lmkit.train(conf, text, "model", dev=text)
    assert lmkit.ppl("model", ["w0"]).ppl == pytest.approx(12 / 6**0.5)  # 3 and 2 counts of 12
    options = {"lm": "model", "weights": write("w", "{acoustic: 0.1, graph: 1, model: 3}")}
    whole = lmkit.rescore("lat", "a", **options)
    assert whole == lmkit.rescore("lat", "b", nbest=9999, **options)
    assert whole.text != lmkit.rescore("lat", "c").text
    train("kn3", random_sentences(0))
    assert lmkit.mix(["model", "kn3"], "kn3.txt", "mixed").weights[1] > 0.9


def test_the_example_format_is_written_and_read(added, monkeypatch):
    scored = import_module("scored")
    own = {"scored": Format(scored.parts, scored.write, "nbest.scored", scaled=False)} | FORMATS
    for module in ("hyps.formats", "hyps.conversion"):
        monkeypatch.setattr(import_module(f"lmkit.{module}"), "FORMATS", own)
    lmkit.convert("lat", "lists.scored", "scored", nbest=3)
    lmkit.convert("lists.scored", "text", "text")
    lmkit.convert("lat", "best", "text")
    assert Path("text").read_text() == Path("best").read_text()
