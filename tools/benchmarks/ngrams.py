"""Kneser-Ney training against KenLM: ngrams.py [TEXT], by default the 13.8M-word novels."""

import sys
from pathlib import Path

from timing import librispeech, print_table, race, scratch

from lmkit.files import read_bytes

LMPLZ = "lmplz -o 5 -S 4G -T . <text >out.arpa"
TRAIN = "lmkit train kn5 --train text --out out.lm"


def main() -> None:
    source = Path(sys.argv[1]).resolve() if sys.argv[1:] else librispeech() / "novels.txt.xz"
    with scratch():
        Path("text").write_bytes(read_bytes(source))
        binary, model, arpa, exported = race(
            f"{LMPLZ}; build_binary out.arpa out.bin",
            TRAIN,
            LMPLZ,
            f"{TRAIN}; lmkit export out.lm out.arpa",
            clean="rm -rf out.*",
        )
    rows = {"5-gram, text to model": [binary, model], "5-gram, text to ARPA": [arpa, exported]}
    print_table("KenLM", rows)


if __name__ == "__main__":
    main()
