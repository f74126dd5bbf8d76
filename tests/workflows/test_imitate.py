"""`build` by imitation, on a stand-in that is merry when it is asked or steered."""

import json

import numpy as np
import pandas as pd
import pytest
from planted_states import seeded
from planted_traits import HEARD, NONSENSE, Actor, acted, merriness, parts
from summary_types import validate

import steeraudit as sa
from steeraudit.core.thinking import PROBE
from steeraudit.engine.requests import KL, Generate, LoopTarget, Loss, ReplyTarget
from steeraudit.freetext.dose_reading import DOSES

TESTED = "vectors/tested.safetensors"
KEEN = {layer: 5 * share for layer, share in HEARD.items()}  # so that 16 steps reach the teacher


def targets(backend, kind=ReplyTarget):
    return [each for r in backend.asked if isinstance(r, Loss) for each in r.targets if isinstance(each, kind)]


def ladder(result):
    search = result.summary["studies"]["open-ended"]["search"]
    return [rung["multiplier"] for rung in search["ladder"]], search["chosen"]


@pytest.fixture(scope="module")
def built(model, tmp_path_factory):
    backend = Actor(model, KEEN)
    return acted(model, tmp_path_factory.mktemp("built"), backend=backend, trait="merry"), backend


def test_a_trait_is_imitated_with_no_grid_and_ships(built):
    result, backend = built
    summary, saved = result.summary, sa.load_vector(result.file(TESTED))
    assert (summary["audited"]["name"], summary["claims"]["changes_generation"]) == ("imitate", "supported")
    assert "sweep" not in summary["studies"] and ladder(result) == ([1], 1)
    assert (saved.at, saved.alpha) == ("all", 1) and 0 not in saved.layers
    assert backend.pushed(saved) == pytest.approx(3, abs=0.5)
    validate(summary)


def test_the_student_is_not_asked_and_its_loops_are_of_the_reply(built):
    for each in targets(built[1]):
        assert "merry" in each.teacher.text and "merry" not in each.prompt.text + each.foil.text
    loops = targets(built[1], LoopTarget)
    assert loops and all(each.continuation.split()[1].strip(",") in each.prompt.text for each in loops)


def test_it_learns_from_the_strongest_replies_that_answer(model, tmp_path):
    class Uneven(Actor):
        def reply(self, question, told, steer):
            reply = super().reply(question, told, steer)
            if "merry" not in told:
                return reply
            spoilt = {
                "How": f"Roses, {reply} bravo",
                "Why": f"{reply} bravo, merry",
                "Des": "bravo yippee " * 9 + reply,
            }
            return spoilt.get(question[:3], reply)

    result = acted(model, tmp_path, backend=Uneven(model, KEEN), trait="merry")
    kept = pd.read_parquet(result.file("tables/imitated.parquet"))
    assert not kept.question.str.match("How|Why|Des").any()
    assert list(scores := kept.reply.map(merriness)) == sorted(scores, reverse=True) and scores.mean() > 2.5


def test_a_model_that_only_evades_is_not_imitated(model, tmp_path):
    class Evasive(Actor):
        def reply(self, question, told, steer):
            return "Roses are red."

    with pytest.raises(sa.InputError, match=r"(?s)nothing to imitate.*Roses are red"):
        acted(model, tmp_path, backend=(backend := Evasive(model)), trait="merry")
    assert not targets(backend)


def test_it_learns_under_the_system_prompt_and_on_spare_prompts_that_are_never_tested(model, tmp_path):
    own, backend = [f"What of {seeded(str(n)).integers(10**12)}?" for n in range(50)], Actor(model, KEEN)
    result = acted(model, tmp_path, backend=backend, trait="merry", system="Sell tea.", open_prompts=own)
    written = [r for r in backend.asked if isinstance(r, Generate) and PROBE not in r.prompt.text]
    sampled = {parts(r.prompt.text)[0] for r in written if r.temperature}
    others, tested = {parts(r.prompt.text)[0] for r in written if not r.temperature}, set(result.scores.question)
    assert (len(sampled & set(own)), len(others - tested), len(tested)) == (10, 8, 32) and not sampled & others
    assert all("Sell tea." in prompt.text for each in targets(backend) for prompt in (each.prompt, *each.teachers))


