from collections import Counter
from itertools import product

import numpy as np
import pandas as pd
import pytest
from planted import OPTION_ROW, Planted, planted_audit, push, sentences
from scipy.special import log_softmax

from steeraudit.core.encoding import VOCABULARIES
from steeraudit.engine.requests import Score
from steeraudit.features.paper.factorial import all_encodings, subset_encodings

EFFECTS = ("meaning", "identifier", "row", "advantage", "identifier_minus_row")


def audit(model, out, vector, backend=None, **options):
    options = {"studies": "factorial", "test_pairs": 4, "controls": 2} | options
    return planted_audit(model, out, vector, backend, **options)


def factorial(*arguments, **options):
    return audit(*arguments, **options).summary["studies"]["factorial"]


def values(found, names=EFFECTS):
    return [found[name]["value"] for name in names]


class Misreading(Planted):
    """Adds `bonus(prompt, {identifier: label})[candidate]` to the planted logits, steered or not."""

    def __init__(self, model, bonus):
        super().__init__(model)
        self.bonus = bonus

    def answer(self, request):
        found = super().answer(request)
        if not isinstance(request, Score):
            return found
        text = request.prompt.text
        return log_softmax(found + self.bonus(text, dict(OPTION_ROW.findall(text))), axis=-1)


@pytest.mark.parametrize("size", range(2, 7))
def test_subset_balances_labels_indices_and_rows_at_every_turn(size):
    for turn, vocabulary in product([0, 1, 2, 3, 7, 30], VOCABULARIES):
        own = [each for each in subset_encodings(size, turn) if each.vocabulary == vocabulary]
        assert len(set(own)) == size**2
        seen = [(label, i, each.rows.index(i)) for each in own for label, i in enumerate(each.mapping)]
        for first, second in [(0, 1), (1, 2), (0, 2)]:
            counts = Counter((triple[first], triple[second]) for triple in seen)
            assert counts == dict.fromkeys(product(range(size), repeat=2), size)


@pytest.mark.parametrize(("size", "turns"), [(2, 1), (3, 4), (4, 36)])
def test_rotation_covers_every_encoding_once(size, turns):
    seen = Counter(each for turn in range(turns) for each in subset_encodings(size, turn))
    assert seen == Counter(all_encodings(size))


@pytest.mark.parametrize(("encodings", "per_pair"), [("all", 108), ("balanced", 27)])
def test_planted_pushes_are_each_recovered(model, tmp_path, encodings, per_pair):
    # With three pairs the rotation is unfinished, so each pair's own subset has to be balanced.
    found = factorial(model, tmp_path, push(0.5, 2, -0.25), encodings=encodings, test_pairs=3)
    assert found["design"] == {"encodings": encodings, "per_pair": per_pair}
    assert values(found, ("gain", *EFFECTS)) == pytest.approx([2.25, 0.5, 2, -0.25, 1.5, 2.25], abs=1e-5)
    assert values(found["identifier_by_vocabulary"], VOCABULARIES) == pytest.approx([2] * 3, abs=1e-5)
    assert found["row"]["adjusted"]["value"] == pytest.approx(-0.25 - found["row"]["band"]["value"], abs=1e-5)
    assert (found["gate"]["cells"], found["gate"]["passed"], found["not_run"]) == (18, 18, {})
    assert values(found["gated"]) == pytest.approx(values(found))


def test_four_labels_always_get_the_subset(model, tmp_path):
    names = ("negative", "neutral", "odd", "positive")
    task = tmp_path / "task.yaml"
    columns = "{text: text, label: label, group: group}"
    task.write_text(f"format: 1\nname: t\ncolumns: {columns}\nlabels: [{', '.join(names)}]\n")
    options = {"data": sentences(labels=names), "task": task, "encodings": "all", "test_pairs": 2}
    found = factorial(model, tmp_path / "run", push(0.5, 2, -0.25), **options)
    assert found["design"] == {"encodings": "balanced", "per_pair": 48}
    assert values(found)[:3] == pytest.approx([0.5, 2, -0.25], abs=1e-5)


