import re
import shlex

import numpy as np
import pytest
from planted import Planted, push, sentences
from planted_layers import Layered, on, planted_call
from planted_models import command
from planted_steers import letter, scale, shift, then, yes_no_items
from summary_types import validate

import steeraudit as sa
from steeraudit.core.claims import falls_short
from steeraudit.engine.requests import KL, Capture, Generate, Score
from steeraudit.report.document import document
from steeraudit.report.figures import save
from steeraudit.report.sections.sweep import sentence
from steeraudit.vectors.formats import load_vector

# Block 0 has the most meaning, by overriding the model. Block 1 has the most gain, by a letter.
EFFECTS = {0: then(scale(0.3), shift(3)), 1: letter("C", 3), 2: shift(1), 3: shift(0.3)}
GRID = {"layer": "0-3", "doses": [1, 2, 8], "validation_pairs": 8}


def swept(model, out, backend=None, **options):
    return planted_call(sa.sweep, model, out, backend or Layered(model, EFFECTS), **GRID | options)


@pytest.fixture(scope="module")
def built(model, tmp_path_factory):
    backend = Layered(model, EFFECTS)
    return swept(model, tmp_path_factory.mktemp("sweep"), backend, train_pairs=8), backend


def cells(result):
    return {(cell["layer"], cell["alpha"]): cell for cell in result.summary["studies"]["sweep"]["cells"]}


def test_it_chooses_the_best_shift_that_keeps_the_separation_and_the_budget(built):
    result, _ = built
    chosen, by_place = result.summary["studies"]["sweep"]["chosen"], cells(result)
    assert (chosen["layer"], chosen["alpha"], chosen["pairs"]) == (2, 2, 8)
    assert by_place[0, 2]["meaning"] > chosen["meaning"] < by_place[2, 8]["meaning"]
    assert by_place[1, 2]["letter_push"] == pytest.approx(6, rel=0.15)
    problems = {(0, 1): "flattening", (2, 8): "side_effects", (3, 1): "behind"}
    assert {place: by_place[place]["problem"] for place in problems} == problems
    assert {by_place[place]["pairs"] for place in problems} == {4}
    validate(result.summary)


def test_test_pairs_meet_only_the_choice_and_get_its_own_audit(built, model, tmp_path):
    result, backend = built
    alone = planted_call(sa.audit, model, tmp_path, audited := Layered(model, EFFECTS), layer=2, alpha=2, train_pairs=8)
    assert result.summary["studies"]["remap"] == alone.summary["studies"]["remap"]
    tested = {r.prompt.text for r in audited.asked if isinstance(r, Score) and any(r.steers)}
    steers = [s for r in backend.asked if isinstance(r, Score) and r.prompt.text in tested for s in r.steers if s]
    assert {(steer.layers, steer.alpha) for steer in steers} == {((2,), 2)}


def test_the_file_has_the_dose_and_remembers_the_validation_pairs(built):
    result, _ = built
    saved = load_vector(result.folder / result.summary["audited"]["steers"]["negative:positive"]["file"])
    assert (saved.layers, saved.alpha) == ((2,), 2)
    assert len(saved.provenance.fitted_on) == (8 + 8) * 2 * 2  # two texts a pair, two hashes a text


def test_with_no_good_cell_it_says_so_saves_nothing_and_fails_the_gate(model, tmp_path):
    result = swept(model, tmp_path, vector=push(1), layer=2, doses=[4, 8])
    assert result.summary["studies"]["sweep"]["chosen"] is None and not (tmp_path / "vectors").exists()
    assert any("over the side-effect budget: 2" in warning for warning in result.summary["warnings"])
    assert [check.passed for check in sa.gate(tmp_path, "moves_score")] == [True, False]


@pytest.mark.usefixtures("trusting")
def test_a_supplied_vector_moves_between_layers_and_its_command_repeats_it(model, model_folder, tmp_path, capsys):
    sa.save_vector(push(5).replace(vectors={3: 5 * np.eye(32)[0]}), file := tmp_path / "mine.safetensors")
    sentences().to_csv(data := tmp_path / "data.csv", index=False)
    result = swept(
        model_folder,
        tmp_path / "run",
        Layered(model, EFFECTS),
        data=data,
        vector=file,
        layer="2,3",
        doses=None,
        max_kl=0.05,
    )
    chosen = result.summary["studies"]["sweep"]["chosen"]
    assert (chosen["layer"], chosen["dose"], chosen["alpha"]) == (2, "20%", 0.4)  # the states' norm is 10
    words = [model_folder if word == "layered" else word for word in shlex.split(result.local["command"])[1:]]
    with on(again := Layered(model, EFFECTS)):
        status, out, _ = command(capsys, *words)
    assert (status, again.asked) == (0, []) and "layer 2 at alpha 0.4" in out and "vectors/vector-" in out
    save(document(result.summary).sections[0].blocks[0].blocks[0], [tmp_path / "map.svg"])
    assert "20%" in (tmp_path / "map.svg").read_text()


def test_the_best_of_random_directions_does_not_follow_meaning(model, tmp_path):
    """One case. benchmarks/sweep_and_compare.py measures the rate."""
    vector = sa.Steer(dict(enumerate(np.random.default_rng(0).normal(size=(4, 32)) / 32**0.5)))
    result = swept(model, tmp_path, Layered(model, {}, noise=1), vector=vector, doses=[0.5, 1, 2])
    assert max(cell["meaning"] for cell in cells(result).values()) > 0.2
    assert falls_short(result.summary, "follows_meaning")


