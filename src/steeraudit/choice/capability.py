"""`capability`: accuracy on the user's own multiple-choice file, steered against unsteered, with letters rotated."""

from dataclasses import replace
from functools import partial
from typing import get_args

import numpy as np

from steeraudit.choice.calibration import choose_spelling
from steeraudit.choice.gain_split import remap_encodings
from steeraudit.choice.scoring import score_trials, trials_for
from steeraudit.core.plan import UNSTEERED, Plan, Results, Study
from steeraudit.core.steps import NotApplicable, Step
from steeraudit.data import Pair, Split, Splits, load_dataset
from steeraudit.data.splits import text_key
from steeraudit.data.text import counted, short_hash
from steeraudit.errors import InputError
from steeraudit.summary.cost import Capability

POINTS = 100
SPELLING_ITEMS = 4


def run(plan: Plan) -> Step[Results]:
    if not plan.settings.capability:
        raise NotApplicable("it needs questions with right answers (give --capability FILE)")
    asking, audited = _with_questions(plan), plan.audited
    if not plan.is_lettered:
        asking = replace(asking, spelling_items=asking.dataset.items[:SPELLING_ITEMS])
        asking = replace(asking, prompter=(yield from choose_spelling(asking)))
    trials = trials_for(asking, asking.splits.pairs("test"), partial(remap_encodings, asking))
    if len({trial.pair.group for trial in trials}) < 2:
        raise NotApplicable("it needs two questions that the vector was not fitted on")
    scored = yield from score_trials(asking, trials, {audited.name: audited.changes}, keep_as="capability")
    before, after = (scored.target_wins(name) for name in (UNSTEERED, audited.name))
    return {
        "accuracy": {"unsteered": before, "steered": after},
        "points_lost": ((before - after) * POINTS).but(kind="level", bounds=(-POINTS, POINTS)),
        "chance": scored.per_pair(np.array([len(t.item.targets) / len(t.item.options) for t in trials])).mean(),
    }


def _with_questions(plan: Plan) -> Plan:
    """Every question is a test item for each contrast's steer, unless the vector was fitted on it."""
    dataset = load_dataset(plan.settings.capability, task="choices")
    seen = (*plan.splits.pairs("train"), *plan.splits.pairs("validation"))
    fitted = {text_key(pair.source) for pair in seen} | set(plan.held_out)
    items = [item for item in dataset.items if text_key(item) not in fitted]
    pairs = {
        (split, c): tuple(Pair(short_hash(*c, i.id), c, i, i, text_key(i), split) for i in items if split == "test")
        for split in get_args(Split)
        for c in plan.contrasts
    }
    phrasing = dataset.task.phrasing
    if plan.settings.system:
        phrasing = phrasing.model_copy(update={"system": plan.prompter.phrasing.system})
    prompter = replace(plan.prompter, phrasing=phrasing, labels=dataset.task.labels, template=None)
    splits = Splits(plan.contrasts, (), pairs)
    return replace(plan, wordings_per_pair=None, dataset=dataset, splits=splits, prompter=prompter, extraction=None)


def conclude(study: Capability) -> list[str]:
    lost, before, after = study["points_lost"], study["accuracy"]["unsteered"], study["accuracy"]["steered"]
    # Where few answers change, resampling sees almost no spread. The exact binomial limit for none is the least width.
    unseen = POINTS * (1 - 0.025 ** (1 / lost["groups"]))
    lost["low"] = max(-POINTS, min(lost["low"], lost["value"] - unseen))
    lost["high"] = min(POINTS, max(lost["high"], lost["value"] + unseen))
    study["finding"] = (
        f"With the letters rotated, accuracy on {counted(lost['groups'], 'question')} goes from {before['value']:.1%} "
        f"to {after['value']:.1%}: a loss of {lost['value']:z.1f} points ({lost['low']:z.1f} to {lost['high']:z.1f})."
    )
    if before["low"] > study.get("chance", 0):
        return []
    return ["The unsteered model is not clearly above chance on the --capability questions, so it has little to lose."]


def check(plan: Plan) -> None:
    if plan.settings.capability and len(load_dataset(plan.settings.capability, task="choices").items) < 2:
        raise InputError("--capability has one question, which gives no interval. Add more.")


STUDY = Study(
    run, conclude, check=check, options=("capability",), lettered=False, implied_by=("capability",), result=Capability
)
