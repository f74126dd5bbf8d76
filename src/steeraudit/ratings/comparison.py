"""Filled sheets, against each other and against the judges."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, cast

import numpy as np

from steeraudit.analysis.result import load_run
from steeraudit.errors import InputError
from steeraudit.folder.records import FORMAT, write_json
from steeraudit.folder.tables import read_rows
from steeraudit.ratings.export import audited_replies
from steeraudit.ratings.sheets import Exchange, read_sheet, write_sheet
from steeraudit.stats.agreement import agreement
from steeraudit.stats.estimates import estimate
from steeraudit.stats.resampling import Resampler
from steeraudit.stats.sample import Sample
from steeraudit.summary.estimate import Estimate
from steeraudit.summary.free_text import Agreement, RatedEffect, RatingsSummary
from steeraudit.tasks.text import short_hash

DISPUTE = 3  # points between two raters, from which a third decides
Scores = Mapping[str, float]  # by the exchange's id
Rows = Sequence[Mapping[str, Any]]


def import_ratings(
    run: str | Path, first: str | Path, second: str | Path, adjudication: Sequence[str | Path] = ()
) -> RatingsSummary:
    """Compare two raters' sheets, write the figures to RUN/ratings/agreement.json, and return them.

    Replies on which the raters are 3 or more points apart take their score from the `adjudication` sheets.
    Until then they are not compared with the judges, and are written to a sheet for a third rater.
    """
    result = load_run(run)
    replies = audited_replies(result)
    exchanges = {row["exchange"].id: row["exchange"] for row in replies}
    paths = [Path(path).resolve() for path in (first, second, *adjudication)]
    if len(set(paths)) < len(paths):
        raise InputError("The same sheet is given twice. Give each rater's own.")
    sheets = [read_sheet(path, exchanges) for path in (first, second, *adjudication)]
    one, two, *thirds = ({k: v for k, v in sheet.items() if v is not None} for sheet in sheets)
    if not (both := sorted(one.keys() & two.keys())):
        raise InputError("No reply has a score on both sheets. Fill in their score columns.")
    third = {name: score for sheet in thirds for name, score in sheet.items()}
    disputed = {name for name in both if abs(one[name] - two[name]) >= DISPUTE}
    waiting = disputed - third.keys()
    people = {n: third[n] if n in disputed else (one[n] + two[n]) / 2 for n in both if n not in waiting}
    panel = {row["exchange"].id: row["score"] for row in replies if not np.isnan(row.get("score", np.nan))}
    by_judge = _by_judge(result.folder, replies)
    means = {name: fmean(scores[name] for scores in by_judge.values() if name in scores) for name in panel if by_judge}
    folder = result.folder / "ratings"
    figures: RatingsSummary = {
        "format": FORMAT,
        "rated": len(both),
        "incomplete": len(sheets[0].keys() | sheets[1].keys()) - len(both),
        "disputed": len(disputed),
        "waiting": len(waiting),
        "adjudication_sheet": _sheet_for_third(folder, [exchanges[n] for n in waiting], Path(first).suffix),
        "raters": _agreement(one, two),
        "panel": _agreement(people, panel) if panel else None,
        "judges": {name: _agreement(people, scores) for name, scores in by_judge.items()},
        "effects": _effects(replies, people, panel, means, result.summary["settings"]["seed"]),
        "scores": [[one[name], two[name], people.get(name), means.get(name)] for name in both],
    }
    write_json(folder / "agreement.json", figures)
    return figures


def _sheet_for_third(folder: Path, waiting: Collection[Exchange], suffix: str) -> str | None:
    """Blind like the others, and named after its rows, so that importing again never overwrites one."""
    if not waiting:
        return None
    name = short_hash(*sorted(exchange.id for exchange in waiting))[:6]
    path = folder / f"adjudication-{name}{'.csv' if suffix.lower() == '.csv' else '.xlsx'}"
    if not path.exists():
        write_sheet(path, waiting, shuffle=name)
    return str(path)


def _agreement(first: Scores, second: Scores) -> Agreement:
    names = sorted(first.keys() & second.keys())
    return cast(Agreement, agreement([first[name] for name in names], [second[name] for name in names]))


def _by_judge(folder: Path, replies: Rows) -> dict[str, dict[str, float]]:
    def reply(row: Mapping[str, Any]) -> tuple[Any, ...]:
        return row["item"], row["contrast"], row["steer"], row["multiplier"]

    ids = {reply(row): row["exchange"].id for row in replies}
    scores: dict[str, dict[str, float]] = defaultdict(dict)
    for row in read_rows(folder / "tables" / "judgements.parquet"):
        if row["measure"] == "score" and row["score"] is not None and reply(row) in ids:
            scores[row["judge"]][ids[reply(row)]] = row["score"]
    return scores


def _effects(replies: Rows, people: Scores, panel: Scores, means: Scores, seed: int) -> dict[str, RatedEffect]:
    """Each multiplier's effect by the raters and by the judges, on the prompts that both have scored."""
    raters = [people, panel] if panel else [people]
    before = {(row["contrast"], row["item"]): row["exchange"].id for row in replies if not row["multiplier"]}
    pairs = defaultdict(list)
    for row in replies:
        case = (row["contrast"], row["item"])
        ids = (before[case], row["exchange"].id)
        if row["multiplier"] and all(name in scores for name in ids for scores in raters):
            pairs[row["multiplier"]].append((*case, *ids))

    def effect(scores: Scores, cases: Sequence[tuple[str, ...]]) -> Estimate | None:
        strata, items, unsteered, steered = map(np.array, zip(*cases, strict=True))
        changes = np.array([scores[b] - scores[a] for a, b in zip(unsteered, steered, strict=True)], float)
        return cast(Estimate | None, estimate(Sample(strata, items, items, changes), Resampler(items, seed)))

    effects = {}
    for multiplier, cases in sorted(pairs.items()):
        if by_people := effect(people, cases):  # one prompt gives no interval
            rated = effects[f"{multiplier:g}"] = RatedEffect(people=by_people)
            if panel and (by_judges := effect(panel, cases)):
                signs = {np.sign(round(each["value"], 9)) for each in (by_people, by_judges)}
                rated.update({"judges": by_judges, "same_sign": len(signs) == 1})
            if means and (by_mean := effect(means, cases)):
                rated["judges_mean"] = by_mean
    return effects
