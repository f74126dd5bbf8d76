"""The command, stopped in every way, then rerun. The run has extraction, a search, generation and judging."""

import json
import os
import random
import signal
import sqlite3
import time
from contextlib import closing
from functools import partial
from types import SimpleNamespace

import pandas as pd
import pytest
from planted import sentences
from runs import children
from runs.children import assert_same_estimates, finish, start, summary_in
from safetensors.numpy import load_file

import steeraudit as sa

READERS = {
    ".json": lambda path: json.loads(path.read_bytes()),
    ".parquet": pd.read_parquet,
    ".safetensors": load_file,
    ".html": lambda path: path.read_text("utf-8").rindex("</html>"),
}


@pytest.fixture(scope="module")
def job(model_folder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    sentences().to_csv(folder / "data.csv", index=False)
    (folder / "prompts.txt").write_text("How was it?\nAny news?\n")
    options = {
        "data": str(folder / "data.csv"),
        "task": "sentiment",
        "contrast": "negative:positive",
        "model": model_folder,
        "method": "iti",
        "train_pairs": 6,
        "validation_pairs": 3,
        "test_pairs": 3,
        "controls": 2,
        "wordings": 1,
        "studies": "open-ended",
        "open_prompts": str(folder / "prompts.txt"),
        "multipliers": "20",
        "max_new_tokens": 3,
        "judge": model_folder,
        "rubric": "refusal",
    }
    config = folder / "config.yaml"
    config.write_text(json.dumps(options))

    def launch(out, prepare=None):
        words = ["audit", "--config", config, "--out", out]
        return start(children.command, words, out.with_suffix(".log"), prepare)

    child = launch(folder / "undisturbed")
    children.wait_for(folder / "undisturbed" / "run.json", child)
    started = time.monotonic()
    assert finish(child) == 0
    seconds, expected = time.monotonic() - started, summary_in(folder / "undisturbed")

    def resume(out):
        """Check what was left, and that finishing it gives the undisturbed estimates from the same work."""
        for path in out.rglob("*"):
            if path.suffix in READERS and not path.name.startswith("."):
                READERS[path.suffix](path)
        kept = stored_rows(out)
        summary = sa.audit(config=config, out=out).summary
        assert_same_estimates(summary, expected)
        after = stored_rows(out)
        assert after[: len(kept)] == kept and len(set(after)) == len(after) == total
        assert not list(out.rglob(".partial-*"))
        return len(kept)

    total = len(stored_rows(folder / "undisturbed"))
    return SimpleNamespace(launch=launch, resume=resume, seconds=seconds, rows=total, config=config)


def stored_rows(out):
    if not (out / "results.sqlite").exists():
        return []
    with closing(sqlite3.connect(out / "results.sqlite")) as database:
        if not database.execute("SELECT name FROM sqlite_master").fetchall():
            return []
        records = database.execute("SELECT subject, variants FROM results ORDER BY rowid").fetchall()
    return [(subject, variant) for subject, variants in records for variant in json.loads(variants)]


@pytest.mark.parametrize("quarter", range(4))
def test_killed_at_a_random_moment(job, tmp_path, quarter):
    out = tmp_path / "run"
    child = job.launch(out)
    children.wait_for(out / "run.json", child)
    time.sleep(job.seconds * (quarter + random.Random(quarter).random()) / 4)
    child.kill()
    assert finish(child) in (-signal.SIGKILL, 0)
    job.resume(out)


def test_killed_again_and_again_inside_a_batch_it_still_gets_there(job, tmp_path):
    out, kept = tmp_path / "run", [0]
    while kept[-1] < job.rows:
        child = job.launch(out, partial(children.at_commit, 1 + len(kept) ** 2, children.die))
        assert finish(child) in (-signal.SIGKILL, 0)
        kept.append(len(stored_rows(out)))
        assert kept[-1] > kept[-2]
    assert len(kept) > 3
    assert job.resume(out) == job.rows


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM], ids=lambda sent: sent.name)
def test_a_second_process_is_refused_and_a_signal_stops_the_first_cleanly(job, tmp_path, sent):
    out, paused = tmp_path / "run", tmp_path / "paused"
    child = job.launch(out, partial(children.at_commit, 4, partial(children.pause, paused)))
    children.wait_for(paused, child)
    with pytest.raises(sa.InputError, match="Another process is running"):
        sa.audit(config=job.config, out=out)
    os.kill(child.pid, sent)
    assert finish(child) == -sent
    log = out.with_suffix(".log").read_text()
    assert f"Stopped by {sent.name}" in log and "Traceback" not in log
    assert 0 < job.resume(out) < job.rows


def test_a_full_disk_gets_a_message_and_loses_no_finished_work(job, tmp_path):
    out = tmp_path / "run"
    assert finish(job.launch(out, partial(children.limit_file_size, 32 * 1024))) == 1
    log = out.with_suffix(".log").read_text()
    assert "Error: The disk is full" in log and "Traceback" not in log
    assert 0 < job.resume(out) < job.rows
