"""A command's options: reading them, and refusing any that would change nothing."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from steeraudit.core.config import with_config
from steeraudit.core.plan import Plan
from steeraudit.core.settings import DATA_OPTIONS, PLACE, Settings, flag, options_in
from steeraudit.data.traits import SCRIPTS, is_trait_file
from steeraudit.errors import InputError
from steeraudit.methods import SUPPLIED
from steeraudit.registry import CLAIMS, METHODS, STUDIES
from steeraudit.runs.attempts import mark_attempt
from steeraudit.workflows.planning import check_plan, make_plan, read_sources

READ_BY_EVERY_RUN = ("studies", "preset", "seed", "chat", "system", "thinking", "fitted_on", *options_in(PLACE))
AUDITED = {"vector": "a supplied vector", "adapter": "an adapter", "intervention": "an intervention"}


class Arguments(NamedTuple):
    data: Any
    model: Any
    out: Path | None
    settings: Settings


def attempted(options: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords on top of their config file's. Their folder's results are not current again until a run ends."""
    given = dict(options)  # even a config file that cannot be read is an attempt
    try:
        given = with_config(options)
    finally:
        if given.get("out") and not given.get("dry_run"):
            mark_attempt(given["out"])
    return given


def with_trait(given: Mapping[str, Any]) -> dict[str, Any]:
    """A trait file as DATA is --trait FILE, unless an option reads it as pairs. What is asked for is its own scorer."""
    options, method = dict(given), given.get("method")
    as_pairs = options.keys() & {*DATA_OPTIONS, *SUPPLIED, "interventions", "trait"}
    if not as_pairs and method in (None, *SCRIPTS) and is_trait_file(options.get("data")):
        options["trait"] = str(options.pop("data"))
    has_trait, is_scored = str(options.get("trait", "")).strip(), options.get("scorer") or options.get("judge")
    if not is_scored and (has_trait or (method == "imitate" and options.get("instruction"))):
        options["scorer"] = f"trait:{options['trait']}" if has_trait else "instruction"
    return options


def read_command(kind: type[Settings], options: Mapping[str, Any]) -> Arguments:
    given = with_trait(attempted(options))
    data, model, out, _ = (given.pop(name, None) for name in ("data", "model", "out", "config"))
    if model is None:
        raise InputError("Give --model, a Hugging Face name or a folder.")
    settings = kind.from_options(given)
    if unknown := [claim for claim in settings.require if claim not in CLAIMS]:
        raise InputError(f"Unknown claim {unknown[0]!r}. Choose from {', '.join(CLAIMS)}.")
    return Arguments(data, model, out and Path(out), settings)


def plan_for(data: Any, model: Any, settings: Settings, more_studies: Collection[str] = ()) -> Plan:
    """The plan, once nothing in it is left to refuse."""
    plan = make_plan(read_sources(data, model, settings), settings, more_studies)
    check_plan(plan)
    refuse(unread_options(plan))
    return plan


def unread_options(plan: Plan) -> dict[str, str]:
    """The options that the user gave and that nothing in the plan reads, each with the reason."""
    settings, parts = plan.settings, (plan.method, *plan.studies.values())
    read = {*READ_BY_EVERY_RUN, *settings.READS}.union(*(part.reads(plan) for part in parts))
    if not settings.shuffled_controls:  # asking for none is met by having none
        read.add("shuffled_controls")
    reasons = {option: reason for part in parts for option, reason in part.ignores(plan).items()}
    return {option: reasons.get(option) or _what_reads(option, plan) for option in settings.typed if option not in read}


def refuse(unread: Mapping[str, str]) -> None:
    if unread:
        causes = [f"{flag(option)} would change nothing, since {reason}." for option, reason in unread.items()]
        raise InputError(f"{' '.join(causes)} Leave {'it' if len(causes) == 1 else 'them'} out, or add what is needed.")


def _what_reads(option: str, plan: Plan) -> str:
    studies = [name for name, study in STUDIES.items() if option in study.options]
    methods = [name for name, method in {**METHODS, **SUPPLIED}.items() if option in method.options]
    if option == "fit_seeds":
        return "it is for a method of your own"
    if methods and plan.settings.source in SUPPLIED and option != "depth_by":
        return f"it does not apply to {AUDITED[plan.settings.source]}"
    if methods:
        return f"it is for {' or '.join(AUDITED.get(name, f'--method {name}') for name in methods)}"
    if not plan.is_lettered and all(STUDIES[name].lettered for name in studies):
        return "it is for an audit on DATA"
    return f"it is for --studies {' or '.join(studies)}"
