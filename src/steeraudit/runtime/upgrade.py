"""Format 1's records as format 2's. This runs as a file is read, so no other code asks which release wrote it.

Two releases wrote format 1. The first never stopped early, scored source items alone, and had one random direction in
free text. What their studies did not measure stays missing, and a claim that needs it is not supported.
"""

import json
import re
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from steeraudit.errors import InputError
from steeraudit.files import file_hash, file_stem

STUDIES = (
    *("remap", "factorial", "depth", "position", "subspace", "baselines", "balanced", "completions", "selectivity"),
    *("inverted", "open-ended", "dose", "side-effects", "capability", "sweep", "repair"),
)
# Format 1 kept no list of its outputs, so they are known by their names.
OUTPUTS = (
    *(f"scores/{study}{part}.parquet" for study in STUDIES for part in ("", "-*")),
    *(f"effects/{study}.parquet" for study in STUDIES),
    *("tables/replies.parquet", "tables/judgements.parquet", "tables/factorial-gate.parquet"),
    "vectors/tested.safetensors",
    *("compare.csv", "differences.csv", "compare.tex", "figures/effect-and-damage-*.p[dn][fg]"),
)
JUDGES = {"name": "judges", "measures": "the judged score", "scale": [0, 10]}


def upgrade_record(record: dict[str, Any], folder: Path, summary: dict[str, Any] | None) -> dict[str, Any]:
    """`summary` is the folder's own, or in a comparison that of one of its audits."""
    record = {"stops_early": False, **record, "format": 2, "outputs": _outputs(folder), "inputs": {}}
    if summary and "prompts" in summary:
        commands = {key: summary.get(key) for key in ("command", "repair_command")}
        record |= {"settings": summary["settings"], "commands": commands}
        if summary["data"]["items"] and summary["settings"]["space"] is None:
            record["space"] = summary["prompts"]["space"]  # it was chosen on other items than it is now
    return record


def upgrade_summary(summary: dict[str, Any], folder: Path) -> dict[str, Any]:
    summary |= {"format": 2, "files": {name: file_hash(folder / name) for name in _outputs(folder)}}
    if "comparison" in summary:
        for row in (row for panel in summary["comparison"]["panels"] for row in panel["rows"]):
            _mark_supplied(row, folder)
        return summary
    studies = summary["studies"]
    summary["settings"] = {"scorer": [], **summary["settings"]}
    summary["prompts"].setdefault("rotated", False)
    for steer in summary["audited"]["steers"].values():
        steer.setdefault("op", "add")
    for search in studies.get("repair", {}).get("search", {}).values():
        for attempt in filter(None, (search.get("caa"), search.get("winner"), *search["tried"])):
            attempt.setdefault("layers", [attempt["layer"]])
    if (free_text := studies.get("open-ended", {})).get("judges"):
        free_text.setdefault("scorer", JUDGES)
    if free_text:  # the replies that were not scored were left out, and only counted
        failed = [judge["failed"] for judge in free_text.get("judges", {}).values()]
        free_text["all_scored"] = not any([*failed, *("gave no number" in each for each in free_text["warnings"])])
    return summary | _by_todays_rules(summary)


def _mark_supplied(row: dict[str, Any], folder: Path) -> None:
    """A comparison did not mark the rows that lack training noise."""
    with suppress(OSError, ValueError, KeyError):  # its audit is elsewhere
        audit = json.loads(folder.joinpath(*Path(row["folder"]).parts[-2:], "summary.json").read_bytes())
        row["lacks_training_noise"] = row["steer"] != "instruction" and audit["audited"]["name"] in (
            "vector",
            "adapter",
        )


def _outputs(folder: Path) -> list[str]:
    names = (path.relative_to(folder).as_posix() for pattern in ("*", "*/*") for path in folder.glob(pattern))
    return sorted(name for name in names if any(fnmatch(name, each) for each in OUTPUTS) or _is_fitted(folder, name))


def _is_fitted(folder: Path, name: str) -> bool:
    """Whether this is a vector that a run fitted: those are named after the method and contrast that they record."""
    if not name.startswith("vectors/"):
        return False
    from steeraudit.vectors.formats import load_vector

    try:
        recorded = load_vector(folder / name).provenance
    except InputError:
        return False
    stem = file_stem(recorded.method or "", *recorded.contrast or ())
    return bool(re.fullmatch(rf"vectors/{re.escape(stem)}(\.\d+)?\.(safetensors|gguf)", name))


def _by_todays_rules(summary: dict[str, Any]) -> dict[str, Any]:
    """Only the claims that the stored estimates support today."""
    from steeraudit.claims.support import EARLIER_RULE, conclusions
    from steeraudit.lettered.conclusive import weigh
    from steeraudit.studies import STUDIES  # slow to import

    studies = summary["studies"]
    for name in studies.keys() & {"inverted", "selectivity", "open-ended"}:
        STUDIES[name].conclude(studies[name])
    if remap := studies.get("remap"):
        pairs = {name: summary["data"]["pairs"][name]["test"] for name in remap["contrasts"]}
        for name, split in remap["contrasts"].items():
            split["fewest_pairs"] = pairs[name]
        remap["fewest_pairs"] = min(pairs.values())
        weigh(remap)
    lacking = [EARLIER_RULE] if remap and ("leads" not in remap or remap["verdict"] == "meaning") else []
    return {**conclusions(studies, summary["not_run"]), "warnings": [*lacking, *summary["warnings"]]}
