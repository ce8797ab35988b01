import time
from pathlib import Path

import pytest
from helpers import write
from recipes.toy_recipes import run

from lmkit.text.corpora import download
from lmkit.text.corpora.download import DownloadError, fetch, git_hash

CONTENT = b"some words\n" * 50


def get(url):
    return fetch(url, Path("kept/file"), CONTENT.__eq__)


def test_the_hash_is_gits():
    assert run("git", "hash-object", write("f", CONTENT)).stdout.strip() == git_hash(CONTENT)


def test_a_file_is_fetched_once_and_again_if_it_was_damaged(server):
    server.files["f"] = CONTENT
    assert get(f"{server.url}/f").read_bytes() == get(f"{server.url}/f").read_bytes() == CONTENT
    assert server.asked == ["f"]
    write("kept/file", "damaged")
    assert get(f"{server.url}/f").read_bytes() == CONTENT


@pytest.mark.parametrize(
    ("name", "message"),
    [("absent", "Not Found"), ("other", "checksum is wrong"), ("cut", "IncompleteRead")],
)
def test_a_bad_download_is_named_and_not_kept(server, name, message):
    server.files |= {"other": b"other words", "cut": CONTENT}
    server.cut.add("cut")
    with pytest.raises(DownloadError, match=message):
        get(f"{server.url}/{name}")
    assert not Path("kept/file").exists()


def test_a_refusing_or_silent_server_costs_little_time(closed_port, monkeypatch):
    bound, url = closed_port
    monkeypatch.setattr(download, "ANSWER_SECONDS", 0.3)
    started = time.monotonic()
    with pytest.raises(DownloadError, match="refused"):
        get(url)
    bound.listen()
    with pytest.raises(DownloadError, match="no answer"):
        get(url)
    assert time.monotonic() - started < 10
