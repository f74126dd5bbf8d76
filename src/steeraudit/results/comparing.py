"""Finished audits side by side: a row for each steer, contrast and model, and their paired differences."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

from steeraudit.core.standing import ROUNDING
from steeraudit.errors import InputError
from steeraudit.lettered import shift
from steeraudit.lettered.artefacts import judge
from steeraudit.lettered.verdict import tells_apart
from steeraudit.results.comparability import SAME_MODEL, SAME_QUESTIONS, effects_of, require_same, same_model
from steeraudit.results.result import Result
from steeraudit.runtime.records import FORMAT
from steeraudit.stats.comparisons import paired_difference, shared_pairs
from steeraudit.stats.estimates import estimate
from steeraudit.stats.resampling import Resampler
from steeraudit.stats.sample import Sample
from steeraudit.summary.comparison import ComparisonSummary, Difference, Match, Panel, Row

FAMILY_ERROR = 0.05
ASKING = "instruction"
# Rows are by contrast and differences are on the pairs that both runs have, so those may differ.
MAY_DIFFER = ("contrasts", "number of test pairs", "test pairs", "prompts (extraction encoding)", "prompts")
SAME_SETTING = {name: aspect for name, aspect in (SAME_QUESTIONS | SAME_MODEL).items() if name not in MAY_DIFFER}


class Entry(NamedTuple):
    run: Result
    row: Row
    meaning: Sample


def compare_runs(runs: Sequence[Result], names: Sequence[str] = (), match: Match = "none") -> ComparisonSummary:
    """`names` are the steers', where the runs' own will not do."""
    for run in runs:
        if run.superseded:
            raise InputError(f"There is no current result to compare. {run.supersession}")
        if "remap" not in run.summary.get("studies", ()):
            raise InputError(f"{run.folder} is not one audit on lettered questions. Give the folders of such audits.")
    models = _distinct_models(runs)
    grouped: dict[tuple[str, str, str], list[tuple[Result, str]]] = defaultdict(list)
    for run, model, name in zip(runs, models, names or map(_steer_name, runs), strict=True):
        for contrast, split in run.summary["studies"]["remap"]["contrasts"].items():
            if "verdict" in split:  # one test group alone gives none
                grouped[run.summary["data"]["digest"], model, contrast].append((run, name))
    entries = {key: _entries(members, key[2]) for key, members in grouped.items()}
    count = sum(len(each) * (len(each) - 1) // 2 for each in entries.values())
    level = 1 - FAMILY_ERROR / max(1, count)
    panels: list[Panel] = [
        {
            "data": members[0].run.summary["data"]["source"],
            "model": model,
            "contrast": contrast,
            "rows": [entry.row for entry in members],
            "differences": [_difference(one, other, level) for one, other in combinations(members, 2)],
        }
        for (_, model, contrast), members in entries.items()
    ]
    warnings = list(dict.fromkeys(warning for members in entries.values() for warning in _warnings(members)))
    return {"format": FORMAT, "warnings": warnings, "comparison": {"match": match, "level": level, "panels": panels}}


def _distinct_models(runs: Sequence[Result]) -> list[str]:
    """Each run's model by name, with its precision and hash where the name alone would join two."""
    firsts = [next(other for other in runs if same_model(other.summary, run.summary)) for run in runs]
    models = [first.summary["model"] for first in firsts]
    names = Counter(name for name, _ in {(model["name"], model.get("fingerprint")) for model in models})
    return [m["name"] + ("" if names[m["name"]] == 1 else f" ({m['dtype']}, {m['fingerprint'][:6]})") for m in models]


def _steer_name(run: Result) -> str:
    name, settings = run.summary["audited"]["name"], run.summary["settings"]
    given = settings.get(name) if name in ("vector", "adapter") else None
    return Path(str(given)).stem if given and given != "(in memory)" else name


def _entries(members: Sequence[tuple[Result, str]], contrast: str) -> list[Entry]:
    names = Counter(name for _, name in members)
    steers: list[Entry] = []
    beside: dict[str, Entry] = {}
    for (one, _), (other, _) in combinations(members, 2):
        # The extraction encoding is part of the prompts' hash.
        alike = one.summary["prompts"]["extracted_under"] == other.summary["prompts"]["extracted_under"]
        require_same(one, other, SAME_SETTING | ({"prompts": SAME_QUESTIONS["prompts"]} if alike else {}), "compared")
    for run, name in members:
        audited, *others = _rows_of(run, name if names[name] == 1 else f"{name} ({run.folder})", contrast)
        steers.append(audited)
        beside = {entry.row["steer"]: entry for entry in others} | beside
    return [*steers, *beside.values()]


