"""Run folders as release 0.2.0 wrote them. If these fail, users' folders no longer open."""

import json
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from planted_models import command
from runs.children import leaves
from runs.format_2.make import COMMANDS, run
from runs.stores import asked_keys, stored_keys

import steeraudit as sa
from steeraudit.runs.tables import EFFECTS, read_effects

CONCLUDED = {"format", "checksum", "claims", "claim_reasons", "supported", "reason", "finding", "outcome", "why"}
FEW = 8  # stored results that a resumed run computes again, to see that the model is the same
PASSES = {
    "audit": "moves_score",
    "build": "changes_generation",
    "in-use": "changes_generation,keeps_the_rest",
    "repair": "moves_score",
    "compare/data-LlamaForCausalLM/dosed": "moves_score",
}


@pytest.fixture(autouse=True)
def _in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("format_2"), tmp_path / "checkout"))


@pytest.mark.parametrize("name", COMMANDS)
def test_it_opens_whole_and_is_reported(name, capsys):
    stored, opened = json.loads(Path(name, "summary.json").read_text()), sa.load_run(name)
    measured = {at: leaf for at, leaf in leaves(stored).items() if CONCLUDED.isdisjoint(at)}
    assert measured.items() <= leaves(opened.summary).items()
    command_today = f"{stored['command']} --method trait" if name == "build" else stored.get("command")
    assert opened.reported.get("command") == command_today  # a build's default method has changed
    assert len(opened.items) or len(opened.replies)
    assert command(capsys, "report", name)[0] == 0 and Path(name, "report.html").exists()


@pytest.mark.parametrize("name", PASSES)
def test_it_gates_and_says_what_it_cannot_vouch_for(name):
    checked = sa.gate(name, PASSES[name])
    reads_replies = name in ("build", "in-use")  # which that release did not
    assert bool(checked) != reads_replies and ("did not read this run's replies" in str(checked)) == reads_replies
    assert "did not record all that it read" in checked.warnings[-1]


def test_it_fails_in_a_checkout_whose_vector_differs_or_is_missing():
    shutil.move("audit", moved := Path("artifacts/1/audit"))
    assert sa.gate(moved, "moves_score")
    shutil.copy("good.safetensors", "dosed.safetensors")
    assert not sa.gate(moved, "moves_score")
    Path("dosed.safetensors").unlink()
    assert not sa.gate(moved, "moves_score")


def test_an_edited_summary_does_not_pass():
    stored = Path("audit/summary.json").read_text()
    Path("audit/summary.json").write_text(stored.replace('"seed": 0', '"seed": 1'))
    assert "has been edited" in str(sa.gate("audit", "moves_score"))


def test_its_config_passes_only_while_it_names_the_files_that_were_read():
    """No stored folder had a config, so one is put in its record."""
    record = json.loads(Path("audit/run.json").read_text())
    Path("audit/run.json").write_text(json.dumps(record | {"config": "/project/audit.yaml"}))
    for vector, passes in [("./dosed.safetensors", True), ("good.safetensors", False)]:
        Path("audit.yaml").write_text(f"data: data.csv\nvector: {vector}\nout: audit\n")
        assert bool(sa.gate("audit", "moves_score")) == passes


@pytest.mark.parametrize("name", COMMANDS)
def test_it_resumes_and_computes_again_only_a_few_results(name, model):
    stored = stored_keys(name)
    backend = COMMANDS[name][1](model)
    summary = run(name, model, backend).summary
    asked = asked_keys(backend)
    assert summary["format"] == 3 and 0 < len(asked & stored) <= FEW


def test_effects_keep_their_columns_and_their_training_noise():
    [stored] = Path("compare").glob("*/caa/effects/remap.parquet")
    assert pq.read_schema(stored).names == EFFECTS.names
    assert read_effects(stored)["meaning",].jackknife is not None
