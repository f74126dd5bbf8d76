"""Every operator, on every route through the engine, against a plain hook."""

import numpy as np
import pytest
import tiny
import torch
from planted import sentences
from tiny import naive_log_probabilities, naive_scores, random_vector

import steeraudit as sa
from steeraudit.engine.executor import Executor
from steeraudit.engine.requests import KL, Generate, Gradient, Prompt, Score, collect
from steeraudit.vectors.building import Ablation, random_control
from steeraudit.vectors.operators import OPERATORS, Operator

PROMPTS = ["Is it good? Answer:", "Is it good or is it bad? Answer:"]
CANDIDATES = (" A", " B", " maybe so")
SMALL = {"task": "sentiment", "contrast": "negative:positive", "test_pairs": 2, "controls": 2, "wordings": 1}


@pytest.fixture(params=[*OPERATORS, "gate"])
def op(request, monkeypatch):
    """The built-in operators, and a new one that takes one line to register."""
    monkeypatch.setitem(OPERATORS, "gate", Operator(lambda state, vector, alpha: alpha * state * vector.tanh()))
    monkeypatch.setitem(tiny.OPERATIONS, "gate", lambda state, vector, alpha: state * (1 + alpha * vector.tanh()))
    return request.param


@pytest.mark.parametrize("plain", [False, True])
def test_scores_beside_other_operators_in_one_pass(model, op, plain):
    steer = sa.Steer(random_vector(1), layer=1, alpha=0.7, op=op)
    steers = (
        None,
        sa.Steer(random_vector(2), layer=1),
        steer,
        random_control(steer, 13).replace(alpha=-2),
        sa.Steer({0: random_vector(3), 3: random_vector(4)}, at="all", op=op),
        sa.Steer(random_vector(5, (4, 8)), layer=2, at="response", site="heads", op=op),
    )
    requests = [Score(Prompt(text), CANDIDATES, steers, plain=plain) for text in PROMPTS]
    scores = np.stack(collect(Executor(model), requests))[:, :, 0]
    np.testing.assert_allclose(scores, naive_scores(model.hf, model.tokenizer, PROMPTS, CANDIDATES, steers), atol=1e-4)
    assert np.abs(scores[:, 1:] - scores[:, :1]).max(axis=(0, 2)).min() > 1e-3
    assert steers[3].op == op


def test_generation_and_drift(model, op):
    steer, prompt = sa.Steer(random_vector(1), layer=1, alpha=3, at="response", op=op), Prompt(PROMPTS[0])
    [reply], [drift] = collect(Executor(model), [Generate(prompt, (steer,), 3), KL(prompt, " A", (steer,))])
    ids = model.tokenizer(prompt.text).input_ids
    last = len(ids) - 1
    before, after = (naive_log_probabilities(model.hf, ids, last, each)[-1] for each in (None, steer))
    assert drift[0] == pytest.approx(float(before.exp() @ (before - after)), abs=1e-4)
    for _ in range(3):
        ids.append(int(naive_log_probabilities(model.hf, ids, last, steer)[-1].argmax()))
    assert reply == model.tokenizer.decode(ids[last + 1 :], skip_special_tokens=True)


def test_a_gradient_is_taken_at_the_state_that_the_operator_leaves(model, op):
    steer, step = sa.Steer(random_vector(1), layer=1, alpha=0.5, op=op), 0.01 * random_vector(2)
    [[row]] = collect(Executor(model), [Gradient(Prompt(PROMPTS[0]), (" A",), steer, ((1.0,),))])
    with tiny.steering_hooks(model.hf, steer, lambda _: -1):
        nearby = [sa.Steer(step, layer=1, alpha=sign) for sign in (-1, 1)]
        down, up = naive_scores(model.hf, model.tokenizer, PROMPTS[:1], [" A"], nearby).ravel()
    assert row[1:] @ step == pytest.approx((up - down) / 2, abs=3e-5)


@pytest.mark.parametrize(("op", "alpha", "expected"), [("ablate", 1, 0), ("clamp", 0, 0), ("clamp", -3, -3)])
def test_the_coordinate_that_is_left(op, alpha, expected):
    steer, state = sa.Steer([6, 8], layer=0, alpha=alpha, op=op), torch.tensor([[10.0, 5.0]])
    state += steer.operator.change(state, torch.tensor(steer.vectors[0]), torch.tensor(alpha))
    assert (state @ torch.tensor([[0.6, 0.8], [0.8, -0.6]])).tolist() == [pytest.approx([expected, 5], abs=1e-5)]
    assert not steer.is_idle and steer.replace(alpha=0).is_idle == (op == "ablate")


def test_operators_do_not_share_stored_results_and_unknown_ones_are_refused():
    assert len({sa.Steer(np.ones(4), 1, op=op).digest for op in OPERATORS}) == len(OPERATORS)
    with pytest.raises(sa.InputError, match="Use add, ablate"):
        sa.Steer(np.ones(4), 1, op="subtract")


def test_the_ablation_baseline_clears_every_block_or_the_steers_own():
    one, two = sa.Steer(random_vector(1), 2, alpha=5), sa.Steer({0: random_vector(1), 2: random_vector(2)})
    baseline = Ablation(one, 4)
    assert (baseline.layers, baseline.alpha, baseline.at, baseline.op) == ((0, 1, 2, 3), 1, "all", "ablate")
    assert Ablation(two, 4).layers == (0, 2)


def test_an_audit_keeps_the_operator_of_its_steer(model, tmp_path):
    steer = sa.Steer(random_vector(1), layer=1, at="all", op="ablate")
    result = sa.audit(sentences(12), model=model, out=tmp_path, vector=steer, space=True, **SMALL)
    assert_scored_as(steer, result, "vector", model)


def assert_scored_as(steer, result, name, model):
    prompt = result.local["studies"]["remap"]["example"]["encodings"][0]["prompt"].removeprefix("<s>")
    expected = naive_scores(model.hf, model.tokenizer, [prompt], [" C"], [steer]).item()
    stored = result.scores.query(f"study == 'remap' and steer == '{name}' and candidate == 'C'").score
    assert np.abs(stored - expected).min() < 1e-5


def test_a_vector_on_heads_has_an_ablation_baseline(model, tmp_path):
    steer = sa.Steer(random_vector(1, (4, 8)), layer=1, site="heads")
    result = sa.audit(sentences(12), model=model, out=tmp_path, vector=steer, compare="ablation", space=True, **SMALL)
    assert_scored_as(steer.replace(at="all", op="ablate"), result, "ablation", model)
