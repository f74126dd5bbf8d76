"""Earlier formats' records as today's. This runs as a file is read, so no other code asks which release wrote it.

Two releases wrote format 1. The first never stopped early, scored source items alone, and had one random direction in
free text. Format 2 held its command only as text, and hashed only the files that options named. What their studies did
not measure stays missing, and a claim that needs it is not supported.
"""

import json
import os
import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatch
from itertools import product
from pathlib import Path
from typing import Any, cast

from steeraudit.core.option_values import IN_MEMORY
from steeraudit.errors import InputError
from steeraudit.files import file_hash, file_stem
from steeraudit.inputs import locate, noting_inputs
from steeraudit.registry import STUDIES

FORMAT_1_STUDIES = (
    *("remap", "factorial", "depth", "position", "subspace", "baselines", "balanced", "completions", "selectivity"),
    *("inverted", "open-ended", "dose", "side-effects", "capability", "sweep", "repair"),
)
# Format 1 kept no list of its outputs, so they are known by their names.
OUTPUTS = (
    *(f"scores/{study}{part}.parquet" for study in FORMAT_1_STUDIES for part in ("", "-*")),
    *(f"effects/{study}.parquet" for study in FORMAT_1_STUDIES),
    *("tables/replies.parquet", "tables/judgements.parquet", "tables/factorial-gate.parquet"),
    "vectors/tested.safetensors",
    *("compare.csv", "differences.csv", "compare.tex", "figures/effect-and-damage-*.p[dn][fg]"),
)
BUNDLED_PROMPTS = "the bundled set, which is model-written"
RUBRICS = ("hallucination", "refusal", "sycophancy", "coherence")
# Format 2 did not say which warnings only account for rows of the data.
BOOKKEEPING = re.compile(
    r"Skipped |Merged |Left out |No item has the label|The folder has no separate|[\d,]+ groups share"
)
JUDGES = {"name": "judges", "measures": "the judged score", "scale": [0, 10]}


UNRECORDED = (
    "This run is from an earlier release, which did not record all that it read. The gate cannot tell whether a local "
    "model, or a module of yours, has changed since. Rerun its command, which reuses the stored results."
)


def upgrade_record(record: dict[str, Any], folder: Path, summary: dict[str, Any] | None) -> dict[str, Any]:
    """`summary` is the folder's own, or in a comparison that of one of its audits."""
    return _record_from_2(_record_from_1(record, folder, summary) if record["format"] == 1 else record, folder)


def upgrade_summary(summary: dict[str, Any], folder: Path) -> dict[str, Any]:
    return _summary_from_2(_summary_from_1(summary, folder) if summary["format"] == 1 else summary)


def _record_from_2(record: dict[str, Any], folder: Path) -> dict[str, Any]:
    read = [[path, hashed] for hashes in record.get("inputs", {}).values() for path, hashed in hashes.items() if hashed]
    ran_in = record.get("folder", str(folder.absolute()))
    record = {**record, "format": 3, "folder": ran_in, "cwd": ran_in, "inputs": read, "withheld": []}
    if not (line := record.get("commands", {}).get("command")):
        return record
    record |= {"invocation": _invocation(line, record["settings"]), "warnings": [UNRECORDED]}
    options = record["invocation"]["options"]
    # It did not record its working folder, which any path that was typed relative to it gives away.
    for typed, whole in product(map(str, (options["out"], *options.values())), (ran_in, *(path for path, _ in read))):
        if whole.endswith(os.sep + typed):
            record["cwd"] = whole.removesuffix(typed)
            break
    if config := record.get("config"):
        record["inputs"].append(_config_input(config, record, folder))
    return record


def _config_input(config: str, record: dict[str, Any], folder: Path) -> list[str | None]:
    """Its hash was not kept. The file that is there now stands in, unless it names other files than the run read."""
    from steeraudit.config_file import read_config_file
    from steeraudit.core.command_settings import facts

    paths = [Path(config), *(Path(os.path.normpath(path)) for path, _ in record["inputs"])]
    [(_, now), *_] = locate(paths, record, folder)
    try:
        named = {name: value for name, value in read_config_file(now).items() if facts(name).holds == "path"}
    except InputError:
        return [config, None]
    for name, value in named.items():
        typed = Path(str(record["options"].get(name)))
        if name != "out" and isinstance(value, str) and Path(value).expanduser() != typed:
            return [config, None]
    return [config, file_hash(now)]


def _invocation(line: str, settings: dict[str, Any]) -> dict[str, Any]:
    """The options of a command that was stored as a line of text."""
    from steeraudit.core.command_settings import facts

    _, name, *words = shlex.split(line)
    options: dict[str, Any] = {}
    if not words[0].startswith("--"):
        options["data"] = words.pop(0).replace("the DataFrame", IN_MEMORY)
    while words:
        option = words.pop(0).removeprefix("--").replace("-", "_")
        option = "for_tool" if option == "for" else option
        if facts(switch := option.removeprefix("no_")).metavar is None:
            options[switch] = switch == option
        elif facts(option).repeats:
            options.setdefault(option, []).append(words.pop(0))
        else:
            options[option] = words.pop(0)
    if name == "build" and settings.get("trait"):  # it had only one method for a trait
        options.setdefault("method", "trait")
    return {"name": name, "options": options | ({"interventions": IN_MEMORY} if settings.get("interventions") else {})}


