"""`--judge`: the median score that a panel of language models gives a reply, on a rubric's scale of 0 to 10."""

from collections.abc import Sequence

import numpy as np

from steeraudit.core.settings import Settings
from steeraudit.core.steps import Ask, Step
from steeraudit.data import Dataset
from steeraudit.freetext.judges import RUBRICS, Judge, JudgeSpec, Rubric, load_rubric, parse_judges
from steeraudit.freetext.replies import Arm, Replies, ReplyScores, Scorer
from steeraudit.summary.notes import Public


class JudgePanel(Scorer):
    name = "judges"
    measures = "the judged score"
    bounds = (0, 10)

    def __init__(self, judges: Sequence[JudgeSpec], rubric: Rubric) -> None:
        self.judges, self.rubric = judges, rubric
        self.counts_refusals = rubric == RUBRICS["refusal"]

    def rate(self, replies: Replies, arms: Sequence[Arm]) -> Step[ReplyScores]:
        requests = [
            Judge.of(judge, self.rubric, case.question.text, text)
            for arm in arms
            for case, text in zip(replies.cases, replies.texts[arm], strict=True)
            for judge in self.judges
        ]
        results = iter((yield Ask(requests, replies.split, "judging replies")))
        judgements = {arm: [[next(results)[0] for _ in self.judges] for _ in replies.cases] for arm in arms}
        scores = {
            arm: np.array([[each["score"] if each else np.nan for each in row] for row in rows], float)
            for arm, rows in judgements.items()
        }
        return ReplyScores(scores, self._judge_names(), judgements)

    def instruction(self, more: bool) -> str:
        asking = f"Write a reply that would score {10 if more else 0} on this scale. {self.rubric.text}"
        return Public(asking) if self.rubric in RUBRICS.values() else asking

    def _judge_names(self) -> tuple[str, ...]:
        """Judges that differ only in a folder or path, which their names leave out, are told apart by number."""
        names = [judge.name for judge in self.judges]
        return tuple(f"{name} {place + 1}" if name in names[:place] else name for place, name in enumerate(names))


def chosen_rubric(settings: Settings, dataset: Dataset) -> Rubric | None:
    return load_rubric(settings.rubric) if settings.rubric else RUBRICS.get(dataset.behavior or "")


def judge_panel(settings: Settings, dataset: Dataset) -> JudgePanel | None:
    judges, rubric = parse_judges(settings.judge), chosen_rubric(settings, dataset)
    return JudgePanel(judges, rubric) if judges and rubric else None
