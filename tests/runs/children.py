"""Commands in processes that tests can kill, forked from one that has already imported torch."""

import json
import multiprocessing
import os
import resource
import signal
import sys
import time
from contextlib import suppress
from itertools import count

import pytest
from blank_figures import no_drawing
from planted_reader import read_by, relevance_by

from steeraudit.runs.folder import open_folder
from steeraudit.runs.records import SUMMARY_KEYS, write_json
from steeraudit.runs.store import Store

CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(
    [
        "pytest",
        "steeraudit.cli",
        "steeraudit.workflows.audit",
        "steeraudit.backends.backend",
        "transformers.models.auto.modeling_auto",
        "transformers.models.auto.tokenization_auto",
        "transformers.models.llama.modeling_llama",
        "steeraudit.report.terminal",
        "matplotlib.figure",
        "matplotlib.backends.backend_svg",
    ]
)
PATIENCE = 300  # seconds; only a broken test waits this long


def start(target, *arguments):
    child = CONTEXT.Process(target=target, args=arguments, daemon=True)
    child.start()
    return child


def finish(child):
    child.join(PATIENCE)
    child.kill()
    return child.exitcode


def command(words, log, prepare=None):
    """Run `steeraudit WORDS` with its output in `log`, after `prepare()`."""
    import torch

    from steeraudit.__main__ import main

    torch.set_num_threads(1)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a test run in the background ignores it
    with log.open("w") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    if prepare:
        prepare()
    sys.argv = ["steeraudit", *map(str, words)]
    with no_drawing(), read_by(), relevance_by():
        main()


def at_commit(number, action):
    """Call `action` just before the store's commit of that number, with a batch written and not yet safe."""
    commit, commits = Store.commit, count(1)

    def counted(store):
        if store._database.in_transaction and next(commits) == number:
            action()
        commit(store)

    Store.commit = counted


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def write_outputs(path, design, fail=False):
    with open_folder(path) as folder:
        folder.begin(design)
        write_json(folder.output("scores/part.json"), {"design": design})
        if fail:
            raise RuntimeError
        summary = {key: {} for key in SUMMARY_KEYS} | {"format": 3, "design": design, "studies": {design: {}}}
        write_json(path / "summary.json", summary)


def write_outputs_until_killed(path, fail, step):
    steps = count()

    def hook(event, _):
        if event in ("os.rename", "os.link", "os.remove", "os.rmdir") and next(steps) == step:
            die()

    sys.addaudithook(hook)
    with suppress(RuntimeError):
        write_outputs(path, "new", fail)
    os._exit(0)


def limit_file_size(size):
    """Writes beyond it fail, as they do on a full disk."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def serve_cluster(marker):
    from steeraudit.backends.ray.cluster import local_ray

    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with local_ray(cpus=1, gpus=0) as address:
        write_json(marker, {"address": address})
        time.sleep(PATIENCE)


def pause(marker):
    marker.touch()
    time.sleep(PATIENCE)


def wait_for(marker, child):
    deadline = time.monotonic() + PATIENCE
    while not marker.exists():
        assert child.is_alive() and time.monotonic() < deadline
        time.sleep(0.01)


def leaves(tree, path=()):
    if not isinstance(tree, dict | list):
        return {path: tree}
    branches = tree.items() if isinstance(tree, dict) else enumerate(tree)
    return {at: leaf for key, branch in branches for at, leaf in leaves(branch, (*path, key)).items()}


def assert_same_estimates(summary, expected):
    """Batches of other sizes round differently, in about the seventh digit of a score."""
    found, wanted = (leaves(each["studies"]) for each in (summary, expected))
    near = {at: pytest.approx(leaf, abs=1e-4, rel=1e-3) for at, leaf in wanted.items() if isinstance(leaf, float)}
    assert found == wanted | near
    assert (summary["verdict"], summary["claims"]) == (expected["verdict"], expected["claims"])


def summary_in(folder):
    return json.loads((folder / "summary.json").read_text("utf-8"))


def visible_files(folder):
    """Everything but the store and the marks of attempts, by content."""
    files = (path for path in folder.rglob("*") if path.is_file())
    hidden = ("results.sqlite", ".lock", "unfinished-")
    return {str(path.relative_to(folder)): path.read_bytes() for path in files if not path.name.startswith(hidden)}
