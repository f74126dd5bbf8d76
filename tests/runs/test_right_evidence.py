"""A gate judges the run that was asked for, and one steer: the one that will be shipped."""

import errno
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from judge_server import judge_server, rating
from planted_layers import on
from planted_models import command
from planted_repairs import LETTER, MEANING, TONE
from planted_runs import DATA, FREE_TEXT, Cheerful, run

import steeraudit as sa
from steeraudit.engine.requests import Score

pytestmark = pytest.mark.usefixtures("project")
VECTOR = DATA | {"vector": "dosed.safetensors"}
TEXT = {"neutral_text": "passages.txt"}


def test_a_result_stays_its_own_run_after_another_in_its_folder(model):
    first, second = (run(model, **VECTOR, alpha=alpha) for alpha in (2, 0.5))
    [check] = sa.gate(second, baseline=first, max_drop=0.1)
    assert not check.passed and float(check.message.split("a drop of ")[1].split()[0]) == pytest.approx(4.5, rel=0.1)
    assert not np.allclose(first.scores.score, second.scores.score)


@pytest.mark.parametrize("damage", ["missing", "from another run"])
def test_a_parquet_file_that_is_not_the_runs_own_is_refused(model, damage):
    run(model, **VECTOR), run(model, out="other", **VECTOR, alpha=3)
    for name in ("scores/remap-direct.parquet", "effects/remap.parquet"):
        Path("run", name).unlink() if damage == "missing" else shutil.copy(f"other/{name}", f"run/{name}")
    with pytest.raises(sa.InputError, match=r"remap-direct\.parquet is missing, cut short or damaged"):
        sa.load_run("run").scores  # noqa: B018
    with pytest.raises(sa.InputError, match=r"remap\.parquet is missing"):
        sa.gate("other", baseline="run", max_drop=1)


@pytest.mark.parametrize("where", ["in place", "in another checkout"])
@pytest.mark.parametrize("file", ["dosed.safetensors", "data.csv", "passages.txt"])
def test_the_gate_fails_once_a_file_that_the_run_read_has_changed(model, project, monkeypatch, file, where):
    run(model, **VECTOR, **TEXT, studies="side-effects")
    if where == "in another checkout":
        monkeypatch.chdir(shutil.copytree(project, project.with_name("copy")))
    assert sa.gate("run", "moves_score")
    Path(file).write_bytes(Path(file).read_bytes() + b" ")
    checked = sa.gate("run", "moves_score")
    assert not checked and f"{file} has changed since the run" in str(checked)


def test_the_gate_needs_the_runs_record_and_a_config_that_still_parses(model, capsys):
    Path("audit.yaml").write_text(json.dumps(VECTOR | {"out": "run"}))
    run(model, out=None, config="audit.yaml")
    Path("audit.yaml").write_text("out: run\n  broken: [")
    assert command(capsys, "audit", "--config", "audit.yaml")[0] == 2
    assert command(capsys, "gate", "run", "--require", "moves_score")[0] == 3
    Path("run/run.json").unlink()
    status, _, error = command(capsys, "gate", "run", "--require", "moves_score")
    assert status == 2 and "run.json is missing" in error
    assert command(capsys, "report", "run")[0] == 0


def test_a_config_names_the_home_folder_as_a_shell_does(model, project, monkeypatch):
    monkeypatch.setenv("HOME", str(project))
    Path("audit.yaml").write_text(json.dumps(VECTOR | {"out": "~/runs/x", "vector": "~/dosed.safetensors"}))
    assert run(model, out=None, config="audit.yaml").folder == project / "runs/x" and not Path("~").exists()


def test_a_read_only_run_is_reported(model, capsys, monkeypatch):
    def read_only(*_, **__):
        raise OSError(errno.EROFS, "Read-only file system")

    run(model, **VECTOR)
    monkeypatch.setattr(Path, "write_text", read_only)
    status, out, _ = command(capsys, "report", "run")
    assert status == 0 and "meaning" in out


