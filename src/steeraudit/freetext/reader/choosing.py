"""Which reader a run uses. Any reader must first pass a small test, which also sets where its Yes begins."""

import json
from collections.abc import Collection, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from steeraudit.core.plan import Plan
from steeraudit.core.settings import Settings
from steeraudit.core.steps import Ask, Step
from steeraudit.freetext.judges import JudgeSpec, parse_judges
from steeraudit.freetext.reader.questions import Kind, Question

ITSELF = JudgeSpec("the audited model")
DEFAULT = JudgeSpec("ibm-granite/granite-3.3-2b-instruct")
TEST = Path(__file__).with_name("test.jsonl")  # steered replies and a few written ones, all model-labelled
PASS_MARK = 0.85
ADVICE = "Give --reader a stronger model, or one on a server."
UNANSWERED = "The reader gave no answer on some replies. Rerun the command to ask again, or give another --reader."


class Reader(NamedTuple):
    spec: JudgeSpec
    thresholds: dict[Kind, float]

    def ask(self, questions: Sequence[Question]) -> Step[np.ndarray]:
        """1 for Yes, 0 for No, and NaN where it gave no answer."""
        scores = yield from _scores(self.spec, questions, "reading replies")
        return np.where(np.isnan(scores), np.nan, scores > [self.thresholds[each.kind] for each in questions])


def named_reader(settings: Settings) -> JudgeSpec | None:
    return parse_judges([settings.reader], "--reader")[0] if settings.reader else None


def find_reader(plan: Plan, kinds: Collection[Kind]) -> Step[Reader | str]:
    """The first that passes on these kinds of question, or else why there is none."""
    named, failures = named_reader(plan.settings), []
    cases = [(question, label) for question, label in bundled_test() if question.kind in kinds]
    labels, asked = np.array([label for _, label in cases]), np.array([question.kind for question, _ in cases])
    for spec in [named] if named else [ITSELF, DEFAULT]:
        scores = yield from _scores(spec, [question for question, _ in cases], f"testing {spec.name} as a reader")
        if np.isnan(scores).any():
            failures.append(f"{spec.name} did not answer")
            continue
        marked = {kind: best_threshold(scores[asked == kind], labels[asked == kind]) for kind in kinds}
        if (mark := min(right for _, right in marked.values())) >= PASS_MARK:
            return Reader(spec, {kind: threshold for kind, (threshold, _) in marked.items()})
        failures.append(f"{spec.name} got {mark:.0%} of a test right, where it takes {PASS_MARK:.0%}")
    return f"The replies were not read, since {', and '.join(failures)}. {ADVICE}"


def best_threshold(scores: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """The cut that gets most right, in the widest gap where several do; and the share that it gets right."""
    ordered = np.unique(scores)
    cuts, gaps = (ordered[1:] + ordered[:-1]) / 2, np.diff(ordered)
    right = ((scores > cuts[:, None]) == labels).mean(axis=1)
    best = max(zip(right.tolist(), gaps.tolist(), cuts.tolist(), strict=True), default=(0.5, 0, 0.0))
    return best[2], best[0]


@cache
def bundled_test() -> list[tuple[Question, bool]]:
    rows = map(json.loads, TEST.read_text("utf-8").splitlines())
    return [(Question(row["kind"], row["prompt"], row["reply"], row.get("about", "")), row["label"]) for row in rows]


def _scores(spec: JudgeSpec, questions: Sequence[Question], doing: str) -> Step[np.ndarray]:
    results = yield Ask([question.put_to(spec) for question in questions], "test", doing)
    return np.array([each["score"] if isinstance(each, dict) else each for [each] in results], float)
