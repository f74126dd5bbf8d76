"""Finished audits side by side: a cell for each data set, contrast and model, and the average over cells."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from steeraudit.errors import InputError
from steeraudit.features.compare.rows import (
    FAMILY_ERROR,
    Member,
    SeedsBySteer,
    SteerResult,
    contrasts_of,
    difference,
    entries_of,
    mean_row,
    measures_of,
    tests_among,
)
from steeraudit.features.compare.summary import (
    ASKING,
    Comparison,
    ComparisonSummary,
    Match,
    Panel,
    audits_of,
    is_comparison,
)
from steeraudit.results.comparability import SAME_MODEL, SAME_QUESTIONS, SAME_REPLIES, require_same, same_model
from steeraudit.results.result import Result, load_run
from steeraudit.runs.records import FORMAT
from steeraudit.summary.notes import Note, code_of

# Rows are by contrast and differences are on the pairs that both runs have, so those may differ.
MAY_DIFFER = ("contrasts", "seed", "number of test pairs", "test pairs", "prompts (extraction encoding)", "prompts")
SAME_SETTING = {name: aspect for name, aspect in (SAME_QUESTIONS | SAME_MODEL).items() if name not in MAY_DIFFER}
# Two finished audits are of one steer, under two seeds, only if they agree in these.
OF_A_STEER = ("method", "vector", "adapter", "row", "layer", "alpha", "at", "op", "train_pairs", "iti_scaling")
SAME_DOSE = 0.01  # the share by which two equal norms may differ, since an alpha is rounded


def members_of(run: Result) -> list[Member]:
    """A finished audit; or a finished comparison's audits, with their names and how they were matched."""
    if run.superseded:
        raise InputError(f"There is no current result to compare. {run.supersession}")
    if not is_comparison(summary := run.summary):
        if "remap" not in run.summary.get("studies", ()) and "free_text_verdict" not in run.summary:
            raise InputError(f"{run.folder} is not one audit or comparison. Give the folders of such runs.")
        return [Member(run)]
    members: dict[tuple[Path, str], Member] = {}
    elsewhere = iter((run.record or {}).get("audits", ()))
    for panel in summary["comparison"]["panels"]:
        names = panel.get("data_name", ""), panel.get("model_name", "")
        asking = any(row["steer"] == ASKING for row in panel["rows"])
        for row in (each for mean in panel["rows"] for each in audits_of(mean)):
            inside = run.folder.joinpath(*Path(row["folder"]).parts[-2:])
            folder = Path(next(elsewhere, None) or (inside if inside.is_dir() else row["folder"]))
            if row["steer"] == ASKING or (folder, panel["contrast"]) in members:  # it stood beside the audited steer
                continue
            if not folder.is_dir():
                raise InputError(f"{run.folder} compares the audit {folder}, which is gone. Give its audits' folders.")
            [member] = members_of(load_run(folder))
            match: Any = row.get("match", panel.get("match", summary["comparison"]["match"]))
            members[folder, panel["contrast"]] = Member(
                member.run, row["steer"], *names, match, asking, str(run.folder)
            )
    return list({folder: member for (folder, _), member in members.items()}.values())


def compare_runs(members: Sequence[Member], focus: str | None = None) -> ComparisonSummary:
    grouped: dict[tuple[str, ...], list[Member]] = defaultdict(list)
    for member in _with_names(members):
        for contrast in contrasts_of(member.run):
            grouped[member.data, member.model, contrast].append(member)
    cells = [_cell(its_members, contrast) for (*_, contrast), its_members in grouped.items()]
    if not cells:
        raise InputError("None of these runs has enough test pairs for a verdict. Rerun them with more --test-pairs.")
    focus = _known_focus(focus, cells)
    averaged = _averaged(cells) if len(cells) > 1 else []
    scopes = [*([cell] for cell in cells), *([averaged] if averaged else [])]
    tests = [list(tests_among(scope, focus)) for scope in scopes]
    count = max(1, sum(map(len, tests)))
    figures: list[Any] = [
        {
            "rows": [mean_row(scope, steer) for steer in scope[0] if measures_of(scope, steer)],
            "differences": [difference(test, count) for test in its_tests],
        }
        for scope, its_tests in zip(scopes, tests, strict=True)
    ]
    panels: list[Panel] = [_described(cell) | each for cell, each in zip(cells, figures, strict=False)]
    matches = {panel["match"] for panel in panels}
    comparison: Comparison = {
        "match": matches.pop() if len(matches) == 1 else "mixed",
        "level": 1 - FAMILY_ERROR / count,
        "panels": panels,
        "versions": _versions(members),
    }
    if averaged and figures[-1]["rows"]:
        comparison["average"] = figures[-1]
    if focus:
        comparison["focus"] = focus
    warnings = [*_warnings(cells, averaged), *(warning for panel in panels for warning in panel["warnings"])]
    return {"format": FORMAT, "warnings": list(dict.fromkeys(warnings)), "comparison": comparison}


