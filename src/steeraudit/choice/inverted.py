"""`inverted`: ask which option fits worst. A changed judgement turns round, and a favoured word does not."""

from dataclasses import replace

import numpy as np

from steeraudit.choice import shift
from steeraudit.choice.gain_split import score_mappings
from steeraudit.choice.score_table import ScoreTable
from steeraudit.choice.verdict import least_shift, shifts_judgement
from steeraudit.core.claims import decide
from steeraudit.core.controls import ControlNames
from steeraudit.core.plan import UNSTEERED, Plan, Results, Study
from steeraudit.core.significance import NEGLIGIBLE, moves
from steeraudit.core.steps import NotApplicable, Step, together
from steeraudit.stats.sample import Sample
from steeraudit.summary.remap import Inverted


def run(plan: Plan) -> Step[Results]:
    if not (plan.both_items or plan.dataset.task.own_options):
        raise NotApplicable("it needs both items of each pair (leave out --no-both-items)")
    audited, controls = plan.audited, plan.random_controls(plan.audited.steers)
    arms = {audited.name: audited.changes, **controls, **audited.jackknife}
    remapped, usual = yield from together(
        score_mappings(replace(plan, prompter=plan.prompter.inverted()), arms, keep_as="inverted"),
        score_mappings(plan, {}),
    )
    samples = shift.split_and_scaling(
        remapped, audited.name, ControlNames(tuple(controls), (), tuple(audited.jackknife))
    )
    return samples | {"understood": understood(remapped.balanced, usual.balanced)}


def understood(inverted: ScoreTable, usual: ScoreTable) -> Sample:
    """How often the unsteered model, between the two labels, picks the one that does not fit.

    Of an item with its own options, that is the one that it did not pick when asked the usual question.
    """
    before, after = ((each.scores(UNSTEERED) * each.weights("meaning")).sum(axis=1) for each in (usual, inverted))
    if not inverted.plan.dataset.task.own_options:
        before = np.array([1 if trial.side == "target" else -1 for trial in inverted.trials])
    return inverted.per_pair((1 - np.sign(before * after)) / 2, kind="share")


def conclude(study: Inverted) -> list[str]:
    right, moved = study["understood"], least_shift(study)
    if right["low"] <= 0.5:
        study["reason"] = (
            f"The unsteered model does not answer the inverted question above chance ({right['value']:.0%} right, "
            "against 50%), so it cannot test the steer."
        )
        return []
    clear = shifts_judgement(study) and abs(moved) >= NEGLIGIBLE
    stays = any(moves(each, -1) is False for each in (study["meaning"], study.get("boundary_shift")) if each)
    supported = moved < 0 if clear else False if stays else None
    does = "lowers" if supported else "still raises" if clear else "does not clearly lower"
    decide(study, supported, f"Asked which option fits worst, the steer {does} the target's ({moved:+z.2f}).")
    if clear and moved > 0:
        study["artefacts"] = {"label_word": "favours the target's word, even when asked which option fits worst"}
    return []


STUDY = Study(run, conclude, derive=shift.derive, result=Inverted)
