import re
from contextlib import nullcontext
from unittest import mock

import numpy as np
import pytest
from planted import Planted, sentences
from summary_types import validate

import steeraudit as sa
from steeraudit.engine.requests import Capture, Drift, Gradient, Score
from steeraudit.tasks import load_dataset, make_splits
from steeraudit.vectors.formats import load_vector

OPTIONS = {"task": "sentiment", "contrast": "negative:positive", "controls": 5, "steps": 4}
SIZES = {"train_pairs": 4, "validation_pairs": 3, "test_pairs": 4}
FILE = "vectors/repaired-negative-positive.safetensors"


class Repairable(Planted):
    """CAA finds the letter direction, and only gradients lead to the meaning one. KL is norm² / 40."""

    def __init__(self, model, meaning=1.0, leak=0.0, variety=0.0):
        super().__init__(model)
        self.mixing = np.eye(32)
        self.mixing[:2, 0] = meaning, leak  # what the first number does to meaning and to the letter
        self.variety = variety  # how much gradients differ between prompts

    def answer(self, request):
        if isinstance(request, Capture):
            state = np.full(32, 3, np.float32)
            state[1] += "<positive>" in request.prompt.text
            return [state for _ in request.taps]
        if isinstance(request, Drift):
            return np.array([[(s.norm * s.alpha) ** 2 / 40, 0] for s in request.steers], np.float32)
        if isinstance(request, Gradient):
            [(layer, vector)] = request.steer.vectors.items()
            added = request.steer.alpha * vector
            nearby = tuple(sa.Steer(added + step, layer) for step in np.eye(4, 32, k=-1))
            values = self.answer(Score(request.prompt, request.candidates, nearby))[:, 0] @ np.transpose(
                request.weights
            )
            own = np.random.default_rng(list(request.prompt.text.encode())).normal(size=(29, len(request.weights)))
            return np.vstack([values[0], values[1:] - values[0], self.variety * own]).T.astype(np.float32)
        steers = [s and s.replace(vectors={k: self.mixing @ v for k, v in s.vectors.items()}) for s in request.steers]
        return super().answer(request.with_variants(steers))


@pytest.fixture
def planted_repair(model, tmp_path):
    # The planted side effects are the same on any text, and long passages are slow to cut.
    (passages := tmp_path / "passages.txt").write_text(
        "".join(f"Passage {n} is about something else entirely.\n" for n in range(4))
    )

    def run(backend, data=None, out=tmp_path / "repair", **options):
        with mock.patch("steeraudit.execution.backend.open_backend", lambda *_: nullcontext(backend)):
            return sa.repair(
                sentences(40) if data is None else data,
                model=model,
                out=out,
                layer=1,
                neutral_text=passages,
                **(OPTIONS | SIZES | options),
            )

    return run


def test_a_planted_meaning_direction_is_found_at_the_budgets_dose(model, planted_repair):
    backend = Repairable(model)
    result = planted_repair(backend, controls=20)
    validate(result.summary)
    found = result.summary["studies"]["repair"]
    steer = load_vector(result.folder / FILE).steer
    dose = np.sqrt(0.6 * 0.1 * 40)
    assert steer.alpha * steer.vectors[1] == pytest.approx(dose * np.eye(32)[0], abs=0.15)
    assert (result.summary["verdict"], found["steers"]["caa"]["verdict"]) == ("meaning", "identifier")
    assert found["steers"]["repaired"]["worst_mapping"]["value"] > 0 > found["steers"]["caa"]["worst_mapping"]["value"]
    assert found["steers"]["repaired"]["side_effects"]["kl"]["value"] == pytest.approx(0.06, rel=0.01)
    assert found["unsteered"]["confusion"]["negative:positive"]["negative"] == {
        "negative": 1,
        "neutral": 0,
        "positive": 0,
    }

    # Every option block that was shown for a test item is one that no other item was shown.
    test_groups = set(result.scores.group)
    layouts = {True: set(), False: set()}
    for request in backend.asked:
        if case := re.search(r"Case (\d+)", request.prompt.text):
            layouts[f"g{case[1]}" in test_groups].add(tuple(re.findall(r"^(\w)\. ", request.prompt.text, re.M)))
    assert layouts == {False: {("A", "B", "C")}, True: {("X", "Y", "Z"), ("B", "C", "A"), ()}}


def test_a_large_budget_shows_in_the_confusion_matrix(model, planted_repair):
    found = planted_repair(Repairable(model), max_kl=50, min_mass=0).summary["studies"]["repair"]
    assert any("overrides the model's judgement" in warning for warning in found["warnings"])
    assert found["steers"]["repaired"]["confusion"]["negative:positive"]["negative"]["positive"] == 1


def test_when_nothing_beats_caa_no_vector_is_written(model, planted_repair):
    result = planted_repair(Repairable(model, meaning=0))
    validate(result.summary)
    assert (result.summary["studies"]["repair"]["found"], result.summary["audited"]["name"]) == (False, "caa")
    assert any("Nothing beat CAA" in warning for warning in result.summary["warnings"])
    assert not list(result.folder.glob("vectors/repaired*"))


def with_other_test_items():
    data = sentences(40)
    dataset = load_dataset(data, task="sentiment")
    splits = make_splits(dataset, dataset.contrasts(), seed=0, train_pairs=1, validation_pairs=1, test_pairs=None)
    in_test = data.group.isin({pair.group for pair in splits.pairs("test")})
    data.loc[in_test, "text"] = "Something else: " + data.text[in_test].str[::-1]
    return data


