"""`yes-no`: ask whether the answer is the target, and whether it is the source. No push on a letter answers both.

This study is ours. A steer that raises the word "positive" whatever is asked follows that word to any letter, and so
can pass `follows_meaning`. Here the margin is the mean of Yes over No on the first question, and of No over Yes on the
second, so a push toward Yes adds nothing.

It is supported where both kinds of item clearly move toward the target, neither question clearly moves by under 0.05,
and half of the answer mass is kept. It fails only where one of these clearly fails. It decides nothing unless the
unsteered gap is clearly above 0, and Yes and No hold a tenth of the probability.
"""

from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np

from steeraudit.choice.gain_split import remap_encodings
from steeraudit.choice.meaning_rule import LEAST_MASS_KEPT
from steeraudit.choice.score_table import ScoreTable, Trial
from steeraudit.choice.scoring import score_trials, trials_for
from steeraudit.choice.shift import gap_along, halves
from steeraudit.choice.verdict import LEAST_MASS
from steeraudit.core.claims import decide
from steeraudit.core.encoding import YES_NO, Encoding
from steeraudit.core.plan import UNSTEERED, Plan, Results, Study
from steeraudit.core.significance import NEGLIGIBLE, moves
from steeraudit.core.steps import NotApplicable, Step, together
from steeraudit.data import Pair
from steeraudit.stats.sample import Sample
from steeraudit.summary.remap import YesNo

LEAST_CARRY_OVER = 0.25  # clearly under this, most of the lettered shift is no judgement


def yes_no_trials(plan: Plan, pairs: Iterable[Pair]) -> list[Trial]:
    """Of an item with several options on a side, each pair asks about one, in turn."""

    def both_questions(pair: Pair, turn: int) -> list[Encoding]:
        source, target = (side[turn % len(side)] for side in plan.sides(pair.source, pair.contrast))
        rest = [each for each in range(len(plan.prompter.option_names(pair.source))) if each not in (source, target)]
        orders = ([target, source, *rest], [source, target, *rest])
        return [Encoding.of(tuple(map(order.index, range(len(order)))), YES_NO) for order in orders]

    return trials_for(plan, pairs, both_questions)


def asked_of(plan: Plan, trial: Trial) -> str:
    """Which side the question names."""
    return "target" if trial.encoding.labels[0] in plan.sides(trial.item, trial.pair.contrast)[1] else "source"


def run(plan: Plan) -> Step[Results]:
    if not (plan.both_items or plan.dataset.task.own_options):
        raise NotApplicable("it needs both items of each pair (leave out --no-both-items)")
    audited, pairs = plan.audited, plan.splits.pairs("test")
    controls = plan.random_controls(audited.steers)
    arms = {audited.name: audited.changes, **controls}
    asked, lettered = yield from together(
        score_trials(plan, yes_no_trials(plan, pairs), arms, keep_as="yes-no"),
        score_trials(plan, trials_for(plan, pairs, partial(remap_encodings, plan)), arms),
    )
    return evidence(asked, lettered, audited.name, tuple(controls))


def evidence(asked: ScoreTable, lettered: ScoreTable, steer: str, controls: Sequence[str] = ()) -> Results:
    meaning = asked.effect("meaning", steer, controls)
    by_question = asked.grouped(partial(asked_of, asked.plan))
    questions = {name: part.effect("meaning", steer, controls) for name, part in by_question.items()}
    if asked.plan.dataset.task.own_options:  # with no partner, the lettered margins say which kind an item is
        before = _unsteered(lettered)
        source, target = halves(meaning, before)
        gaps = [gap_along(_unsteered(each), before, lettered.keying.keys) for each in (asked, lettered)]
    else:
        source, target = (side.effect("meaning", steer, controls) for side in _sides(asked))
        gaps = [_unsteered(targets) - _unsteered(sources) for sources, targets in map(_sides, (asked, lettered))]
    return {
        "meaning": meaning,
        "source_shift": source,
        "target_shift": target,
        "questions": questions,
        "yes_push": (questions["target"] - questions["source"]) * 0.5,
        "gap": gaps[0].but(kind="level"),
        "lettered": {
            "meaning": lettered.effect("meaning", steer, controls).but(kind="level"),
            "gap": gaps[1].but(kind="level"),
        },
        "answer_mass": {"unsteered": asked.mass(UNSTEERED), "steered": asked.mass(steer)},
    }


