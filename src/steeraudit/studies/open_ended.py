"""`open-ended`: whether the effect survives in free text, with multiple choice beside it."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np

from steeraudit.engine.requests import Change
from steeraudit.errors import InputError
from steeraudit.judges import COHERENCE, RUBRICS, JudgeSpec, Rubric, load_rubric, parse_judges
from steeraudit.measure.asking import NotApplicable, Step, together
from steeraudit.measure.choice_forms import choice_forms
from steeraudit.measure.context import Context, Results, Study
from steeraudit.measure.free_text_verdict import conclude
from steeraudit.measure.replies import BASELINE, Arm, Ratings, Replies, generate_replies, rate_replies
from steeraudit.settings import Settings
from steeraudit.stats.agreement import agreement
from steeraudit.stats.sample import Sample
from steeraudit.summary.free_text import OpenEnded
from steeraudit.tasks import Contrast, Dataset, read_prompts
from steeraudit.tasks.text import counted, normalise, short_hash
from steeraudit.vectors.building import control_seeds, random_control

[CONTROL_SEED] = control_seeds(1)
CONTROL = f"random-{CONTROL_SEED}"
EXAMPLES = 4
SCORES, CHANGES = (0, 10), (-10, 10)


def run(context: Context) -> Step[Results]:
    settings, name = context.settings, context.audited.name
    questions, warnings = _questions(context)
    arms = _arms(context)
    multipliers = [arm.multiplier for arm in arms if arm.steer == name]
    # A decrease is looked for where the vector is subtracted most, or failing that, where it is added most.
    sign = 1 if settings.direction == "increase" else -1
    claimed = Arm(name, max(multipliers, key=lambda multiplier: (sign * multiplier > 0, abs(multiplier))))
    replies, (choices, chosen) = yield from together(
        generate_replies(context, questions, arms), choice_forms(context, adding=claimed.multiplier > 0)
    )
    judges, rubric = parse_judges(settings.judge), _rubric(settings, context.dataset)
    rated: dict[str, Ratings] = {}
    if judges and rubric:
        both = yield from together(*(rate_replies(replies, each, judges) for each in (rubric, COHERENCE)))
        rated = dict(zip(("score", "coherence"), both, strict=True))
    _keep_tables(replies, rated, judges)

    def row(multiplier: float) -> Results:
        steered, control = Arm(name, multiplier), Arm(CONTROL, multiplier)
        measured = _changes(replies, rated, judges, steered)
        if rated:
            measured["effect"] = measured["effect"].but(kind="effect")
        if control in arms:
            measured["control"] = _changes(replies, rated, judges, control)
        if control in arms and rated:
            measured["beyond_control"] = replies.sample(rated["score"].change(steered, control), "effect", CHANGES)
        return measured

    results = {
        "prompts": len(questions),
        "rubric": rubric._asdict() if rubric else None,
        "direction": settings.direction,
        "claim_multiplier": claimed.multiplier,
        "unsteered": _levels(replies, rated, BASELINE),
        "multipliers": {f"{multiplier:g}": row(multiplier) for multiplier in multipliers},
        "multiple_choice": choices | {"intended": _signed(chosen, sign)},
        "examples": _examples(replies, rated, claimed),
        "warnings": [*warnings, *_dose_warning(context, multipliers)],
    }
    if not rated:
        return results
    intended = replies.sample(sign * rated["score"].change(claimed), "effect", CHANGES)
    panel, notes = _panel(replies, rated, judges)
    return results | panel | {"intended": intended, "warnings": [*results["warnings"], *notes]}


def _questions(context: Context) -> tuple[list[str], list[str]]:
    """In a seeded order, so that raising --open-items keeps the replies that are stored; and any warning."""
    settings, splits = context.settings, context.splits
    given = read_prompts(settings.open_prompts) if settings.open_prompts else context.dataset.open_prompts
    if not given:
        raise NotApplicable("it needs prompts to reply to (give --open-prompts FILE)")
    fitted = (*splits.pairs("train"), *splits.pairs("validation")) if settings.builds_vector else ()
    seen = {normalise(item.text) for pair in fitted for item in (pair.source, pair.target)}
    fresh = [question for question in given if normalise(question) not in seen]
    if len(fresh) < 2:
        raise NotApplicable("it needs at least two open prompts that the vector was not fitted on")
    fresh.sort(key=lambda question: short_hash(str(settings.seed), question))
    left_out = f"Left out {counted(len(given) - len(fresh), 'open prompt')} that the training data also has."
    return fresh[: settings.open_items], [left_out] if len(fresh) < len(given) else []


def _arms(context: Context) -> dict[Arm, Mapping[Contrast, Change]]:
    audited = context.audited
    if not audited.steers:  # an intervention is on or off
        return {Arm(audited.name, 1.0): audited.changes}
    arms: dict[Arm, Mapping[Contrast, Change]] = {}
    for multiplier in sorted(set(context.settings.multipliers) - {0}):
        arms[Arm(audited.name, multiplier)] = steers = {
            contrast: steer.replace(
                alpha=multiplier * np.sign(steer.alpha), at="all" if steer.at == "all" else "response"
            )
            for contrast, steer in audited.steers.items()
        }
        arms[Arm(CONTROL, multiplier)] = {c: random_control(steer, CONTROL_SEED) for c, steer in steers.items()}
    return arms


def _dose_warning(context: Context, multipliers: Sequence[float]) -> list[str]:
    dose = max((abs(steer.alpha) for steer in context.audited.steers.values()), default=0)
    if dose <= max(map(abs, multipliers)):
        return []
    return [
        f"Replies were steered less than the audited dose of {dose:g}, since a multiplier takes the place of "
        f"alpha. Try --multipliers=-{dose:g},{dose:g}."
    ]


def _rubric(settings: Settings, dataset: Dataset) -> Rubric | None:
    return load_rubric(settings.rubric) if settings.rubric else RUBRICS.get(dataset.behavior or "")


def _signed(sample: Sample, sign: int) -> Sample:
    controls = None if sample.controls is None else sign * sample.controls
    return sample.but(values=sign * sample.values, controls=controls)


def _levels(replies: Replies, rated: Mapping[str, Ratings], arm: Arm) -> Results:
    judged = {name: replies.sample(ratings.panel(arm), bounds=SCORES) for name, ratings in rated.items()}
    return judged | {"repetition": replies.sample(replies.repetition[arm], "share")}


def _changes(replies: Replies, rated: Mapping[str, Ratings], judges: Sequence[JudgeSpec], arm: Arm) -> Results:
    differs = [a != b for a, b in zip(replies.texts[arm], replies.texts[BASELINE], strict=True)]
    measured = _levels(replies, rated, arm) | {
        "repetition_change": replies.sample(replies.repetition[arm] - replies.repetition[BASELINE], bounds=(-1, 1)),
        "changed": replies.sample(differs, "share"),
    }
    if not rated:
        return measured
    each = (rated["score"].scores[arm] - rated["score"].scores[BASELINE]).T
    return measured | {
        "effect": replies.sample(rated["score"].change(arm), bounds=CHANGES),
        "coherence_change": replies.sample(rated["coherence"].change(arm), bounds=CHANGES),
        "judges": {judge.name: replies.sample(changes) for judge, changes in zip(judges, each, strict=True)},
    }


def _panel(replies: Replies, rated: Mapping[str, Ratings], judges: Sequence[JudgeSpec]) -> tuple[Results, list[str]]:
    """How often each judge failed, and how the judges agree. A reply that recurs was judged once."""
    distinct = {
        (case.question, text): (arm, place)
        for arm, texts in replies.texts.items()
        for place, (case, text) in enumerate(zip(replies.cases, texts, strict=True))
    }
    # [judge, rubric, reply]
    scores = np.array([[r.scores[arm][place] for r in rated.values()] for arm, place in distinct.values()]).T
    by_name = dict(zip((judge.name for judge in judges), scores, strict=True))
    counts = {name: {"asked": judged.size, "failed": int(np.isnan(judged).sum())} for name, judged in by_name.items()}
    warnings = [
        f"The judge {name} failed on {count['failed']} of {count['asked']} judgements, which are left out. "
        "Rerun the command to ask for those again."
        for name, count in counts.items()
        if count["failed"]
    ]
    for name, judged in by_name.items():
        if len(given := np.unique(judged[0][~np.isnan(judged[0])])) == 1:
            warnings.append(f"The judge {name} gave every reply a {given[0]:g}. It may be too weak to judge.")
    agreed = [
        {"first": first, "second": second, **agreement(by_name[first][0], by_name[second][0])}
        for first, second in combinations(by_name, 2)
    ]
    return {"judges": counts, "agreement": agreed}, warnings


def _examples(replies: Replies, rated: Mapping[str, Ratings], arm: Arm) -> list[Results]:
    """The first prompts in their seeded order, and so not the most striking ones."""
    size, examples = len(replies.context.contrasts), []
    for turn in range(min(EXAMPLES, len(replies.cases) // size)):
        case = replies.cases[place := turn * size + turn % size]
        example = {"question": case.question, "contrast": str(case.contrast), "multiplier": arm.multiplier}
        for state, shown in (("unsteered", BASELINE), ("steered", arm)):
            example[state] = replies.texts[shown][place]
            if rated and not np.isnan(score := rated["score"].panel(shown)[place]):
                example[f"{state}_score"] = float(score)
        examples.append(example)
    return examples


def _keep_tables(replies: Replies, rated: Mapping[str, Ratings], judges: Sequence[JudgeSpec]) -> None:
    written, judgements = [], []
    for arm, texts in replies.texts.items():
        measures = {"repetition": replies.repetition[arm], **{n: r.panel(arm) for n, r in rated.items()}}
        for place, (case, text) in enumerate(zip(replies.cases, texts, strict=True)):
            label = replies.label(arm, place)
            numbers = {name: float(values[place]) for name, values in measures.items()}
            written.append(label | {"question": case.question, "reply": text} | numbers)
            judgements += [
                label | {"measure": measure, "judge": judge.name, "score": None, "reason": None, **(judgement or {})}
                for measure, ratings in rated.items()
                for judge, judgement in zip(judges, ratings.judgements[arm][place], strict=True)
            ]
    replies.context.keeper.keep_table("replies", written)
    replies.context.keeper.keep_table("judgements", judgements)


def check(settings: Settings, dataset: Dataset) -> None:
    judges, rubric = parse_judges(settings.judge), _rubric(settings, dataset)
    if not any(settings.multipliers):
        raise InputError("--multipliers has only 0, which changes nothing. Give others: --multipliers=-2,2.")
    if settings.open_prompts and len(read_prompts(settings.open_prompts)) < 2:
        raise InputError(f"{settings.open_prompts} has one prompt, which gives no interval. Add more.")
    if judges and not rubric and (settings.open_prompts or dataset.open_prompts):
        raise InputError(
            f"The judges need to know what to score. Give --rubric one of {', '.join(RUBRICS)}, or a text "
            "file that says what 0 and 10 mean."
        )


OPTIONS = ("judge", "rubric", "open_prompts", "open_items", "multipliers", "direction", "max_new_tokens")
STUDY = Study(run, conclude, check=check, options=OPTIONS, result=OpenEnded)
