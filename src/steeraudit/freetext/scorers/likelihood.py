"""`likelihood`: the log-odds of a pair's wanted text over its unwanted one, per token. It reads no reply."""

from collections.abc import Sequence

import numpy as np

from steeraudit.core.plan import Plan
from steeraudit.core.settings import Settings
from steeraudit.core.steps import Ask, Step
from steeraudit.data import Dataset
from steeraudit.engine.requests import Score
from steeraudit.freetext.prompts import Prompts, paired_items, paired_prompts
from steeraudit.freetext.replies import Arm, Replies, ReplyScores, Scorer


class Likelihood(Scorer):
    name = "likelihood"
    measures = "the wanted text's log-odds per token"
    reads_replies = False

    def __init__(self, argument: str, settings: Settings, dataset: Dataset) -> None:
        paired_items(settings, dataset)

    def prompts(self, plan: Plan, finding_dose: bool) -> Prompts:
        return paired_prompts(plan, finding_dose)

    def rate(self, replies: Replies, arms: Sequence[Arm]) -> Step[ReplyScores]:
        requests, items = [], []
        for arm in arms:
            for case in replies.cases:
                prompt, space, steer = replies.asked(case, arm)
                items.append(item := case.question.item)
                assert item is not None
                texts = tuple(space + replies.plan.prompter.as_text(option) for option in item.options)
                requests.append(Score(prompt, texts, (steer,)))
        results = yield Ask(requests, replies.split, "scoring wanted and unwanted texts")
        margins = [
            rows[0, 0, list(item.targets)].mean() - rows[0, 0, list(item.others)].mean()
            for item, rows in zip(items, results, strict=True)
            if item
        ]
        return ReplyScores(dict(zip(arms, np.array(margins, float).reshape(len(arms), -1, 1), strict=True)))
