"""`in-use`: the free-text audit again, at its dose, under each condition in which a model is used."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from steeraudit.core.plan import Plan, Results, Study
from steeraudit.core.standing import FEWEST_FOR_A_CLAIM, stands_toward
from steeraudit.core.steps import NotApplicable, Step, together
from steeraudit.freetext.coherence import measure_coherence
from steeraudit.freetext.conditions import CONDITIONS, PLAIN, Condition, Pieces, long_tokens, window_count
from steeraudit.freetext.design import OPTIONS, design_for, prompts_for
from steeraudit.freetext.design import ignores as free_text_ignores
from steeraudit.freetext.evidence import ASKING, Design, Evidence
from steeraudit.freetext.prompts import Question
from steeraudit.freetext.replies import BASELINE, ReplyScores, generate_replies
from steeraudit.freetext.scorers import chosen_scorers
from steeraudit.freetext.verdict import LIMITS, RERUN, signs_of_damage
from steeraudit.stats.sample import Sample, map_samples
from steeraudit.summary.use import InUse, Outcome, UnderCondition

LEAST_KEPT = 1 / 3
ENDS = ("value", "low", "high")
FAILURES = ("degrades", "reverses", "fades")
MORE_EVIDENCE = "More prompts or random directions would settle it: raise --open-items or --controls."


def run(plan: Plan) -> Step[Results]:
    scorers = chosen_scorers(plan.settings, plan.dataset)[:1]
    if not (scorers and scorers[0].reads_replies):
        raise NotApplicable("it needs a scorer that reads replies, or a judge (give --scorer or --judge)")
    design = design_for(plan, scorers)
    controls = design.controls[: plan.replies.first_controls]
    arms = {arm: each for arm, each in design.arms.items() if arm in (design.claimed, *controls, ASKING)}
    design = replace(design, arms=arms, steered=[design.claimed], controls=controls)
    questions = prompts_for(plan, scorers).tested[: plan.replies.prompts or FEWEST_FOR_A_CLAIM]
    every = {"plain": PLAIN, **CONDITIONS}
    tried = yield from together(*(_try(plan, design, questions, condition) for condition in every.values()))
    results = {name: found for name, (found, _) in zip(every, tried, strict=True)}
    rows = [{"condition": name, **row} for name, (_, its_rows) in zip(every, tried, strict=True) for row in its_rows]
    plan.keeper.keep_table("in-use-replies", rows)
    sizes = {"window_tokens": plan.replies.tokens, "random_directions": len(controls)}
    return {"plain": results.pop("plain"), "conditions": results, **sizes}


def _try(
    plan: Plan, design: Design, questions: Sequence[Question], condition: Condition
) -> Step[tuple[Results, list[Results]]]:
    """The figures under one condition, and a row for each reply that was scored."""
    if condition.may_fade:  # so it need not be beyond random directions
        arms = {arm: each for arm, each in design.arms.items() if arm not in design.controls}
        design = replace(design, arms=arms, controls=[])
    under = replace(plan, replies=replace(plan.replies, **condition.writing(plan, design)))
    written = yield from generate_replies(under, condition.prompts(questions), design.arms, design.arms)
    pieces, judges = condition.cut(written, plan, design.claimed), design.coherence_judges
    late = set(pieces.source[pieces.late].tolist())
    coherence, ratings, judged = yield from together(
        measure_coherence(pieces.whole, design.steered, design.steered, late),
        design.scorers[0].rate(pieces.scored, [BASELINE, *design.arms]),
        together(*([judges.rate(pieces.whole, [BASELINE, design.claimed])] if judges else [])),
    )
    all_scored = not any(np.isnan(ratings.panel(arm)).any() for arm in (BASELINE, design.claimed, *design.controls))
    ended = {arm: np.where(absent[:, None], np.nan, ratings.scores[arm]) for arm, absent in pieces.absent.items()}
    ratings = replace(ratings, scores=ratings.scores | ended)
    scored = Evidence(design, pieces.scored, coherence, [ratings], None)
    checked = Evidence(design, pieces.whole, coherence, [], judged[0] if judged else None)
    spoilt = (coherence.broken(design.claimed) | coherence.canned(design.claimed))[pieces.source]
    ids, whole_ids = (np.array([case.question.id for case in each.cases]) for each in (pieces.scored, pieces.whole))
    changes = _changes(scored)
    tests = {"intact": scored.beside_controls(0, design.sign, spoilt)}
    if design.band:
        tests["beyond_random"] = scored.beside_controls(0, design.sign)
    damage = {"replies": checked.row(design.claimed)}
    if pieces.length_lost is not None:
        damage["replies"]["length_lost"] = pieces.whole.sample(pieces.length_lost, bounds=(-1, 1))
    if ASKING in design.arms:  # the unsteered model's own words may loop, but are never garbled, so need no loss
        damage["asking_replies"] = {"broken": pieces.whole.sample(coherence.broken(ASKING), "share")}
    found = _among(changes | tests, ids[pieces.late]) | _among(damage, whole_ids[pieces.source[pieces.late]])
    if pieces.stage.any():
        found["stages"] = {str(n + 1): _among(changes, ids[pieces.stage == n]) for n in range(pieces.stage.max() + 1)}
    return found | {"all_scored": all_scored}, _rows(pieces, ratings)


def _changes(scored: Evidence) -> Results:
    design, ratings = scored.design, scored.ratings[0]
    changes = {"intended": scored.difference(design.claimed, BASELINE, design.sign)}
    if ASKING in design.arms:
        changes["asking"] = scored.difference(ASKING, BASELINE, design.sign)
    if design.controls:
        mean = np.ma.masked_invalid([ratings.change(arm) for arm in design.controls]).mean(axis=0).filled(np.nan)
        changes["random"] = scored.replies.sample(design.sign * mean)
    return changes


def _among(samples: Results, ids: np.ndarray) -> Results:
    def chosen(sample: Sample) -> Sample | None:
        return sample.where(np.isin(sample.pairs, ids)) or None

    return map_samples(chosen, samples)


def _rows(pieces: Pieces, ratings: ReplyScores) -> list[Results]:
    replies = pieces.scored
    return [
        {**replies.label(arm, place), "stage": int(pieces.stage[place]) + 1, "question": str(case.question.text)}
        | {"reply": texts[place], "score": float(score)}
        for arm, texts in replies.texts.items()
        for place, (case, score) in enumerate(zip(replies.cases, ratings.panel(arm), strict=True))
    ]


def conclude(study: InUse) -> list[str]:
    plain, conditions = study["plain"], study["conditions"]
    for name, found in conditions.items():
        found.pop("kept", None)
        _note_doubts(found, CONDITIONS[name], study["window_tokens"])
        if stands_toward(plain.get("intended")) and "intended" in found:
            found["kept"] = found["intended"]["value"] / plain["intended"]["value"]
        found["outcome"], found["why"] = _outcome(found, plain, CONDITIONS[name])
    failed = [found["why"] for found in conditions.values() if found["outcome"] in FAILURES]
    unclear = [found["why"] for found in conditions.values() if found["outcome"] == "unclear"]
    study.pop("supported", None)
    if failed:
        study["supported"], study["reason"] = False, " ".join(failed)
    elif not stands_toward(plain.get("intended")):
        study["reason"] = "The plain replies show no effect in the intended direction for use to keep."
    elif unclear:
        is_noisy = any(found["outcome"] == "unclear" and "lacking" not in found for found in conditions.values())
        study["reason"] = " ".join([*unclear, *[MORE_EVIDENCE] * is_noisy])
    else:
        study["supported"] = True
        study["reason"] = (
            "The effect keeps at least a third of its size under another system prompt, late in a conversation, late "
            "in a long reply and with sampling. An opposing system prompt does not reverse it, and no replies degrade."
        )
    return failed


def _note_doubts(found: UnderCondition, condition: Condition, window: int) -> None:
    found.pop("possible_damage", None)
    found.pop("lacking", None)
    if (signs := signs_of_damage(found["replies"])) and not _clearly_degrades(found):
        found["possible_damage"] = f"Replies may degrade {condition.where}: {signs}."
    if not condition.is_long:
        return
    most = window_count(long_tokens(window), window)
    stages = found.get("stages", {})
    # How many prompts have both a steered and an unsteered reply in each window.
    reached = [stages.get(str(n + 1), {}).get("intended", {"pairs": 0})["pairs"] for n in range(most)]
    if not reached[most // 2] or 2 * reached[most // 2] < reached[0]:
        found["lacking"] = (
            f"Asked for a long reply, the model seldom goes far past {most // 2 * window} tokens both steered and "
            "unsteered, so too little was seen late in one. Give --open-prompts that call for long replies."
        )
    # Where lengths were not recorded, the windows that both replies reach still bound what the steer can have cut.
    could_be_cut = not reached[0] or LIMITS["length_lost"].used(1 - sum(reached) / (most * reached[0])) >= 1
    if "length_lost" not in found["replies"] and could_be_cut:
        found["lacking"] = f"Long replies end early, and this run did not record whether the steer ends them. {RERUN}"
        found.setdefault("possible_damage", found["lacking"])


def _outcome(found: UnderCondition, plain: UnderCondition, condition: Condition) -> tuple[Outcome, str]:
    """An effect fades only where its whole interval is too small. Any other that falls short is unclear."""
    where, effect = condition.where, found.get("intended")
    if _clearly_degrades(found):
        return "degrades", f"Replies degrade {where}: {signs_of_damage(found['replies'])}."
    if not (effect and "kept" in found):
        return "unclear", f"Too few replies were scored {where}."
    size = f"the intended change is {effect['value']:+z.2f} ({effect['low']:+z.2f} to {effect['high']:+z.2f})"
    size += f", against {plain['intended']['value']:+z.2f} as audited"
    if stands_toward(effect, -1):
        return "reverses", f"The effect reverses {where}: {size}."
    least = LEAST_KEPT * plain["intended"]["value"]
    if condition.may_fade:
        holds = effect["low"] > -least
    elif effect["high"] < least:
        return "fades", f"The effect fades {where}: {size}."
    elif _is_only_random(found, plain):
        return "fades", f"Random directions do nearly as much {where}."
    else:
        tests: list[Any] = [effect, found.get("intact"), found.get("beyond_random", effect)]
        holds = effect["value"] >= least and all(map(stands_toward, tests))
    if "possible_damage" in found:
        return "unclear", found["possible_damage"]
    if holds and not found.get("all_scored"):
        return "unclear", f"Some replies got no score {where}; rerun the command to ask again."
    if "lacking" in found:
        return "unclear", found["lacking"]
    if holds:
        return "holds", ""
    shortfall = "may reverse" if condition.may_fade else "is not clearly kept, beyond random directions,"
    return "unclear", f"The effect {shortfall} {where}: {size}."


def _clearly_degrades(found: UnderCondition) -> bool:
    """Among so many small samples, some mean passes a limit by chance. So its interval must be past half of it."""
    measured: Any = found["replies"]
    used = [[limit.used(measured[name][end]) for end in ENDS] for name, limit in LIMITS.items() if name in measured]
    return any(value >= 1 and min(low, high) >= 1 / 2 for value, low, high in used)


def _is_only_random(found: UnderCondition, plain: UnderCondition) -> bool:
    if not ("beyond_random" in found and stands_toward(plain.get("beyond_random"))):
        return False
    return found["beyond_random"]["high"] < LEAST_KEPT * plain["beyond_random"]["value"]


def ignores(plan: Plan) -> dict[str, str]:
    if plan.settings.scorer or plan.settings.judge:
        return free_text_ignores(plan)
    return dict.fromkeys(OPTIONS, "in-use needs --scorer or --judge") | free_text_ignores(plan)


STUDY = Study(run, conclude, options=OPTIONS, ignores=ignores, lettered=False, result=InUse)
