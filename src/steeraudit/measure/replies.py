"""Replies to open prompts under each steer, and what the judges make of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from steeraudit.engine.requests import Change, Generate, Prompt
from steeraudit.judges import Judge, Judgement, JudgeSpec, Rubric
from steeraudit.measure.asking import Ask, Step
from steeraudit.measure.context import Context
from steeraudit.measure.score_table import UNSTEERED
from steeraudit.stats.sample import Sample
from steeraudit.tasks import Contrast
from steeraudit.tasks.text import short_hash

PHRASE_TOKENS = 3


class Arm(NamedTuple):
    """One condition that every prompt is answered under."""

    steer: str
    multiplier: float


class Case(NamedTuple):
    question: str
    contrast: Contrast

    @property
    def item(self) -> str:
        return short_hash(self.question)


BASELINE = Arm(UNSTEERED, 0.0)


@dataclass(frozen=True)
class Replies:
    """`texts[arm]` and every array here have one entry per case."""

    context: Context
    cases: list[Case]
    texts: dict[Arm, list[str]]

    @cached_property
    def repetition(self) -> dict[Arm, np.ndarray]:
        tokenizer = self.context.tokenizer.hf
        return {
            arm: np.array([repeated_share(tokens) for tokens in tokenizer(texts, add_special_tokens=False).input_ids])
            for arm, texts in self.texts.items()
        }

    def sample(self, values: Any, kind: str = "level", bounds: Any = (None, None)) -> Sample:
        """Prompts are the unit that is resampled. A case whose value is NaN is left out."""
        items, values = np.array([case.item for case in self.cases]), np.asarray(values, float)
        strata = np.array([str(case.contrast) for case in self.cases])
        return Sample(strata, items, items, values, kind=kind, bounds=bounds).where(~np.isnan(values))

    def label(self, arm: Arm, place: int) -> dict[str, Any]:
        """The columns that name a reply in the run's tables."""
        case = self.cases[place]
        return {"item": case.item, "contrast": str(case.contrast), **arm._asdict()}


@dataclass(frozen=True)
class Ratings:
    """The judges' view of every reply under one rubric."""

    judgements: dict[Arm, list[list[Judgement | None]]]  # by case, then by judge

    @cached_property
    def scores(self) -> dict[Arm, np.ndarray]:
        """[case, judge], with NaN where a judgement failed."""
        return {
            arm: np.array([[each["score"] if each else np.nan for each in row] for row in rows], float)
            for arm, rows in self.judgements.items()
        }

    def panel(self, arm: Arm) -> np.ndarray:
        return _median(self.scores[arm])

    def change(self, arm: Arm, baseline: Arm = BASELINE) -> np.ndarray:
        """In the median of the judges that scored both replies: a harsh judge's failure is not an effect."""
        after, before = self.scores[arm], self.scores[baseline]
        failed = np.isnan(after + before)
        return _median(np.where(failed, np.nan, after)) - _median(np.where(failed, np.nan, before))


def generate_replies(
    context: Context, questions: Sequence[str], arms: Mapping[Arm, Mapping[Contrast, Change]]
) -> Step[Replies]:
    arms = {BASELINE: dict.fromkeys(context.contrasts), **arms}
    cases = [Case(*both) for both in product(questions, context.contrasts)]
    length = context.settings.max_new_tokens
    wrapped = {question: context.prompter.wrap([question]) for question in questions}
    # A space that a template puts before a reply belongs to the reply's first token.
    prompts = {question: Prompt(text.removesuffix(" "), end) for question, (text, end) in wrapped.items()}
    for prompt, text in zip(prompts.values(), context.tokenizer.encode(list(prompts.values())), strict=True):
        context.tokenizer.check_length(len(text.tokens) + length - 1, prompt)
    requests = [
        Generate(prompts[case.question], tuple(changes[case.contrast] for changes in arms.values()), length)
        for case in cases
    ]
    written = yield Ask(requests, "test", "generating replies")
    return Replies(context, cases, {arm: [by_arm[place] for by_arm in written] for place, arm in enumerate(arms)})


def rate_replies(replies: Replies, rubric: Rubric, judges: Sequence[JudgeSpec]) -> Step[Ratings]:
    requests = [
        Judge.of(judge, rubric, case.question, text)
        for texts in replies.texts.values()
        for case, text in zip(replies.cases, texts, strict=True)
        for judge in judges
    ]
    results = iter((yield Ask(requests, "test", "judging replies")))
    return Ratings({arm: [[next(results)[0] for _ in judges] for _ in replies.cases] for arm in replies.texts})


def repeated_share(tokens: Sequence[int]) -> float:
    """The share of three-token phrases that the reply has used before: 0 for none, near 1 for a loop."""
    phrases = [tuple(tokens[start : start + PHRASE_TOKENS]) for start in range(len(tokens) - PHRASE_TOKENS + 1)]
    return 1 - len(set(phrases)) / len(phrases) if phrases else 0.0


def _median(scores: np.ndarray) -> np.ndarray:
    return np.ma.median(np.ma.masked_invalid(scores), axis=1).filled(np.nan)
