"""The commands that a report offers: to repeat a run, to change it, to test a claim, and to mend a vector."""

import shlex
from collections.abc import Iterator

from steeraudit.claims.support import NO_DATA, TESTED_BY
from steeraudit.core.settings import IN_MEMORY, flag
from steeraudit.core.standing import FEWEST_FOR_A_CLAIM, too_few
from steeraudit.summary.run import Claim, Summary

A_DATAFRAME = "the DataFrame"  # as a data source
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
        return _outline(summary, shlex.split(summary.get("command", "steeraudit audit"))[1], options)
    return _with_options(summary["command"], options)


def untested(summary: Summary) -> Iterator[tuple[Claim, str]]:
    """Each claim that a command could test, with that command."""
    return ((claim, command) for claim in summary["claims"] if (command := claim_command(summary, claim)))


def claim_command(summary: Summary, claim: Claim) -> str | None:
    """What to run to test a claim; None where it was tested, or where its study cannot apply."""
    if not (options := _to_test(summary, claim)):
        return None
    if {"repair", "sweep"} & summary["studies"].keys():
        return _outline(summary, "audit", options | {"vector": "FILE"})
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
    """A sweep of the audited vector or method. It reads the data as a repair does."""
    if not ((repair := summary.get("repair_command")) and summary["audited"]["steers"]):
        return None
    if from_python(summary):
        return _outline(summary, "sweep", {})
    words, name = shlex.split(repair), summary["audited"]["name"]
    options: Options = {"out": _out(words).removesuffix("-repair") + "-sweep"}
    options |= (
        {"vector": summary["settings"]["vector"]} if name == "vector" else {"method": summary["settings"].get("method")}
    )
    return _with_options(shlex.join(["steeraudit", "sweep", *words[2:]]), options)


def gate_command(summary: Summary, claim: Claim) -> str:
    folder = _out(shlex.split(summary["command"])) if "command" in summary else "DIR"
    return shlex.join(["steeraudit", "gate", folder, "--require", claim])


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
    if study == "open-ended":
        # A CAA behaviour's folder brings its own prompts and rubric.
        brought = summary["data"]["task"] == "behavior" and study not in summary["not_run"]
        wanted = {"judge": "MODEL"} if brought else {"scorer": "SCORER"}
        needs = {option: value for option, value in wanted.items() if not settings.get(option)}
    if study in (*summary["not_run"], *summary["studies"]) and not needs:
        return {}
    return {"studies": study, **needs}


def _out(words: list[str]) -> str:
    return words[words.index("--out") + 1]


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
