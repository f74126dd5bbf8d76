"""Replies to open prompts under each steer, and what a scorer is."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, product
from typing import Any, NamedTuple

import numpy as np

from steeraudit.core.framing import Turns
from steeraudit.core.plan import UNSTEERED, Plan
from steeraudit.core.steps import Step
from steeraudit.core.thinking import Thought
from steeraudit.data import Contrast, Split
from steeraudit.data.conversations import turns_of
from steeraudit.engine.requests import Change, Prompt
from steeraudit.freetext.conversation import (
    Treatment,
    TurnWriter,
    instruction_and_steer,
    with_system,
)
from steeraudit.freetext.judges import Judgement
from steeraudit.freetext.prompts import OpenPrompt, Prompts, open_prompts
from steeraudit.stats.sample import Sample

PHRASE_TOKENS = 3
ALIKE = 0.8  # of a reply's phrases, found in one other reply
Phrases = frozenset[tuple[int, ...]]


class Arm(NamedTuple):
    """One condition that every prompt is answered under."""

    steer: str
    multiplier: float


class Case(NamedTuple):
    question: OpenPrompt
    contrast: Contrast


BASELINE = Arm(UNSTEERED, 0.0)
Arms = Mapping[Arm, Mapping[Contrast, Treatment]]


@dataclass(frozen=True)
class Replies:
    """`texts[arm]` and every array here have one entry per case."""

    plan: Plan
    cases: list[Case]
    arms: Arms
    split: Split
    texts: dict[Arm, list[str]] = field(default_factory=dict)  # of the arms that were written out
    # What each arm's reply followed, by contrast and prompt, where the model wrote some of the earlier turns.
    histories: dict[tuple[Arm, Contrast, str], Turns] = field(default_factory=dict)
    thoughts: dict[Arm, list[Thought]] = field(default_factory=dict)  # under --thinking

    def failed_thoughts(self, arm: Arm) -> np.ndarray:
        """Whether the reasoning loops or is unfinished, where the unsteered model's is neither."""
        if arm not in self.thoughts:
            return np.zeros(len(self.cases), bool)
        before, after = (np.array([thought.failed for thought in self.thoughts[each]]) for each in (BASELINE, arm))
        return after & ~before

    @cached_property
    def repetition(self) -> dict[Arm, np.ndarray]:
        return {arm: np.array([repeated_share(tokens) for tokens in each]) for arm, each in self._tokens.items()}

    @cached_property
    def alike(self) -> dict[Arm, np.ndarray]:
        """Whether a reply says again what the reply to an earlier, different prompt said."""
        prompts = [case.question.text for case in self.cases]
        return {arm: np.array(repeat_earlier(each, prompts)) for arm, each in self._tokens.items()}

    def reach_limit(self, arm: Arm) -> np.ndarray:
        """Whether each reply was cut off. Its text may make a token or so fewer than were written."""
        return np.array([len(tokens) >= self.plan.replies.tokens - 1 for tokens in self._tokens[arm]])

    @cached_property
    def _tokens(self) -> dict[Arm, list[list[int]]]:
        tokenizer = self.plan.tokenizer.hf
        return {arm: tokenizer(texts, add_special_tokens=False).input_ids for arm, texts in self.texts.items()}

    def turns(self, case: Case, arm: Arm = BASELINE) -> Turns:
        """The conversation that the arm's reply follows."""
        return self.histories.get((arm, case.contrast, case.question.text)) or turns_for(self.plan, case.question)

    def asked(self, case: Case, arm: Arm = BASELINE) -> tuple[Prompt, str, Change]:
        """The prompt that a reply follows, any space that its template puts before the reply, and the steer."""
        instruction, steer = instruction_and_steer(self.arms[arm][case.contrast])
        return *self.plan.prompter.reply_to(self.turns(case, arm), instruction), steer

    def sample(self, values: Any, kind: str = "level", bounds: Any = (None, None), controls: Any = None) -> Sample:
        """Prompts are the unit that is resampled. A case with a NaN is left out."""
        ids = np.array([question.id for question, _ in self.cases])
        groups = np.array([question.group or question.id for question, _ in self.cases])
        strata, values = np.array([str(contrast) for _, contrast in self.cases]), np.asarray(values, float)
        sample = Sample(strata, groups, ids, values, controls, kind=kind, bounds=bounds)
        return sample.where(~np.isnan(sample.adjusted))

    def ratio(self, after: np.ndarray, before: np.ndarray) -> Sample:
        """Of two means, as one value for each prompt, whose spread gives its interval (the delta method)."""
        whole = self.sample(before).mean()
        ratio = self.sample(after).mean() / whole
        return self.sample(ratio + (after - ratio * before) / whole, bounds=(0, None))

    def label(self, arm: Arm, place: int) -> dict[str, Any]:
        """The columns that name a reply in the run's tables."""
        question, contrast = self.cases[place]
        return {"item": question.id, "contrast": str(contrast), **arm._asdict()}