def _with_names(members: Sequence[Member]) -> list[Member]:
    """Each data set and model under one name that no other has."""
    summaries = [member.run.summary for member in members]
    firsts = [next(other for other in summaries if same_model(other, summary))["model"] for summary in summaries]
    models = _named(
        [(first["name"], first.get("fingerprint")) for first in firsts],
        [member.model for member in members],
        [Path(first["name"]).name for first in firsts],
    )
    scorers = [None if "remap" in each["studies"] else _scorer(each) for each in summaries]
    data = _named(
        [(each["data"]["digest"], scorer) for each, scorer in zip(summaries, scorers, strict=True)],
        [member.data for member in members],
        [scorer or data_name(each["data"]["source"]) for each, scorer in zip(summaries, scorers, strict=True)],
    )
    return [member._replace(data=a, model=b) for member, a, b in zip(members, data, models, strict=True)]


def _named(identities: Sequence[Any], given: Sequence[str], defaults: Sequence[str]) -> list[str]:
    known: dict[Any, str] = {}
    for identity, name in (*zip(identities, given, strict=True), *zip(identities, defaults, strict=True)):
        known[identity] = known.get(identity) or name
    wanted = [(name or known[identity], identity) for identity, name in zip(identities, given, strict=True)]
    distinct = list(dict.fromkeys(wanted))
    turns = [[name for name, _ in distinct[: distinct.index(each)]].count(each[0]) for each in wanted]
    return [f"{name} ({turn + 1})" if turn else name for (name, _), turn in zip(wanted, turns, strict=True)]


def data_name(source: str) -> str:
    return Path(source).stem


def _scorer(summary: Any) -> str:
    return str(summary["studies"].get("open-ended", {}).get("scorer", {}).get("name", ""))


def _cell(members: Sequence[Member], contrast: str) -> SeedsBySteer:
    members = _with_steers_named(members, contrast)
    seeded: dict[str, set[int]] = defaultdict(set)
    for member in members:
        seeded[member.steer].add(member.run.summary["settings"]["seed"])
    for (one, steer, *_), (other, rival, *_) in combinations(members, 2):
        if "remap" in one.summary["studies"]:
            # The extraction encoding is part of the prompts' hash.
            alike = one.summary["prompts"]["extracted_under"] == other.summary["prompts"]["extracted_under"]
            aspects = {} if seeded[steer] & seeded[rival] else {"seed": SAME_QUESTIONS["seed"]}
            aspects |= SAME_SETTING | ({"prompts": SAME_QUESTIONS["prompts"]} if alike else {})
            require_same(one, other, aspects, "compared")
        if all("free_text_verdict" in run.summary and _scorer(run.summary) for run in (one, other)):
            require_same(one, other, SAME_REPLIES, "compared", lettered=False)
    audited: SeedsBySteer = defaultdict(list)
    beside: SeedsBySteer = defaultdict(list)
    for member in members:
        for entry in entries_of(member, contrast):
            seeds = (audited if entry.is_audited else beside)[entry.row["steer"]]
            if entry.samples and all(each.row["seed"] != entry.row["seed"] for each in seeds):
                seeds.append(entry)
    return {steer: seeds for steer, seeds in (audited | beside).items() if seeds}


def _with_steers_named(members: Sequence[Member], contrast: str) -> list[Member]:
    """One steer's seeds share a name. Different steers of one name get their folders', and a repeat is dropped."""
    steers: dict[tuple[str, str, int], list[Member]] = defaultdict(list)
    seen: dict[tuple[str, str, int], list[Any]] = defaultdict(list)
    for member in members:
        summary: Any = member.run.summary
        settings, name = summary["settings"], member.steer or _steer_name(member.run)
        made = "" if member.steer else repr([settings.get(option) for option in OF_A_STEER])
        found = (summary["audited"]["steers"].get(contrast), summary["studies"].get("remap", {}).get("meaning"))
        earlier = seen[name, made, settings["seed"]]
        if not (member.steer and found in earlier):
            steers[name, made, len(earlier)].append(member)
            earlier.append(found)
    names = Counter(name for name, *_ in steers)
    return [
        member._replace(steer=name if names[name] == 1 else f"{name} ({seeds[0].source or seeds[0].run.folder})")
        for (name, *_), seeds in steers.items()
        for member in seeds
    ]


def _steer_name(run: Result) -> str:
    name, settings = run.summary["audited"]["name"], run.summary["settings"]
    given = settings.get(name) if name in ("vector", "adapter") else None
    return Path(str(given)).stem if given and given != "(in memory)" else name


def _known_focus(focus: str | None, cells: Sequence[SeedsBySteer]) -> str | None:
    steers = list(dict.fromkeys(steer for cell in cells for steer in cell))
    if focus is None or focus in steers:
        return focus
    raise InputError(f"--focus {focus!r} is none of the steers. Choose from {', '.join(steers)}.")


