import csv
import json
import re
from html.parser import HTMLParser
from pathlib import Path

import pytest
from helpers import write

import lmkit

SYSTEM = "=a_b&c"
SAID = {"u1": "我 聽日 去", "u2": "a <script>x</script> c", "u3": "d e"}
HEARD = {"u1": ["我 今日 去", SAID["u1"]], "u2": [SAID["u2"], "a <img> c"], "u3": ["d", "d e"]}


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], {}
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        if self.tags and data.strip():
            self.texts.setdefault(self.tags[-1][0], []).append(data)


@pytest.fixture(autouse=True)
def experiment(in_scratch_directory):
    write("ref", "".join(f"{utt} {words}\n" for utt, words in SAID.items()))
    rows = (
        f"{u}\t{text}\t{-i}\t{3 * i}\n" for u, own in HEARD.items() for i, text in enumerate(own)
    )
    write("lists.tsv", "utt\ttext\tacoustic\tother\n" + "".join(rows) + "u3\tx y z\t-20\t9\n")
    write("first.yaml", "weights: {acoustic: 1, other: 0}")
    lmkit.rescore("lists.tsv", "exp/first_pass/decode_eval", weights="first.yaml")
    lmkit.rescore("lists.tsv", f"exp/{SYSTEM}/decode_eval", tune="lists.tsv", tune_ref="ref")
    for out in Path("exp").glob("*/decode_eval"):
        write(out / "wer", str(lmkit.wer("ref", out, alignments=out / "alignments.json")))
    write(f"exp/{SYSTEM}/curve.jsonl", '{"epoch": 1, "seconds": 2, "dev_ppl": 99}\n')
    lmkit.report("exp")


def test_the_page_stands_alone_and_shows_transcripts_as_text():
    page = Page("exp/RESULTS.html")
    images = [attributes["src"] for tag, attributes in page.tags if tag == "img"]
    assert len(images) == 2
    assert all(image.startswith("data:image/svg+xml") for image in images)
    assert not {"script", "link", "a"} & {tag for tag, _ in page.tags}
    assert {"聽日", "e", "<script>x</script>"} <= set(page.texts["del"])
    assert {"今日", "<img>"} <= set(page.texts["ins"])
    assert page.texts["b"][:2] == [SYSTEM, ": 2 utterances better than the first pass, 1 worse"]


def test_the_curve_of_lm_scales_has_the_wers_that_those_scales_give():
    weights = lmkit.rescore("lists.tsv", "out", tune="lists.tsv", tune_ref="ref").weights
    curve = json.loads(Path("out/lm_scales.json").read_text())
    assert len(curve) == 9
    for scale, rate in curve[::4]:
        write("w.yaml", json.dumps({"weights": weights | {"acoustic": 1 / scale}}))
        found = lmkit.rescore("lists.tsv", "again", weights="w.yaml").text
        assert lmkit.wer("ref", found).wer == pytest.approx(rate, abs=1e-3)


def test_exports_keep_names_as_text_and_figures_as_numbers():
    _, system = csv.DictReader(Path("exp/RESULTS.csv").read_text().splitlines())
    assert system["Model"] == f"'{SYSTEM}"
    rate, low, high = (float(cell) for heading, cell in system.items() if "WER" in heading)
    assert low <= rate == 12.5 <= high
    rows = [line for line in Path("exp/RESULTS.tex").read_text().splitlines() if " & " in line]
    assert rows[2].startswith(r"=a\_b\&c & 12.50 (")
    assert len({len(re.findall(r"(?<!\\)&", row)) for row in rows}) == 1
