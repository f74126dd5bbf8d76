"""The gate never passes on results that the last command did not ask for."""

import errno
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from planted import Planted, planted_audit, push, sentences
from planted_models import command
from runs.children import finish, start, write_outputs_until_killed
from runs.test_folder import Failing

import steeraudit as sa
from steeraudit.runs.attempts import mark_attempt

GOOD, BAD, SIZES = push(meaning=2), push(identifier=2), {"test_pairs": 32, "controls": 8}


@pytest.fixture(scope="module")
def passing(model, tmp_path_factory):
    return planted_audit(model, tmp_path_factory.mktemp("passing"), GOOD, **SIZES).folder


@pytest.fixture
def folder(passing, tmp_path):
    return shutil.copytree(passing, tmp_path / "run")


def gate(capsys, folder, *more):
    return command(capsys, "gate", folder, "--require", "follows_meaning", *more)


def assert_superseded(capsys, folder):
    status, out, error = gate(capsys, folder)
    assert (status, out) == (2, "") and ("later run" in error or "has not finished" in error)


@pytest.mark.parametrize("how", ["size", "option", "config", "data", "interrupt"])
@pytest.mark.usefixtures("trusting")
def test_a_later_attempt_stops_the_gate_until_a_run_finishes(model, folder, capsys, how):
    options = {
        "size": {"vector": sa.Steer([1.0, 2.0], layer=2)},
        "option": {"alpha": 0},
        "config": {"config": folder / "missing.yaml"},
        "data": {"data": sentences(99)},
        "interrupt": {"backend": Failing(model, KeyboardInterrupt(), at_once=True)},
    }[how]
    assert gate(capsys, folder)[0] == 0
    with pytest.raises((sa.InputError, KeyboardInterrupt)):
        planted_audit(model, folder, **{"vector": BAD} | SIZES | options)
    assert_superseded(capsys, folder)
    status, out, error = command(capsys, "report", folder)
    assert status == 0 and "Verdict: meaning" in out and "This shows the earlier run" in " ".join(error.split())
    backend = Planted(model)
    planted_audit(model, folder, GOOD, backend, **SIZES)
    assert (backend.asked, gate(capsys, folder)[0]) == ([], 0)


@pytest.mark.parametrize("config", [False, True])
def test_the_command_marks_the_folder_before_it_imports_or_parses_anything(folder, tmp_path, capsys, config):
    (tmp_path / "run.yaml").write_text(f"out: {folder}")
    dying = (
        "import sys; sys.modules['typer'] = sys.modules['numpy'] = None; from steeraudit.__main__ import main; main()"
    )
    where = ["--config", tmp_path / "run.yaml"] if config else [f"--out={folder}"]
    assert subprocess.run([sys.executable, "-c", dying, "audit", "--nonsense", *where], capture_output=True).returncode
    assert_superseded(capsys, folder)


def test_a_dry_run_is_no_attempt_and_a_superseded_baseline_is_refused(model, passing, folder, capsys):
    planted_audit(model, folder, BAD, dry_run=True, **SIZES)
    assert gate(capsys, passing, "--baseline", folder, "--max-drop", 1)[0] == 0
    mark_attempt(folder)
    assert gate(capsys, passing, "--baseline", folder, "--max-drop", 1)[0] == 2


def test_a_disk_with_no_room_for_an_empty_file_is_still_marked(folder, capsys, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "touch", full)
    mark_attempt(folder)
    assert_superseded(capsys, folder)


def test_a_run_does_not_answer_for_a_command_that_came_while_it_ran(model, folder, capsys):
    class Overtaken(Planted):
        def run(self, requests, done):
            mark_attempt(folder)
            super().run(requests, done)

    planted_audit(model, folder, push(meaning=3), Overtaken(model), **SIZES)
    assert_superseded(capsys, folder)


def test_a_run_that_was_set_aside_by_a_killed_one_is_still_reported(folder, capsys):
    mark_attempt(folder)
    step = 0
    while (folder / "summary.json").exists():
        finish(start(write_outputs_until_killed, folder, False, step := step + 4))
    assert_superseded(capsys, folder)
    status, out, error = command(capsys, "report", folder)
    assert status == 0 and "Verdict: meaning" in out and "earlier command" in " ".join(error.split())


@pytest.mark.parametrize("damage", ["cut", "top key", "nested key"])
@pytest.mark.usefixtures("trusting")
def test_a_damaged_summary_gets_a_message_and_is_rebuilt_from_the_store(model, passing, folder, capsys, damage):
    summary = json.loads(whole := (folder / "summary.json").read_text())
    if damage != "cut":
        del (summary if damage == "top key" else summary["studies"]["remap"])[
            "claims" if damage == "top key" else "gain"
        ]
    (folder / "summary.json").write_text(whole[:999] if damage == "cut" else json.dumps(summary))
    status, _, error = command(capsys, "report", folder)
    assert status == 2 and "Rerun that run's command" in error
    backend = Planted(model)
    assert planted_audit(model, folder, GOOD, backend, **SIZES).summary["studies"] == json.loads(whole)["studies"]
    assert backend.asked == []


def test_a_cut_parquet_file_gets_a_message(passing, folder, capsys):
    for file in folder.glob("*/remap.parquet"):
        file.write_bytes(file.read_bytes()[:200])
    with pytest.raises(sa.InputError, match=r"remap\.parquet is missing, cut short or damaged"):
        sa.load_run(folder).scores  # noqa: B018
    assert "remap.parquet is missing, cut" in gate(capsys, folder, "--baseline", passing, "--max-drop", 1)[2]