@pytest.mark.parametrize("kind", ["five labels", "own options"])
def test_other_kinds_of_data_on_a_real_model(model, tmp_path, kind):
    five = {"data": sentences(30, list("vwxyz")), "text": "text", "label": "label", "contrast": "v:z"}
    data = five if kind == "five labels" else {"data": yes_no_items(30), "task": "behavior"}
    sizes = {"train_pairs": 3, "validation_pairs": 2, "test_pairs": 2, "controls": 2, "shuffled_controls": 0}
    result = sa.sweep(**data, **sizes, model=model, out=tmp_path, layer="1,2", doses=1, method="probe")
    assert all(np.isfinite(cell["merit"]) for cell in cells(result).values()) and len(cells(result)) == 2


class Writer(Planted):
    """A reply's level is the push along the first axis, times the layer. Above a dose of 3 it is garbage."""

    def answer(self, request):
        if isinstance(request, Generate):
            levels = [
                (s.alpha * s.vectors[s.layers[0]][0] * s.layers[0], s.alpha) if s else (0, 0) for s in request.steers
            ]
            return [f"Level {level:.2f}" + (" xq" if alpha > 3 else "") for level, alpha in levels]
        if isinstance(request, KL):
            return np.ones((len(request.steers), 2), np.float32)
        if isinstance(request, Score) and "Level" in request.candidates[0]:
            return np.full((1, 2, 1), -6 if "xq" in request.candidates[0] else -1, np.float32)
        return super().answer(request)


@pytest.mark.parametrize(
    "data", [{}, {"data": sentences(), "task": "sentiment", "contrast": "negative:positive", "test_pairs": 2}]
)
def test_in_free_text_it_chooses_on_prompts_that_are_not_tested(model, tmp_path, data):
    options = {"scorer": lambda _, reply: float(reply.split()[1]), "open_prompts": [f"Prompt {n}" for n in range(12)]}
    with on(backend := Writer(model)):
        result = sa.sweep(
            vector=push(1), model=model, out=tmp_path, layer="1-3", doses=[1, 2, 4], controls=8, **options, **data
        )
    chosen = result.summary["studies"]["sweep"]["chosen"]
    assert (chosen["layer"], chosen["alpha"], cells(result)[3, 4]["problem"]) == (3, 2, "incoherent")
    assert result.summary["free_text_verdict"] == "changes_text"
    saved = sa.load_vector(tmp_path / next(iter(result.summary["audited"]["steers"].values()))["file"])
    assert (saved.layers, saved.alpha, saved.at) == ((3,), 2, "response")
    searched = {
        r.prompt.text
        for r in backend.asked
        if isinstance(r, Generate) and any(s and s.layers == (1,) for s in r.steers)
    }
    tested = {
        r.prompt.text
        for r in backend.asked
        if isinstance(r, Generate) and any(s and s.vectors[s.layers[0]][5] for s in r.steers)
    }
    assert (len(searched), len(tested), searched & tested) == (4, 8, set())
    validate(result.summary)


@pytest.mark.parametrize(("loss", "alpha"), [(1.1, 2), (0.1, 3)])
def test_in_free_text_the_report_says_why_a_stronger_cell_was_passed_over(model, tmp_path, loss, alpha):
    class Halting(Writer):
        def answer(self, request):
            if isinstance(request, Score) and "Level 6" in request.candidates[0]:
                return super().answer(request) - loss
            return super().answer(request)

    options = {"scorer": lambda _, reply: float(reply.split()[1]), "open_prompts": [f"Prompt {n}" for n in range(12)]}
    with on(Halting(model)):
        result = sa.sweep(vector=push(1), model=model, out=tmp_path, layer=2, doses=[1, 2, 3, 4], **options)
    assert result.summary["studies"]["sweep"]["chosen"]["alpha"] == alpha
    said = sentence(result.summary["studies"]["sweep"])
    assert f"layer 2 at alpha {alpha} made an intended change in score of +{2 * alpha}.00" in said
    assert said.partition("on test data.")[2] == (alpha == 2) * (
        " The intended change was larger (+6.00) with layer 2 at alpha 3, but the replies were less fluent: "
        "their loss changed by +1.10, against 0.00."
    )


@pytest.mark.parametrize(("norm", "tried"), [(2, [0.25, 0.5, 1, 1.4, 2, 2.8]), (8, [1, 1.4, 2, 2.8, 4])])
def test_in_free_text_the_highest_dose_is_tried_only_where_the_text_held_below_it(model, tmp_path, norm, tried):
    class Sized(Writer):
        def answer(self, request):
            if isinstance(request, Capture):
                return [np.full(32, norm / 32**0.5, np.float32) for _ in request.taps]
            return super().answer(request)

    options = {"scorer": lambda _, reply: float(reply.split()[1]), "open_prompts": [f"Prompt {n}" for n in range(12)]}
    with on(backend := Sized(model)):
        result = sa.sweep(vector=sa.Steer(np.eye(32)[0], 2), model=model, out=tmp_path, layer=2, **options)
    assert [cell["alpha"] for cell in result.summary["studies"]["sweep"]["cells"]] == tried
    steers = [steer for request in backend.asked for steer in getattr(request, "steers", ()) if steer]
    assert max(steer.alpha for steer in steers) == tried[-1]


@pytest.mark.parametrize(
    ("options", "said"),
    [({"alpha": 1}, "--doses"), ({"method": "iti"}, "own heads"), ({"doses": 0}, "only 0"), ({"layer": 9}, "9")],
)
def test_bad_options_are_refused_before_any_work(model, tmp_path, options, said):
    with pytest.raises(sa.InputError, match=re.escape(said)):
        swept(model, tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()
