"""How long small jobs take as whole processes."""

from pathlib import Path

from timing import race, scratch

COMMANDS = (
    "lmkit --help",
    "lmkit wer text text",
    "lmkit train kn3 --train text --ids --out out",
    "lmkit ppl lm text --ids",
)


def main() -> None:
    with scratch():
        Path("text").write_text("".join(f"u{i} a small file {i}\n" for i in range(100)))
        race("lmkit train kn3 --train text --ids --out lm", repeats=1)
        for command, result in zip(COMMANDS, race(*COMMANDS, clean="rm -rf out", repeats=9)):
            print(f"{result.seconds:.2f} s  {command}")


if __name__ == "__main__":
    main()
