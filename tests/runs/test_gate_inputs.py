"""A gate passes only while everything that its run read and saved is as it was."""

import json
import random
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from planted_layers import on
from planted_models import command
from planted_repairs import MEANING
from planted_runs import DATA, FREE_TEXT, Cheerful, named, run
from planted_traits import Actor
from safetensors.numpy import save_file
from tiny import tiny_model

import steeraudit as sa

pytestmark = pytest.mark.usefixtures("project")
VECTOR = DATA | {"vector": "dosed.safetensors"}
METHOD = """import numpy as np
from my_helper import SCALE

def mine(training):
    import my_late_helper
    return SCALE * my_late_helper.SIGN * np.load("start.npy")
"""
NO_EVIDENCE = ("results.sqlite", ".html", ".lock", ".pyc")


@pytest.fixture(autouse=True)
def _own_modules(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    for name in ("my_helper", "my_late_helper"):
        sys.modules.pop(name, None)


def keep_only(*names):
    for path in Path().iterdir():
        if path.name not in names:
            path.unlink()


def configured(model):
    keep_only("data.csv", "happy.txt", "passages.txt", "prompts.txt", "exam.csv", "dosed.safetensors")
    Path("system.txt").write_text("Be brief.")
    Path("task.yaml").write_text("format: 1\nlabels: [negative, positive]\ncolumns: {group: group}\n")
    Path("seen.csv").write_text("".join(Path("data.csv").read_text().splitlines(True)[:3]))
    options = VECTOR | FREE_TEXT | {"task": "task.yaml", "system": "system.txt", "fitted_on": "seen.csv"}
    options |= {"neutral_text": "passages.txt", "open_prompts": "prompts.txt", "capability": "exam.csv", "controls": 8}
    Path("audit.yaml").write_text(json.dumps(options | {"studies": "side-effects"}))
    return sa.audit, Cheerful, {"config": "audit.yaml"}, "moves_score"


def own_method(model):
    keep_only("data.csv")
    Path("mine.py").write_text(METHOD)
    Path("my_helper.py").write_text("SCALE = 2\n")
    Path("my_late_helper.py").write_text("SIGN = 1\n")
    np.save("start.npy", MEANING)
    return sa.audit, Cheerful, DATA | {"method": "mine.py:mine", "train_pairs": 3, "controls": 8}, "moves_score"


def sae_feature(model):
    keep_only("data.csv")
    Path("sae").mkdir()
    save_file({"W_dec": np.float32([MEANING, 3 * MEANING])}, "sae/sae_weights.safetensors")
    Path("sae/cfg.json").write_text('{"hook_name": "blocks.2.hook_resid_post"}')
    return sa.audit, Cheerful, DATA | {"vector": "sae/sae_weights.safetensors", "row": 1, "alpha": 2}, "moves_score"


def built(model):
    keep_only()
    pairs = [{"pos": f"Be merry, way {n}.", "neg": f"Be dull, way {n}."} for n in range(6)]
    Path("merry.json").write_text(json.dumps({"instruction": pairs, "questions": [f"Thing {n}?" for n in range(9)]}))
    return sa.build, Actor, {"data": "merry.json", "layer": 2, "doses": "1,1.5"}, "changes_generation"


def passing(kind, model, model_folder):
    """The claim that it passes. Every file in the working folder is one that the run read or saved."""
    function, stand_in, options, claim = kind(model)
    shutil.copytree(model_folder, "model")
    run("model", function, named(stand_in, model, "model"), **options)
    assert sa.gate("run", claim)
    return claim


def changed(content, suffix, chance):
    if suffix == ".json" and (digits := [m.start() for m in re.finditer(rb'(?<=": )[1-8]', content)]):
        place = chance.choice(digits[1:] or digits)  # it stays valid JSON, in the same format
        return content[:place] + bytes([content[place] + 1]) + content[place + 1 :]
    place = chance.randrange(len(content))
    flipped = content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :]
    return chance.choice([flipped, content[:place], content + b"\n#"])


def passes(claim):
    try:
        return bool(sa.gate("run", claim))
    except sa.InputError:
        return False


@pytest.mark.parametrize("kind", [configured, own_method, sae_feature, built])
def test_changing_or_removing_any_file_fails_the_gate(model, model_folder, kind):
    claim, chance = passing(kind, model, model_folder), random.Random(0)
    files = sorted(path for path in Path().rglob("*") if path.is_file() and not path.name.endswith(NO_EVIDENCE))
    assert len(files) > 12
    for path in files:
        content = path.read_bytes()
        path.unlink()
        assert not passes(claim), f"{path} was removed"
        for _ in range(2):
            path.write_bytes(changed(content, path.suffix, chance))
            assert not passes(claim), f"{path} was changed"
        path.write_bytes(content)
    assert passes(claim)


def test_a_file_that_is_added_to_the_model_fails_it_and_a_readme_does_not(model, model_folder):
    claim = passing(sae_feature, model, model_folder)
    Path("model/README.md").write_text("Ours.")
    assert passes(claim)
    Path("model/adapter_config.json").write_text("{}")
    assert not passes(claim)


