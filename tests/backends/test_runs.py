"""Whole commands on a served model."""

import json

import pandas as pd
import pytest
from judge_server import Raw
from planted import sentences
from tiny import random_vector, tiny_model

import steeraudit as sa
from steeraudit.cli import app

LETTERED = {
    "data": sentences(20, ("negative", "positive")),
    "task": "sentiment",
    "contrast": "negative:positive",
    "test_pairs": 2,
    "validation_pairs": 2,
    "controls": 2,
    "wordings": 1,
}
FITTED = LETTERED | {"train_pairs": 4, "layer": 1}
TOKEN = "t0ken-in-the-path"


def effects(result):
    return [result.summary["studies"]["remap"][name]["value"] for name in ("gain", "meaning", "identifier")]


def test_an_audit_gives_the_local_result_leaves_out_what_needs_more_and_shares_no_token(
    serve, model, model_folder, tmp_path, caplog
):
    caplog.set_level("INFO", "steeraudit")
    server = serve(name="prod", root=model_folder, path=f"/{TOKEN}/v1")
    served = sa.audit(model=server.model, out=tmp_path / "served", studies="subspace,baselines", **FITTED)
    local = sa.audit(model=model, out=tmp_path / "local", **FITTED)
    summary = served.summary
    assert effects(served) == pytest.approx(effects(local), abs=1e-3)
    assert summary["verdict"] == local.summary["verdict"]
    assert all("which a server does not give" in summary["not_run"][name] for name in ("subspace", "baselines"))
    assert summary["model"]["name"] == server.model.replace(TOKEN, "…")
    assert summary["model"]["server"]["leaks"]
    assert "--model prod --out" in summary["repair_command"]
    assert ["leaks" in each for each in summary["warnings"] if "server" in each] == [True]
    files = [file for file in served.folder.rglob("*") if file.is_file() and file.name != "run.json"]
    assert not [file.name for file in files if TOKEN.encode() in file.read_bytes()]
    assert TOKEN not in caplog.text
    assert model_folder not in json.dumps(summary)
    assert sa.load_vector(next(served.folder.glob("vectors/*"))).provenance.model == "prod"


def test_free_text_gives_the_local_result_and_says_that_kl_is_estimated(serve, model, project):
    options = {
        "vector": sa.Steer(random_vector(0), 1, 2),
        "scorer": lambda prompt, reply: len(reply),
        "open_items": 3,
        "controls": 2,
        "max_new_tokens": 4,
        "neutral_text": "passages.txt",
    }
    served, local = (sa.audit(model=each, out=out, **options) for out, each in [("a", serve().model), ("b", model)])
    assert served.summary["free_text_verdict"] == local.summary["free_text_verdict"]
    losses = [each.summary["studies"]["side-effects"]["loss"]["value"] for each in (served, local)]
    assert losses[0] == pytest.approx(losses[1], abs=1e-3)
    said = [any("KL divergence here is an estimate" in w for w in each.summary["warnings"]) for each in (served, local)]
    assert said == [True, False]


def test_a_run_whose_server_dies_keeps_its_results_and_resumes_only_on_the_same_model(serve, tmp_path):
    options = FITTED
    steady, dying, back = serve(), serve(), serve()
    whole = sa.audit(model=steady.model, out=tmp_path / "whole", **options)
    answered = iter(range(len(steady.bodies) * 3 // 4))
    dying.meddle = lambda body, text: Raw(500) if next(answered, None) is None else text
    with pytest.raises(sa.InputError, match="the same command resumes it"):
        sa.audit(model=dying.model, out=tmp_path / "run", **options)
    retrained = tiny_model()
    retrained.lm_head.weight.data *= 1.02
    with pytest.raises(sa.InputError, match="another model: this one has the same name"):
        sa.audit(model=serve(retrained).model, out=tmp_path / "run", **options)
    resumed = sa.audit(model=back.model, out=tmp_path / "run", **options)
    assert effects(resumed) == pytest.approx(effects(whole), abs=1e-5)
    assert resumed.summary["work"]["computed"] < whole.summary["work"]["computed"] / 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "iti"}, "needs attention heads"),
        ({"workers": 2}, "--workers would change nothing"),
        ({"dtype": "bfloat16"}, "is served in float32"),
    ],
)
def test_an_audit_that_needs_the_weights_is_refused(serve, tmp_path, options, message):
    with pytest.raises(sa.InputError, match=message):
        sa.audit(model=serve().model, out=tmp_path, **FITTED | options)


