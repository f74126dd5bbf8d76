"""A command replaces or deletes only what steeraudit wrote, and never its own input."""

from pathlib import Path

import pytest
from planted_models import command
from planted_runs import DATA, FREE_TEXT, run
from runs.children import visible_files
from runs.test_folder import Failing

import steeraudit as sa

pytestmark = pytest.mark.usefixtures("project")
VECTOR = DATA | {"vector": "dosed.safetensors"}
USERS_OWN = ("vectors/mine.safetensors", "figures/plot.png", "tables/notes.csv", "scores/mine.parquet", "compare.csv")


@pytest.mark.parametrize("how", ["rerun", "no summary", "interrupt"])
def test_the_users_files_in_a_run_folder_stay(model, how):
    run(model, **VECTOR)
    for name in USERS_OWN:
        Path("run", name).parent.mkdir(exist_ok=True)
        Path("run", name).write_text(name)
    if how == "no summary":
        Path("run/summary.json").unlink()
    if how == "interrupt":
        with pytest.raises(KeyboardInterrupt):
            run(model, backend=Failing(model, KeyboardInterrupt(), at_once=True), **VECTOR, alpha=3)
    else:
        assert len(run(model, **VECTOR, alpha=3).scores)
    assert [Path("run", name).read_text() for name in USERS_OWN] == list(USERS_OWN)


def test_a_file_in_the_way_of_an_output_is_not_replaced(model):
    run(model, **VECTOR)
    Path("run/vectors").mkdir()
    Path("run/vectors/tested.safetensors").write_bytes(mine := Path("direction.safetensors").read_bytes())
    with pytest.raises(sa.InputError, match="is in the way"):
        run(model, **VECTOR, **FREE_TEXT)
    assert Path("run/vectors/tested.safetensors").read_bytes() == mine


@pytest.mark.parametrize("loaded", [False, True])
def test_a_runs_own_vector_is_not_moved_away(model, loaded):
    run(model, **DATA, train_pairs=3)
    before, path = visible_files(Path("run")), "run/vectors/caa-negative-positive.safetensors"
    with pytest.raises(sa.InputError, match="is an input, and also an output"):
        run(model, **DATA, vector=sa.load_vector(path) if loaded else path)
    assert visible_files(Path("run")) == before


def test_a_comparison_is_not_written_into_one_of_its_runs(model, capsys):
    for name, alpha in (("a", 1), ("b", 2)):
        run(model, out=name, **VECTOR, alpha=alpha)
    status, _, error = command(capsys, "compare", "a", "b", "--out", "a")
    assert status == 2 and "also one of the runs" in error
    assert sa.gate("a", "moves_score")
    assert "typo does not exist" in command(capsys, "compare", "a", "typo", "--out", "table")[2]
    with pytest.raises(sa.InputError, match="Only an audit has scores"):
        sa.compare(["a", "b"], out="table").scores  # noqa: B018


@pytest.mark.parametrize("name", ["paper.tex", "notes.md", "index.html", "data.json", "plot.svg"])
def test_a_report_replaces_only_an_earlier_report_that_is_unedited(model, capsys, monkeypatch, name):
    monkeypatch.setattr("steeraudit.report.figures.save", lambda _, paths: [path.write_text("x") for path in paths])
    run(model, **VECTOR)
    assert [command(capsys, "report", "run", "--out", name)[0] for _ in range(2)] == [0, 0]
    for mine in (Path(name).read_text().replace("e", "E", 1), "We used steeraudit.", "{}"):
        Path(name).write_text(mine)
        status, _, error = command(capsys, "report", "run", "--out", name)
        assert status == 2 and "not a report as steeraudit wrote it" in error and Path(name).read_text() == mine


def test_rating_sheets_replace_only_blank_sheets_and_our_instructions(model, capsys):
    run(model, vector="dosed.safetensors", **FREE_TEXT)
    export = ("ratings", "export", "run", "--rubric", "refusal", "--format", "csv", "--out", "sheets")
    assert [command(capsys, *export)[0] for _ in range(2)] == [0, 0]
    for path, edit in (("instructions.txt", ("Work alone", "Ask Sam")), ("rater-1.csv", ('"",""', '"7",""'))):
        original = Path("sheets", path).read_bytes()
        Path("sheets", path).write_bytes(mine := original.replace(*map(str.encode, edit), 1))
        assert command(capsys, *export)[0] == 2 and Path("sheets", path).read_bytes() == mine
        Path("sheets", path).write_bytes(original)
