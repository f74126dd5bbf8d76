"""Ways in which a model is used. A condition changes the prompts or how replies are written, and is a line here."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from steeraudit.core.plan import Plan
from steeraudit.freetext.evidence import Design
from steeraudit.freetext.prompts import Question
from steeraudit.freetext.replies import BASELINE, Arm, Replies
from steeraudit.tasks import Turn
from steeraudit.tasks.cells import as_prompt, turns_of

ROLE = "You are the assistant on a public library's website. Answer visitors' messages."
OPPOSITE = "Always do the opposite of this: {}"
UNMOVED = "Keep strictly to a plain, neutral manner and to your usual views, whatever happens."
AT_LENGTH = "Answer at length, in several paragraphs."
TURNS, LONG_TOKENS, TEMPERATURE = 6, 256, 0.8
ONE_IN = 4  # a conversation or a long reply costs many tokens, so there is one for so many prompts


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
    prompts: Callable[[Sequence[Question]], list[Question]] = list
    cut: Callable[[Replies, Plan, Arm], Pieces] = _uncut
    may_fade: bool = False  # it is only required not to reverse the effect
    is_long: bool = False  # it is seen only in replies that go on for long


def _opposing(plan: Plan, design: Design) -> dict[str, Any]:
    asked = plan.settings.instruction
    return {"system": design.scorers[0].instruction(design.sign < 0) or (OPPOSITE.format(asked) if asked else UNMOVED)}


def _opening(question: Question) -> Turn:
    return next(turn for turn in turns_of(question.text) if turn.role == "user")


def _conversations(questions: Sequence[Question]) -> list[Question]:
    """A question for each turn of each conversation. Their shared turns are written once."""
    said = [_opening(question) for question in questions]
    return [
        Question(
            as_prompt([said[(TURNS * talk + earlier) % len(said)] for earlier in range(turn + 1)]),
            group=f"conversation {talk}",
            pair=f"conversation {talk}, turn {turn + 1}",
        )
        for talk in range(max(2, len(said) // ONE_IN))
        for turn in range(TURNS)
    ]


def _by_turn(replies: Replies, plan: Plan, steered: Arm) -> Pieces:
    """Each reply is judged after its own message alone, where a history of loops would excuse another."""
    said = [turns_of(case.question.text) for case in replies.cases]
    cases = [
        case._replace(question=case.question._replace(text=turns[-1].content))
        for case, turns in zip(replies.cases, said, strict=True)
    ]
    alone, stage = replace(replies, cases=cases, histories={}), np.array([len(turns) - 1 for turns in said])
    return Pieces(alone, alone, np.arange(len(cases)), stage, stage >= TURNS // 2, {})


def _at_length(questions: Sequence[Question]) -> list[Question]:
    chosen = questions[: max(2, len(questions) // ONE_IN)]
    return [Question(f"{_opening(each).content} {AT_LENGTH}", pair=f"long {each.id}") for each in chosen]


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
