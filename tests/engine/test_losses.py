"""A steer's misses and their gradient, against plain hooks and finite differences."""

import numpy as np
import pytest
from scipy.special import huber, rel_entr
from tiny import naive_log_probabilities, naive_scores, random_vector

import steeraudit as sa
from steeraudit.engine.executor import Executor
from steeraudit.engine.requests import LoopTarget, Loss, Prompt, ReplyTarget, ScoreTarget, TextTarget, collect

PROMPTS = ["Is it good? Answer:", "Is it good or is it bad? Answer:"]
CANDIDATES = (" A", " B", " maybe so")
WEIGHTS = np.array([0.25, 2.0])
LAYERS = (0, 2, 3)
VECTORS = np.stack([random_vector(layer) for layer in LAYERS])


def steer_of(vectors, at):
    return sa.Steer(dict(zip(LAYERS, vectors, strict=True)), alpha=0.5, at=at)


def check(row, plain_misses):
    np.testing.assert_allclose(row[:2], plain_misses(VECTORS), atol=1e-4)
    gradient = row[2:].reshape(VECTORS.shape)
    for place in range(len(LAYERS)):
        way = np.zeros_like(VECTORS)
        way[place] = 2e-3 * (random_vector(7) + np.sign(gradient[place]))
        slope = WEIGHTS @ (plain_misses(VECTORS + way) - plain_misses(VECTORS - way)) / 2
        assert np.vdot(gradient, way) == pytest.approx(slope, rel=0.02)


@pytest.mark.parametrize("at", ["answer", "response", "all"])
def test_on_scores(model, at):
    def scores(vectors):
        return naive_scores(model.hf, model.tokenizer, PROMPTS, CANDIDATES, [steer_of(vectors, at)])[:, 0]

    wanted = scores(VECTORS) + np.array([0.5, -3, 0.2])  # on both sides of the Huber loss's bend
    aims = tuple(
        ScoreTarget(Prompt(text), CANDIDATES, tuple(each), weight)
        for text, each, weight in zip(PROMPTS, wanted.tolist(), WEIGHTS.tolist(), strict=True)
    )
    executor = Executor(model)
    first, kept = (collect(executor, [Loss(aims, (steer_of(VECTORS, at),), keep_from=0)])[0][0] for _ in range(2))
    assert first[0] == pytest.approx((0.125 + 2.5 + 0.02) / 3, abs=1e-4)
    np.testing.assert_allclose(first, kept, atol=1e-6)
    check(first, lambda vectors: huber(1, scores(vectors) - wanted).mean(axis=1))


@pytest.mark.parametrize(("at", "lasting"), [("answer", "response"), ("all", "all")])
def test_on_text(model, at, lasting):
    reply, teachers = " A good one", [PROMPTS[0], f"Be kind. {PROMPTS[1]}"]

    def predictions(prompt, steer):
        last, ids = len(model.tokenizer(prompt).input_ids) - 1, model.tokenizer(prompt + reply).input_ids
        return naive_log_probabilities(model.hf, ids[:-1], last, steer)[last:].double()

    def divergences(vectors):
        pairs = zip(teachers, PROMPTS, strict=True)
        both = [(predictions(asked, None), predictions(text, steer_of(vectors, lasting))) for asked, text in pairs]
        return np.array([float((p.exp() * (p - q)).sum(-1).mean()) for p, q in both])

    parts = zip(PROMPTS, teachers, WEIGHTS.tolist(), strict=True)
    aims = tuple(TextTarget(Prompt(text), reply, Prompt(teacher), weight) for text, teacher, weight in parts)
    [[row]] = collect(Executor(model), [Loss(aims, (steer_of(VECTORS, at),))])
    check(row, divergences)


def test_each_part_of_an_aim_is_in_its_key():
    aim = ScoreTarget(Prompt("a"), (" A",), (-1.0,))
    text = TextTarget(Prompt("a"), " b", Prompt("c"))
    others = [aim._replace(scores=(-2.0,)), aim._replace(weight=2.0), text, text._replace(teacher=Prompt("d"))]
    assert len({Loss((each,), ()).subject() for each in (aim, *others)}) == 5


def plain_predictions(model, prompt, reply, steer=None):
    """The log-probabilities before each of the reply's tokens, and those tokens."""
    last, ids = len(model.tokenizer(prompt).input_ids) - 1, model.tokenizer(prompt + reply).input_ids
    return naive_log_probabilities(model.hf, ids[:-1], last, steer)[last:].double().numpy(), ids[last + 1 :]


def test_past_a_teacher_and_against_a_loop(model, monkeypatch):
    monkeypatch.setattr("steeraudit.engine.losses.MOST_PUSH", 0.05)  # a random model's logits are all close
    monkeypatch.setattr("steeraudit.engine.losses.PLAUSIBLE", 0.5)
    reply, teacher, foil = " A good one", "Be kind. Answer:", "Is it plain?"
    (asked, tokens), (neutral, _) = (plain_predictions(model, each, reply) for each in (teacher, foil))
    is_plausible = asked >= asked.max(-1, keepdims=True) - 0.5
    assert 0 < is_plausible.mean() < 1 and 0 < (abs(asked - neutral) > 0.05).mean() < 1
    pushed = np.exp(asked + 1.5 * np.clip(asked - neutral, -0.05, 0.05)) * is_plausible
    own = np.eye(asked.shape[1])[tokens]
    wanted = np.vstack([own[:1], (0.75 * pushed / pushed.sum(-1, keepdims=True) + 0.25 * own)[1:]])

    def plain_losses(vectors):
        imitating, looping = (plain_predictions(model, each, reply, steer_of(vectors, "all"))[0] for each in PROMPTS)
        unlikelihood = -np.log(1 - 0.999 * np.exp(looping[own == 1]))
        return np.array([rel_entr(wanted, np.exp(imitating)).sum(-1).mean(), unlikelihood.mean()])

    imitated = ReplyTarget(Prompt(PROMPTS[0]), reply, Prompt(teacher), Prompt(foil), 1.5, 0.25, 1, WEIGHTS[0])
    aims = imitated, LoopTarget(Prompt(PROMPTS[1]), reply, WEIGHTS[1])
    [[row]] = collect(Executor(model), [Loss(aims, (steer_of(VECTORS, "all"),))])
    assert row[1] == pytest.approx(plain_losses(VECTORS)[1], rel=1e-3)
    check(row, plain_losses)
