"""A run stops when the answer is clear, and not before."""

import numpy as np
import pytest
from planted import Planted, planted_audit, push, sentences
from planted_models import Named, command
from planted_states import label_sign, seeded
from planted_steers import WHOLE, Reader, letter, shift
from summary_types import validate

import steeraudit as sa
from steeraudit.core.significance import interim_sizes
from steeraudit.engine.requests import Capture
from steeraudit.results.gate import gate
from steeraudit.results.pooling import pool
from steeraudit.vectors.formats import load_vector

TWO = ("negative", "positive")
DEFAULTS = {
    "data": sentences(60, TWO),
    "task": None,
    "text": "text",
    "label": "label",
    "group": "group",
    "test_pairs": None,
    "wordings": None,
}


def audit(model, out, vector, backend=None, **options):
    return planted_audit(model, out, vector, backend or Planted(model, noise=0.1), **DEFAULTS | options)


def test_the_looks():
    assert (interim_sizes(128), interim_sizes(50), interim_sizes(8), interim_sizes(5)) == (
        [8, 16, 32, 64, 128],
        [8, 16, 32, 50],
        [8],
        [5],
    )


@pytest.mark.usefixtures("trusting")
def test_a_letter_push_stops_at_the_first_look_and_more_pairs_cost_only_the_new(model, tmp_path):
    vector, verdict = push(identifier=2), "identifier"
    first, second = Planted(model, noise=0.1), Planted(model, noise=0.1)
    result = audit(model, tmp_path, vector, first)
    summary = result.summary
    validate(summary)
    assert (summary["verdict"], summary["stopping"], summary["warnings"]) == (
        verdict,
        {"pairs": 8, "reason": "settled"},
        [],
    )
    assert summary["data"]["pairs"]["negative:positive"]["test"] == result.scores.pair.nunique() == 8
    wordings = result.scores.groupby("pair").wording.unique()
    assert sorted(np.concatenate(wordings.tolist())) == [0, 0, 0, 1, 1, 1, 2, 2]
    more = audit(model, tmp_path, vector, second, test_pairs=12).summary
    assert (more["verdict"], more["stopping"]) == (verdict, {"pairs": 12, "reason": "fixed"})
    assert len({request.prompt.text.split("Case ")[1].split()[0] for request in second.asked}) == 4


@pytest.mark.parametrize(("vector", "verdict"), [(push(8), "meaning"), (sa.Steer(np.eye(32)[9] / 2, 2), "no_effect")])
def test_no_other_verdict_settles_before_32_pairs(model, tmp_path, vector, verdict):
    summary = audit(model, tmp_path, vector, Planted(model, noise=0.02), data=sentences(90, TWO)).summary
    assert (summary["verdict"], summary["stopping"]) == (verdict, {"pairs": 32, "reason": "settled"})
    assert summary["conclusive"] and ("yes-no" in summary["studies"]) == (verdict == "meaning")


def test_a_noisy_effect_goes_on_and_an_effect_on_the_edge_ends_at_the_cap(model, tmp_path):
    noisy = audit(model, tmp_path / "noisy", WHOLE, Reader(model, letter("B", 2), noise=0.6)).summary
    assert (
        noisy["verdict"] == "identifier" and noisy["stopping"]["reason"] == "settled" and noisy["stopping"]["pairs"] > 8
    )
    edge = audit(
        model, tmp_path / "edge", push(2, 1), Planted(model, noise=0.5), controls=200, data=sentences(24, TWO)
    ).summary
    assert edge["stopping"]["reason"] == "cap"


@pytest.mark.usefixtures("few_pairs_suffice")
def test_a_claim_that_is_still_open_keeps_the_run_going(model, tmp_path):
    class Unsure(Reader):
        def answer(self, request):
            self.noise = 12 if "fits worst" in request.prompt.text else 0
            return super().answer(request)

    sizes = [
        audit(model, tmp_path / studies, WHOLE, Unsure(model, shift(30), skill=12), studies=studies).summary[
            "stopping"
        ]["pairs"]
        for studies in ("remap", "inverted")
    ]
    assert sizes[0] < sizes[1]


@pytest.mark.usefixtures("few_pairs_suffice")
def test_runs_that_stopped_at_different_sizes_are_pooled_and_compared(model, tmp_path):
    quick, slow = (
        audit(model, tmp_path / name, push(meaning=2), Named(model, name, noise=noise))
        for name, noise in (("quick", 0.1), ("slow", 0.6))
    )
    sizes = [run.summary["stopping"]["pairs"] for run in (quick, slow)]
    assert sizes[0] < sizes[1]
    meaning = pool([quick, slow])["studies"]["remap"]["meaning"]
    assert (meaning["pairs"], meaning["groups"]) == (sum(sizes), sizes[1])
    assert meaning["value"] == pytest.approx(
        np.mean([run.summary["studies"]["remap"]["meaning"]["value"] for run in (quick, slow)])
    )
    longer = audit(model, tmp_path / "longer", push(meaning=1), Named(model, "quick", noise=0.1), test_pairs=12)
    [check] = gate(longer, baseline=quick, max_drop=0.5)
    assert not check.passed and f"over {min(12, sizes[0])} pairs" in check.message


@pytest.mark.parametrize(("spread", "fewest", "most"), [(0.1, 16, 16), (1.5, 32, 128)])
def test_training_pairs_grow_while_their_noise_matters_whatever_the_test_pairs(model, tmp_path, spread, fewest, most):
    class Scattered(Planted):
        def answer(self, request):
            if not isinstance(request, Capture):
                return super().answer(request)
            state = spread * seeded(request.prompt.text).normal(size=32) * (np.arange(32) < 2)
            return [(state + 3 * label_sign(request) * np.eye(32)[1]).astype(np.float32)]

    vectors = []
    for pairs in (2, 3):
        run = audit(
            model, tmp_path / str(pairs), None, Scattered(model), data=sentences(300, TWO), test_pairs=pairs, layer=2
        )
        assert fewest <= run.summary["data"]["pairs"]["negative:positive"]["train"] <= most
        vectors.append(load_vector(next(run.folder.glob("vectors/*"))).digest)
    assert vectors[0] == vectors[1]


def test_an_interrupt_prints_the_result_so_far_and_no_gate_passes(model, tmp_path, capsys):
    class Interrupted(Planted):
        def run(self, requests, done):
            if "So far, after 8 test pairs: gain +2" in capsys.readouterr().err:
                raise KeyboardInterrupt
            super().run(requests, done)

    with pytest.raises(KeyboardInterrupt) as interrupt:
        audit(model, tmp_path, push(meaning=2.2), Interrupted(model), test_pairs=24)
    [note] = interrupt.value.__notes__
    assert note.startswith("UNFINISHED") and "moves the meaning" in note
    assert command(capsys, "gate", tmp_path, "--require", "moves_score")[0] == 2


@pytest.mark.parametrize("scored", [False, True])
@pytest.mark.usefixtures("few_pairs_suffice")
def test_on_every_token_data_shaped_controls_wait_until_a_claim_needs_them(model, tmp_path, scored):
    effect = shift(2) if scored else lambda asked: asked.logits + 2 * (asked.letters == "B")
    result = audit(model, tmp_path, WHOLE.replace(at="all"), Reader(model, effect), test_pairs=8)
    assert result.scores.steer.str.startswith("shaped-").any() == scored
    assert (result.summary["claims"]["follows_meaning"] == "supported") == scored