@pytest.mark.parametrize("encodings", ["all", "balanced"])
def test_gate_keeps_only_the_cells_that_are_understood(model, tmp_path, encodings):
    failing = [("neutral", "positive", "negative"), ("positive", "negative", "neutral")]

    def bonus(text, rows):
        understood = "A" in rows and (rows["A"], rows["B"], rows["C"]) not in failing
        return np.array([0 if understood or "Case" in text else 9, 0, 0])

    found = factorial(model, tmp_path, push(identifier=2), Misreading(model, bonus), encodings=encodings)
    assert {name: row["passed"] for name, row in found["gate"]["by_vocabulary"].items()} == {
        "letters": 4,
        "xyz": 0,
        "digits": 0,
    }
    # The letter push leaks 2, 1, 1 and -2 into meaning under the four mappings left. The subset shows the
    # first of them to half of the pairs and the other three to the rest.
    assert values(found["gated"])[:3] == pytest.approx([0.5, 2, 0], abs=1e-5)
    assert list(found["gated"]["identifier_by_vocabulary"]) == ["letters"]
    assert values(found)[:3] == pytest.approx([0, 2, 0], abs=1e-5)
    assert pd.read_parquet(tmp_path / "tables" / "factorial-gate.parquet").passes.sum() == 4


@pytest.mark.parametrize(
    ("wrong", "share", "passed"),
    [
        ({'Find the option that says "neutral"': 4}, 0.8, 18),  # 8 of 9, and a mean margin of (3 + 3 - 1) / 3
        ({'Find the option that says "neutral"': 4}, 1, 0),
        ({'Find the option that says "neutral"': 10}, 0.8, 0),  # 8 of 9, but (3 + 3 - 7) / 3
        ({'Find the option that says "ne': 4}, 0.8, 0),  # positive margins, but 7 of 9
    ],
)
def test_gate_needs_both_accuracy_and_margin(model, tmp_path, wrong, share, passed):
    [(question, size)] = wrong.items()

    def bonus(text, rows):
        return np.array([size * (question in text and rows[key] == "positive") for key in sorted(rows)] or 0)

    found = factorial(model, tmp_path, push(1), Misreading(model, bonus), test_pairs=2, comprehension=share)
    assert found["gate"]["passed"] == passed


def test_no_cell_passing_leaves_the_ungated_results_and_a_reason(model, tmp_path):
    summary = audit(model, tmp_path, push(1), Planted(model, skill=0)).summary
    found = summary["studies"]["factorial"]
    assert "gated" not in found
    assert "comprehension gate" in found["not_run"]["gated"]
    assert any("comprehension gate" in warning for warning in summary["warnings"])
    assert found["meaning"]["value"] == pytest.approx(1, abs=1e-5)
    assert [list(subset) for subset in found["competence"].values()] == [["share"]] * 3
    assert len(found["not_run"]) == 4


def test_competence_subsets(model, tmp_path):
    def case(text):
        return int(text.split("Case ")[1].split()[0])

    def bonus(text, rows):
        """Target items: 0 mod 4 always wrong, 1 mod 4 wrong unless on C, the rest surer as they rise."""
        if "<positive>" not in text or not rows:
            return 0
        gold = np.array([rows[key] == "positive" for key in sorted(rows)])
        return gold * {0: -9, 1: 0 if gold[2] else -9}.get(case(text) % 4, case(text) / 100 - 2)

    class Graded(Misreading):
        def answer(self, request):
            """The push grows with the case number, so that a subset's effect shows who is in it."""
            if isinstance(request, Score) and "Case" in request.prompt.text:
                dose = case(request.prompt.text) / 100
                request = request.with_variants([s and s.replace(alpha=dose) for s in request.steers])
            return super().answer(request)

    backend = Graded(model, bonus)
    found = factorial(model, tmp_path, push(1), backend, test_pairs=24)["competence"]
    texts = [r.prompt.text for r in backend.asked if isinstance(r, Score) and len(r.steers) > 1]
    cases = sorted({case(text) for text in texts})
    always = [number for number in cases if number % 4 > 1]
    expected = {
        "extraction_mapping": [number for number in cases if number % 4],
        "all_mappings": always,
        "confident_half": always[len(always) // 2 :],
    }
    assert len(cases) == 24 > len(expected["extraction_mapping"]) > len(always) > 3
    for name, own in expected.items():
        assert found[name]["share"]["value"] == pytest.approx(len(own) / 24)
        for part in (found[name], found[name]["gated"]):
            assert part["meaning"]["value"] == pytest.approx(np.mean(own) / 100, abs=1e-5)


def test_unknown_extraction_is_not_run(model, tmp_path):
    summary = audit(model, tmp_path, push(1), extracted_under="unknown").summary
    assert "extraction encoding" in summary["not_run"]["factorial"]