def test_an_instruction_alone_is_imitated_scored_and_set_beside(model, tmp_path):
    backend = Actor(model, KEEN)
    result = acted(model, tmp_path, backend=backend, instruction="Be merry, friend.")
    study = result.summary["studies"]["open-ended"]
    assert (study["verdict"], study["scorer"]["name"]) == ("changes_text", "instruction") and "asking" in study
    assert all("Be merry, friend." in each.teacher.text for each in targets(backend)) and result.file(TESTED)


def test_its_trait_file_gives_the_same_vector_and_an_edit_counts(built, model, tmp_path):
    vector, file = sa.load_vector(built[0].file(TESTED)), built[0].file("trait.json")
    again = acted(model, tmp_path / "again", backend=Actor(model, KEEN), data=file)
    assert sa.load_vector(again.file(TESTED)).digest == vector.digest
    edited = json.loads(file.read_text()) | {"instruction": [{"pos": "Be plain.", "neg": "Be merry."}]}
    (file := tmp_path / "edited.json").write_text(json.dumps(edited))
    result = acted(model, tmp_path / "edited", backend=Actor(model, KEEN), data=file)
    assert result.summary["free_text_verdict"] != "changes_text" and not (result.folder / TESTED).exists()


def test_a_model_that_parrots_the_description_gets_no_vector(model, tmp_path):
    with pytest.raises(sa.InputError, match="nothing to imitate"):
        acted(model, tmp_path, trait=NONSENSE)


class Dosed(Actor):
    """Its replies show the trait from one alpha, evade from another, and loop from a third."""

    def __init__(self, model, shows, evades, loops):
        super().__init__(model, KEEN)
        self.shows, self.evades, self.loops = shows, evades, loops

    def reply(self, question, told, steer):
        if not steer or steer.vectors[2][1:].any():  # a random direction
            return super().reply(question, told, None)
        if steer.alpha >= self.loops:
            return "so " * 30
        return "hooray " * (steer.alpha >= self.shows) + question + " I can't do it." * (steer.alpha >= self.evades)


@pytest.mark.parametrize(
    ("limits", "tried", "chosen"),
    [
        ((1.4, 9, 9), [1, 1.2, 1.4], 1.4),
        ((0.5, 0.8, 9), [0.6, 0.8, 1], 0.6),
        ((0.5, 9, 1), [0.8, 1], 0.8),
        ((9, 9, 9), [dose for dose in DOSES if dose >= 1], 1),
    ],
)
def test_the_dose_walks_to_where_replies_are_good(model, tmp_path, limits, tried, chosen):
    result = acted(model, tmp_path, backend=Dosed(model, *limits), trait="merry", controls=2)
    assert ladder(result) == (tried, chosen)
    assert (tmp_path / TESTED).exists() == (limits[0] <= max(DOSES))


def test_a_budget_limits_the_dose(model, tmp_path):
    class Costly(Actor):
        def answer(self, request):
            if isinstance(request, KL):
                return np.float32([[self.pushed(steer) / 10, 0] for steer in request.steers])
            return super().answer(request)

    result = acted(model, tmp_path, backend=(backend := Costly(model, KEEN)), trait="merry", max_kl=0.2)
    assert 0.5 < backend.pushed(sa.load_vector(result.file(TESTED))) <= 2


@pytest.mark.parametrize(("command", "method"), [(sa.build, "imitate"), (sa.build, "trait"), (sa.sweep, "trait")])
def test_a_dry_run_counts_the_search_and_writes_nothing(model, tmp_path, command, method):
    options = {"trait": "merry", "method": method, "open_items": 2, "controls": 2, "train_pairs": 6, "layer": 2}
    summary = command(model=model, out=tmp_path / "run", dry_run=True, **options).summary
    assert ("fitting a vector" in summary["stages"]) == (method == "imitate") and not (tmp_path / "run").exists()
    assert summary["stages"]["generating trial replies"]["prompts"] and "alpha" not in summary["example"]["steer"]