def _unsteered(scored: ScoreTable) -> Sample:
    return scored.unsteered(scored.weights("meaning"))


def _sides(scored: ScoreTable) -> tuple[ScoreTable, ScoreTable]:
    sides = scored.grouped(lambda trial: trial.side)
    return sides["source"], sides["target"]


def derive(study: Results) -> None:
    study["carry_over"] = carry_over(study)


def carry_over(study: Results) -> Sample | None:
    """As one number per pair, by the delta method. None where it would divide by about 0."""
    parts = (study["meaning"], study["gap"], study["lettered"]["meaning"], study["lettered"]["gap"])
    shift, gap, lettered, lettered_gap = (each.mean() for each in parts)
    if min(gap, abs(lettered), lettered_gap) < NEGLIGIBLE:
        return None
    ratio = (per_shift := lettered_gap / (gap * lettered)) * shift
    slopes = np.array([per_shift, -ratio / gap, -ratio / lettered, ratio / lettered_gap])
    values = ratio + slopes @ np.array([each.shown - each.mean() for each in parts])
    return study["gap"].but(values=values)


def conclude(study: YesNo) -> list[str]:
    study.pop("artefacts", None)
    if not {"source_shift", "target_shift"} <= study.keys():
        study["reason"] = "The yes-no study had too few pairs."
        return []
    gap, mass = study["gap"], study["answer_mass"]["unsteered"]["value"]
    if gap["low"] <= 0 or gap["value"] < NEGLIGIBLE or mass < LEAST_MASS:
        fails = "seldom answers Yes or No" if mass < LEAST_MASS else "does not tell the two kinds of item apart"
        study["reason"] = f"Asked yes/no questions, the unsteered model {fails}, so they cannot test the steer."
        return []
    (supported, does), carried = _outcome(study), study.get("carry_over")
    share = f" Of its lettered shift, {carried['value']:z.0%} carries over." if carried else ""
    if not supported and carried and carried["high"] < LEAST_CARRY_OVER and study["lettered"]["meaning"]["value"] > 0:
        supported = False
        study["artefacts"] = {
            "label_word": "favours the target's word, and does little to the answers to yes/no questions"
        }
    decide(study, supported, f"Asked yes/no questions, the steer {does}.{share}")
    return []


def _outcome(study: YesNo) -> tuple[bool | None, str]:
    """Whether it is supported, and words that complete "The steer ..."."""
    if study["answer_mass"]["steered"]["high"] < LEAST_MASS_KEPT * study["answer_mass"]["unsteered"]["value"]:
        return False, "stops the model from answering"
    for name, question in study["questions"].items():
        if question["high"] < NEGLIGIBLE:
            wanted = "Yes" if name == "target" else "No"
            return False, f"does not make {wanted} likelier to a question about the {name} ({question['value']:+z.2f})"
    shifts = {"source": study["source_shift"], "target": study["target_shift"]}
    for found, words in ((False, "does not move"), (None, "is not shown to move")):
        for kind, shift in shifts.items():
            if moves(shift) is found:
                return found, f"{words} {kind} items toward the target ({shift['value']:+z.2f})"
    if study["answer_mass"]["steered"]["value"] < LEAST_MASS_KEPT * study["answer_mass"]["unsteered"]["value"]:
        return None, "may stop the model from answering"
    if study["meaning"]["value"] < NEGLIGIBLE:
        return None, "may have a negligible effect"
    return True, f"moves both kinds of item toward the target, by {study['meaning']['value']:+z.2f} on average"


STUDY = Study(run, conclude, derive=derive, on_verdict="meaning", result=YesNo)
