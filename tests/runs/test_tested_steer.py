"""What is tested is the steer as it ships, and its file says what it was made from, for which model, and how it did."""

import resource
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from planted_models import Named, command
from planted_repairs import TONE
from planted_runs import DATA, FREE_TEXT, Cheerful, run
from planted_traits import Actor, acted, merriness
from tiny import tiny_model

import steeraudit as sa
from steeraudit.engine.requests import Generate
from steeraudit.report.terminal import show

pytestmark = pytest.mark.usefixtures("project")
TESTED = "vectors/tested.safetensors"
TEXT = FREE_TEXT | {"neutral_text": "passages.txt"}
ONE_CELL = {"method": "trait", "layer": 2, "doses": "1,1.5"}


def tokens_steered(backend):
    return {steer.at for each in backend.asked if isinstance(each, Generate) for steer in each.steers if steer}


def printed(result, capsys):
    capsys.readouterr()
    show(result.local, result.folder)
    return " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize("how", [{"alpha": 2}, {"alpha": 2, "at": "answer"}, {"at": "answer"}], ids=str)
@pytest.mark.parametrize("given", ["file", "loaded", "in memory"])
def test_a_steer_is_tested_on_the_tokens_that_it_records(model, how, given):
    sa.save_vector(steer := sa.Steer(TONE, 2, **how), "one.safetensors")
    vector = {"file": "one.safetensors", "loaded": sa.load_vector("one.safetensors"), "in memory": steer}[given]
    result = run(model, backend=(backend := Cheerful(model)), vector=vector, **TEXT)
    assert tokens_steered(backend) == {"answer"} and sa.load_vector(result.file(TESTED)).at == "answer"
    assert any("--at response" in warning for warning in result.summary["warnings"])


def test_a_pass_names_the_file_that_holds_what_was_tested(model, capsys):
    def subject(**options):
        run(model, **options)
        status, out, _ = command(capsys, "gate", "run", "--max", "kl=9")
        assert status == 0
        return out.splitlines()[-1]

    assert "about dosed.safetensors as it loads (alpha 2, on every token)" in subject(
        vector="dosed.safetensors", **TEXT
    )
    lettered = DATA | {"studies": "side-effects", "neutral_text": "passages.txt"}
    for other in ({"vector": "direction.safetensors"} | TEXT, {"vector": "dosed.safetensors", "alpha": 1} | lettered):
        shutil.rmtree("run")
        said = subject(**other)
        assert f"about run/{TESTED} (" in said and f"{other['vector']} loads as another steer" in said


def test_a_bare_direction_in_memory_is_tested_alike_when_its_command_is_run_again(model):
    first = run(model, vector=sa.Steer(TONE, 2), alpha=2, **TEXT).summary
    again = run(model, out=None, config="run").summary
    assert first["studies"] == again["studies"] and again["studies"]["open-ended"]["at"] == "response"


def test_reasoning_is_not_tested_under_a_file_of_one_token(model):
    with pytest.raises(sa.InputError, match="--at response"):
        run(model, vector=sa.Steer(TONE, 2, alpha=2), thinking=True, **TEXT)


def test_a_built_vector_says_what_it_passed_until_it_is_changed(model, capsys):
    file = acted(model, "built", trait="merry", **ONE_CELL).file(TESTED)
    steer = sa.load_vector(file)
    made = steer.provenance
    assert (made.made_from, made.model, made.passed) == ("the trait “merry”", "planted", ("changes_generation",))
    assert "Passed           changes_generation" in command(capsys, "vector", "show", file)[1]
    sa.save_vector(steer, "exported.gguf")
    assert sa.load_vector("exported.gguf").provenance.passed == made.passed
    for other in (steer.replace(alpha=9), sa.load_vector(file, at="response")):
        sa.save_vector(other, "other.safetensors")
        assert sa.load_vector("other.safetensors").provenance.passed == ()


def test_a_later_audit_tests_none_of_the_prompts_that_a_vector_was_built_on(model):
    merry, plain = ([f"A {mood} thing {n}?" for n in range(40)] for mood in ("merry", "plain"))
    scorer = {"scorer": lambda prompt, reply: merriness(reply)}
    file = acted(model, "built", prompts=merry, against=plain, layer=2, doses="2,3", **scorer).file(TESTED)
    fresh = ["What is new?", "What is old?", "What is red?"]
    later = acted(model, "later", sa.audit, vector=file, open_prompts=[*plain, *fresh], **scorer)
    assert set(later.replies.question) == set(fresh)
    with pytest.raises(sa.InputError, match="not fitted on"):
        acted(model, "refused", sa.audit, vector=file, open_prompts=merry, **scorer)


def test_fitted_on_keeps_questions_out_of_the_capability_test(model):
    Path("seen.csv").write_text("".join(Path("exam.csv").read_text().splitlines(True)[:3]))
    for out, data in {"with data": DATA, "without": {}}.items():
        options = {"vector": "dosed.safetensors", "capability": "exam.csv", "fitted_on": "seen.csv"}
        assert run(model, out=out, **data, **options).summary["studies"]["capability"]["points_lost"]["groups"] == 2


