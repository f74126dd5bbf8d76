"""A method is a function, a vector may be fitted elsewhere, and either run can be repeated from its folder."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from planted import push, sentences
from planted_layers import Layered, on, planted_call
from planted_models import command
from planted_steers import shift

import steeraudit as sa
from steeraudit.core.controls import RESEEDED, ControlNames
from steeraudit.engine.requests import Score
from steeraudit.stats.resampling import steer_noise
from steeraudit.stats.sample import Sample

EFFECTS = {1: shift(2), 2: shift(1)}
SMALL = {"train_pairs": 4, "test_pairs": 3, "controls": 2}
MEAN = "def ours(training):\n    return (training.target - training.source).mean(0)\n"


def mean(training):
    return (training.target - training.source).mean(0)


def audited(model, out, backend=None, function=sa.audit, **options):
    return planted_call(function, model, out, backend or Layered(model, EFFECTS), **SMALL | options)


@pytest.mark.parametrize("options", [{"layer": "1,2", "shuffled_controls": 2}, {"train_pairs": None}])
def test_the_mean_difference_gives_exactly_what_caa_gives(model, tmp_path, options):
    ours, caa = (audited(model, tmp_path / name, method=m, **options) for name, m in (("a", mean), ("b", "caa")))
    assert ours.summary["studies"] == caa.summary["studies"] and ours.summary["data"] == caa.summary["data"]
    saved = sa.load_vector(tmp_path / "a/vectors/mean-negative-positive.safetensors")
    assert saved.digest == sa.load_vector(tmp_path / "b/vectors/caa-negative-positive.safetensors").digest


def test_it_sees_only_training_pairs_and_shuffled_controls_swap_texts_with_states(model, tmp_path):
    seen = []
    backend = Layered(model, EFFECTS)
    audited(model, tmp_path, backend, method=lambda t: seen.append(t) or mean(t), shuffled_controls=2)
    texts = {text for each in seen for text in (*each.pairs.source_text, *each.pairs.target_text)}
    steered = [r.prompt.text for r in backend.asked if isinstance(r, Score) and any(r.steers)]
    assert len(texts) == 8 and not any(text in prompt for text in texts for prompt in steered)
    for each in seen:  # the stand-in's first number says whether an item is positive
        assert list(each.target[:, 0] > 0.5) == list(each.pairs.target_answer == "positive")
        assert all(
            text in prompt for text, prompt in zip(each.pairs.source_text, each.pairs.source_prompt, strict=True)
        )
    assert any((each.pairs.target_answer == "negative").any() for each in seen)


def test_a_rerun_fits_once_and_a_changed_function_drops_what_was_found_before(model, tmp_path, trusting):
    calls, sign = [], [1]

    def ours(training):
        calls.append(training.seed)
        return sign[0] * mean(training) + 0.01 * torch.randn(32)

    first = audited(model, tmp_path, method=ours, studies="side-effects").summary
    assert len(calls) == 10 and len(set(calls)) == 9  # the steer, a second seed, and eight refits
    again = audited(model, tmp_path, backend := Layered(model, EFFECTS), method=ours, studies="side-effects").summary
    assert len(calls) == 11 and not backend.asked and again["studies"] == first["studies"]
    sign[0] = -1
    changed = audited(model, tmp_path, method=ours, fit_seeds=None).summary["studies"]
    assert len(calls) == 21 and list(changed) == ["remap"] and changed["remap"]["meaning"]["unadjusted"]["value"] < 0
    audited(model, tmp_path / "slow", method=ours, fit_seeds=2)
    assert len(calls) == 24


def test_the_noise_of_new_seeds_is_their_own_variance():
    names = np.array(["a", "b"])
    fits = np.array([[1.0, 2, 6], [1, 4, 8]])
    sample = ControlNames(jackknife=tuple(f"{RESEEDED}{n}" for n in range(3))).sort(
        Sample(names, names, names, fits[:, 0], fits)
    )
    assert steer_noise(sample, False) == [(pytest.approx(np.var([1, 3, 7], ddof=1)), 2)]


def test_a_method_trains_on_the_real_model_but_may_not_change_it(model, tmp_path):
    def trained(training):
        vector = torch.zeros(32, requires_grad=True)
        block = training.model.hf.model.layers[training.layer]
        with block.register_forward_hook(lambda _, __, states: states + vector):
            tokens = training.model.tokenizer(training.pairs.target_prompt[0], return_tensors="pt").input_ids
            [gradient] = torch.autograd.grad(training.model.hf(tokens).logits[0, -1, 5], vector)
        return sa.Steer(gradient, training.layer, alpha=-3)

    options = {"task": "sentiment", "contrast": "negative:positive", "shuffled_controls": 0, "fit_seeds": 2} | SMALL
    result = sa.audit(sentences(), model=model, out=tmp_path / "a", method=trained, **options | {"test_pairs": 2})
    assert result.summary["audited"]["steers"]["negative:positive"]["alpha"] == 3
    hooks = []

    def careless(training):
        hooks.append(training.model.hf.model.layers[0].register_forward_hook(lambda _, __, states: states + 1))
        return mean(training)

    with pytest.raises(sa.InputError, match="left a hook"):
        try:
            audited(model, tmp_path / "b", method=careless)
        finally:
            hooks[0].remove()


def test_a_file_is_run_by_its_command_alone(model, model_folder, project, capsys):
    Path("my method.py").write_text("open('loaded', 'w').close()\n" + MEAN)
    words = ["sweep", "data.csv", "--task", "sentiment", "--contrast", "negative:positive", "--model", model_folder]
    words += ["--method", project.parent / "project/my method.py:ours", "--out", "run", "--layer", "1,2", "--doses", 1]
    with on(Layered(model, EFFECTS)):
        assert command(capsys, *words, "--test-pairs", 3, "--controls", 2, "--train-pairs", 4)[0] == 0
    summary = sa.load_run("run").summary
    assert summary["studies"]["sweep"]["chosen"]["layer"] == 1 and "'my method.py:ours'" in summary["command"]
    Path("loaded").unlink()
    assert command(capsys, "report", "run", "--out", "again.html")[0] == 0
    assert command(capsys, "gate", "run", "--require", "moves_score")[0] in (0, 3)
    assert not Path("loaded").exists()


@pytest.mark.parametrize(
    ("method", "text", "message"),
    [
        ("m.py", MEAN, "names no function"),
        ("m.py:theirs", MEAN, "no function 'theirs'. It has: ours"),
        ("other.py:ours", MEAN, "does not exist"),
        ("m.py:ours", "import nothing_here", "Loading m.py failed at m.py, line 1: ModuleNotFoundError"),
        ("m.py:ours", "def ours(t):\n    return 1 / 0", "failed at m.py, line 2: ZeroDivisionError"),
        ("m.py:ours", "def ours(t): pass", "returned nothing"),
        ("m.py:ours", "def ours(t): return t.target", r"has shape \[4, 32\]"),
        ("m.py:ours", "def ours(t): return t.target[0] / 0", "NaN or infinity"),
        ("m.py:ours", "import steeraudit as sa\ndef ours(t): return sa.Steer(t.target[0], 0)", "was asked for 2"),
    ],
)
def test_a_faulty_method_is_explained(model, project, method, text, message):
    Path("m.py").write_text(text)
    with pytest.raises(sa.InputError, match=message):
        audited(model, "run", method=method, layer=2)


def test_what_a_vector_was_fitted_on_leaves_the_test(model, project):
    data = pd.read_csv("data.csv")
    data[:30].to_csv("seen.tsv", sep="\t", index=False)
    tested = {}
    for name, seen in {"all": None, "fair": project / "seen.tsv"}.items():
        backend = Layered(model, EFFECTS)
        result = audited(model, name, backend, data="data.csv", vector=push(1), fitted_on=seen, test_pairs=8)
        prompts = [r.prompt.text for r in backend.asked if isinstance(r, Score) and any(r.steers)]
        tested[name] = sum(any(text in prompt for prompt in prompts) for text in data.text[:30])
    assert tested["all"] and not tested["fair"] and result.summary["settings"]["fitted_on"] == ["seen.tsv"]
    other = sentences(3).assign(text=lambda rows: "Not " + rows.text, group=lambda rows: "x" + rows.group)
    warnings = audited(model, "other", data="data.csv", vector=push(1), fitted_on=other).summary["warnings"]
    assert any("No item of --fitted-on" in warning for warning in warnings)


def test_a_run_with_a_vector_in_memory_is_repeated_from_its_folder(model, model_folder, project, capsys):
    first = audited(model, "run", data="data.csv", vector=push(1).replace(alpha=2)).summary
    words = shlex.split(first["command"])
    words[words.index("--model") + 1] = model_folder
    with on(Layered(model, EFFECTS)):
        for _ in range(2):
            assert command(capsys, *words[1:])[0] == 0
            assert sa.load_run("run").summary["studies"] == first["studies"]
        assert sa.audit(config="run", model=model, out="copy").summary["studies"] == first["studies"]
    audited(model, "frame", vector=push(1))
    with pytest.raises(sa.InputError, match="`data` was given in memory"):
        sa.audit(config="frame", model=model)
