"""Ray, for real and on loopback only."""

import importlib.util
import json
import os
import signal
import socket
import sys
import threading
import time
from contextlib import contextmanager
from ipaddress import ip_address
from unittest import mock

import pytest
from planted import sentences
from runs.children import assert_same_estimates, finish, serve_cluster, start, wait_for

import steeraudit as sa
from steeraudit.backends.backend import open_backend
from steeraudit.backends.ray.backend import _start_workers
from steeraudit.core.settings import Settings
from steeraudit.engine.requests import Generate, Prompt, Score

# Before Ray is imported: its own token, so that Ray writes none into the home folder.
os.environ.setdefault("RAY_AUTH_TOKEN", "steeraudit-tests")
ray = pytest.importorskip("ray")

import psutil  # noqa: E402

from steeraudit.backends.ray import backend as ray_backend  # noqa: E402
from steeraudit.backends.ray.cluster import Placement, local_ray, place_locally, place_on_nodes  # noqa: E402
from steeraudit.backends.ray.worker import ModelSource  # noqa: E402

OPTIONS = {"task": "sentiment", "train_pairs": 6, "test_pairs": 6, "wordings": 1, "controls": 3}


def requests_for(texts):
    return [Score(Prompt(text), (" A", " B"), (None,)) for text in texts]


def addresses_in_use(processes):
    ends = [end for process in processes for own in process.net_connections() for end in (own.laddr, own.raddr)]
    addresses = {ip_address(end.ip) for end in ends if end and end.port}
    return {getattr(address, "ipv4_mapped", None) or address for address in addresses}


def wait_until_ready(backend):
    for call in list(backend._calls):
        backend._collect(call)


def test_two_workers_one_killed_give_the_estimates_of_one_process(model_folder, tmp_path, monkeypatch, capsys):
    expected = sa.audit(sentences(), model=model_folder, out=tmp_path / "here", **OPTIONS).summary
    run, seen = ray_backend.OnRay.run, {}
    downloading = addresses_in_use([psutil.Process()])  # another test may have left its connection to the Hub open

    def run_and_kill(backend, requests, done):
        wait_until_ready(backend)
        if len(requests) < 100:
            return run(backend, requests, done)

        def pids():
            return ray.get([worker.__ray_call__.remote(lambda _: os.getpid()) for worker in backend.workers])

        ours = psutil.Process().children(recursive=True)
        seen.update(before=pids(), addresses=addresses_in_use([psutil.Process(), *ours]))
        seen["commands"] = " ".join(word for process in ours for word in process.cmdline())
        delivered = []

        def kill_after_first_chunk(finished):
            if not delivered:
                os.kill(seen["before"][0], signal.SIGKILL)
            delivered.extend(finished)
            done(finished)

        os.kill(seen["before"][0], signal.SIGSTOP)  # so that it dies with a chunk unfinished
        run(backend, requests, kill_after_first_chunk)
        assert sorted(delivered) == list(range(len(requests)))
        seen["after"] = pids()
        return None

    monkeypatch.setattr(ray_backend.OnRay, "run", run_and_kill)
    monkeypatch.setattr("steeraudit.backends.backend.load_model", None)  # the driver loads no weights
    handler = signal.getsignal(signal.SIGTERM)
    summary = sa.audit(sentences(), model=model_folder, out=tmp_path / "ray", workers=2, **OPTIONS).summary
    assert_same_estimates(summary, expected)
    assert summary["model"] == expected["model"] and capsys.readouterr().out == ""
    assert [old == new for old, new in zip(seen["before"], seen["after"], strict=True)] == [False, True]
    assert seen["addresses"] and all(address.is_loopback for address in seen["addresses"] - downloading)
    assert "raylet" in seen["commands"] and "dashboard.py" not in seen["commands"]
    assert not ray.is_initialized() and signal.getsignal(signal.SIGTERM) == handler

    monkeypatch.undo()
    resumed = sa.audit(sentences(), model=model_folder, out=tmp_path / "ray", **OPTIONS).summary
    assert resumed["work"]["computed"] == 0 and resumed["studies"] == summary["studies"]


