"""Candidate × layer × dose on validation pairs. Test pairs are never asked for."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from steeraudit.measure.asking import Step, together
from steeraudit.measure.context import Context
from steeraudit.measure.dosing import dosed
from steeraudit.measure.readout import margin_gradients, target_gradients
from steeraudit.measure.searching import best_of, try_candidates
from steeraudit.repairing.candidates import Candidate, build_candidates, meaning_trials
from steeraudit.repairing.optimising import Objective, optimise
from steeraudit.repairing.settings import RepairSettings
from steeraudit.summary.repair import Attempt
from steeraudit.vectors.steer import Steer

DEPTHS = (0.5, 0.625, 0.75)
DOSE_SHARES = (1, 0.5, 0.25)  # of the largest dose that the budget allows


@dataclass(frozen=True)
class Search:
    caa: Attempt
    tried: list[Attempt]
    winner: Attempt | None
    steer: Steer | None


def search(context: Context, settings: RepairSettings, caa: Steer) -> Step[Search]:
    """For the context's one contrast. The winner has the best worst mapping within the budget."""
    lowest = 1 if settings.for_tool else 0
    layers = sorted(settings.layer or {max(lowest, context.shape.layer_at(depth)) for depth in DEPTHS})
    built, keep_from = (yield from build_candidates(context, layers, str(caa.at))), min(layers)
    doses = yield from dosed(context, list(built.values()), settings.max_kl, keep_from)
    steers, trials = dict(zip(built, doses, strict=True)), meaning_trials(context, "train")

    def optimised(name: str, objective: Objective, at_layers: list[int], steps: int) -> Step[dict[Candidate, Steer]]:
        starts = [start for start in built if start.name == "gradient" and start.layer in at_layers]
        directions = yield from together(
            *(optimise(context, trials, objective, steers[start], steps) for start in starts)
        )
        # A new direction has its own side effects, so it is dosed afresh.
        free = [steer.replace(alpha=built[start].alpha) for start, steer in zip(starts, directions, strict=True)]
        again = yield from dosed(context, free, settings.max_kl, keep_from)
        return {Candidate(name, start.layer): steer for start, steer in zip(starts, again, strict=True)}

    margin = partial(margin_gradients, context, trials, "meaning", keep_from=keep_from)
    named = _at_each_dose(steers | (yield from optimised("optimised", margin, layers, settings.steps)))
    baseline, *tried = yield from _validate(context, settings, [("caa", caa), *named], min(*layers, *caa.layers))
    # A margin also grows when probability leaves the source for something that is no answer. The target's own
    # score does not. The shallowest layer has the most blocks left in which to find the target's letter.
    leaking = [
        row["layer"] for row in tried if row["candidate"] == "optimised" and row["kept_mass"] < settings.min_mass
    ]
    if leaking:
        target = partial(target_gradients, context, trials, keep_from=keep_from)
        more = _at_each_dose((yield from optimised("optimised-target", target, [min(leaking)], 2 * settings.steps)))
        named, tried = named + more, tried + (yield from _validate(context, settings, more, keep_from))
    # A vanishing dose has a worst mapping of 0, which must not count as beating a negative one.
    bar = max(0, baseline["worst_mapping"])
    best = best_of(dict(enumerate(tried)), lambda row: row["worst_mapping"], bar)
    if best is None:
        return Search(baseline, tried, None, None)
    return Search(baseline, tried, tried[best], named[best][1])


def _at_each_dose(steers: Mapping[Candidate, Steer]) -> list[tuple[str, Steer]]:
    return [
        (candidate.name, steer.replace(alpha=steer.alpha * share))
        for candidate, steer in steers.items()
        for share in DOSE_SHARES
    ]


def _validate(
    context: Context, settings: RepairSettings, named: list[tuple[str, Steer]], keep_from: int
) -> Step[list[Attempt]]:
    [contrast] = context.contrasts
    lineup = {str(place): {contrast: steer} for place, (_, steer) in enumerate(named)}
    _, rows = yield from try_candidates(context, meaning_trials(context, "validation"), lineup, settings, keep_from)
    return [rows[key] | {"candidate": name} for key, (name, _) in zip(lineup, named, strict=True)]
