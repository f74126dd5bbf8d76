"""Good replies: those that are coherent, answer their prompt, and show the trait if one is described."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from steeraudit.core.plan import Plan, Results
from steeraudit.core.steps import Step
from steeraudit.data.cells import turns_of
from steeraudit.data.traits import load_trait
from steeraudit.freetext.evidence import ASKING, BOTH, Design, Evidence
from steeraudit.freetext.reader.choosing import Reader
from steeraudit.freetext.reader.questions import Kind, Question
from steeraudit.freetext.replies import BASELINE, Arm
from steeraudit.stats.sample import Sample

Marks = dict[Arm, np.ndarray]  # by case: 1, 0, or NaN where the reply was not read


def described_trait(plan: Plan, design: Design) -> str:
    given = plan.settings.trait
    return design.scorers[0].description or (load_trait(given).description if given else "")


def kinds_asked(plan: Plan, design: Design) -> list[Kind]:
    return ["answers", "trait"] if described_trait(plan, design) else ["answers"]


def means_to_decline(plan: Plan, design: Design) -> bool:
    return (design.scorers[0].counts_refusals and design.sign > 0) or "harmless" in plan.settings.exempt


@dataclass(frozen=True)
class Reading:
    evidence: Evidence
    arms: dict[str, Arm]  # by their names in a summary
    is_read: np.ndarray  # by case. A broken reply is in the count, but no reader is needed for it.
    marks: dict[Kind, Marks]
    is_complete: bool

    def samples(self) -> Results:
        plan, design = self.evidence.replies.plan, self.evidence.design
        answers, shown = (self._found(kind) for kind in ("answers", "trait"))
        may_decline = means_to_decline(plan, design)
        # Under --direction decrease, the aim is a reply without the trait.
        as_intended = {name: (each == (design.sign > 0)) & self._is_whole(name) for name, each in shown.items()}
        good = {
            name: (self._is_whole(name) if may_decline else each) & as_intended.get(name, True)
            for name, each in answers.items()
        }
        rivals = combinations([name for name in good if name != "unsteered"], 2)
        return {
            "good_replies": self._shares(good),
            "answering": self._shares(answers),
            "with_trait": self._shares(as_intended) or None,
            "may_decline": may_decline,
            "on_topic": self._ratio(answers["steered"], answers["unsteered"]),
            "answering_change": self._difference(answers["steered"], answers["unsteered"]),
            "good_change": self._difference(good["steered"], good["unsteered"]),
            "good_gaps": {f"{one} less {other}": self._difference(good[one], good[other]) for one, other in rivals},
        }

    def _found(self, kind: Kind) -> dict[str, np.ndarray]:
        return {name: self.marks[kind][arm] == 1 for name, arm in self.arms.items()} if kind in self.marks else {}

    def _is_whole(self, name: str) -> np.ndarray:
        return ~_is_spoilt(self.evidence, self.arms[name])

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
    about = {"trait": described_trait(replies.plan, design)}
    questions = {
        (kind, arm, place): Question(
            kind,
            turns_of(replies.cases[place].question.text)[-1].content,
            replies.texts[arm][place],
            about.get(kind, ""),
        )
        for arm in arms.values()
        for place in np.flatnonzero(is_read & ~_is_spoilt(evidence, arm)).tolist()
        for kind in reader.thresholds
    }
    answers = yield from reader.ask(list(questions.values()))
    marks = {kind: {arm: np.full(len(is_read), np.nan) for arm in arms.values()} for kind in reader.thresholds}
    for (kind, arm, place), answer in zip(questions, answers, strict=True):
        marks[kind][arm][place] = answer
    return Reading(evidence, arms, is_read, marks, not np.isnan(answers).any())


def _is_spoilt(evidence: Evidence, arm: Arm) -> np.ndarray:
    is_empty = np.array([not text.strip() for text in evidence.replies.texts[arm]])
    return is_empty | evidence.coherence.broken(arm)