def test_require_gates_in_the_same_command(model, model_folder, capsys):
    sa.save_vector(sa.Steer(-MEANING, 2, alpha=2), "backwards.safetensors")
    words = ["audit", "data.csv", "--model", model_folder, "--out", "run", "--task", "sentiment", "--test-pairs", 3]
    words += ["--contrast", "negative:positive", "--require"]
    with on(backend := Cheerful(model)):
        assert command(capsys, *words, "typo", "--vector", "dosed.safetensors")[0] == 2 and not backend.asked
        good, bad = (
            command(capsys, *words, "moves_score", "--vector", f"{n}.safetensors") for n in ("dosed", "backwards")
        )
    assert (good[0], bad[0]) == (0, 3) and "PASS  moves_score" in good[1] and "FAIL  moves_score" in bad[1]
    with pytest.raises(sa.GateFailed, match="FAIL  moves_score") as failed:
        run(model, **DATA, vector="backwards.safetensors", require="moves_score")
    assert failed.value.result.summary["claims"]["moves_score"] == "not_supported"


@pytest.mark.parametrize("patched", ["every score", "steered scores"])
def test_a_model_whose_code_was_patched_does_not_reuse_the_store(model, patched):
    class Patched(Cheerful):
        def answer(self, request):
            rows = super().answer(request)
            if isinstance(request, Score):
                rows[[steer is not None or patched == "every score" for steer in request.steers], :, 0] -= 0.01
            return rows

    run(model, **VECTOR)
    with pytest.raises(sa.InputError, match="no longer gives the stored results"):
        run(model, backend=Patched(model), **VECTOR)


def test_another_judge_at_the_same_address_judges_again(model):
    credit = [2]

    def judging(body):
        asked = body["messages"][-1]["content"]
        return rating(9 if "How coherent" in body["messages"][0]["content"] else 3 + credit[0] * asked.count("glad"))

    with judge_server(judging) as server:
        options = {"vector": "dosed.safetensors", "judge": f"judge@{server.url}", "rubric": "refusal", "open_items": 4}

        def effect():
            asked = len(server.bodies)
            return run(model, **options).summary["studies"]["open-ended"]["intended"]["value"], len(
                server.bodies
            ) - asked

        (first, many), (again, few) = effect(), effect()
        credit[0] = -2
        assert (first, again, effect()[0]) == (2, 2, -2) and few <= 7 < many


@pytest.mark.parametrize(("file", "alpha"), [("baked.gguf", 8), ("recorded.safetensors", 8), ("one.safetensors", 1)])
def test_the_dose_that_a_file_records_or_has_baked_in_is_the_one_tested(model, file, alpha):
    sa.save_vector(sa.Steer(TONE * 8 / alpha, 2, alpha=alpha, at="all"), file)
    result = run(model, vector=file, **FREE_TEXT, **TEXT)
    assert result.summary["free_text_verdict"] == "degrades" and "search" not in result.summary["studies"]["open-ended"]
    assert not sa.gate(result, "changes_generation")


@pytest.mark.parametrize("data", [DATA, {}], ids=["with data", "without"])
def test_every_study_and_the_saved_vector_have_the_dose_that_was_found(model, data):
    studies = {"studies": "side-effects"} if data else {}
    summary = run(model, vector="direction.safetensors", **data, **studies, **FREE_TEXT, **TEXT).summary
    dose = summary["studies"]["open-ended"]["search"]["chosen"]
    tested = sa.load_vector("run/vectors/tested.safetensors")
    assert dose != 1 and (tested.alpha, tested.at) == (dose, "response")
    assert summary["studies"]["side-effects"]["kl"]["value"] == pytest.approx(2 * dose**2 / 40)
    if data:
        assert summary["studies"]["remap"]["meaning"]["unadjusted"]["value"] == pytest.approx(dose, rel=1e-4)
    sa.save_vector(tested.replace(alpha=99), "other.safetensors")
    shutil.copy("other.safetensors", "run/vectors/tested.safetensors")
    assert "tested.safetensors has changed" in str(sa.gate("run", max={"kl": 9}))


