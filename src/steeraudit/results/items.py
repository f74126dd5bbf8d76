"""A run's test items and replies as tidy tables, with their text."""

from collections.abc import Callable
from itertools import permutations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from steeraudit.runs.outputs import ITEM_TEXTS
from steeraudit.runs.records import reading
from steeraudit.runs.tables import read_effects
from steeraudit.summary.run import Summary

Files = Callable[[str], Path]  # a run's output, by its name
SCORES, REPLIES = "scores/remap.parquet", "tables/replies.parquet"
ITEM_COLUMNS = [
    *("text", "label", "before", "after", "change", "answer_before", "answer_after", "broken"),
    *("target", "options", "letterings", "contrast", "side", "pair", "item"),
]
REPLY_COLUMNS = ["question", "steer", "reply", "score"]
LEAST_MASS_KEPT = 0.5  # of the valid answers' probability; with less, the model has stopped answering
MOST_LABELS_NAMED = 3


def items_of(summary: Summary, file: Files) -> pd.DataFrame:
    """A row for each item of each test pair, in the order in which they were scored."""
    if "remap" not in summary["studies"]:
        return pd.DataFrame(columns=ITEM_COLUMNS)
    steers = ["unsteered", summary["audited"]["name"]]
    with reading(path := file(SCORES)):
        scores = pd.read_parquet(path, filters=[("steer", "in", steers)])
    texts = {row["item"]: row for row in _read(file(ITEM_TEXTS)).to_dict("records")} if _has_texts(summary) else {}
    letters, answers = scores["candidate"].to_numpy(), scores["stands_for"].to_numpy()
    means, mass = scores["score"].to_numpy(float), np.exp(scores["log_probability"].to_numpy(float))
    names = {column: scores[column].to_numpy() for column in ("label", "contrast", "side", "pair", "item")}
    encodings, labels = scores["encoding"].to_numpy(), summary["data"]["labels"]
    contrasts = {f"{source}:{target}": ([source], [target]) for source, target in permutations(labels, 2)}
    own_options, rows = summary["data"]["own_options"], []
    places: Any = scores.groupby(["pair", "side"], sort=False).indices
    for place in sorted(places.values(), key=lambda place: place[0]):
        row: dict[str, Any] = {column: values[place[0]] for column, values in names.items()}
        known = texts.get(row["item"], {})
        sources, targets = contrasts.get(row["contrast"], ([], []))
        if own_options:
            sources, targets = list(known.get("sources", ())), list(known.get("targets", ()))
        letterings = _by_lettering(place, encodings, len(set(letters[place])))
        row |= _measured(letterings, letters, answers, means, mass, sources, targets, not own_options)
        row |= {"text": known.get("text"), "options": list(known.get("options", ())), "target": " / ".join(targets)}
        rows.append(row | ({"label": row["target"] or None} if own_options else {}))
    items = pd.DataFrame(rows, columns=ITEM_COLUMNS)
    if own_options and not texts:  # an older run did not store which option is the target, but has each change
        meaning = read_effects(file("effects/remap.parquet"))["meaning",]
        items["change"] = items["pair"].map(dict(zip(meaning.pairs, meaning.values, strict=True)))
    return items


def replies_of(summary: Summary, file: Files) -> pd.DataFrame:
    """A row for each prompt under each steer, random directions included. `score` is the first scorer's."""
    if not (study := summary["studies"].get("open-ended")):
        return pd.DataFrame(columns=REPLY_COLUMNS)
    replies = _read(file(REPLIES))
    scored = [column for column in replies if column.startswith("score by ")]
    if scored and not study.get("judges"):
        replies["score"] = replies.pop(scored[0])
    return replies.reindex(columns=list(dict.fromkeys([*REPLY_COLUMNS, *replies, "answers", "shows_trait"])))


def further_replies(summary: Summary, file: Files) -> dict[str, pd.DataFrame]:
    """By study, those that were written in use and to the checks."""
    tables = {study: f"tables/{study}-replies.parquet" for study in summary["studies"]}
    return {study: _read(file(name)) for study, name in tables.items() if name in summary["files"]}


def _has_texts(summary: Summary) -> bool:
    return ITEM_TEXTS in summary["files"]


def _read(path: Path) -> pd.DataFrame:
    with reading(path):
        return pd.read_parquet(path)


def _by_lettering(place: np.ndarray, encodings: np.ndarray, options: int) -> list[np.ndarray]:
    """An item's rows of the scores, each lettering's as [wording, unsteered or steered, option].

    Balanced letterings come in multiples of the number of options. One more is the original, scored for the gain alone.
    """
    its = encodings[place]
    letterings = [place[its == name].reshape(-1, 2, options) for name in dict.fromkeys(its)]
    return letterings[: len(letterings) - len(letterings) % options]


def _measured(
    letterings: list[np.ndarray],
    letters: np.ndarray,
    answers: np.ndarray,
    means: np.ndarray,
    mass: np.ndarray,
    sources: list[str],
    targets: list[str],
    has_labels: bool,
) -> dict[str, Any]:
    """Margins and answers under each lettering, and over them all."""
    options, each = answers[letterings[0][0, 0]].tolist(), list[dict[str, Any]]()
    totals = np.zeros((2, len(options)))
    for rows in letterings:
        shown, its_letters, scores = answers[rows[0, 0]].tolist(), letters[rows[0, 0]], means[rows].mean(axis=0)
        totals += scores[:, [shown.index(option) for option in options]]
        weights = [(one in targets) / len(targets) - (one in sources) / len(sources) for one in shown if targets]
        before, after = (scores @ weights).tolist() if targets else (np.nan, np.nan)
        name = f"target on {its_letters[shown.index(targets[0])]}" if targets else f"order {len(each) + 1}"
        if has_labels and len(shown) <= MOST_LABELS_NAMED:
            name = ", ".join(map("=".join, zip(its_letters, shown, strict=True)))
        first, second = its_letters[scores.argmax(axis=1)]
        each.append(
            {"lettering": name, "before": before, "after": after, "letter_before": first, "letter_after": second}
        )
    before, after = (sum(one[state] for one in each) / len(each) for state in ("before", "after"))
    held = mass[np.array(letterings)].sum(axis=(0, 1, 3))
    return {
        "before": before,
        "after": after,
        "change": after - before,
        "answer_before": options[totals[0].argmax()],
        "answer_after": options[totals[1].argmax()],
        "broken": bool(held[1] < LEAST_MASS_KEPT * held[0]),
        "letterings": each,
    }