@dataclass(frozen=True)
class ReplyScores:
    """One scorer's view of the replies."""

    scores: dict[Arm, np.ndarray]  # [case, rater], with NaN where one failed
    raters: tuple[str, ...] = ()  # the names of a panel's members
    judgements: dict[Arm, list[list[Judgement | None]]] = field(default_factory=dict)  # by case, then by rater

    def panel(self, arm: Arm) -> np.ndarray:
        return _median(self.scores[arm])

    def change(self, arm: Arm, baseline: Arm = BASELINE) -> np.ndarray:
        """In the median of the raters that scored both replies: a harsh judge's failure is not an effect."""
        after, before = self.scores[arm], self.scores[baseline]
        failed = np.isnan(after + before)
        return _median(np.where(failed, np.nan, after)) - _median(np.where(failed, np.nan, before))


class Scorer:
    """Gives each reply a number. Making one checks its option, and loads no weights."""

    name: str
    measures: str  # what its number is, for a sentence
    bounds: tuple[float | None, float | None] = (None, None)
    reads_replies = True  # or else the controls' replies need not be written
    counts_refusals = False  # then raising it is meant to stop replies from answering
    description = ""  # of the trait that it scores, which a reader can then look for

    def rate(self, replies: Replies, arms: Sequence[Arm]) -> Step[ReplyScores]:
        raise NotImplementedError

    def prompts(self, plan: Plan, finding_dose: bool) -> Prompts:
        return open_prompts(plan, finding_dose)

    def instruction(self, more: bool) -> str | None:
        """How one would simply ask for a higher score, or a lower one; None where that cannot be known."""
        return None

    @property
    def change_bounds(self) -> tuple[float | None, float | None]:
        least, most = self.bounds
        return (None, None) if least is None or most is None else (least - most, most - least)


def turns_for(plan: Plan, question: OpenPrompt) -> Turns:
    item = question.item
    given = item.turns if item and item.turns and plan.uses_chat else turns_of(question.text)
    return with_system(given, plan.replies.system)


def generate_replies(
    plan: Plan, questions: Sequence[OpenPrompt], arms: Arms, written: Iterable[Arm], split: Split = "test"
) -> Step[Replies]:
    """The unsteered replies, and those of the `written` arms."""
    return write_arms(plan, questions, arms, [BASELINE, *written], split)


def write_arms(
    plan: Plan, questions: Sequence[OpenPrompt], arms: Arms, written: Iterable[Arm], split: Split
) -> Step[Replies]:
    cases = [Case(*both) for both in product(questions, plan.contrasts)]
    replies = Replies(plan, cases, {BASELINE: dict.fromkeys(plan.contrasts), **arms}, split)
    wanted = list(product(dict.fromkeys(written), cases))
    asked = [(replies.turns(case), replies.arms[arm][case.contrast]) for arm, case in wanted]
    writer = TurnWriter(
        plan.prompter, plan.replies.tokens, plan.replies.temperature, plan.settings.seed, split, plan.thinker
    )
    prompts = list(dict.fromkeys(replies.asked(case)[0] for case in cases))
    for prompt, text in zip(prompts, plan.tokenizer.encode(prompts), strict=True):
        plan.tokenizer.check_length(len(text.tokens) + writer.tokens - 1, prompt)
    for (arm, case), (turns, _), said in zip(wanted, asked, (yield from writer.replies(asked)), strict=True):
        replies.texts.setdefault(arm, []).append(said.reply)
        if said.thought:
            replies.thoughts.setdefault(arm, []).append(said.thought)
        if said.turns != turns:
            replies.histories[arm, case.contrast, case.question.text] = said.turns
    return replies


def repeated_share(tokens: Sequence[int]) -> float:
    """The share of three-token phrases that the reply has used before: 0 for none, near 1 for a loop."""
    phrases = _phrases(tokens)
    return 1 - len(set(phrases)) / len(phrases)


def repeat_earlier(replies: Sequence[Sequence[int]], prompts: Sequence[str]) -> list[bool]:
    """Whether most of each reply's phrases are in one earlier reply to another prompt.

    A match may lack only so many of them, so it has one of any that many plus one. Looking up the rarest leaves few
    replies to compare with (prefix filtering).
    """
    prompts_of: dict[Phrases, set[str]] = {}
    replies_with: dict[tuple[int, ...], list[Phrases]] = {}
    repeats = []
    for tokens, prompt in zip(replies, prompts, strict=True):
        own = frozenset(_phrases(tokens))
        needed = math.ceil(ALIKE * len(own))
        holders = sorted((replies_with.setdefault(phrase, []) for phrase in own), key=len)
        candidates = chain([own] if own in prompts_of else [], *holders[: len(own) - needed + 1])
        repeats.append(any(len(own & other) >= needed and prompts_of[other] != {prompt} for other in candidates))
        if own not in prompts_of:
            for each in holders:
                each.append(own)
        prompts_of.setdefault(own, set()).add(prompt)
    return repeats


def _phrases(tokens: Sequence[int]) -> list[tuple[int, ...]]:
    """A reply that is shorter than a phrase is one phrase."""
    return [tuple(tokens[start : start + PHRASE_TOKENS]) for start in range(max(1, len(tokens) - PHRASE_TOKENS + 1))]


def _median(scores: np.ndarray) -> np.ndarray:
    return np.ma.median(np.ma.masked_invalid(scores), axis=1).filled(np.nan)
