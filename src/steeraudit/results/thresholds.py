"""The gate's limits on estimates. A limit holds only if the whole interval is within it."""

import math
from collections.abc import Callable
from difflib import get_close_matches
from typing import Any, Literal, NamedTuple

from steeraudit.choice.claims import knows_answers
from steeraudit.choice.meaning_rule import tells_apart
from steeraudit.errors import InputError
from steeraudit.freetext import verdict
from steeraudit.report import words
from steeraudit.report.sections.generic import estimates_in
from steeraudit.summary.run import Summary

OF_REMAP = (
    *("ordinary_gain", "gain", "meaning", "identifier", "remainder", "beyond_meaning", "worst_mapping", "letter_push"),
    *("source_shift", "target_shift", "boundary_shift", "separation_kept"),
)
# Each one's place under `studies`. Any other estimate goes by its place.
HEADLINES = {name: f"remap.{name}" for name in OF_REMAP} | {
    "letter": "remap.identifier",
    "accuracy": "remap.accuracy.rotated.steered",
    "accuracy_change": "remap.accuracy.rotated.change",
    "answer_mass": "remap.answer_mass.steered",
    "kl": "side-effects.kl",
    "loss": "side-effects.loss",
    "effect": "open-ended.effect",
    "intended": "open-ended.intended",
    "on_topic": "open-ended.on_topic",
    "capability_loss": "capability.points_lost",
}
SHARES = ("accuracy", "accuracy_change", "answer_mass")
NEED_SEPARATION = ("remap.boundary_shift", "remap.separation_kept")
TO_MEASURE = {
    "remap": "DATA",
    "side-effects": "--studies side-effects",
    "open-ended": "--scorer or --judge",
    "capability": "--capability FILE",
}
# By study: why the run itself says that the estimate at a place cannot be trusted.
DOUBTS: dict[str, Callable[[Any, verdict.EstimatePath], str | None]] = {
    "open-ended": verdict.doubt_in_audit,
    "in-use": verdict.doubt_in_use,
    "damage": verdict.doubt_in_damage,
}


class Check(NamedTuple):
    passed: bool
    message: str
    name: str = ""  # a claim, an estimate, or "baseline"
    details: dict[str, Any] | None = None  # the estimate and its limit


def place_of(name: str) -> str:
    """An estimate's place under `studies`, with dots between its parts."""
    return HEADLINES.get(name, name.removeprefix("studies."))


def threshold(summary: Summary, name: str, side: Literal["min", "max"], given: Any) -> Check:
    limit, place = _limit(name, side, given), place_of(name)
    studies: Any = summary["studies"]
    estimates = {".".join(path): (path, estimate) for path, estimate in estimates_in(studies)}
    if name not in HEADLINES and place not in estimates:
        close = get_close_matches(name, [*HEADLINES, *estimates], n=1)
        raise InputError(
            f"This run has no estimate {name!r}. "
            + (f"Did you mean {close[0]!r}? " if close else "")
            + f"Give one of {', '.join(HEADLINES)}, or a place under `studies` such as remap.shuffled.shuffled-13.gain."
        )
    if place not in estimates:
        study = place.partition(".")[0]
        why = "This run does not give it." if study in studies else f"Run the audit with {TO_MEASURE[study]}."
        return Check(False, f"{name} was not measured. {why}", name, {side: limit})
    if place in NEED_SEPARATION and not tells_apart(studies["remap"]):
        reason = "has no valid interval, since the unsteered model does not tell the items apart."
        return Check(False, f"{name} {reason}", name, {side: limit})
    if place == HEADLINES["capability_loss"] and not knows_answers(studies["capability"]):
        reason = "cannot be shown, since the unsteered model is not clearly above chance on those questions."
        return Check(False, f"{name} {reason}", name, {side: limit})
    ((study, *path), estimate), shown, sign = estimates[place], name, 1 if side == "min" else -1
    if study in DOUBTS and (doubt := DOUBTS[study](studies[study], path)):
        return Check(False, f"{name} cannot be trusted. {doubt}", name, {side: limit})
    asks_for_a_fall = side == "max" and limit <= 0
    if name == "effect" and studies[study].get("direction") == "decrease" and not asks_for_a_fall:
        # Any other limit may be written with either sign in mind, and one reading would pass what the other fails.
        reason = (
            f"is {words.signed(estimate['value'], 3)}, and under --direction decrease that limit can be read two "
            f"ways. Put it on intended, which is positive where the score falls: --min intended={abs(limit):g} asks "
            f"for a fall of at least {abs(limit):g}, and --max for one of at most that."
        )
        return Check(False, f"{name} {reason}", name, {"value": estimate["value"], side: limit})
    if study == "open-ended" and verdict.rests_on_missing(studies[study], path):
        if not (extreme := verdict.extreme_case(studies[study], path, side)):
            return Check(False, f"{name} cannot be trusted. {verdict.SCORES_MISSING}", name, {side: limit})
        estimate, shown = extreme, f"{name}, with the missing scores at their worst,"
    value, low, high = estimate["value"], estimate["low"], estimate["high"]
    passed = low >= limit if side == "min" else high <= limit
    beyond = f"{'below' if side == 'min' else 'above'} {limit:g}"
    if passed:
        outcome = f"which is at {'least' if side == 'min' else 'most'} {limit:g}."
    elif sign * (value - limit) >= 0:
        outcome = f"which may be {beyond}. More test data would narrow the interval."
    else:
        outcome = f"which is {beyond}."
    message = f"{shown} is {words.signed(value, 3)} (95% interval {words.interval(estimate, 3)}), {outcome}"
    return Check(passed, message, name, {"value": value, "low": low, "high": high, side: limit})


def _limit(name: str, side: str, given: Any) -> float:
    try:
        limit = float(given)
    except (TypeError, ValueError):
        limit = math.nan
    if not math.isfinite(limit):
        raise InputError(f"--{side} {name} needs a number. Write it as --{side} {name}=0.5.")
    if name in SHARES and abs(limit) > 1:
        raise InputError(f"{name} is a share of 1, so its limit cannot be {limit:g}. Write {limit / 100:g}.")
    return limit
