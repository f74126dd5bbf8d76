"""The commands that a report offers: to repeat a run, to change it, to test a claim, and to mend a vector."""

import shlex
from collections.abc import Iterator

from steeraudit.claims.support import NO_DATA, TESTED_BY
from steeraudit.core.option_values import IN_MEMORY
from steeraudit.core.settings import DATA_OPTIONS, flag
from steeraudit.core.standing import FEWEST_FOR_A_CLAIM, too_few
from steeraudit.summary.run import Claim, Summary

A_DATAFRAME = "the DataFrame"  # as a data source
SET_UP = (
    *DATA_OPTIONS,
    "contrast",
    "model",
    "revision",
    "device",
    "dtype",
    "seed",
    "chat",
    "system",
    "thinking",
    "space",
)
SCORING = ("scorer", "judge", "rubric", "direction", "open_prompts", "temperature")
Options = dict[str, str | int | None]  # None takes an option away


def from_python(summary: Summary) -> bool:
    """Whether the run was given something in memory, which its command line cannot name."""
    settings = summary["settings"]
    values = [each for value in settings.values() for each in (value if isinstance(value, list) else [value])]
    in_memory = IN_MEMORY in values or summary["data"]["source"] == A_DATAFRAME
    return bool(in_memory or settings["interventions"])


def rerun(summary: Summary, **options: str | int | None) -> str:
    """The run's own command with these options changed, or its outline where it has no command line."""
    if "command" not in summary or from_python(summary):
        return _outline(summary, _name(summary), options)
    return _with_options(summary["command"], options)


def untested(summary: Summary) -> Iterator[tuple[Claim, str]]:
    """Each claim that a command could test, with that command."""
    return ((claim, command) for claim in summary["claims"] if (command := claim_command(summary, claim)))


def claim_command(summary: Summary, claim: Claim) -> str | None:
    """What to run to test a claim; None where it was tested, or where its study cannot apply."""
    if not (options := _to_test(summary, claim)):
        return None
    if _name(summary) != "audit" and "studies" in options:  # the vector that it found needs an audit of its own
        files = {steer["file"] for steer in summary["audited"].get("steers", {}).values()}
        file = summary["audited"].get("tested_file") or (files.pop() if len(files) == 1 else None)
        vector = f"{_folder(summary)}/{file}" if file else "FILE"
        scorer = {"scorer": next(iter(summary["settings"]["scorer"]), None)} if _name(summary) == "build" else {}
        return _related(summary, "audit", (), {"vector": vector, **scorer, **options})
    return rerun(summary, **options)


def claim_flags(summary: Summary, claim: Claim) -> str:
    """The least to add to the command to test a claim; empty where nothing would."""
    if _needs_data(summary, claim):
        return "labelled DATA"
    options = _to_test(summary, claim)
    return _with_options("", dict([options.popitem()])) if options else ""


def repair_command(summary: Summary) -> str | None:
    if summary["verdict"] not in ("identifier", "mixed") or not summary.get("repair_command"):
        return None
    in_memory = summary["data"]["source"] == A_DATAFRAME
    return "steeraudit.repair(data, model=model, ...)" if in_memory else summary["repair_command"]


def sweep_command(summary: Summary) -> str | None:
    """A sweep of the vector or the method that an audit tested."""
    if _name(summary) != "audit" or not summary["audited"].get("steers"):
        return None
    return _related(summary, "sweep", ("vector", "method", "fitted_on"), {})


def gate_command(summary: Summary, claim: Claim) -> str:
    return shlex.join(["steeraudit", "gate", _folder(summary), "--require", claim])


def _needs_data(summary: Summary, claim: Claim) -> bool:
    return "remap" not in summary["studies"] and summary["claim_reasons"][claim] == NO_DATA


def _to_test(summary: Summary, claim: Claim) -> Options:
    if summary["claims"][claim] != "not_tested" or claim not in TESTED_BY or _needs_data(summary, claim):
        return {}
    study, settings = TESTED_BY[claim], summary["settings"]
    lacking = too_few(summary["studies"].get("remap", {}).get("fewest_pairs", FEWEST_FOR_A_CLAIM))
    if lacking and lacking in summary["claim_reasons"][claim]:
        return {"test_pairs": FEWEST_FOR_A_CLAIM}
    needs: Options = {}
    if study in ("open-ended", "in-use"):
        # A CAA behaviour's folder brings its own prompts and rubric.
        brought = summary["data"]["task"] == "behavior" and study not in summary["not_run"]
        wanted = {"judge": "MODEL"} if brought else {"scorer": "SCORER"}
        needs = {option: value for option, value in wanted.items() if not settings.get(option)}
    if study in (*summary["not_run"], *summary["studies"]) and not needs:
        return {}
    return {"studies": study, **needs}


def _name(summary: Summary) -> str:
    """Of the command that made the run. Pooled runs have none."""
    return shlex.split(summary.get("command", "steeraudit audit"))[1]


def _folder(summary: Summary) -> str:
    words = shlex.split(summary.get("command", "--out DIR"))
    return words[words.index("--out") + 1]


def _related(summary: Summary, name: str, kept: tuple[str, ...], options: Options) -> str:
    """Another command on the same data and model, in a new folder. Of the other options it has only the `kept` ones."""
    if "command" not in summary or from_python(summary):
        return _outline(summary, name, options)
    wanted = {flag(option) for option in (*SET_UP, *kept, *(() if "remap" in summary["studies"] else SCORING))}
    words, keeping = ["steeraudit", name], _name(summary) != "build"
    for word in shlex.split(summary["command"])[2:]:
        keeping = word.replace("--no-", "--", 1) in wanted if word.startswith("--") else keeping
        words += [word] if keeping else []
    return _with_options(shlex.join(words), {"out": f"{_folder(summary)}-{name}", **options})


def _with_options(command: str, options: Options) -> str:
    words = shlex.split(command)
    for option, value in options.items():
        place = words.index(flag(option)) if flag(option) in words else len(words)
        words[place : place + 2] = [] if value is None else [flag(option), str(value)]
    return shlex.join(words)


def _outline(summary: Summary, name: str, options: Options) -> str:
    if from_python(summary):
        keywords = "".join(f", {option}={value!r}" for option, value in options.items() if value is not None)
        return f"steeraudit.{name}(...{keywords})".replace("'", '"')
    return _with_options(f"steeraudit {name} ...", options)
