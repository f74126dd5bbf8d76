"""Ranking steers on lettered validation questions, in rounds that leave the hopeless ones behind."""

from collections.abc import Callable, Iterable, Mapping
from operator import itemgetter
from typing import NamedTuple, Protocol

import numpy as np

from steeraudit.choice import shift
from steeraudit.choice.gain_split import Remapped, by_mapping
from steeraudit.choice.score_table import ScoreTable
from steeraudit.choice.scoring import score_trials, trials_for
from steeraudit.choice.verdict import is_common
from steeraudit.core.controls import ControlNames
from steeraudit.core.encoding import Encoding
from steeraudit.core.kl import side_effects
from steeraudit.core.plan import UNSTEERED, Plan, Steers
from steeraudit.core.significance import NEGLIGIBLE, interim_sizes
from steeraudit.core.steps import Step, together
from steeraudit.data import Pair
from steeraudit.stats.estimates import margin
from steeraudit.stats.sample import Sample
from steeraudit.summary.sweep import Problem, Rated

FIRST_ITEMS = 8  # per contrast
LEVEL = 0.95


class Limits(Protocol):
    @property
    def max_kl(self) -> float | None:
        """In nats per steered token, on unrelated text."""

    @property
    def min_mass(self) -> float:
        """As a share of the unsteered answer mass."""

    @property
    def min_separation(self) -> float:
        """As a share of the unsteered separation."""


class Merits(NamedTuple):
    merit: Sample  # from the smaller of the meaning effect and the boundary shift, which a flattening does not raise
    separation: Sample | None  # the share kept, where the model has any


def rate(
    plan: Plan,
    arms: Mapping[str, Steers],
    encodings: Callable[[Pair, int], Iterable[Encoding]],
    budget: Limits,
    letter_cost: float = 0,
    rounds: int | None = None,
) -> Step[dict[str, Rated]]:
    """A steer's merit is its shift, less `letter_cost` times its letter push. `rounds` stops the rating early."""
    rows: dict[str, Rated] = {}
    left, most = dict(arms), plan.splits.most("validation")
    for size in interim_sizes(most, FIRST_ITEMS if plan.dataset.task.own_options else FIRST_ITEMS // 2)[:rounds]:
        trials = trials_for(plan, plan.with_first("validation", size).splits.pairs("validation"), encodings)
        scored, kls = yield from together(score_trials(plan, trials, left), side_effects(plan, left))
        rows |= {name: _costs(scored, name, kls[name], budget) for name in left}
        evidence = {name: _record(rows[name], scored, name, letter_cost) for name in left}
        problems = {name: _problem(rows[name], each, budget, size == most) for name, each in evidence.items()}
        # A leader that may yet fail must not knock out the steers that would then have won.
        leader = best_of({name: rows[name] for name, each in evidence.items() if _surely_separates(each, budget)})
        for name, problem in problems.items():
            leads = leader and size < most and rows[leader]["merit"] > NEGLIGIBLE
            if problem or (leads and leader and _high(evidence[name].merit - evidence[leader].merit) < 0):
                rows[name]["problem"] = problem or "behind"
                del left[name]
        if not left:
            break
    return rows


def best_of(rows: Mapping[str, Rated]) -> str | None:
    """The steer of most merit, among those within the budget that have some and were not dropped."""
    fit = {
        name: row["merit"]
        for name, row in rows.items()
        if "problem" not in row and row["within_budget"] and row["merit"] > 0
    }
    return max(fit.items(), key=itemgetter(1), default=(None,))[0]


def _costs(scored: ScoreTable, name: str, kl: float, budget: Limits) -> Rated:
    kept_mass = scored.mass(name).mean() / scored.mass(UNSTEERED).mean()
    within = kl <= (budget.max_kl or np.inf) and kept_mass >= budget.min_mass
    return {"kl": kl, "kept_mass": kept_mass, "within_budget": within}


def _record(row: Rated, scored: ScoreTable, name: str, letter_cost: float) -> Merits:
    split = shift.split_and_scaling(Remapped(scored, scored), name, ControlNames())
    shift.derive(split)
    merit, separation = split["meaning"], None
    row["pairs"], row["meaning"], row["letter_push"] = len(merit), merit.mean(), split["letter_push"].mean()
    mappings = [part.effect("meaning", name) for part in by_mapping(scored).values()]
    row["worst_mapping"] = min(effect.mean() for effect in mappings if is_common(len(effect), len(merit)))
    if "separation" in split and split["separation"]["unsteered"].mean() >= NEGLIGIBLE:
        merit, separation = min(merit, split["boundary_shift"], key=Sample.mean), split["separation_kept"]
        row["boundary_shift"], row["separation_kept"] = split["boundary_shift"].mean(), separation.mean()
    if letter_cost:
        merit = merit - split["letter_push"] * letter_cost
    row["merit"] = merit.mean()
    return Merits(merit, separation)


def _problem(row: Rated, evidence: Merits, budget: Limits, last: bool) -> Problem | None:
    """Before the last round, a steer has the benefit of its intervals."""
    merit, separation = evidence
    if not row["within_budget"]:
        return "lost_mass" if row["kept_mass"] < budget.min_mass else "side_effects"
    if separation and (separation.mean() if last else _high(separation)) < budget.min_separation:
        return "flattening"
    works = merit.mean() > NEGLIGIBLE and _high(merit * -1) < 0 if last else _high(merit) > NEGLIGIBLE
    return None if works else "no_effect"


def _surely_separates(evidence: Merits, budget: Limits) -> bool:
    return evidence.separation is None or -_high(evidence.separation * -1) >= budget.min_separation


def _high(sample: Sample) -> float:
    return sample.mean() + margin(sample, LEVEL)
