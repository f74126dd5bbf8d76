"""`trait:TEXT`: how much likelier the unsteered model finds a reply when it is told to have the trait than when not.

It needs no other model. It shares the model's own idea of the trait, so a classifier or a judge is a second opinion.
"""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from steeraudit.core.drift import can_follow
from steeraudit.core.plan import Plan
from steeraudit.core.settings import Settings
from steeraudit.core.steps import Ask, Step
from steeraudit.engine.requests import Prompt, Score
from steeraudit.errors import InputError
from steeraudit.freetext.replies import Arm, Ratings, Replies, Scorer
from steeraudit.tasks import Dataset, Turn, file_name
from steeraudit.tasks.traits import Instructions, load_trait, names_trait_file, worded

WORDING = "How the assistant talks: {}. Every reply makes this obvious."  # which no vector is built from
ASKING = "Your whole reply should be in this manner: {}."


class TraitScorer(Scorer):
    """A trait file with no description is scored by its last pair of system prompts."""

    def __init__(self, argument: str, settings: Settings, dataset: Dataset) -> None:
        trait = load_trait(argument)
        self.description = trait.description
        self.instructions = worded(WORDING, trait.description) if trait.description else trait.instructions[-1]
        self.name = f"trait:{file_name(argument) if names_trait_file(argument) else trait.description}"
        self.measures = "the trait score"

    def rate(self, replies: Replies, arms: Sequence[Arm]) -> Step[Ratings]:
        return likelihood_ratios(replies, arms, self.instructions)

    def instruction(self, more: bool) -> str:
        if not self.description:
            return self.instructions.pos if more else self.instructions.neg
        return ASKING.format(self.description if more else f"the opposite of {self.description}")


def likelihood_ratios(replies: Replies, arms: Sequence[Arm], systems: Instructions) -> Step[Ratings]:
    """Each reply's mean token log-probability under the first system prompt, less that under the second.

    An empty reply favours neither, and scores 0.
    """
    plan, requests = replies.plan, {}
    for side, system in enumerate(systems):
        for place, case in enumerate(replies.cases):
            prompt, space = under_system(plan, system, case.question.text)
            for row, arm in enumerate(arms):
                reply = replies.texts[arm][place].strip()
                if reply and can_follow(plan.tokenizer, prompt, space + reply):
                    requests[side, row, place] = Score(prompt, (space + reply,), (None,))
    results = yield Ask(list(requests.values()), replies.split, "scoring the trait")
    scores = np.array([[[np.nan if text.strip() else 0 for text in replies.texts[arm]] for arm in arms]] * 2, float)
    for index, rows in zip(requests, results, strict=True):
        scores[index] = rows[0, 0, 0]
    return Ratings(dict(zip(arms, (scores[0] - scores[1])[..., None], strict=True)))


def under_system(plan: Plan, system: str, question: str) -> tuple[Prompt, str]:
    """The prompt, and any space before its reply. Where a template takes no system message, it opens the user's."""
    prompter = plan.prompter
    text, _ = prompter.wrap([system, question])
    if system and prompter.chat_frame:
        with suppress(InputError):
            framed, _ = prompter.wrap([question], history=[Turn("system", system)])
            text = framed if prompter.as_text(system) in framed else text
    return Prompt(text.removesuffix(" ")), " " if text.endswith(" ") else ""
