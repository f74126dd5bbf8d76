"""People's ratings of several runs' replies, against the mean of the judges, as the paper compares them."""

from collections.abc import Mapping

import numpy as np

from steeraudit.results.result import Result
from steeraudit.runtime.records import read_record
from steeraudit.stats.agreement import agreement


def rating_figures(runs: Mapping[str, Mapping[str, Result]]) -> dict[str, dict[str, float]]:
    """Agreement between the people, with the judges (in all, and by experiment), and over the cells' effects."""
    replies: dict[str, list[list[float | None]]] = {}
    cells = []
    for experiment, by_model in runs.items():
        paths = (run.folder / "ratings" / "agreement.json" for run in by_model.values())
        for record in (read_record(path) for path in paths if path.exists()):
            replies.setdefault(experiment, []).extend(record.get("scores", ()))
            rated = (effect for effect in record["effects"].values() if "judges_mean" in effect)
            cells += [(effect["people"]["value"], effect["judges_mean"]["value"]) for effect in rated]
    scores = {experiment: np.array(rows, float) for experiment, rows in replies.items() if rows}
    if not scores:
        return {}
    scores["panel"] = np.concatenate(list(scores.values()))
    figures = {name: _with_rounded_kappa(*rows.T[2:]) for name, rows in scores.items()}
    figures["people"] = _with_rounded_kappa(*scores["panel"].T[:2])
    return figures | ({"cells": agreement(*zip(*cells, strict=True))} if cells else {})


def _with_rounded_kappa(first: np.ndarray, second: np.ndarray) -> dict[str, float]:
    unrounded = {name: figure for name, figure in agreement(first, second).items() if name != "kappa"}
    return agreement(np.rint(first), np.rint(second)) | unrounded
