import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from purrceptron import download as module
from purrceptron.cli import main
from purrceptron.download import download
from purrceptron.errors import DataError, FileError

CONTENT = bytes(range(256)) * 10_000
SHA256 = hashlib.sha256(CONTENT).hexdigest()


class Archives(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        self.send_response(404 if self.path == "/missing" else 200)
        self.send_header("Content-Length", str(len(CONTENT)))
        self.end_headers()
        self.wfile.write(
            {"/whole": CONTENT, "/cut": CONTENT[:999], "/other": CONTENT[::-1]}.get(self.path, b"")
        )

    def log_message(self, *_):
        """Keeps the tests' output clean."""


@pytest.fixture(autouse=True)
def server(monkeypatch, tmp_path):
    """It stands in for Microsoft's too, so no test can reach that."""
    with HTTPServer(("127.0.0.1", 0), Archives) as server:
        server.url, server.requests = f"http://127.0.0.1:{server.server_port}", 0
        monkeypatch.setattr(module, "DOGS_VS_CATS_URL", f"{server.url}/whole")
        monkeypatch.setattr(module, "DOGS_VS_CATS_SHA256", SHA256)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.chdir(tmp_path)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_the_command_fetches_once(server, tmp_path, capsys):
    for _ in range(2):
        with pytest.raises(SystemExit, match="0"):
            main(["download"])
        assert capsys.readouterr().out == "dogs-vs-cats.zip\n"
    assert (tmp_path / "dogs-vs-cats.zip").read_bytes() == CONTENT
    assert server.requests == 1


def test_the_default_archive_must_have_its_checksum(server, monkeypatch):
    monkeypatch.setattr(module, "DOGS_VS_CATS_URL", f"{server.url}/other")
    with pytest.raises(DataError, match=f"not {SHA256}"):
        download()


def test_another_url_without_a_checksum_says_so(server, caplog):
    assert download("other.zip", f"{server.url}/other").read_bytes() == CONTENT[::-1]
    assert hashlib.sha256(CONTENT[::-1]).hexdigest() in caplog.text


@pytest.mark.parametrize(
    ("name", "sha256"), [("cut", None), ("cut", SHA256), ("missing", None), ("other", SHA256)]
)
def test_a_failed_transfer_leaves_nothing(server, tmp_path, name, sha256):
    with pytest.raises(DataError, match="nothing was saved"):
        download("data.zip", f"{server.url}/{name}", sha256)
    assert list(tmp_path.iterdir()) == []


def test_mistakes_are_found_before_any_request(server, tmp_path):
    (tmp_path / "mine.zip").write_text("mine")
    with pytest.raises(FileError, match="exists"):
        download("mine.zip")
    with pytest.raises(FileError, match="Cannot write"):
        download("nowhere/data.zip")
    with pytest.raises(DataError, match="Cannot download"):
        download("data.zip", "no address")
    assert ((tmp_path / "mine.zip").read_text(), server.requests) == ("mine", 0)