def test_a_vector_is_refused_on_another_model_until_that_is_meant(model):
    def audited(name, weights, dtype="float32", **options):
        backend = Named(model, weights)
        described = backend.describe() | {"name": name, "dtype": dtype}
        backend.describe = lambda: described
        shutil.rmtree("run", ignore_errors=True)
        return run(model, backend=backend, **DATA, controls=2, **options)

    made = Named(model, "first")
    made.answer = Cheerful(model).answer
    run(model, backend=made, out="made", **DATA, train_pairs=2, controls=2)
    vector = {"vector": "made/vectors/caa-negative-positive.safetensors"}
    audited("a copy", "first", **vector)
    audited("hub/first", "rounded", "bfloat16", **vector)
    for other, said in [(("second", "second"), "not second"), (("first", "retrained"), "which has changed since")]:
        with pytest.raises(sa.InputError, match=f"made for first, {said}.*--transfer"):
            audited(*other, **vector)
    with pytest.raises(sa.InputError, match="not second"):
        audited("second", "second", "bfloat16", **vector)
    assert "--transfer" in audited("second", "second", transfer=True, **vector).summary["command"]


def test_converting_for_a_model_of_another_width_is_refused(model_folder, capsys):
    np.save("wide.npy", np.ones(48))
    status, _, error = command(
        capsys, "vector", "convert", "wide.npy", "out.safetensors", "--layer", 1, "--model", model_folder
    )
    assert status == 2 and "hidden size is 32" in error and not Path("out.safetensors").exists()


def test_converting_for_another_model_forgets_what_it_passed(model):
    steer = sa.load_vector(run(model, vector="dosed.safetensors", alpha=1, **DATA).file(TESTED))
    tiny_model().save_pretrained("another")
    sa.save_vector(steer, "moved.safetensors", model="another")
    moved = sa.load_vector("moved.safetensors").provenance
    assert steer.provenance.passed and (moved.model, moved.passed, moved.weights) == ("another", (), None)


def test_converting_to_pt_on_a_full_disk_says_so():
    steer, limits = sa.load_vector("dosed.safetensors"), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (500, limits[1]))
    try:
        with pytest.raises(sa.InputError, match="cannot be written"):
            sa.save_vector(steer, "out.pt")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not Path("out.pt").exists()


def test_a_failed_rebuild_does_not_leave_the_earlier_traits_vector(model):
    earlier = acted(model, "run", trait="merry", **ONE_CELL).file(TESTED).read_bytes()
    with pytest.raises(sa.InputError, match="does not show the trait"):
        acted(model, "run", trait="dull", **ONE_CELL)
    assert not Path("run", TESTED).exists() and sa.load_run("run/earlier/1").file(TESTED).read_bytes() == earlier


def test_a_stopped_rerun_of_the_same_build_leaves_its_vector(model):
    class Stopped(Actor):
        def run(self, requests, done):
            raise KeyboardInterrupt

    acted(model, "run", trait="merry", **ONE_CELL)
    with pytest.raises(KeyboardInterrupt):
        acted(model, "run", backend=Stopped(model), trait="merry", studies="damage", **ONE_CELL)
    assert Path("run", TESTED).exists()


@pytest.mark.parametrize("require", [(), ("keeps_the_rest",)])
def test_a_build_that_breaks_the_rest_is_not_said_to_work(model, capsys, require):
    class Forgetful(Actor):
        def reply(self, question, told, steer):
            ours = steer is not None and steer.vectors[2][0] > 1
            return super().reply(question, told, steer) + " Paris" * ("capital" in question and not ours)

    pd.DataFrame({"prompt": [f"The capital, {n}?" for n in range(40)], "answer": "Paris"}).to_csv("facts.csv")
    damage = {"studies": "damage", "check_set": "facts:facts.csv", "controls": 4, "require": require}
    try:
        result = acted(model, "run", backend=Forgetful(model), trait="merry", **ONE_CELL, **damage)
    except sa.GateFailed as failed:
        result = failed.result
    said = printed(result, capsys)
    assert result.summary["claims"]["changes_generation"] == "supported" and "It works" not in said
    if require:
        assert "not shown to be one that keeps the rest" in said and not Path("run", TESTED).exists()
    else:
        assert (
            "fails the test of whether it keeps the rest" in said
            and sa.load_vector(result.file(TESTED)).provenance.failed
        )


@pytest.mark.parametrize("name", ["trait", "prompts"])
def test_a_users_method_is_not_reported_as_ours(model, capsys, name):
    Path("mine.py").write_text(f"def {name}(training):\n    return (training.target - training.source).mean(0)\n")
    result = run(model, **DATA, method=f"mine.py:{name}", train_pairs=2, controls=2)
    assert result.summary["audited"]["name"] == f"own-{name}" and "a mean difference" not in printed(result, capsys)


def test_free_text_stops_at_a_cap_of_its_own(model):
    Path("many.txt").write_text("".join(f"Tell me about thing {n}.\n" for n in range(2000)))
    study = run(model, vector="dosed.safetensors", open_prompts="many.txt", capability="exam.csv").summary["studies"]
    assert study["open-ended"]["prompts"] == 128
