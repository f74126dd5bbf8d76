"""What the evidence would be if every missing score had been at the worst end of its scale.

Judges tend to refuse the very replies that a steer has made worst, so the rest are no fair sample.
"""

from dataclasses import replace

import numpy as np

from steeraudit.core.plan import Results
from steeraudit.freetext.evidence import Evidence
from steeraudit.freetext.replies import BASELINE, Arm, ReplyScores
from steeraudit.stats.estimates import band
from steeraudit.stats.sample import Sample


def allow_for_missing(evidence: Evidence, level: float) -> Results:
    """`all_scored`, and where it is false the extreme cases. A missing score on an open scale leaves none."""
    every = [*evidence.ratings, *filter(None, [evidence.judged_coherence])]
    if not any(np.isnan(scores).any() for ratings in every for scores in ratings.scores.values()):
        return {"all_scored": True} if every else {}
    design = evidence.design
    unhelpful, helpful = design.scorers[0].bounds[:: design.sign]
    worst = _filled(evidence, steered=unhelpful, unsteered=helpful, controls=helpful)
    best = _filled(evidence, steered=helpful, unsteered=unhelpful, controls=unhelpful)
    if not (worst and best):
        return {"all_scored": False}
    tests, hoped = worst.tests(level), best.tests(level)
    worst_case: Results = {name: tests[name] for name in ("intended", "beyond_random", "intact") if name in tests}
    if "beyond_random" in tests:
        low = _filled(evidence, steered=unhelpful, unsteered=helpful, controls=unhelpful) or worst
        controls = _widest_band(tests["beyond_random"], low.tests(level)["beyond_random"])
        worst_case |= {f"{name}_wide": tests[name].but(controls=controls) for name in ("beyond_random", "intact")}
    if (judges := design.coherence_judges) and evidence.judged_coherence:
        least, most = judges.bounds
        judged = _fill(evidence.judged_coherence, {design.claimed: least, BASELINE: most})
        worst_case["coherence_change"] = evidence.replies.sample(judged.change(design.claimed))
    return {"all_scored": False, "worst_case": worst_case, "best_case": {"intended": hoped["intended"]}}


def _filled(
    evidence: Evidence, steered: float | None, unsteered: float | None, controls: float | None
) -> Evidence | None:
    design = evidence.design
    ends = {design.claimed: steered, BASELINE: unsteered} | dict.fromkeys(design.band, controls)
    ratings = _fill(evidence.ratings[0], ends)
    if any(np.isnan(ratings.scores[arm]).any() for arm in ends):
        return None
    return replace(evidence, ratings=[ratings, *evidence.ratings[1:]])


def _fill(ratings: ReplyScores, ends: dict[Arm, float | None]) -> ReplyScores:
    filled = {arm: np.nan_to_num(ratings.scores[arm], nan=end) for arm, end in ends.items() if end is not None}
    return replace(ratings, scores=ratings.scores | filled)


def _widest_band(high: Sample, low: Sample) -> np.ndarray:
    """Random directions that disagree can put their band higher than ones that all score high."""
    assert high.controls is not None and low.controls is not None
    ranks = np.argsort(np.argsort(high.weights @ (high.controls + low.controls)))
    splits = [np.where(ranks >= cut, high.controls, low.controls) for cut in range(len(ranks) + 1)]
    return max(splits, key=lambda controls: band(high, controls)["high"])