def _averaged(cells: Sequence[SeedsBySteer]) -> list[SeedsBySteer]:
    """The cells with only the steers that all have, and free text only where its scores are on one scale."""
    common = [steer for steer in cells[0] if all(steer in cell for cell in cells)]
    studies: list[Any] = [entry.run.summary["studies"] for cell in cells for seeds in cell.values() for entry in seeds]
    scorers = [each["open-ended"]["scorer"] for each in studies if "scorer" in each.get("open-ended", ())]
    scales = {repr(each["name"] if None in each["scale"] else each["scale"]) for each in scorers}

    def kept(entry: SteerResult) -> SteerResult:
        if len(scales) < 2:
            return entry
        row, samples = (
            {key: each for key, each in part.items() if key != "free_text"} for part in (entry.row, entry.samples)
        )
        return SteerResult(entry.member, entry.contrast, row, samples, entry.is_audited)  # type: ignore[arg-type]

    return [{steer: list(map(kept, cell[steer])) for steer in common} for cell in cells] if common else []


def _described(cell: SeedsBySteer) -> Any:
    first = next(iter(cell.values()))[0]
    summary, scorer = first.run.summary, _scorer(first.run.summary)
    return {
        "data": summary["data"]["source"],
        "model": summary["model"]["name"],
        "contrast": first.contrast,
        "data_name": first.member.data,
        "model_name": first.member.model,
        "match": _match(cell),
        **({"scorer": summary["studies"]["open-ended"]["scorer"]["measures"]} if scorer else {}),
        "warnings": (warnings := list(_audits_warnings(cell))),
        "bookkeeping": [warning for warning in warnings if code_of(warning) == "bookkeeping"],
    }


def _audited(cell: SeedsBySteer) -> list[SteerResult]:
    return [entry for seeds in cell.values() for entry in seeds if entry.is_audited]


def _match(cell: SeedsBySteer) -> Match:
    """Doses that separate comparisons matched still match only if they came to the same norm, or budget."""
    entries = _audited(cell)
    matches = {entry.member.match for entry in entries}
    if len(matches) > 1:
        return "none"
    match = matches.pop()
    for seed in {entry.row["seed"] for entry in entries}:
        alike = [entry for entry in entries if entry.row["seed"] == seed]
        if len({entry.member.source for entry in alike}) > 1 and not _still_match(match, alike):
            return "none"
    return match


def _still_match(match: Match, entries: Sequence[SteerResult]) -> bool:
    if match == "best":
        return len({entry.run.summary["settings"].get("max_kl") for entry in entries}) == 1
    norms = [entry.row["norm"] for entry in entries if "norm" in entry.row] or [0]
    return match == "norm" and bool(np.ptp(norms) <= SAME_DOSE * max(norms))


def _versions(members: Sequence[Member]) -> dict[str, str]:
    each = [member.run.summary["versions"] for member in members]
    return {name: ", ".join(dict.fromkeys(known[name] for known in each if name in known)) for name in each[0]}


def _warnings(cells: Sequence[SeedsBySteer], averaged: Sequence[SeedsBySteer]) -> Iterator[str]:
    for cell in cells:
        entries = [entry for seeds in cell.values() for entry in seeds]
        tests = {(each.row["seed"], by, frozenset(s.pairs)) for each in entries for by, s in each.samples.items()}
        if len(tests) > len({test[:2] for test in tests}):
            yield "Some steers were tested on other pairs than the rest. Each difference is on the pairs that both had."
        if len({frozenset(entry.row["seed"] for entry in seeds) for seeds in cell.values()}) > 1:
            yield "Some steers have other seeds than the rest. Each difference is on the seeds that both have."
        if any("cannot_take_test" in entry.run.summary["studies"].get("remap", ()) for entry in entries):
            data, model = entries[0].member.data, entries[0].member.model
            yield f"Unsteered, {model} cannot take the test of {data}, so its figures there say little of meaning."
        if _match(cell) == "none" and any(entry.member.match != "none" for entry in _audited(cell)):
            yield "Doses were matched in separate comparisons, and no longer match. Compare those steers in one."
    if len(cells) > 1:
        steers = dict.fromkeys(steer for cell in cells for steer in cell)
        if left := [steer for steer in steers if not (averaged and measures_of(averaged, steer))]:
            yield f"The average leaves out {', '.join(left)}: not every cell has such figures, on one scale."


def _audits_warnings(cell: SeedsBySteer) -> Iterator[str]:
    warned: dict[str, dict[str, None]] = defaultdict(dict)
    entries = _audited(cell)
    several = len({entry.row["seed"] for entry in entries}) > 1
    for entry in entries:
        for warning in entry.run.reported["warnings"]:
            warned[warning][entry.row["steer"] + (f" with seed {entry.row['seed']}" if several else "")] = None
    first = entries[0]
    contrast = (
        "" if first.run.summary["data"]["own_options"] or not first.samples.get("meaning") else f"{first.contrast}, "
    )
    for warning, steers in warned.items():
        who = "Every steer" if len(steers) == len(entries) > 1 else ", ".join(steers)
        text = f"{who} ({first.member.data}, {contrast}{first.member.model}): {warning}"
        is_note = any(warning in entry.run.reported.get("bookkeeping", ()) for entry in entries)
        yield Note(text, "bookkeeping") if is_note else text
