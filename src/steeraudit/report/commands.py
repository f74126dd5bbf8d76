"""The commands that a report offers: to repeat a run, to change it, to test a claim, and to mend a vector."""

import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from steeraudit.core.command import Command
from steeraudit.core.significance import FEWEST_FOR_A_CLAIM
from steeraudit.registry import CLAIMS, FOLLOW_UPS
from steeraudit.report.extending import Advice, search_in
from steeraudit.summary.run import Summary

SCORING = ("scorer", "judge", "reader", "rubric", "direction", "open_prompts", "max_new_tokens", "temperature")
OF_A_VECTOR = ("vector", "vector_format", "row", "layer", "extracted_under", "transfer")
OF_A_METHOD = ("method", "trait", "opposite", "prompts", "against", "fit_seeds")
HOW_IT_ACTS = ("at", "op", "thinking", "fitted_on")
Options = dict[str, Any]  # None takes an option away


def from_python(summary: Summary) -> bool:
    """Whether the run was given something in memory, which its command line cannot name."""
    return bool(Command.of(summary).in_memory)


def rerun(summary: Summary, **changes: Any) -> str:
    """The run's own command with these options changed."""
    return _shown(Command.of(summary), changes)


def untested(summary: Summary) -> Iterator[tuple[str, str]]:
    """Each claim that a command could test, with that command."""
    return ((claim, command) for claim in summary["claims"] if (command := claim_command(summary, claim)))


def claim_command(summary: Summary, claim: str) -> str | None:
    """What to run to test a claim; None where it was tested, or where its study cannot apply."""
    if not (changes := _to_test(summary, claim)):
        return None
    if "studies" not in changes:
        return rerun(summary, **changes)
    command, file = Command.of(summary), _saved_vector(summary)
    if command.name != "audit" and file:  # the vector that it found needs an audit of its own
        audit = command.related("audit", (*SCORING, "thinking", "fitted_on") if _needs_scorer(claim) else ("thinking",))
        return _shown(audit, {"vector": in_folder(summary, file), **changes})
    if not command.takes("studies"):
        return None
    # A summary holds only the studies of its own command, so those that ran are asked for again.
    ran = command.options.get("studies", ["side-effects"] if "side-effects" in summary["studies"] else [])
    return _shown(command, changes | {"studies": list(dict.fromkeys([*_as_list(ran), *changes["studies"]]))})


def claim_flags(summary: Summary, claim: str) -> str:
    """The least to add to the command to test a claim; empty where nothing would."""
    if _needs_data(summary, claim):
        return "labelled DATA"
    return Command("audit", dict([*_to_test(summary, claim).items()][-1:])).flags()


def follow_up(summary: Summary) -> Advice | None:
    """Another command that this audit's verdict calls for."""
    for each in FOLLOW_UPS.values():
        if summary["verdict"] in each.verdicts and (command := each.command(summary)):
            return each.advice, _shown(command, {})
    return None


def sweep_command(summary: Summary) -> str | None:
    """A sweep of the vector or the method that an audit tested, where a sweep can search for its layer and dose."""
    command, in_text = Command.of(summary), "remap" not in summary["studies"]
    steer = next(iter(summary["audited"].get("steers", {}).values()), None)
    if command.name != "audit" or not steer or steer["site"] != "block":
        return None
    if steer["op"] != "add" and (in_text or "trait" in command.options):
        return None
    source = OF_A_VECTOR if "vector" in command.options else OF_A_METHOD
    return _shown(command.related("sweep", (*source, *HOW_IT_ACTS, *(SCORING if in_text else ()))), {})


def gate_command(summary: Summary, claim: str) -> str:
    return shlex.join(["steeraudit", "gate", _folder(summary), "--require", claim])


def in_folder(summary: Summary, file: str) -> str:
    """A file of the run, from where its command was given."""
    return f"{_folder(summary)}/{file}"


def _needs_data(summary: Summary, claim: str) -> bool:
    return summary["claim_codes"].get(claim) == "needs_data"


def _needs_scorer(claim: str) -> bool:
    return CLAIMS[claim].study in ("open-ended", "in-use", "damage")


def _to_test(summary: Summary, claim: str) -> Options:
    if summary["claims"][claim] != "not_tested" or _needs_data(summary, claim):
        return {}
    study, settings = CLAIMS[claim].study, summary["settings"]
    if summary["claim_codes"].get(claim) == "few_pairs":
        return {"test_pairs": FEWEST_FOR_A_CLAIM}
    if summary["claim_codes"].get(claim) in (
        "unsettled",
        "cannot_take_test",
        "no_control",
        "no_reader",
        "earlier_release",
    ):
        return {}
    needs: Options = {}
    if study in ("open-ended", "in-use") and not (settings.get("scorer") or settings.get("judge")):
        # A CAA behaviour's folder brings its own prompts and rubric.
        brought = summary["data"]["task"] == "behavior" and study not in summary["not_run"]
        needs = {"judge": ["MODEL"]} if brought else {"scorer": ["SCORER"]}
    if study in (*summary["not_run"], *summary["studies"]) and not needs:
        return {}
    return {"studies": [study], **needs}


def _saved_vector(summary: Summary) -> str | None:
    """The one vector that the run offers."""
    if (search := search_in(summary)) and search.has_failed(summary):
        return None
    files = {steer["file"] for steer in summary["audited"].get("steers", {}).values()}
    return summary["audited"].get("tested_file") or (files.pop() if len(files) == 1 else None)


def _folder(summary: Summary) -> str:
    return str(Command.of(summary).options.get("out", "DIR"))


def _as_list(names: Any) -> list[str]:
    return names.split(",") if isinstance(names, str) else list(names)


def _shown(command: Command, changes: Mapping[str, Any]) -> str:
    """The whole line; or only what changes, for pooled runs and for a call with objects in memory."""
    changed = {option: value for option, value in changes.items() if value is not None}
    if command.but(**changes).in_memory:
        plain = {option: ",".join(value) if isinstance(value, list) else value for option, value in changed.items()}
        keywords = "".join(f", {option}={value!r}" for option, value in plain.items())
        return f"steeraudit.{command.name}(...{keywords})".replace("'", '"')
    if "model" not in command.options:
        return f"steeraudit {command.name} ... {Command(command.name, changed).flags()}".strip()
    return str(command.but(**changes))
