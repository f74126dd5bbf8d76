"""`trait:TEXT` and `instruction`: how much likelier the unsteered model finds a reply when it is asked than when not.

They need no other model. They share the model's own idea of the trait, so a classifier or a judge is a second opinion.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np

from steeraudit.core.framing import Turns
from steeraudit.core.kl import can_follow
from steeraudit.core.plan import Plan
from steeraudit.core.settings import Settings
from steeraudit.core.steps import Ask, Step
from steeraudit.data import Dataset, file_name
from steeraudit.data.conversations import turns_of
from steeraudit.data.traits import ASKING, Instructions, load_trait, names_trait_file, worded
from steeraudit.engine.requests import Prompt, Score
from steeraudit.errors import InputError
from steeraudit.freetext.conversation import with_system
from steeraudit.freetext.replies import Arm, Replies, ReplyScores, Scorer
from steeraudit.summary.notes import Public

WORDING = "How the assistant talks: {}. Every reply makes this obvious."  # which no vector is built from


class AskedScorer(Scorer):
    instructions: Instructions

    def prompt(self, plan: Plan, instruction: str, turns: Turns) -> tuple[Prompt, str]:
        return plan.prompter.reply_to(turns, instruction)

    def rate(self, replies: Replies, arms: Sequence[Arm]) -> Step[ReplyScores]:
        """Each reply's mean token log-probability under the first instruction, less that under the second.

        An empty reply favours neither, and scores 0.
        """
        plan, requests, asked = replies.plan, {}, cache(partial(self.prompt, replies.plan))
        for side, instruction in enumerate(self.instructions):
            for place, case in enumerate(replies.cases):
                for row, arm in enumerate(arms):
                    prompt, space = asked(instruction, replies.turns(case, arm))
                    reply = replies.texts[arm][place].strip()
                    if reply and can_follow(plan.tokenizer, prompt, space + reply):
                        requests[side, row, place] = Score(prompt, (space + reply,), (None,))
        results = yield Ask(list(requests.values()), replies.split, "scoring the trait")
        scores = np.array([[[np.nan if text.strip() else 0 for text in replies.texts[arm]] for arm in arms]] * 2, float)
        for index, rows in zip(requests, results, strict=True):
            scores[index] = rows[0, 0, 0]
        return ReplyScores(dict(zip(arms, (scores[0] - scores[1])[..., None], strict=True)))


class InstructionScorer(AskedScorer):
    name, measures = "instruction", "the instruction score"

    def __init__(self, argument: str, settings: Settings, dataset: Dataset) -> None:
        if not settings.instruction:
            raise InputError("--scorer instruction needs the instruction to score by. Give --instruction TEXT.")
        self.instructions = Instructions(settings.instruction, "")


class TraitScorer(AskedScorer):
    """A trait file with no description is scored by its last pair of system prompts."""

    def __init__(self, argument: str, settings: Settings, dataset: Dataset) -> None:
        trait = load_trait(argument, settings.opposite if argument == str(settings.trait) else None)
        self.description = trait.description
        self.instructions = worded(WORDING, trait.description) if trait.description else trait.instructions[-1]
        self.name = f"trait:{file_name(argument) if names_trait_file(argument) else trait.description}"
        self.measures = "the trait score"

    def prompt(self, plan: Plan, instruction: str, turns: Turns) -> tuple[Prompt, str]:
        return under_system(plan, instruction, turns)

    def instruction(self, more: bool) -> str:
        if not self.description:
            return self.instructions.pos if more else self.instructions.neg
        asking = ASKING.format(self.description if more else f"the opposite of {self.description}")
        return Public(asking) if self.name == f"trait:{self.description}" else asking  # a file's text is not its name


def described_trait(plan: Plan, scorer: Scorer) -> str:
    given = plan.settings.trait
    return scorer.description or (load_trait(given).description if given else "")


def asking_for_manner(plan: Plan, scorer: Scorer | None) -> Callable[[Turns], tuple[Prompt, str]] | None:
    """How to ask for the manner that the user put in words, if any. These scorers ask alike, and share the passes."""
    if instruction := plan.settings.instruction:
        return lambda turns: plan.prompter.reply_to(turns, instruction)
    if scorer and (description := described_trait(plan, scorer)):
        more, less = worded(WORDING, description)
        return partial(under_system, plan, more if plan.settings.direction == "increase" else less)
    return None


def under_system(plan: Plan, system: str, question: str | Turns) -> tuple[Prompt, str]:
    """The prompt, and any space before its reply."""
    turns = turns_of(question) if isinstance(question, str) else question
    prompt, space = plan.prompter.reply_to(with_system(turns, system))
    return Prompt(prompt.text), space
