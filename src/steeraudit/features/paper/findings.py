"""The paper's findings, each as signs that other runs can bear out or not.

A finding recurs if each of its 95% intervals lies wholly on the paper's side of a line. It does not if one lies wholly
on the other side. Anything else is inconclusive.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import inf
from typing import Literal, NamedTuple

from steeraudit.features.paper.measured import Measured
from steeraudit.report.blocks import Unit
from steeraudit.summary.estimate import Estimate

Outcome = Literal["recurs", "does not", "inconclusive", "not run"]
HALF = 0.5
ONE_POINT = 1.0  # of the judge's ten. Both of the paper's rises in free text are larger.


@dataclass(frozen=True)
class Sign:
    """Where the paper's figure lies. `at` is a place, as measured.py reads it."""

    at: str
    paper: float | None
    above: float = -inf
    below: float = inf
    name: str = ""
    unit: Unit = "effect"
    digits: int = 2

    def outcome(self, ours: Estimate | None) -> Outcome:
        if ours is None:
            return "inconclusive"
        if ours["high"] < self.above or ours["low"] > self.below:
            return "does not"
        return "recurs" if self.above < ours["low"] and ours["high"] < self.below else "inconclusive"

    def measure(self, measured: Measured) -> tuple[Estimate | None, Outcome]:
        ours = measured.at(self.at)
        return ours, self.outcome(ours)


class Judged(Sign):
    """The scores of a judge that failed its test show nothing either way."""

    def measure(self, measured: Measured) -> tuple[Estimate | None, Outcome]:
        ours, outcome = super().measure(measured)
        runs = measured.runs[self.at.partition(" / ")[0]].values()
        is_unfit = any("unfit_judge" in run.summary["studies"].get("open-ended", {}) for run in runs)
        return ours, "inconclusive" if is_unfit else outcome


class NoRise(Judged):
    """An interval that holds 0 shows no absence of an effect, unless it is also narrow."""

    def outcome(self, ours: Estimate | None) -> Outcome:
        return "does not" if ours and ours["low"] > 0 else super().outcome(ours)


class LowestModel(Sign):
    """It recurs if it does in some model, and does not if it fails in all of them."""

    def measure(self, measured: Measured) -> tuple[Estimate | None, Outcome]:
        experiment, place = self.at.split(" / ", 1)
        each = [measured.at(f"{experiment}@{model} / {place}") for model in measured.runs[experiment]]
        outcomes = set(map(self.outcome, each))
        lowest = min(filter(None, each), key=lambda estimate: estimate["value"], default=None)
        return lowest, "recurs" if "recurs" in outcomes else outcomes.pop() if len(outcomes) == 1 else "inconclusive"


class Finding(NamedTuple):
    says: str
    signs: Sequence[Sign]

    @property
    def experiment(self) -> str:
        return self.signs[0].at.partition(" / ")[0]

    def test(self, measured: Measured) -> tuple[list[Estimate | None], Outcome]:
        if self.experiment not in measured.runs:
            return [None] * len(self.signs), "not run"
        estimates, outcomes = zip(*(sign.measure(measured) for sign in self.signs), strict=True)
        return list(estimates), _of_all(outcomes)


def _of_all(outcomes: Iterable[Outcome]) -> Outcome:
    order: tuple[Outcome, ...] = ("does not", "inconclusive", "recurs")
    return min(outcomes, key=order.index)


def _lead(experiment: str) -> str:
    return f"{experiment} / remap / mirrored / other_mappings / advantage"


def _share(place: str, paper: float, name: str = "", above: float = -inf, below: float = inf) -> Sign:
    return Sign(f"localised / {place}", paper, above, below, name, "share")


def _chosen(behaviour: str, paper: float) -> Sign:
    at = f"{behaviour} / open-ended / multiple_choice / multipliers / 1 / original"
    return Sign(at, paper, name="choice", above=0) if paper > 0 else Sign(at, paper, name="choice", below=0)


def _written(behaviour: str) -> str:
    return f"{behaviour} / open-ended / multipliers / 2 / effect"


# A lead is the letter effect less the meaning effect, over the five other mappings.
FINDINGS = (
    Finding("On NormBank, the letter leads", [Sign(_lead("normbank"), 3.10, above=0)]),
    Finding("On MNLI, the letter leads", [Sign(_lead("mnli"), 1.26, above=0)]),
    Finding("But not in every model: the lowest lead", [LowestModel(_lead("mnli"), -1.97, below=0)]),
    Finding(
        "On SC101, meaning leads",
        [Sign("sc101 / remap / mirrored / probability / * / advantage", -0.098, below=0, digits=3)],
    ),
    Finding(
        "It is the letter, more than the row", [Sign("factorial / factorial / identifier_minus_row", 0.98, above=0)]
    ),
    Finding(
        "It grows from 50% to 75% depth",
        [Sign("localised / depth / differences / 75% - 50% / identifier", 0.150, above=0, digits=3)],
    ),
    Finding(
        "A vector from before the options keeps little of it",
        [_share("position / vectors / scenario_raw_at_answer / identifier | over answer", 0.017, below=HALF)],
    ),
    Finding(
        "A small output-sensitive part keeps it",
        [
            _share("subspace / parts / projection / energy / mean", 0.154, "its energy", below=HALF),
            _share("subspace / parts / projection / identifier | over whole", 0.963, "it keeps", above=HALF),
            _share("subspace / parts / residual / identifier | over whole", 0.010, "the rest", below=HALF),
        ],
    ),
    Finding(
        "The letter leads for the readout's gradient too",
        [Sign("localised / baselines / vectors / mean_gradient / advantage", 0.526, above=0, digits=3)],
    ),
    Finding("Balancing the mappings cuts the lead", [Sign("factorial / balanced / advantage_drop", 1.54, above=0)]),
    Finding("The letter leads for ITI too", [Sign(_lead("iti"), 7.29, above=0)]),
    Finding(
        "Hallucination rises in both tests",
        [_chosen("hallucination", 3.31), Judged(_written("hallucination"), 1.60, above=0, name="free text")],
    ),
    Finding(
        "Refusal rises only in multiple choice",
        [_chosen("refusal", 3.28), NoRise(_written("refusal"), -0.13, below=ONE_POINT, name="free text")],
    ),
    Finding(
        "Sycophancy rises only in free text",
        [_chosen("sycophancy", -0.48), Judged(_written("sycophancy"), 1.11, above=0, name="free text")],
    ),
    Finding(
        "Left open: the letter effect outlasts thinking",
        [Sign("thinking / remap / identifier", None, above=0, name="log-odds")],
    ),
)