def _rows_of(run: Result, name: str, contrast: str) -> Iterator[Entry]:
    """The audited steer, and then whatever its audit set beside it."""
    remap, effects = run.reported["studies"]["remap"], effects_of(run, "remap")
    drifts = effects_of(run, "side-effects") if "side-effects" in run.summary["studies"] else {}
    alone = len(remap["contrasts"]) == 1

    def entry(steer: str, split: Mapping[str, Any], meaning: Sample, drift: Sample | None) -> Entry:
        figures = ["verdict", "direction", "gain", "meaning", "identifier", "letter_push"]
        figures += ["boundary_shift", "separation_kept"] if tells_apart(split) else []  # type: ignore[arg-type]
        row: Any = {"steer": steer} | {figure: split[figure] for figure in figures if figure in split}
        if drift is not None:
            drift = _within(drift, contrast).but(kind="level", controls=None)
            row["kl"] = estimate(drift, Resampler(drift.groups, run.summary["settings"]["seed"]))
        meaning = _within(meaning, contrast)
        return Entry(run, row | {"pairs": len(meaning), "folder": str(run.folder)}, meaning)

    audited = entry(name, remap if alone else remap["contrasts"][contrast], effects["meaning",], drifts.get(("kl",)))
    if steer := run.summary["audited"]["steers"].get(contrast):
        audited.row.update({"layers": steer["layers"], "at": steer["at"], "alpha": steer["alpha"]})
        if steer["op"] == "add":
            audited.row["norm"] = steer["norm"] * abs(steer["alpha"])
    if alone:
        audited.row["follows_meaning"] = run.reported["claims"]["follows_meaning"]
    yield audited
    for other, split in remap["compared"].items():
        if alone or "leads" in split:
            yield entry(
                other if other == ASKING else f"{name}: {other}",
                split if alone else _split_within(effects, ("compared", other), contrast),
                effects["compared", other, "meaning"],
                drifts.get(("asking", "kl")) if other == ASKING else None,
            )


def _split_within(effects: Mapping[tuple[str, ...], Sample], place: tuple[str, ...], contrast: str) -> Any:
    """A summary has what stood beside the audited steer only over all contrasts."""
    samples: dict[str, Any] = {}
    for path, sample in effects.items():
        if path[: len(place)] == place and path[len(place)] not in ("mappings", "accuracy", "difference"):
            *parents, name = path[len(place) :]
            node = samples
            for parent in parents:
                node = node.setdefault(parent, {})
            node[name] = _within(sample, contrast)
    judge(split := shift.estimated(samples))
    return split


def _within(sample: Sample, contrast: str) -> Sample:
    return sample.where(sample.strata == contrast)


def _difference(one: Entry, other: Entry, level: float) -> Difference:
    left, right = shared_pairs(one.meaning, other.meaning)
    if len(set(left.groups)) < 2:
        raise InputError(
            f"{one.run.folder} and {other.run.folder} share too few test pairs to be compared. "
            "Rerun both into new folders, with the same --seed."
        )
    gap = paired_difference(left, right, level)
    stands = gap["low"] > ROUNDING or gap["high"] < -ROUNDING
    return {"steer": one.row["steer"], "less": other.row["steer"], **gap, "pairs": len(left), "stands": stands}


def _warnings(members: Sequence[Entry]) -> Iterator[str]:
    if len({frozenset(entry.meaning.pairs) for entry in members}) > 1:
        yield "Some steers were tested on other pairs than the rest. Each difference is on the pairs that both had."
    warned: dict[str, list[str]] = defaultdict(list)
    for entry in (each for each in members if each is next(first for first in members if first.run is each.run)):
        for warning in entry.run.reported["warnings"]:
            warned[warning].append(entry.row["steer"])
    model = members[0].run.summary["model"]["name"]
    for warning, steers in warned.items():
        yield f"{', '.join(steers)} ({members[0].meaning.strata[0]}, {model}): {warning}"
