import errno
import json
import shutil
import signal
from itertools import count
from pathlib import Path

import pytest
from planted import Planted, planted_audit, push, sentences
from runs.children import finish, start, visible_files, write_outputs, write_outputs_until_killed

import steeraudit as sa
from steeraudit.runs.records import write_json

SMALL = {"test_pairs": 4, "controls": 2}
VECTOR = push(meaning=1)


class Failing(Planted):
    """Fails on reaching the test pairs, or at once."""

    def __init__(self, model, error, at_once=False):
        super().__init__(model)
        self.error, self.at_once = error, at_once

    def run(self, requests, done):
        if self.at_once or any(len(request.variants) > 1 for request in requests):
            raise self.error
        super().run(requests, done)


@pytest.fixture(scope="module")
def original(model, tmp_path_factory):
    return planted_audit(model, tmp_path_factory.mktemp("original"), VECTOR, **SMALL).folder


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "run")


def rerun(model, folder, vector=VECTOR, **options):
    """The summary, and every prompt and steer that the model was asked for."""
    backend = Planted(model)
    summary = planted_audit(model, folder, vector, backend, **SMALL | options).summary
    asked = [(request.prompt.text, variant) for request in backend.asked for variant in request.variants]
    return summary, {(text, getattr(variant, "digest", variant)) for text, variant in asked}


@pytest.mark.usefixtures("trusting")
def test_the_same_command_computes_nothing_and_archives_nothing(model, original, folder):
    summary, asked = rerun(model, folder)
    assert asked == set()
    assert summary["studies"] == sa.load_run(original).summary["studies"]
    assert visible_files(folder).keys() == visible_files(original).keys()


@pytest.mark.usefixtures("trusting")
def test_more_pairs_and_another_dose_compute_only_what_is_new_and_keep_the_earlier_run(model, tmp_path):
    _, first = rerun(model, tmp_path)
    before = visible_files(tmp_path)
    _, more = rerun(model, tmp_path, test_pairs=6)
    assert not more & first
    assert len({text.split("Case ")[1].split()[0] for text, _ in more}) == 2  # the two new pairs
    _, dosed = rerun(model, tmp_path, test_pairs=6, alpha=2)
    assert dosed and not {steer for _, steer in dosed} & {steer for _, steer in first}
    assert visible_files(tmp_path / "earlier" / "1") == before
    assert sa.load_run(tmp_path / "earlier" / "2").summary["settings"]["test_pairs"] == 6


def test_a_summary_has_only_its_commands_studies_and_a_run_that_loses_one_is_archived(model, folder):
    summary, asked = rerun(model, folder, studies="factorial", encodings="balanced")
    assert asked and not (folder / "earlier").exists()
    assert "factorial" not in rerun(model, folder)[0]["studies"]
    assert sa.load_run(folder / "earlier" / "1").summary["studies"] == summary["studies"]
    assert rerun(model, folder, studies="factorial", encodings="balanced")[0]["studies"] == summary["studies"]


@pytest.mark.parametrize("part", ["model", "data", "seed"])
def test_another_model_data_or_seed_is_refused_and_changes_nothing(model, original, folder, part):
    other = Planted(model)
    other.fingerprint = "retrained"
    options = {"model": {"backend": other}, "data": {"data": sentences(99)}, "seed": {"seed": 1}}[part]
    with pytest.raises(sa.InputError, match=f"another {part}: " + ("0, not 1" if part == "seed" else "")):
        planted_audit(model, folder, VECTOR, **SMALL, **options)
    assert visible_files(folder) == visible_files(original)


@pytest.mark.parametrize("error", [sa.InputError("NaN"), KeyboardInterrupt()], ids=repr)
def test_a_failed_run_leaves_the_finished_one_as_it_was(model, original, folder, error):
    with pytest.raises(type(error)):
        planted_audit(model, folder, push(meaning=9), Failing(model, error), **SMALL)
    assert visible_files(folder) == visible_files(original)
    assert not (folder / "earlier").exists()


def test_a_run_that_fails_before_any_result_leaves_no_trace(model, tmp_path):
    for out in (tmp_path / "new" / "run", tmp_path):
        with pytest.raises(sa.InputError, match="memory"):
            planted_audit(model, out, VECTOR, Failing(model, sa.InputError("memory"), at_once=True), **SMALL)
        assert list(tmp_path.iterdir()) == []


def test_only_results_bind_a_folder_to_their_seed(model, tmp_path):
    write_json(tmp_path / "run.json", {"format": 1, "seed": {"key": 7, "name": "7"}})  # killed while loading
    with pytest.raises(RuntimeError):
        planted_audit(model, tmp_path, VECTOR, Failing(model, RuntimeError()), **SMALL)
    with pytest.raises(sa.InputError, match="has not finished"):
        sa.load_run(tmp_path)
    with pytest.raises(sa.InputError, match="another seed: 0, not 7"):
        rerun(model, tmp_path, seed=7)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("run.json", '{"format": 4}', "format 4.*Upgrade"),
        ("summary.json", '{"format": 4}', "format 4.*Upgrade"),
        ("run.json", '{"run": "another tool"}', "not written by steeraudit"),
        ("run.json", None, "not a steeraudit run"),
        ("results.sqlite", "not a database" * 99, "results.sqlite is damaged"),
    ],
)
def test_a_newer_foreign_or_damaged_folder_is_explained_and_left_alone(model, folder, name, content, message):
    if content is None:
        (folder / name).unlink()
    else:
        (folder / name).write_text(content)
    before = visible_files(folder)
    with pytest.raises(sa.InputError, match=message):
        rerun(model, folder)
    assert visible_files(folder) == before


def test_a_full_disk_is_named_even_where_a_writer_blames_the_path(model, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", full)  # which writes vectors
    with pytest.raises(OSError, match="The disk is full"):
        sa.audit(sentences(), task="sentiment", model=model, out=tmp_path, train_pairs=2, **SMALL)


@pytest.mark.parametrize("fail", [False, True], ids=["replacing", "undoing"])
def test_a_kill_between_any_two_file_operations_mixes_and_loses_nothing(tmp_path, fail):
    write_outputs(tmp_path / "old", "old")
    old = visible_files(tmp_path / "old")
    for step in count():
        path = shutil.copytree(tmp_path / "old", tmp_path / str(step))
        status = finish(start(write_outputs_until_killed, path, fail, step))
        if (path / "summary.json").exists():
            files = ("summary.json", "run.json", "scores/part.json")
            assert len({json.loads((path / name).read_text())["design"] for name in files}) == 1
        write_outputs(path, "new")
        assert [entry.name for entry in (path / "earlier").iterdir()] == ["1"]
        assert visible_files(path / "earlier" / "1") == old
        assert not list(path.rglob(".partial-*"))
        if status != -signal.SIGKILL:
            break
    assert status == 0 and step > 10
