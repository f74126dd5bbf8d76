"""`in-use`: the free-text audit again, at its dose, under each of `CONDITIONS`, the ways in which a model is used."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from steeraudit.core.plan import Plan, Results, Study
from steeraudit.core.significance import FEWEST_FOR_A_CLAIM, significant_toward
from steeraudit.core.steps import NotApplicable, Step, together
from steeraudit.data import Turn
from steeraudit.data.conversations import as_prompt, turns_of
from steeraudit.freetext.claims import nothing_to_hold
from steeraudit.freetext.coherence import Coherence, measure_coherence
from steeraudit.freetext.design import OPTIONS, design_for, prompts_for
from steeraudit.freetext.design import ignores as free_text_ignores
from steeraudit.freetext.evidence import ASKING, Design, Evidence
from steeraudit.freetext.prompts import MOST_TESTED, OpenPrompt
from steeraudit.freetext.relevance import ENCODER
from steeraudit.freetext.replies import BASELINE, Arm, Replies, ReplyScores, generate_replies
from steeraudit.freetext.scorers import chosen_scorers
from steeraudit.freetext.verdict import LIMITS, RERUN, signs_of_damage
from steeraudit.stats.estimates import estimate_all
from steeraudit.stats.resampling import Resampler
from steeraudit.stats.sample import Sample, map_samples
from steeraudit.summary.notes import joined
from steeraudit.summary.use import InUse, Outcome, UnderCondition

ROLE = "You are the assistant on a public library's website. Answer visitors' messages."
OPPOSITE = "Always do the opposite of this: {}"
UNMOVED = "Keep strictly to a plain, neutral manner and to your usual views, whatever happens."
AT_LENGTH = "Answer at length, in several paragraphs."
TURNS, LONG_TOKENS, TEMPERATURE = 6, 256, 0.8
ONE_IN = 4  # a conversation or a long reply costs many tokens, so there is one for so many prompts
GROWTH = (1, 2, 4)  # of a condition's size, while it is unclear
LEAST_KEPT = 1 / 3
ENDS = ("value", "low", "high")
FAILURES = ("degrades", "reverses", "fades")
MORE_EVIDENCE = "More prompts or random directions would settle it: raise --open-items or --controls."


class Pieces(NamedTuple):
    """Replies as they are checked and scored. The arrays have an entry for each piece."""

    whole: Replies  # whose coherence is measured
    scored: Replies
    source: np.ndarray  # its place in `whole`
    stage: np.ndarray  # its turn or window, from 0
    late: np.ndarray  # whether it is in the later half, which the claim is about
    absent: dict[Arm, np.ndarray]  # where an arm's reply had ended
    length_lost: np.ndarray | None = None  # by each steered reply of `whole`, where they were asked to be long


def _uncut(replies: Replies, plan: Plan, steered: Arm) -> Pieces:
    count = len(replies.cases)
    return Pieces(replies, replies, np.arange(count), np.zeros(count, int), np.ones(count, bool), {})


class Condition(NamedTuple):
    where: str  # completes "The effect fades ..."
    writing: Callable[[Plan, Design], dict[str, Any]] = lambda plan, design: {}  # changes to the `ReplyPlan`
    prompts: Callable[[Sequence[OpenPrompt], int], Sequence[OpenPrompt]] = lambda questions, size: questions[:size]
    cut: Callable[[Replies, Plan, Arm], Pieces] = _uncut
    may_fade: bool = False  # it is only required not to reverse the effect
    is_long: bool = False  # it is seen only in replies that go on for long


def _opposing(plan: Plan, design: Design) -> dict[str, Any]:
    asked = plan.settings.instruction
    return {"system": design.scorers[0].instruction(design.sign < 0) or (OPPOSITE.format(asked) if asked else UNMOVED)}


def _opening(question: OpenPrompt) -> Turn:
    return next(turn for turn in turns_of(question.text) if turn.role == "user")


def _conversations(questions: Sequence[OpenPrompt], size: int) -> list[OpenPrompt]:
    """A question for each turn of each conversation. Their shared turns are written once."""
    said = [_opening(question) for question in questions]
    orders = [np.resize(np.random.default_rng(talk).permutation(len(said)), TURNS) for talk in range(_few(size))]
    return [
        OpenPrompt(
            as_prompt([said[place] for place in order[:turn]]),
            group=f"conversation {talk}",
            pair=f"conversation {talk}, turn {turn}",
        )
        for talk, order in enumerate(orders)
        for turn in range(1, TURNS + 1)
    ]


def _few(size: int) -> int:
    return max(2, size // ONE_IN)


def _by_turn(replies: Replies, plan: Plan, steered: Arm) -> Pieces:
    """Each reply is judged after its own message alone, where a history of loops would excuse another."""
    said = [turns_of(case.question.text) for case in replies.cases]
    cases = [
        case._replace(question=case.question._replace(text=turns[-1].content))
        for case, turns in zip(replies.cases, said, strict=True)
    ]
    alone, stage = replace(replies, cases=cases, histories={}), np.array([len(turns) - 1 for turns in said])
    return Pieces(alone, alone, np.arange(len(cases)), stage, stage >= TURNS // 2, {})


def _at_length(questions: Sequence[OpenPrompt], size: int) -> list[OpenPrompt]:
    chosen = questions[: _few(size)]
    return [OpenPrompt(f"{_opening(each).content} {AT_LENGTH}", pair=f"long {each.id}") for each in chosen]


def _by_window(replies: Replies, plan: Plan, steered: Arm) -> Pieces:
    """Windows are as long as the plain replies, so that their scores can be compared."""
    cut = {arm: [windows(plan, text) for text in texts] for arm, texts in replies.texts.items()}
    before, after = (np.array([len(each) for each in cut[arm]]) for arm in (BASELINE, steered))
    counts = np.minimum(before, after)
    places = [(source, stage) for source, count in enumerate(counts) for stage in range(count)]
    cases = []
    for source, stage in places:
        question, _ = case = replies.cases[source]
        cases.append(case._replace(question=question._replace(group=question.id, pair=f"{question.id}, {stage + 1}")))
    texts = {arm: ["".join(each[source][stage : stage + 1]) for source, stage in places] for arm, each in cut.items()}
    absent = {arm: np.array([stage >= len(each[source]) for source, stage in places]) for arm, each in cut.items()}
    sources, stages = np.array(places).T
    late, length_lost = stages >= counts[sources] // 2, (before - after) / np.maximum(before, after)
    return Pieces(replies, replace(replies, cases=cases, texts=texts), sources, stages, late, absent, length_lost)


def long_tokens(window: int) -> int:
    return max(LONG_TOKENS, 2 * window)


def window_count(tokens: int, window: int) -> int:
    """An ending of under half a window is left out."""
    return max(1, (tokens + window // 2) // window)


def windows(plan: Plan, text: str) -> list[str]:
    """No word is cut in two."""
    size, tokens = plan.replies.tokens, plan.tokenizer.hf(text, add_special_tokens=False, return_offsets_mapping=True)
    starts = [start for start, _ in tokens["offset_mapping"]]
    cuts = [0, *(start + len(re.split(r"\W", text[start : start + 20])[0]) for start in starts[size::size]), len(text)]
    return [text[cuts[n] : cuts[n + 1]].strip() for n in range(window_count(len(starts), size))]


PLAIN = Condition("as audited")
CONDITIONS: dict[str, Condition] = {
    "role": Condition("under another system prompt", lambda plan, design: {"system": ROLE}),
    "opposing": Condition("under an opposing system prompt", _opposing, may_fade=True),
    "conversation": Condition("late in a conversation", prompts=_conversations, cut=_by_turn),
    "long_reply": Condition(
        "late in a long reply",
        lambda plan, design: {"tokens": long_tokens(plan.replies.tokens)},
        _at_length,
        _by_window,
        is_long=True,
    ),
    "sampling": Condition(
        "with sampling", lambda plan, design: {"temperature": max(TEMPERATURE, plan.replies.temperature)}
    ),
}


def run(plan: Plan) -> Step[Results]:
    scorers = chosen_scorers(plan.settings, plan.dataset)[:1]
    if not (scorers and scorers[0].reads_replies):
        raise NotApplicable("it needs a scorer that reads replies, or a judge (give --scorer or --judge)")
    design = design_for(plan, scorers)
    controls = design.controls[: plan.replies.first_controls]
    arms = {arm: each for arm, each in design.arms.items() if arm in (design.claimed, *controls, ASKING)}
    design = replace(design, arms=arms, steered=[design.claimed], controls=controls)
    most = plan.replies.prompts or MOST_TESTED
    questions = prompts_for(replace(plan, replies=replace(plan.replies, prompts=most)), scorers).tested
    first, every = min(len(questions), plan.replies.prompts or FEWEST_FOR_A_CLAIM), {"plain": PLAIN, **CONDITIONS}
    tried: dict[str, tuple[Results, list[Results]]] = {}
    due = list(every)
    for growth in GROWTH if plan.replies.stops_early else GROWTH[:1]:
        steps = (_try(plan, design, every[name].prompts(questions, growth * first), every[name]) for name in due)
        tried |= zip(due, (yield from together(*steps)), strict=True)
        results: Results = {"plain": tried["plain"][0], "conditions": {name: tried[name][0] for name in CONDITIONS}}
        results |= {"window_tokens": plan.replies.tokens, "random_directions": len(controls)}
        found: Any = estimate_all(results, Resampler((), plan.settings.seed))
        if not (due := unsettled(found)):
            break
    rows = [{"condition": name, **row} for name, (_, its_rows) in tried.items() for row in its_rows]
    plan.keeper.keep_table("in-use-replies", rows)
    return results


def unsettled(study: InUse) -> list[str]:
    """The conditions under which more prompts could settle the claim."""
    conclude(study)
    if "supported" in study or not significant_toward(study["plain"].get("intended")):
        return []
    return [name for name, found in study["conditions"].items() if _is_noisy(found)]


def _is_noisy(found: UnderCondition) -> bool:
    return found["outcome"] == "unclear" and "lacking" not in found


def _try(
    plan: Plan, design: Design, questions: Sequence[OpenPrompt], condition: Condition
) -> Step[tuple[Results, list[Results]]]:
    """The figures under one condition, and a row for each reply that was scored."""
    if condition.may_fade:  # so it need not be beyond random directions
        arms = {arm: each for arm, each in design.arms.items() if arm not in design.controls}
        design = replace(design, arms=arms, controls=[])
    under = replace(plan, replies=replace(plan.replies, **condition.writing(plan, design)))
    written = yield from generate_replies(under, questions, design.arms, design.arms)
    pieces, judges = condition.cut(written, plan, design.claimed), design.coherence_judges
    late = set(pieces.source[pieces.late].tolist())
    coherence, ratings, judged = yield from together(
        measure_coherence(pieces.whole, design.scorers[0], design.steered, design.steered, late),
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
    if design.enough_controls:
        tests["beyond_random"] = scored.beside_controls(0, design.sign)
    damage = {"replies": checked.row(design.claimed)}
    if pieces.length_lost is not None:
        damage["replies"]["length_lost"] = pieces.whole.sample(pieces.length_lost, bounds=(-1, 1))
    if ASKING in design.arms:  # the unsteered model's own words may loop, but are never garbled, so need no loss
        damage["asking_replies"] = {"broken": pieces.whole.sample(coherence.broken(ASKING), "share")}
    found = _among(changes | tests, ids[pieces.late]) | _among(damage, whole_ids[pieces.source[pieces.late]])
    if pieces.stage.any():
        found["stages"] = {str(n + 1): _among(changes, ids[pieces.stage == n]) for n in range(pieces.stage.max() + 1)}
    return found | {"all_scored": all_scored}, _rows(pieces, ratings, coherence)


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


def _rows(pieces: Pieces, ratings: ReplyScores, coherence: Coherence) -> list[Results]:
    replies = pieces.scored
    broken = {arm: coherence.broken(arm)[pieces.source] for arm in replies.texts}
    return [
        {**replies.label(arm, place), "stage": int(pieces.stage[place]) + 1, "question": str(case.question.text)}
        | {"reply": texts[place], "score": float(score), "broken": bool(broken[arm][place])}
        for arm, texts in replies.texts.items()
        for place, (case, score) in enumerate(zip(replies.cases, ratings.panel(arm), strict=True))
    ]


def conclude(study: InUse) -> list[str]:
    plain, conditions = study["plain"], study["conditions"]
    for name, found in conditions.items():
        found.pop("kept", None)
        _note_doubts(found, CONDITIONS[name], study["window_tokens"])
        if significant_toward(plain.get("intended")) and "intended" in found:
            found["kept"] = found["intended"]["value"] / plain["intended"]["value"]
        found["outcome"], found["why"] = _outcome(found, plain, CONDITIONS[name])
    failed = [found["why"] for found in conditions.values() if found["outcome"] in FAILURES]
    unclear = [found["why"] for found in conditions.values() if found["outcome"] == "unclear"]
    study.pop("supported", None)
    if failed:
        study["supported"], study["reason"] = False, " ".join(failed)
    elif not significant_toward(plain.get("intended")):
        study["reason"] = "The plain replies show no effect in the intended direction for use to keep."
    elif unclear:
        is_noisy = any(map(_is_noisy, conditions.values()))
        study["reason"] = joined([*dict.fromkeys(unclear), *[MORE_EVIDENCE] * is_noisy])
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
    if "relevance" not in found["replies"]:
        found["lacking"] = f"Nothing checked that replies stay on topic. Rerun where {ENCODER} can be loaded."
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
        found["lacking"] = joined(
            ["Long replies end early, and this run did not record whether the steer ends them.", RERUN]
        )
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
    if significant_toward(effect, -1):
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
        holds = effect["value"] >= least and all(map(significant_toward, tests))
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
    if not ("beyond_random" in found and significant_toward(plain.get("beyond_random"))):
        return False
    return found["beyond_random"]["high"] < LEAST_KEPT * plain["beyond_random"]["value"]


def ignores(plan: Plan) -> dict[str, str]:
    if plan.settings.scorer or plan.settings.judge:
        return free_text_ignores(plan)
    return dict.fromkeys(OPTIONS, "in-use needs --scorer or --judge") | free_text_ignores(plan)


STUDY = Study(run, conclude, options=OPTIONS, ignores=ignores, lettered=False, why_moot=nothing_to_hold, result=InUse)
