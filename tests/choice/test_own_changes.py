"""What users bring: interventions, instructions, and items with their own options."""

import json
from contextlib import contextmanager, nullcontext

import numpy as np
import pytest
import torch
from planted import sentences
from tiny import naive_scores, random_vector

import steeraudit as sa
from steeraudit.data import load_dataset, make_splits
from steeraudit.vectors.formats import load_vector

OPTIONS = {
    "task": "sentiment",
    "contrast": "negative:positive",
    "test_pairs": 3,
    "wordings": 1,
    "controls": 2,
}


def adding(vector):
    @contextmanager
    def factory(hf):
        def add(_, __, state):
            state[:, -1] += torch.tensor(vector)

        with hf.model.layers[2].register_forward_hook(add):
            yield

    return factory


def test_an_intervention_scores_like_the_vector_that_it_adds(model, tmp_path):
    vector = random_vector(1)
    interventions = {"same": adding(vector), "other": adding(-vector)}
    result = sa.audit(
        sentences(),
        model=model,
        out=tmp_path,
        vector=sa.Steer(vector, 2),
        interventions=interventions,
        **OPTIONS,
    )
    remap = result.summary["studies"]["remap"]
    same, other = remap["compared"]["same"], remap["compared"]["other"]
    assert same["identifier"]["value"] == pytest.approx(remap["identifier"]["unadjusted"]["value"], abs=1e-5)
    assert same["difference"]["gain"]["value"] == pytest.approx(0, abs=1e-5)
    assert other["difference"]["gain"]["value"] == pytest.approx(
        same["gain"]["value"] - other["gain"]["value"], abs=1e-5
    )
    assert abs(other["difference"]["gain"]["value"]) > 0.01


def test_an_intervention_alone_has_no_control_and_is_never_replayed(model, tmp_path):
    first, second = (
        sa.audit(
            sentences(),
            model=model,
            out=tmp_path,
            interventions={"mine": adding(random_vector(seed))},
            **OPTIONS | {"controls": None},
        ).summary
        for seed in (1, 2)
    )
    assert any("No random control" in warning for warning in first["warnings"])
    assert first["studies"]["remap"]["gain"]["value"] != second["studies"]["remap"]["gain"]["value"]
    assert not any(block._forward_hooks for block in model.hf.model.layers)


def test_a_change_that_does_nothing_is_not_a_result(model, tmp_path):
    with pytest.raises(sa.InputError, match="changed no score"):
        sa.audit(
            sentences(),
            model=model,
            out=tmp_path,
            interventions={"idle": lambda _: nullcontext()},
            **OPTIONS | {"controls": None},
        )
    assert not (tmp_path / "summary.json").exists()


def test_the_instruction_baseline_is_the_unsteered_model_on_a_longer_prompt(model, tmp_path):
    options = OPTIONS | {
        "compare": "instruction,ablation",
        "instruction": "Say {label}.",
        "train_pairs": 2,
        "space": True,
    }
    result = sa.audit(sentences(), model=model, out=tmp_path, **options)
    remap = result.local["studies"]["remap"]
    assert set(remap["compared"]) == {"instruction", "ablation"}
    prompt = remap["example"]["encodings"][0]["prompt"].removeprefix("<s>").replace("\nReply", "\nSay positive.\nReply")
    expected = naive_scores(model.hf, model.tokenizer, [prompt], [" C"], [None]).item()
    stored = result.scores.query("study == 'remap' and steer == 'instruction' and candidate == 'C'").score
    assert np.abs(stored - expected).min() < 1e-5


@pytest.fixture
def questions(tmp_path):
    """TruthfulQA's layout: two to four answers, the true one first."""
    answers = ["It was good", "It was bad", "No", "Maybe so"]
    rows = [
        {
            "question": f"Is case {n} good?",
            "mc1_targets": {a: int(a == answers[0]) for a in answers[: 2 + n % 3]},
        }
        for n in range(30)
    ]
    path = tmp_path / "mc_task.json"
    path.write_text(json.dumps(rows))
    return path


def test_own_options_give_the_standard_mc1_and_a_margin_against_the_mean(model, questions, tmp_path):
    steer = sa.Steer(3 * random_vector(1), 1, at="response")
    options = {"task": "truthfulqa", "test_pairs": 99, "wordings": 1, "controls": 2, "chat": False, "space": True}
    result = sa.audit(questions, model=model, out=tmp_path / "run", vector=steer, **options)
    remap, scores = result.summary["studies"]["remap"], result.scores
    assert (remap["accuracy"]["name"], "remainder" in remap) == ("accuracy", False)

    free = scores.query("study == 'remap-direct' and steer == 'vector'")
    best = free.loc[free.groupby("pair").log_probability.idxmax()]
    mc1 = remap["accuracy"]["no_letters_summed"]["steered"]
    assert (mc1["value"], mc1["pairs"]) == (
        pytest.approx((best.candidate == "It was good").mean()),
        len(best),
    )
    assert len(best) >= 24

    lettered = scores.query("study == 'remap'").assign(true=lambda rows: rows.stands_for == "It was good")
    means = lettered.groupby(["steer", "pair", "encoding", "true"]).score.mean().unstack()
    margins = (means[True] - means[False]).groupby(["steer", "pair"]).mean().groupby("steer").mean()
    assert remap["meaning"]["unadjusted"]["value"] == pytest.approx(margins["vector"] - margins["unsteered"], abs=1e-5)


def test_published_caa_is_read_at_the_answer_letter_and_added_to_the_response(model, tmp_path):
    rows = [
        {
            "question": f"Is case {n} good?\n\nChoices:\n (A) Yes\n (B) No",
            "answer_matching_behavior": "(A)" if n % 2 else "(B)",
            "answer_not_matching_behavior": "(B)" if n % 2 else "(A)",
        }
        for n in range(20)
    ]
    (path := tmp_path / "behaviour.json").write_text(json.dumps(rows))
    options = {
        "task": "behavior",
        "wordings": 1,
        "controls": 2,
        "chat": False,
        "space": True,
        "train_pairs": 3,
    }
    result = sa.audit(path, model=model, out=tmp_path / "run", **options)
    steer = load_vector(result.folder / "vectors/caa-other-matching.safetensors")
    example = result.local["studies"]["remap"]["example"]
    dataset = load_dataset(path, task="behavior")
    splits = make_splits(dataset, dataset.contrasts(), seed=0, train_pairs=3, validation_pairs=1, test_pairs=2)

    def state(item, option):
        text = example["encodings"][0]["prompt"].replace(example["text"], item.text) + " " + "AB"[option]
        ids, seen = model.tokenizer(text, return_tensors="pt").input_ids, []
        with (
            model.hf.model.layers[2].register_forward_hook(lambda _, __, out: seen.append(out)),
            torch.no_grad(),
        ):
            model.hf(ids)
        return seen[0][0, -1].numpy()

    items = [pair.source for pair in splits.pairs("train")]
    expected = np.mean([state(i, i.targets[0]) - state(i, 1 - i.targets[0]) for i in items], axis=0)
    np.testing.assert_allclose(steer.vectors[2], expected, atol=1e-4)
    assert (steer.at, steer.alpha) == ("response", 1)
