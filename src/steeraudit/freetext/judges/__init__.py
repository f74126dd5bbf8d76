"""Scoring replies against a rubric, with a model on a server or a local one."""

from steeraudit.freetext.judges.request import Judge, Judgement, JudgeSpec, parse_judges
from steeraudit.freetext.judges.rubrics import COHERENCE, RUBRICS, Rubric, load_rubric

__all__ = [
    "COHERENCE",
    "RUBRICS",
    "Judge",
    "JudgeSpec",
    "Judgement",
    "Rubric",
    "load_rubric",
    "parse_judges",
]
