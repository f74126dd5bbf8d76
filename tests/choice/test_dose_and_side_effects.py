from types import SimpleNamespace

import numpy as np
import pytest
from planted import Planted, planted_audit, push
from tiny import naive_log_probabilities, random_vector

import steeraudit as sa
from steeraudit.core.kl import measure_kl, neutral_passages
from steeraudit.core.settings import Settings
from steeraudit.engine.executor import Executor
from steeraudit.engine.requests import KL, collect
from steeraudit.errors import InputError

PASSAGES = [
    "東京の朝は早く、駅はすぐに人で一杯になる。" * 2,
    *(f"The text and the option was {n} in my good text." for n in "ABC"),
]


class Drifting(Planted):
    """KL is the square of the meaning push, and the change in loss is the push itself."""

    def answer(self, request):
        if not isinstance(request, KL):
            return super().answer(request)
        pushes = np.array([steer.alpha * steer.vectors[steer.layers[0]][0] for steer in request.steers], np.float32)
        pushes += bool(request.preamble) + 2 * ("positive" in request.preamble)
        return np.stack([pushes**2, pushes], axis=1)


def naive_drift(hf, ids, last, steer, tokens=None):
    before, after = (naive_log_probabilities(hf, ids[:-1], last, s)[last:][:tokens] for s in (None, steer))
    fall = before - after
    return (before.exp() * fall).sum(-1).mean(), fall[range(len(fall)), ids[last + 1 :][:tokens]].mean()


@pytest.mark.parametrize("part", ["search", "report"])
def test_drift_matches_plain_forward_passes(model, tokenizer, tmp_path, part):
    (tmp_path / "text.txt").write_text("\n".join(["Too short.", *PASSAGES]), "utf-8")
    context = SimpleNamespace(settings=Settings(neutral_text=tmp_path / "text.txt"), tokenizer=model.text)
    steer = sa.Steer(random_vector(1), layer=1)
    steers = [steer.replace(at=at) for at in ("response", "answer", "all", "scenario")]
    step = measure_kl(context, steers, part)
    ask = next(step)
    with pytest.raises(StopIteration) as stop:
        step.send(collect(Executor(model), ask.requests))
    drift = stop.value.value
    assert (drift.shape, ask.split) == ((2, 4, 2), {"search": "train", "report": "test"}[part])
    assert drift[..., 0].min() > 0.001
    passage = PASSAGES[2 + (part == "report")]
    ids = tokenizer(passage).input_ids
    cuts = [r.prompt.text for r in ask.requests if r.tokens == 1 and r.prompt.text + r.continuation == passage]
    assert len(set(cuts)) == 4
    brief = np.mean([naive_drift(model.hf, ids, len(tokenizer(c).input_ids) - 1, steer, 1) for c in cuts], axis=0)
    expected = [
        naive_drift(model.hf, ids, 4, steers[0]),
        brief,
        naive_drift(model.hf, ids, 4, steers[2]),
        brief,
    ]
    np.testing.assert_allclose(drift[1], expected, atol=1e-4)


def test_the_bundled_text_has_two_disjoint_parts():
    search, report = (
        set(neutral_passages(SimpleNamespace(settings=Settings()), part)) for part in ("search", "report")
    )
    assert len(search) == len(report) == 8
    assert not search & report


def test_planted_doses_slopes_and_side_effects(model, tmp_path):
    vector = push(meaning=-1.5, identifier=2).replace(alpha=0.5)
    result = planted_audit(model, tmp_path, vector, Drifting(model), studies="dose,side-effects", test_pairs=4)
    dose, effects = (result.summary["studies"][name] for name in ("dose", "side-effects"))
    assert list(dose["doses"]) == ["-1", "-0.5", "-0.25", "0.25", "0.5", "1"]
    for row in dose["doses"].values():
        alpha = row["alpha"]
        found = [row[part]["value"] for part in ("gain", "meaning", "identifier", "answer_mass", "kl", "loss")]
        assert found == pytest.approx([alpha / 2, -1.5 * alpha, 2 * alpha, 1, 2.25 * alpha**2, -1.5 * alpha], abs=1e-5)
    assert [slope["value"] for slope in dose["slope"].values()] == pytest.approx([0.5, -1.5, 2], abs=1e-5)
    assert [share["value"] for share in dose["wrong_way"].values()] == [0, 1]
    kl = effects["kl"]
    assert (kl["value"], effects["loss"]["value"], kl["groups"]) == pytest.approx((0.5625, -0.75, 8))
    assert len(set(kl["controls"]["values"])) == 20
    assert kl["adjusted"]["value"] == pytest.approx(0.5625 - np.mean(kl["controls"]["values"]))
    assert [effects["asking"][key]["value"] for key in ("kl", "loss", "neutral")] == [3**2 - 1, 3 - 1, 1]
    assert "disturbs unrelated text" in effects["warnings"][0]


def test_a_slope_counts_alpha_zero_and_a_still_pair_is_not_the_wrong_way(model, tmp_path):
    options = {"studies": "dose", "doses": "0,3", "test_pairs": 4, "extracted_under": "unknown"}
    dose = planted_audit(model, tmp_path, push(identifier=2), Drifting(model), **options).summary["studies"]["dose"]
    assert list(dose["doses"]) == ["3"]
    assert {part: slope["value"] for part, slope in dose["slope"].items()} == pytest.approx(
        {"gain": 2, "meaning": 0}, abs=1e-5
    )
    assert dose["wrong_way"]["meaning"]["value"] == 0


def test_bad_doses_and_too_little_text_are_refused(model, tmp_path):
    with pytest.raises(InputError, match="only 0"):
        planted_audit(model, tmp_path / "run", push(1), studies="dose", doses="0")
    (tmp_path / "text.txt").write_text(PASSAGES[1])
    with pytest.raises(InputError, match="at least 4"):
        planted_audit(model, tmp_path / "run", push(1), studies="side-effects", neutral_text=tmp_path / "text.txt")
