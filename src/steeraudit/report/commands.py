"""The commands that a report offers: to repeat a run, to test a claim, and to repair a vector."""

import shlex
from collections.abc import Iterable

from steeraudit.claims.support import TESTED_BY
from steeraudit.summary.run import Claim, Summary

A_DATAFRAME = "the DataFrame"  # as a data source
IN_MEMORY = "(in memory)"
TO_REPAIR = "To search for a vector that follows meaning, run:"


def repair_command(summary: Summary) -> str | None:
    if summary["verdict"] not in ("identifier", "mixed") or not summary.get("repair_command"):
        return None
    in_memory = summary["data"]["source"] == A_DATAFRAME
    return "steeraudit.repair(data, model=model, ...)" if in_memory else summary["repair_command"]


def from_python(summary: Summary) -> bool:
    """Whether the run was given something in memory, which its command line cannot name."""
    settings = summary["settings"]
    in_memory = IN_MEMORY in (settings["vector"], settings.get("open_prompts"), *settings["scorer"])
    in_memory = in_memory or summary["data"]["source"] == A_DATAFRAME
    return bool(in_memory or settings["interventions"])


def command_for(summary: Summary, studies: Iterable[str] | None = None) -> str:
    """The run's command, by default for every study in the summary: some may come from earlier commands."""
    command = shlex.split(summary["command"])
    if command[1] != "audit" or "remap" not in summary["studies"]:
        return summary["command"]
    if "--studies" in command:
        del command[command.index("--studies") : command.index("--studies") + 2]
    names = ",".join(name for name in studies or summary["studies"] if name != "remap")
    return shlex.join([*command, "--studies", names] if names else command)


def claim_command(summary: Summary, claim: Claim) -> str | None:
    """What to run to test a claim; None where it was tested, or where its study cannot apply."""
    if summary["claims"][claim] != "not_tested" or "remap" not in summary["studies"]:
        return None
    study, settings = TESTED_BY[claim], summary["settings"]
    needs = {}
    if study == "open-ended":
        # A CAA behaviour's folder brings its own prompts and rubric.
        brought = summary["data"]["task"] == "behavior" and study not in summary["not_run"]
        wanted = {"judge": "MODEL"} if brought else {"scorer": "SCORER"}
        needs = {option: value for option, value in wanted.items() if not settings.get(option)}
    if study in (*summary["not_run"], *summary["studies"]) and not needs:
        return None
    if summary["audited"]["name"] == "repaired" or "sweep" in summary["studies"]:
        needs["vector"] = "FILE"
    if from_python(summary):
        keywords = "".join(f', {option}="{value}"' for option, value in needs.items())
        return f'steeraudit.audit(..., studies="{study}"{keywords})'
    flags = "".join(f" --{option.replace('_', '-')} {value}" for option, value in needs.items())
    if "pooled" in summary or {"repair", "sweep"} & summary["studies"].keys():
        return f"steeraudit audit ... --studies {study}{flags}"
    return command_for(summary, [study]) + flags