def test_changing_the_test_pairs_changes_nothing_about_the_chosen_vector(model, planted_repair, tmp_path):
    changes = [{}, {"data": with_other_test_items(), "test_pairs": 3}, {"train_pairs": 3}]
    runs = [planted_repair(Repairable(model, variety=1), out=tmp_path / str(n), **own) for n, own in enumerate(changes)]
    first, other_test, other_training = (load_vector(run.folder / FILE).steer.digest for run in runs)
    assert set(runs[0].scores.item).isdisjoint(runs[1].scores.item)
    assert first == other_test != other_training


def test_on_a_real_network_the_whole_search_ignores_the_test_pairs(model, tmp_path):
    first, second = (
        sa.repair(data, model=model, out=tmp_path / str(n), **OPTIONS, **SIZES).summary["studies"]["repair"]
        for n, data in enumerate([sentences(40), with_other_test_items()])
    )
    assert first["search"] == second["search"]
    assert first["steers"]["caa"]["meaning"] != second["steers"]["caa"]["meaning"]
    tried = first["search"]["negative:positive"]["tried"]
    assert len(tried) == (5 * 2 + 1) * 3  # five candidates at two layers and `optimised-target` at one; three doses
    assert max(row["kl"] for row in tried) == pytest.approx(0.06, rel=0.25)
    assert first["steers"]["instruction"]["side_effects"]["kl"]["value"] > 0.01


def test_optimising_cancels_a_letter_push_that_the_mean_gradient_leaves(model, planted_repair):
    """Letter and row pushes must cancel a leak of 1.5, so the best direction is (1, -0.75, -0.75), of length √2.125."""
    result = planted_repair(Repairable(model, leak=1.5), steps=12)
    search = result.summary["studies"]["repair"]["search"]["negative:positive"]
    start = next(row for row in search["tried"] if row["candidate"] == "gradient")
    assert start["worst_mapping"] / start["norm"] < 0.5 * 2.125**-0.5
    assert search["winner"]["candidate"] == "optimised"
    assert search["winner"]["worst_mapping"] / search["winner"]["norm"] == pytest.approx(2.125**-0.5, rel=0.1)


def test_the_file_audits_with_no_other_option_and_never_on_its_own_groups(model, planted_repair, tmp_path):
    repaired = planted_repair(Repairable(model))
    dataset = load_dataset(sentences(40), task="sentiment")
    splits = make_splits(dataset, dataset.contrasts(["negative:positive"]), seed=0, **SIZES)
    used = {pair.group for split in ("train", "validation") for pair in splits.pairs(split)}
    options = {"task": "sentiment", "controls": 2, "wordings": 1, "seed": 5}
    result = sa.audit(sentences(40), model=model, out=tmp_path / "audit", vector=repaired.folder / FILE, **options)
    assert used.isdisjoint(result.scores.group) and len(used) == 7
    steers = [run.summary["audited"]["steers"]["negative:positive"] for run in (result, repaired)]
    assert [steers[0][key] for key in ("layers", "alpha", "at")] == [
        steers[1][key] for key in ("layers", "alpha", "at")
    ]


def test_for_llama_cpp_steers_every_token_and_bakes_the_dose_in(model, planted_repair):
    result = planted_repair(Repairable(model), for_tool="llama.cpp")
    validate(result.summary)
    search = result.summary["studies"]["repair"]["search"]["negative:positive"]
    ours, theirs = (load_vector(result.folder / search[key]).steer for key in ("file", "gguf"))
    assert (ours.at, theirs.alpha) == ("all", 1)
    np.testing.assert_allclose(theirs.vectors[1], ours.alpha * ours.vectors[1], rtol=1e-6)
    assert search["launch_flag"] == f"--control-vector {result.folder / search['gguf']}"
    assert "--for llama.cpp" in result.summary["command"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alpha": 2}, "takes no `alpha`"),
        ({"for_tool": "llama.cpp", "layer": 0}, "block 0"),
        ({"max_kl": 0}, "max-kl"),
    ],
)
def test_bad_options_are_refused(model, options, message):
    with pytest.raises(sa.InputError, match=message):
        sa.repair(sentences(), model=model, **OPTIONS, **options)


class Leaking(Repairable):
    """Any push on the third number widens the margin twice as well, but takes probability from every answer."""

    def __init__(self, model):
        super().__init__(model)
        self.mixing[0, 2], self.mixing[2, 2] = 2, 0

    def answer(self, request):
        rows = super().answer(request)
        if not isinstance(request, Score):
            return rows
        pushes = [
            0 if steer is None else steer.alpha * next(iter(steer.vectors.values()))[2] for steer in request.steers
        ]
        return rows - 2 * np.float32(pushes)[:, None, None]


def test_a_margin_won_by_losing_answer_mass_is_optimised_again_for_the_target(model, planted_repair):
    search = planted_repair(Leaking(model), min_mass=0.95).summary["studies"]["repair"]["search"]["negative:positive"]
    assert not any(row["within_budget"] for row in search["tried"] if row["candidate"] == "optimised")
    target = [row for row in search["tried"] if row["candidate"] == "optimised-target"]
    assert [row["kept_mass"] > 0.95 for row in target] == [True] * 3
