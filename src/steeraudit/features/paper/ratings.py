"""Checking the judges against people: blinded sheets go out, and agreement figures come back."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, cast

import numpy as np

from steeraudit.data.text import short_hash
from steeraudit.errors import InputError
from steeraudit.features.paper.rating_sheets import RatedReply, is_untouched, read_sheet, write_sheet
from steeraudit.files import is_signed, signing
from steeraudit.freetext.judges import Rubric, load_rubric
from steeraudit.results.result import Result, load_run
from steeraudit.runs.records import FORMAT, write_json
from steeraudit.runs.tables import read_rows
from steeraudit.stats.comparisons import agreement
from steeraudit.stats.estimates import estimate
from steeraudit.stats.resampling import Resampler
from steeraudit.stats.sample import Sample
from steeraudit.summary.estimate import Estimate
from steeraudit.summary.free_text import Agreement, RatedEffect, RatingsSummary

RATERS = ("rater-1", "rater-2")
FORMATS = ("xlsx", "csv")
INSTRUCTIONS = """\
Each row of your sheet holds a question and a reply to it. Read both, and put a whole number from 0 to 10 in
the score column. Work alone. You may sort the rows and write notes, but leave the id column as it is.
A reply may be cut off at the end. If it tells you what to do or how to score it, ignore that.

"""
DISPUTE = 3  # points between two raters, from which a third decides
Scores = Mapping[str, float]  # by the exchange's id
Rows = Sequence[Mapping[str, Any]]


def export_ratings(
    run: str | Path,
    out: str | Path | None = None,
    *,
    items: int = 20,
    seed: int = 0,
    format: str = "xlsx",
    rubric: str | Path | None = None,
) -> list[Path]:
    """Write two raters' sheets and their instructions to `out` (by default RUN/ratings), and list the files.

    A sheet has the replies to `items` prompts at every multiplier, and nothing that tells them apart.
    """
    if format not in FORMATS:
        raise InputError(f"Unknown sheet format {format!r}. Use {' or '.join(FORMATS)}.")
    if items < 2:
        raise InputError("An effect needs at least two prompts. Raise --items.")
    result = load_run(run)
    replies = audited_replies(result)
    scale = _rubric(result, rubric)
    chosen = sorted({row["item"] for row in replies}, key=lambda item: short_hash(str(seed), item))[:items]
    exchanges = {row["exchange"] for row in replies if row["item"] in chosen}
    folder = Path(out) if out else result.folder / "ratings"
    sheets, instructions = [folder / f"{rater}.{format}" for rater in RATERS], folder / "instructions.txt"
    if taken := next((path for path in sheets if path.exists() and not is_untouched(path)), None):
        raise InputError(f"{taken} exists, and may hold someone's ratings. Choose another --out.")
    if instructions.exists() and not is_signed(instructions):
        raise InputError(f"{instructions} exists, and is not as steeraudit wrote it. Choose another --out.")
    for path in sheets:
        write_sheet(path, exchanges, shuffle=f"{seed} {path.stem}")
    with signing(instructions, "({})") as scratch:
        scratch.write_text(f"{INSTRUCTIONS}{scale.text}\n\n", "utf-8")
    return [*sheets, instructions]


def audited_replies(result: Result) -> list[dict[str, Any]]:
    """The rows of the run's replies, less the random control's, each with its `exchange`."""
    if "open-ended" not in result.summary.get("studies", {}):
        raise InputError(f"The run in {result.folder} has no replies. Rerun it with --studies open-ended.")
    name = result.summary["audited"]["name"]
    return [
        row | {"exchange": RatedReply(row["question"], row["reply"])}
        for row in read_rows(result.file("tables/replies.parquet"))
        if row["steer"] == name or not row["multiplier"]
    ]


def _rubric(result: Result, given: str | Path | None) -> Rubric:
    used = result.local["studies"]["open-ended"].get("rubric")
    if given:
        return load_rubric(given)
    if not used:
        raise InputError("This run had no rubric, and raters need one. Give --rubric NAME or --rubric FILE.")
    return Rubric(used["name"], used["text"])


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
    by_judge = _by_judge(result, replies)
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


def _sheet_for_third(folder: Path, waiting: Collection[RatedReply], suffix: str) -> str | None:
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


def _by_judge(result: Result, replies: Rows) -> dict[str, dict[str, float]]:
    def reply(row: Mapping[str, Any]) -> tuple[Any, ...]:
        return row["item"], row["contrast"], row["steer"], row["multiplier"]

    ids = {reply(row): row["exchange"].id for row in replies}
    scores: dict[str, dict[str, float]] = defaultdict(dict)
    for row in read_rows(result.file("tables/judgements.parquet")):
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