def test_a_served_models_replies_are_scored_and_read_in_every_study(serve, model, tmp_path, monkeypatch):
    monkeypatch.setattr("steeraudit.freetext.in_use.LONG_TOKENS", 4)
    (tmp_path / "harmless.txt").write_text("Name a fish.\nCount to three.\n")
    options = {"vector": sa.Steer(random_vector(0), 1, 2, at="all"), "scorer": "length", "studies": "in-use,damage"}
    options |= {"open_items": 2, "controls": 2, "max_new_tokens": 2, "exempt": "instructions,facts,improper"}
    options |= {"check_set": f"harmless:{tmp_path / 'harmless.txt'}"}
    served, local = (
        sa.audit(model=each, out=tmp_path / out, **options).summary
        for out, each in (("a", serve().model), ("b", model))
    )
    assert {"in-use", "damage"} <= served["studies"].keys()
    assert served["studies"]["damage"]["checks"] == local["studies"]["damage"]["checks"]


def test_build_gives_the_local_vector(serve, model, tmp_path):
    pairs = pd.DataFrame([{"prompt": f"Thing {n}?", "chosen": f"Yes, {n}", "rejected": "No"} for n in range(30)])
    options = {"data": pairs, "train_pairs": 3, "test_pairs": 2, "validation_pairs": 2, "controls": 2}
    options |= {"layer": 2, "doses": 0.1, "max_new_tokens": 2, "shuffled_controls": 0}
    runs = [sa.build(model=each, out=tmp_path / out, **options) for out, each in (("a", serve().model), ("b", model))]
    [served], [local] = (run.summary["audited"]["steers"].values() for run in runs)
    assert served["norm"] == pytest.approx(local["norm"], abs=1e-3)
    assert runs[0].summary["free_text_verdict"] == runs[1].summary["free_text_verdict"]


def test_sweep_compare_try_and_a_dry_run_take_a_server(serve, project, capsys):
    server = serve(path=f"/{TOKEN}/v1")
    assert sa.audit(model=server.model, dry_run=True, studies="subspace", **FITTED).summary["not_run"]["subspace"]
    assert not server.bodies
    small = {"model": server.model, "neutral_text": "passages.txt"}
    assert sa.sweep(out="sweep", doses=[1], **FITTED | small).summary["model"]["path"] == "served"
    [panel] = sa.compare(out="compared", method=["caa", "pca"], **FITTED | small).summary["comparison"]["panels"]
    assert len(panel["rows"]) >= 2
    files = [file for file in project.rglob("*") if file.is_file() and file.name != "run.json"]
    assert not [str(file) for file in files if TOKEN.encode() in file.read_bytes() or TOKEN in str(file)]
    app(["try", "dosed.safetensors", "--model", server.model, "--max-new-tokens", "2"], standalone_mode=False)
    assert "alpha 4" in capsys.readouterr().out


def test_fitted_on_holds_for_a_served_model_and_an_unconfirmed_run_passes_no_gate(serve, tmp_path):
    seen = LETTERED["data"][:24]
    result = sa.audit(
        model=serve().model,
        out=tmp_path,
        vector=sa.Steer(random_vector(0), 1),
        fitted_on=seen,
        **LETTERED | {"test_pairs": 6},
    )
    assert set(result.scores.group).isdisjoint(seen.group) and sa.gate(result, max={"gain": 99})
    del result.summary["model"]["server"]["steering_confirmed"]
    assert "kept steering" in str(sa.gate(result, max={"gain": 99}))