def test_joining_a_cluster_runs_interventions_and_passes_refusals_on(model_folder, tmp_path, monkeypatch):
    @contextmanager
    def doubled(hf):
        with hf.model.layers[1].mlp.register_forward_hook(lambda _, __, output: 2 * output):
            yield

    options = OPTIONS | {"interventions": {"doubled": doubled}, "contrast": "negative:positive"}
    options |= {"train_pairs": None, "controls": None}
    cluster = start(serve_cluster, tmp_path / "cluster.json")
    try:
        expected = sa.audit(sentences(), model=model_folder, out=tmp_path / "here", **options).summary
        wait_for(tmp_path / "cluster.json", cluster)
        address = json.loads((tmp_path / "cluster.json").read_text())["address"]
        assert address.startswith("127.0.0.1:")
        describe = ray_backend.OnRay.describe

        def refused_then_described(backend):
            monkeypatch.setattr(ray_backend.OnRay, "describe", describe)
            with pytest.raises(sa.InputError, match=r"^A prompt needs [\d,]+ tokens"):
                backend.run(requests_for(["7" * 3000]), print)
            with monkeypatch.context() as patch, pytest.raises(sa.InputError, match="different copies"):
                patch.setattr(backend, "fingerprint", "another revision")
                backend.run(requests_for(["7"]), print)
            return describe(backend)

        monkeypatch.setattr(ray_backend.OnRay, "describe", refused_then_described)
        summary = sa.audit(sentences(), model=model_folder, out=tmp_path / "ray", ray=address, **options).summary
        assert_same_estimates(summary, expected)
        assert summary["studies"]["remap"]["gain"]["value"] != 0
        assert cluster.is_alive()
    finally:
        cluster.terminate()
        finish(cluster)


class TestWithoutModels:
    """Workers that only note their prompts start in a moment."""

    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def cluster(cls):
        with local_ray(cpus=2, gpus=0):
            yield

    @pytest.fixture
    def backend(self, monkeypatch, tmp_path):
        class Noting:
            def __init__(self, *_):
                pass

            def start(self, _):
                return None, {"fingerprint": "", "path": "shared"}

            def run(self, _, requests):
                text = requests[0].prompt.text
                with (tmp_path / text).open("a") as tries:
                    tries.write("x")
                if text == "deadly":
                    os._exit(1)
                if text == "stalling" and (tmp_path / text).read_text() == "x":
                    time.sleep(600)
                described = dict.fromkeys(("fallback_reason", "reply_fallback_reason"))
                return {place: request.prompt.text for place, request in enumerate(requests)}, described, 0.1

        monkeypatch.setattr(ray_backend, "ModelWorker", Noting)
        monkeypatch.setattr(ModelSource, "of", str)  # or else the workers would import torch to read it
        with open_backend("any", Settings(workers=2)) as backend:
            wait_until_ready(backend)
            yield backend
        assert ray.is_initialized()  # the caller's session stays open

    def test_a_chunk_that_kills_is_tried_once_more_and_then_reported(self, backend, tmp_path):
        with pytest.raises(ChildProcessError, match="rerun the command to resume"):
            backend.run(requests_for(["deadly"]), print)
        assert (tmp_path / "deadly").read_text() == "xx"

    def test_an_idle_worker_takes_over_from_one_that_never_answers(self, backend, monkeypatch):
        monkeypatch.setattr(ray_backend, "PATIENCE_SECONDS", 0.2)
        for texts in (["stalling", "b"], ["c", "d"]):
            found = {}
            backend.run(requests_for(texts), found.update)
            assert found == dict(enumerate(texts))

    def test_a_worker_without_the_model_folder_gets_its_files_through_ray(self, tmp_path, monkeypatch):
        monkeypatch.setattr("steeraudit.backends.ray.worker.PIECE_BYTES", 1000)
        files = {"weights": os.urandom(2500), "empty": b""}
        for name in ("driver", "worker"):
            (tmp_path / name).mkdir()
        for name, content in files.items():
            (tmp_path / "driver" / name).write_bytes(content)
        source = ModelSource.of(str(tmp_path / "driver"))
        assert source.locate(tmp_path / "worker") == str((tmp_path / "driver").resolve())
        monkeypatch.setattr("pathlib.Path.is_file", lambda _: False)  # in this process only, as on another node
        assert source.locate(tmp_path / "worker") == str(tmp_path / "worker")
        assert {file.name: file.read_bytes() for file in (tmp_path / "worker").iterdir()} == files