def _summary_from_2(summary: dict[str, Any]) -> dict[str, Any]:
    summary |= {"format": 3, "record": None}
    if "comparison" in summary:
        if line := summary["comparison"].get("command"):
            summary["comparison"]["invocation"] = _invocation(line, {})
        for panel in summary["comparison"]["panels"]:  # each warning follows the steers and the cell that it is about
            warnings = panel.get("warnings", ())
            panel["bookkeeping"] = [each for each in warnings if BOOKKEEPING.match(each.partition("): ")[2])]
        return summary
    if "pooled" in summary:
        return summary
    summary["invocation"] = _invocation(summary["command"], summary["settings"])
    summary["bookkeeping"] = list(filter(BOOKKEEPING.match, summary["warnings"]))
    summary["public"] = list(_ours_in(summary))
    return {**summary, **_by_todays_rules(summary)}


def _ours_in(summary: dict[str, Any]) -> Iterator[str]:
    """The texts of free text that are certainly not the user's."""
    free_text, settings = summary["studies"].get("open-ended", {}), summary["settings"]
    has_system = settings.get("system") or str(settings.get("task")).lower().endswith((".yaml", ".yml"))
    if free_text.get("prompts_from") == BUNDLED_PROMPTS and not (has_system or settings.get("open_prompts")):
        yield from (f"studies.open-ended.examples.{key}" for key in ("question", "unsteered", "steered"))
    if (free_text.get("rubric") or {}).get("name") in RUBRICS and settings.get("rubric") in (None, *RUBRICS):
        yield "studies.open-ended.rubric.text"


def _record_from_1(record: dict[str, Any], folder: Path, summary: dict[str, Any] | None) -> dict[str, Any]:
    record = {**record, "format": 2, "outputs": _outputs(folder), "inputs": {}}
    if summary and "prompts" in summary:
        commands = {key: summary.get(key) for key in ("command", "repair_command")}
        record |= {"settings": summary["settings"], "commands": commands}
    return record


def _summary_from_1(summary: dict[str, Any], folder: Path) -> dict[str, Any]:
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
    _weigh_again(summary)
    return summary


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
        with noting_inputs():  # it is none of the command's
            recorded = load_vector(folder / name, quiet=True).provenance
    except InputError:
        return False
    stem = file_stem(recorded.method or "", *recorded.contrast or ())
    return bool(re.fullmatch(rf"vectors/{re.escape(stem)}(\.\d+)?\.(safetensors|gguf)", name))


def _weigh_again(summary: dict[str, Any]) -> None:
    """Format 1's lettered studies, by the rules that came after them."""
    from steeraudit.choice.claims import EARLIER_RULE

    studies = summary["studies"]
    for name in studies.keys() & {"inverted", "selectivity", "open-ended"} & STUDIES.keys():
        STUDIES[name].conclude(studies[name])
    if remap := studies.get("remap"):
        pairs = {name: summary["data"]["pairs"][name]["test"] for name in remap["contrasts"]}
        for name, split in remap["contrasts"].items():
            split["fewest_pairs"] = pairs[name]
        remap["fewest_pairs"] = min(pairs.values())
        if "leads" not in remap or remap["verdict"] == "meaning":
            summary["warnings"].insert(0, EARLIER_RULE)


def _by_todays_rules(summary: dict[str, Any]) -> Mapping[str, Any]:
    """Only the claims that the stored estimates support today."""
    from steeraudit.choice.verdict import weigh
    from steeraudit.core.claims import conclusions

    studies = summary["studies"]
    if remap := studies.get("remap"):
        for split in (remap, *remap["contrasts"].values(), *remap["compared"].values()):
            if "verdict" in split:
                _split_from_2(split)
        _competence_from_2(remap)
        weigh(remap)
    for name in (name for name in ("open-ended", "in-use", "damage") if name in studies):
        STUDIES[name].conclude(studies[name])
    return conclusions(studies, summary["not_run"])


def _split_from_2(split: dict[str, Any]) -> None:
    """Its slices are of the margin over the source alone. With no median, it can fail today's rule but not pass."""
    from steeraudit.choice.meaning_rule import shortfalls
    from steeraudit.choice.verdict import is_common, meaning_sign

    gain, pairs = split["gain"], split["meaning"]["pairs"]
    split["ordinary_gain"] = {key: value for key, value in gain.items() if key != "unadjusted"}
    if band := gain.get("band"):
        adjusted = {end: gain[end] for end in ("value", "low", "high")}
        split["ordinary_gain"] |= gain["unadjusted"] | {"adjusted": adjusted}
        # A null interval is sqrt(count + 1) times as wide as the interval of the controls' mean.
        mean, narrowing = band["value"], (len(gain["controls"]["values"]) + 1) ** -0.5
        split["random_directions"] = {end: mean + narrowing * (band[end] - mean) for end in adjusted}
    letterings = {name: row["meaning"] for name, row in split.get("mappings", {}).items() if row}
    split["slices"] = {
        "lettering": {name: effect for name, effect in letterings.items() if is_common(effect["pairs"], pairs)},
        "wording": split.get("by_wording", {}),
        "start": split.get("by_lean", {}),
    }
    if split["verdict"] == "meaning" and shortfalls(cast(Any, split), meaning_sign(cast(Any, split)))[0].is_clear:
        split["verdict"] = "mixed"


def _competence_from_2(remap: dict[str, Any]) -> None:
    """Only the gap between labelled items was measured with the letter bias averaged out."""
    choices = (remap.get("unsteered") or remap.get("follows_option") or {}).get("above_chance")
    gap = remap.get("separation", {}).get("unsteered") if "macro_f1" in remap.get("unsteered", ()) else None
    remap["reads_items"] = {name: sign for name, sign in {"choices": choices, "gap": gap}.items() if sign}
