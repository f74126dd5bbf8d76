"""Run folders as the second release wrote them. If these fail, users' folders no longer open."""

import json
import shutil
from pathlib import Path

import pytest
from planted_models import command
from runs.children import leaves
from runs.format_1_later.make import COMMANDS, Named, run
from runs.stores import asked_keys, stored_keys

import steeraudit as sa

CONCLUDED = {"format", "claims", "claim_reasons", "warnings", "supported", "reason", "verdict", "free_text_verdict"}
FEW = 6  # stored results that a resumed run computes again, to see that the model is the same


@pytest.fixture(autouse=True)
def _in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("format_1_later"), tmp_path / "runs"))


@pytest.mark.parametrize("name", COMMANDS)
def test_it_opens_whole_and_is_reported(name, capsys):
    stored, opened = leaves(json.loads(Path(name, "summary.json").read_text())), leaves(sa.load_run(name).summary)
    measured = {at: leaf for at, leaf in stored.items() if CONCLUDED.isdisjoint(at)}
    assert measured.items() <= opened.items()
    assert command(capsys, "report", name)[0] == 0 and Path(name, "report.html").exists()


@pytest.mark.parametrize("name", ["audit", "sweep", "repair", "compare/data-LlamaForCausalLM/vector"])
def test_it_gates(name):
    assert sa.gate(name, "moves_score", min={"meaning": 0.1}) and len(sa.load_run(name).scores)
    assert sa.gate(name, baseline=name, max_drop=0)


def test_it_passes_no_claim_whose_checks_it_lacks():
    assert json.loads(Path("repair/summary.json").read_text())["verdict"] == "meaning"
    for claim in ("follows_meaning", "changes_judgement"):
        [check] = sa.gate("repair", claim)
        assert not check.passed and "adds only what is missing" in check.message


def test_free_text_gates():
    assert [check.passed for check in sa.gate("free-text", min={"effect": 1}, max={"kl": 9})] == [True, False]


@pytest.mark.parametrize("name", COMMANDS)
def test_it_resumes_and_computes_again_only_a_few_results(name, model):
    stored = stored_keys(name)
    Path(name, "vectors").mkdir(exist_ok=True)
    mine = shutil.copy("repair/vectors/caa-negative-positive.safetensors", f"{name}/vectors/caa-my-best.safetensors")
    backend = Named(model)
    summary = run(name, model, backend).summary
    asked = asked_keys(backend)
    assert summary["format"] == 3 and 0 < len(asked & stored) <= FEW
    assert Path(mine).exists()


def test_the_factorial_studys_table_is_known_as_ours():
    """No stored folder has that study, so its file is stood in for."""
    Path("audit/tables").mkdir()
    shutil.copy("free-text/tables/replies.parquet", "audit/tables/factorial-gate.parquet")
    assert "tables/factorial-gate.parquet" in sa.load_run("audit").record["outputs"]