def test_chunks_cover_every_request_and_keep_an_items_prompts_together():
    texts = [f"Item {item:03} says so. Options {option}" for item in range(50) for option in range(6)]
    chunks, taken = ray_backend.Chunks(requests_for(texts), workers=2), []
    while chunk := chunks.take():
        taken.append(chunk)
        chunks.took(chunk, seconds=len(chunk) / 10)
    assert [index for chunk in taken for index in chunk] == list(range(300))
    assert len(taken) > 4 and all(chunk.start % 6 == 0 for chunk in taken)


def test_replies_are_shared_out_in_whole_batches():
    chunks = ray_backend.Chunks([Generate(Prompt(f"{n:03}"), (None,), 64) for n in range(400)], workers=4)
    sizes = []
    while chunk := chunks.take():
        chunks.took(chunk, seconds=4)  # as on a GPU, whatever the size
        sizes.append(len(chunk))
    assert sizes == [100] * 4


def test_placement_gives_each_worker_a_gpu_or_a_share_of_the_cores():
    assert place_locally(Settings(workers=2), gpus=4, threads=16) == Placement(2, 1, 1, 8)
    assert place_locally(Settings(workers=3, device="cpu"), gpus=1, threads=2) == Placement(3, 1, 0, 1)
    with pytest.raises(sa.InputError, match="this machine has 1"):
        place_locally(Settings(workers=2), gpus=1, threads=2)
    nodes = [{}, {"CPU": 8, "GPU": 2}, {"CPU": 4, "GPU": 1}]
    assert place_on_nodes(Settings(), nodes) == Placement(3, 1, 1, 1)
    assert place_on_nodes(Settings(device="cpu"), nodes) == Placement(2, 4, 0, 4)
    assert place_on_nodes(Settings(device="cpu", workers=5), nodes) == Placement(5, 2, 0, 2)


def test_a_worker_may_have_several_gpus_of_one_node(monkeypatch):
    assert place_locally(Settings(gpus_per_worker=2), gpus=5, threads=16) == Placement(2, 1, 2, 8)
    with pytest.raises(sa.InputError, match="need 3 × 2 GPUs"):
        place_locally(Settings(workers=3, gpus_per_worker=2), gpus=5, threads=16)
    placement = place_on_nodes(Settings(gpus_per_worker=2), [{"CPU": 8, "GPU": 5}, {"CPU": 4, "GPU": 1}])
    assert placement == Placement(2, 1, 2, 1)
    monkeypatch.setattr(ray, "remote", remote := mock.Mock())
    _start_workers("some/model", Settings(device="cuda", dtype="4bit", revision="v2"), placement)
    assert remote.call_args.kwargs["num_gpus"] == 2
    assert remote()().remote.call_args.args[1] == {"device": "auto", "dtype": "4bit", "revision": "v2"}


def test_what_cannot_run_on_ray_is_refused_before_it_starts(model, model_folder, tmp_path, monkeypatch):
    lock = threading.Lock()
    monkeypatch.setattr(ray, "init", None)

    def refused(message, **options):
        options = {"model": model_folder, "contrast": "negative:positive", "workers": 2} | options
        with pytest.raises(sa.InputError, match=message):
            sa.audit(sentences(), out=tmp_path / "run", **OPTIONS | options)
        assert not (tmp_path / "run").exists()

    refused("already in memory", model=model)
    refused("cannot be sent", interventions={"locked": lambda _: lock}, train_pairs=None, controls=None)
    refused("its own GPU", device="cuda:1")
    refused("HOST:PORT", ray="head-node")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        refused("Cannot join", ray=f"127.0.0.1:{closed.getsockname()[1]}")
    monkeypatch.setitem(sys.modules, "ray", None)
    assert importlib.util.find_spec("ray") is None
    refused(r"steeraudit\[ray\]")
