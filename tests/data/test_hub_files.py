"""hf:// files, from a stand-in for the Hub on this machine."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from huggingface_hub import constants

from steeraudit import InputError
from steeraudit.data import DEMO_DATA, load_dataset


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        found = self.path in (f"/datasets/me/set/resolve/{at}/data/demo.csv" for at in ("main", "v2", "a" * 40))
        self.send_response(200 if found else 404)
        self.send_header("X-Repo-Commit", "a" * 40)
        self.send_header("ETag", '"demo"')
        self.send_header("Content-Length", str(DEMO_DATA.stat().st_size if found else 0))
        if not found:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.end_headers()
        return found

    def do_GET(self):
        if self.do_HEAD():
            self.wfile.write(DEMO_DATA.read_bytes())

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def hub(monkeypatch, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setattr(constants, "ENDPOINT", address)
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        yield
        server.shutdown()


@pytest.mark.parametrize("name", ["hf://datasets/me/set/data/demo.csv", Path("hf://datasets/me/set@v2/data/demo.csv")])
def test_a_hub_file_reads_like_the_local_one(name):
    assert load_dataset(name, task="sentiment").digest == load_dataset(DEMO_DATA, task="sentiment").digest


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("hf://datasets/me/set/absent.csv", "the download failed .*404"),
        ("hf://datasets/me/set", "must name one file"),
        ("http://127.0.0.1/a.csv", "Download the file"),
    ],
)
def test_a_bad_address_names_the_fix(name, message):
    with pytest.raises(InputError, match=message):
        load_dataset(name, task="sentiment")
