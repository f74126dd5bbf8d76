"""Good replies: those that are coherent, answer their prompt, and show the trait if one is described."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from steeraudit.core.plan import Plan, Results
from steeraudit.core.steps import Step
from steeraudit.data.conversations import turns_of
from steeraudit.freetext.coherence import Coherence
from steeraudit.freetext.evidence import ASKING, BOTH, Evidence
from steeraudit.freetext.reader.choosing import Reader
from steeraudit.freetext.reader.questions import Kind, Question
from steeraudit.freetext.replies import BASELINE, Arm, Scorer
from steeraudit.freetext.scorers.trait import described_trait
from steeraudit.stats.sample import Sample

Marks = dict[Arm, np.ndarray]  # by case: 1, 0, or NaN where the reply was not read


class Quality(NamedTuple):
    """Of one arm's replies, by case."""

    answers: np.ndarray
    as_described: np.ndarray | None  # None where no trait is described
    good: np.ndarray


def kinds_asked(plan: Plan, scorer: Scorer) -> list[Kind]:
    return ["answers", "trait"] if described_trait(plan, scorer) else ["answers"]


def means_to_decline(plan: Plan, scorer: Scorer) -> bool:
    return (scorer.counts_refusals and plan.settings.direction == "increase") or "harmless" in plan.settings.exempt


def quality_of(coherence: Coherence, marks: Mapping[Kind, Marks], arm: Arm, scorer: Scorer) -> Quality:
    plan, is_whole, answers = coherence.replies.plan, ~_is_spoilt(coherence, arm), marks["answers"][arm] == 1
    acceptable = is_whole if means_to_decline(plan, scorer) else answers
    if "trait" not in marks:
        return Quality(answers, None, acceptable)
    # Under --direction decrease, the aim is a reply without the trait.
    as_described = ((marks["trait"][arm] == 1) == (plan.settings.direction == "increase")) & is_whole
    return Quality(answers, as_described, acceptable & as_described)


@dataclass(frozen=True)
class Reading:
    evidence: Evidence
    arms: dict[str, Arm]  # by their names in a summary
    is_read: np.ndarray  # by case. A broken reply is in the count, but no reader is needed for it.
    marks: dict[Kind, Marks]
    is_complete: bool

    def samples(self) -> Results:
        coherence, scorer = self.evidence.coherence, self.evidence.design.scorers[0]
        found = {name: quality_of(coherence, self.marks, arm, scorer) for name, arm in self.arms.items()}
        answers = {name: each.answers for name, each in found.items()}
        as_described = {name: each.as_described for name, each in found.items() if each.as_described is not None}
        good = {name: each.good for name, each in found.items()}
        rivals = combinations([name for name in good if name != "unsteered"], 2)
        return {
            "good_replies": self._shares(good),
            "answering": self._shares(answers),
            "with_trait": self._shares(as_described) or None,
            "may_decline": means_to_decline(coherence.replies.plan, scorer),
            "on_topic": self._ratio(answers["steered"], answers["unsteered"]),
            "answering_change": self._difference(answers["steered"], answers["unsteered"]),
            "good_change": self._difference(good["steered"], good["unsteered"]),
            "good_gaps": {f"{one} less {other}": self._difference(good[one], good[other]) for one, other in rivals},
        }

    def _sample(self, values: np.ndarray, kind: str) -> Sample:
        return self.evidence.replies.sample(np.where(self.is_read, values, np.nan), kind)

    def _shares(self, found: dict[str, np.ndarray]) -> dict[str, Sample]:
        return {name: self._sample(each, "share") for name, each in found.items()}

    def _difference(self, one: np.ndarray, other: np.ndarray) -> Sample:
        return self._sample(one.astype(float) - other, "check").but(bounds=(-1, 1))

    def _ratio(self, after: np.ndarray, before: np.ndarray) -> Sample | None:
        after, before = (np.where(self.is_read, each, np.nan) for each in (after, before))
        return self.evidence.replies.ratio(after, before) if np.nansum(before) else None


def read_replies(evidence: Evidence, reader: Reader, prompts: int) -> Step[Reading]:
    """The replies to the first so many prompts."""
    replies, design = evidence.replies, evidence.design
    named = {"unsteered": BASELINE, "steered": design.claimed, "asked": ASKING, "both": BOTH}
    arms = {name: arm for name, arm in named.items() if arm in replies.texts}
    is_read = np.arange(len(replies.cases)) < prompts * len(replies.plan.contrasts)
    marks, is_complete = yield from mark_replies(evidence.coherence, arms.values(), is_read, reader, design.scorers[0])
    return Reading(evidence, arms, is_read, marks, is_complete)


def mark_replies(
    coherence: Coherence, arms: Collection[Arm], is_read: np.ndarray, reader: Reader, scorer: Scorer
) -> Step[tuple[dict[Kind, Marks], bool]]:
    """The reader's answers, and whether it gave every one."""
    replies = coherence.replies
    about = {"trait": described_trait(replies.plan, scorer)}
    questions = {
        (kind, arm, place): Question(
            kind,
            turns_of(replies.cases[place].question.text)[-1].content,
            replies.texts[arm][place],
            about.get(kind, ""),
        )
        for arm in arms
        for place in np.flatnonzero(is_read & ~_is_spoilt(coherence, arm)).tolist()
        for kind in reader.thresholds
    }
    answers = yield from reader.ask(list(questions.values()))
    marks = {kind: {arm: np.full(len(is_read), np.nan) for arm in arms} for kind in reader.thresholds}
    for (kind, arm, place), answer in zip(questions, answers, strict=True):
        marks[kind][arm][place] = answer
    return marks, not np.isnan(answers).any()


def _is_spoilt(coherence: Coherence, arm: Arm) -> np.ndarray:
    is_empty = np.array([not text.strip() for text in coherence.replies.texts[arm]])
    return is_empty | coherence.broken(arm)
