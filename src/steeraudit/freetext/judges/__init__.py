"""Scoring replies against a rubric, with a model on a server or a local one."""

from steeraudit.freetext.judges.request import Judge, Judgement
from steeraudit.freetext.judges.rubrics import COHERENCE, RUBRICS, Rubric, load_rubric
from steeraudit.freetext.judges.spec import JudgeSpec, parse_judges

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