def test_one_gate_does_not_mix_a_multipliers_replies_with_another_doses_side_effects(model):
    result = run(
        model, vector="direction.safetensors", **DATA, **FREE_TEXT, **TEXT, studies="side-effects", multipliers=4
    )
    assert sa.gate(result, max={"kl": 0.1}) and sa.gate(result, min={"effect": 1})
    mixed = sa.gate(result, min={"effect": 1}, max={"kl": 0.1})
    assert not mixed and "two steers" in str(mixed) and "--alpha 4" in str(mixed)


def test_a_sweep_in_which_nothing_works_offers_no_vector(model):
    summary = run(model, sa.sweep, vector=sa.Steer(LETTER, 2), **FREE_TEXT, **TEXT).summary
    assert summary["studies"]["sweep"]["chosen"] is None and not Path("run/vectors").exists()


def test_a_sweep_on_data_chooses_by_a_judge(model):
    with judge_server(lambda body: rating(5 + body["messages"][-1]["content"].count("glad"))) as server:
        judged = {"judge": f"judge@{server.url}", "rubric": "refusal", "open_items": 2, "doses": "0.1,2"}
        summary = run(
            model, sa.sweep, vector="direction.safetensors", **DATA | {"controls": 2}, **judged, **TEXT
        ).summary
    assert summary["studies"]["sweep"]["chosen"]["alpha"] == 2


def test_a_steer_that_a_later_comparison_dropped_passes_no_gate(model):
    def compared(*names):
        vectors = [f"{name}.safetensors" for name in names]
        panel = run(model, sa.compare, **DATA, **TEXT, vector=vectors).summary["comparison"]["panels"][0]
        return [row["folder"] for row in panel["rows"]]

    sa.save_vector(sa.Steer(MEANING, 1), "other.safetensors")
    kept, dropped, _ = compared("dosed", "other")
    compared("dosed")
    assert sa.gate(kept, "moves_score")
    with pytest.raises(sa.InputError, match="left this steer out"):
        sa.gate(dropped, "moves_score")
    compared("dosed", "other")
    assert sa.gate(dropped, "moves_score")


def test_runs_that_belong_together_compare_and_a_refusal_lists_every_difference(model):
    class Fickle(Cheerful):
        """Whether it likes a space before the answer depends on the item."""

        def answer(self, request):
            rows = super().answer(request)
            likes = sum(request.prompt.text.encode()) % 3 == 0
            return rows - 5 if isinstance(request, Score) and request.candidates[0].startswith(" ") != likes else rows

    for seed in range(3):
        built = run(model, backend=Fickle(model), out=f"built{seed}", **DATA, train_pairs=4, seed=seed)
        asking = {"compare": "instruction", "instruction": "Lean toward it.", "seed": seed}
        supplied = run(model, backend=Fickle(model), out=f"supplied{seed}", **VECTOR, **asking)
        assert len(sa.compare([built, supplied], out=f"table{seed}").summary["comparison"]["panels"][0]["rows"]) == 3
    other = run(model, **VECTOR, wordings=2, chat=False, space=built.summary["prompts"]["space"])
    with pytest.raises(sa.InputError, match="rerun the second with --seed 2 no --wordings --chat"):
        sa.compare([built, other], out="refused")


def test_a_comparisons_audits_stay_in_their_folder_when_seeds_are_added(model):
    def folders(seed):
        run(model, sa.compare, **VECTOR | {"controls": 2}, **TEXT, asking=False, seed=seed)
        return {
            path.name: sa.load_run(path / "dosed").summary["settings"]["seed"] for path in Path("run").glob("data-*")
        }

    assert folders(3) == {"data-LlamaForCausalLM": 3}
    assert folders([0, 3]) == {"data-LlamaForCausalLM": 3, "data-LlamaForCausalLM-seed0": 0}