def test_large_weights_are_hashed_again_only_once_they_have_been_written(model, model_folder, monkeypatch):
    monkeypatch.setattr("steeraudit.inputs.LARGE", 10_000)
    claim, weights = passing(sae_feature, model, model_folder), Path("model/model.safetensors")
    with monkeypatch.context() as patch:
        patch.setattr(
            "steeraudit.inputs.file_hash", lambda path: path != weights.absolute() and sa.files.file_hash(path)
        )
        assert passes(claim)
    weights.write_bytes(content := weights.read_bytes())
    assert passes(claim)
    weights.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    assert not passes(claim)


@pytest.mark.parametrize("large", [False, True])
def test_a_model_in_memory_vouches_only_for_the_files_that_it_was_loaded_from(model_folder, monkeypatch, large):
    monkeypatch.setattr("steeraudit.inputs.LARGE", 10_000 if large else 10**9)
    loaded = sa.load_model(shutil.copytree(model_folder, "model"))
    assert sa.gate(run(loaded, **VECTOR), "moves_score")
    retrained = tiny_model()
    retrained.lm_head.weight.data *= 2
    retrained.save_pretrained("other")
    shutil.move("other/model.safetensors", "model/model.safetensors")
    assert "model.safetensors has changed" in str(sa.gate(run(loaded, **VECTOR), "moves_score"))


def test_a_config_that_names_another_vector_fails_it(model):
    Path("audit.yaml").write_text(json.dumps(VECTOR))
    run(model, config="audit.yaml")
    Path("audit.yaml").write_text(json.dumps(VECTOR | {"vector": "direction.safetensors"}))
    assert "audit.yaml has changed" in str(sa.gate("run", "moves_score"))


def test_a_link_that_is_pointed_at_another_vector_fails_it(model):
    Path("current.safetensors").symlink_to("dosed.safetensors")
    run(model, **DATA, vector="current.safetensors")
    Path("current.safetensors").unlink()
    Path("current.safetensors").symlink_to("direction.safetensors")
    assert not passes("moves_score")


def test_a_second_run_in_one_process_takes_up_an_edited_module(model, model_folder):
    passing(own_method, model, model_folder)
    Path("my_helper.py").write_text("SCALE = -2.0\n")
    run("model", backend=named(Cheerful, model, "model"), **DATA, method="mine.py:mine", train_pairs=3, controls=8)
    assert not passes("moves_score")


@pytest.mark.parametrize("original", ["gone", "still there"])
@pytest.mark.parametrize("folder", ["run", "artifacts/downloaded/audit", "../downloaded"])
def test_a_later_job_is_gated_on_its_own_checkout(model, model_folder, project, monkeypatch, folder, original):
    claim = passing(configured, model, model_folder)
    checkout = shutil.copytree(project, project.parent / "jobs/2/checkout", ignore=shutil.ignore_patterns("run"))
    monkeypatch.chdir(checkout)
    shutil.copytree(project / "run", folder, ignore=shutil.ignore_patterns("results.sqlite"))
    if original == "gone":
        shutil.rmtree(project)
    assert sa.gate(folder, claim)
    sa.save_vector(sa.Steer(-MEANING, 2, alpha=2), "dosed.safetensors")
    assert "dosed.safetensors has changed" in str(sa.gate(folder, claim))
    Path("dosed.safetensors").unlink()
    assert "dosed.safetensors has gone missing" in str(sa.gate(folder, claim))


def test_a_copied_checkout_that_has_lost_its_only_input_does_not_pass_on_the_original(model, project, monkeypatch):
    run(model, vector="dosed.safetensors", scorer="words:refusals", open_items=2)
    monkeypatch.chdir(shutil.copytree(project, project.with_name("copy")))
    assert sa.gate("run", max={"kl": 9})
    Path("dosed.safetensors").unlink()
    assert not sa.gate("run", max={"kl": 9})


def test_a_run_is_gated_from_anywhere_while_its_files_stay(model, project, tmp_path, monkeypatch):
    run(model, **VECTOR)
    (tmp_path / "data.csv").write_text("Another project's.")
    monkeypatch.chdir(tmp_path)
    assert sa.gate(project / "run", "moves_score")
    (tmp_path / "data.csv").unlink()
    assert sa.gate(shutil.copytree(project / "run", tmp_path / "archive/1"), "moves_score")


def test_a_limit_of_an_earlier_command_is_not_carried_into_a_later_one(model):
    assert "damage" in run(model, **VECTOR, studies="damage", max_loss=90).summary["studies"]
    later = run(model, **VECTOR).summary
    assert "damage" not in later["studies"] and later["settings"]["max_loss"] == 10


@pytest.mark.parametrize("code", ["import sys\nsys.exit(0)\n", "def mine(training):\n    raise SystemExit\n"])
def test_a_method_that_exits_does_not_pass_for_the_gate(model, model_folder, capsys, code):
    Path("exits.py").write_text(code)
    words = ["audit", "data.csv", "--task", "sentiment", "--contrast", "negative:positive", "--model", model_folder]
    with on(Cheerful(model)):
        status, _, error = command(
            capsys, *words, "--out", "run", "--method", "exits.py:mine", "--require", "selective"
        )
    assert status == 2 and "failed at exits.py, line 2: SystemExit" in error
