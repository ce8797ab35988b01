import json
import logging
from pathlib import Path

import pytest
from helpers import write

import lmkit
from lmkit.records import OutputDir


@pytest.fixture(autouse=True)
def text(in_scratch_directory):
    write("text", "a b c\nb c\n")


def test_only_changed_settings_or_text_train_again(caplog):
    def skipped(**options):
        caplog.clear()
        with caplog.at_level(logging.INFO):
            lmkit.train("kn3", "text", "lm", **options)
        return "up to date" in caplog.text

    assert [skipped(), skipped(), skipped(overrides={"order": 2})] == [False, True, False]
    write("text", "a b\n")
    assert not skipped(overrides={"order": 2})
    Path("lm/logp.npy").unlink()
    assert not skipped(overrides={"order": 2})


def test_a_config_builds_on_its_base_and_has_a_quick_size():
    write("mine.yaml", "\ufeffbase: kn5\r\nquick:\r\n\torder: 2\r\n")
    assert lmkit.train("mine.yaml", "text", "lm").order == 5
    assert lmkit.train("mine.yaml", "text", "lm", size="quick").order == 2


@pytest.mark.parametrize(
    ("conf", "overrides", "message"),
    [
        ("kn3", {"ordr": 2}, "Did you mean 'order'"),
        ("kn3", {"order": 0}, ">= 1"),
        ("kn3", {"cutoffs": [0, 2, 1]}, "never fall"),
        ("kn3", {"vocab": "absent"}, "absent"),
        ("kn", {}, "Did you mean 'kn"),
        ("text", {}, "key: value"),
    ],
)
def test_bad_settings_are_named(conf, overrides, message):
    with pytest.raises(lmkit.InputError, match=message):
        lmkit.train(conf, "text", "lm", overrides=overrides)
    assert not Path("lm").exists()


def test_a_damaged_model_is_refused():
    lmkit.train("kn3", "text", "lm")
    write("lm/word.npy", Path("lm/word.npy").read_bytes()[:-8])
    with pytest.raises(lmkit.InputError, match="damaged"):
        lmkit.load("lm")


def test_other_peoples_files_are_never_replaced():
    write("lm/notes", "mine")
    lmkit.train("kn3", "text", "lm")
    lmkit.train("kn4", "text", "lm")
    assert Path("lm/notes").read_text() == "mine"
    write("other/vocab.txt", "mine")
    with pytest.raises(lmkit.InputError, match="did not write it"):
        lmkit.train("kn3", "text", "other")
    assert [path.read_text() for path in Path("other").iterdir()] == ["mine"]


def test_a_result_never_replaces_an_input_or_another_kind_of_result():
    lmkit.train("kn3", "text", "lm")
    write("lat", "u \n0 1 a\n1\n\n")
    with pytest.raises(lmkit.InputError, match="holds a model"):
        lmkit.rescore("lat", "lm")
    with pytest.raises(lmkit.InputError, match="holds an input"):
        lmkit.prune("lm", "lm", size=7)
    lmkit.rescore("lat", "out", write_hyps=True)
    with pytest.raises(lmkit.InputError, match="holds an input"):
        lmkit.rescore("out/lat.txt", "out")


def test_scores_line_up_with_the_lines_of_a_file():
    model = lmkit.train("kn3", "text", "lm")
    expected = lmkit.score(model, ["", "a", "", "b c"])
    assert list(lmkit.score(model, write("test", "\na\n\nb c\n\n"))) == list(expected)


def test_a_failed_write_leaves_the_old_result_whole():
    lmkit.train("kn3", "text", "lm")
    before = {path: path.read_bytes() for path in Path("lm").iterdir()}
    with pytest.raises(KeyboardInterrupt), OutputDir("lm", "a model", {}).writing() as directory:
        write(directory / "vocab.txt", "half")
        raise KeyboardInterrupt
    assert {path: path.read_bytes() for path in Path("lm").iterdir()} == before


def test_another_family_is_never_up_to_date_but_a_record_without_newer_keys_is(caplog):
    lmkit.train("rnn_adam", "text", "lm", overrides={"network.hidden": 2, "schedule.epochs": 1})
    assert lmkit.train("kn3", "text", "lm").order == 3
    record = json.loads(Path("lm/lmkit.json").read_text())
    del record["source"]["config"]["subwords"]
    write("lm/lmkit.json", json.dumps(record))
    with caplog.at_level(logging.INFO):
        lmkit.train("kn3", "text", "lm")
    assert "up to date" in caplog.text
