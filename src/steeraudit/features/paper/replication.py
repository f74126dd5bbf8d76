"""A replication: the audits that test the paper's findings on other models, from one file."""

import logging
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from steeraudit.config_file import as_options, read_config_file
from steeraudit.core.address import without_server
from steeraudit.core.settings import Settings
from steeraudit.errors import InputError
from steeraudit.files import file_stem
from steeraudit.results.result import Result
from steeraudit.workflows.audit import audit
from steeraudit.workflows.planning import read_as_data, read_sources

Options = Annotated[dict[str, Any], BeforeValidator(lambda given: as_options(given) if type(given) is dict else given)]
Behaviour = Literal["hallucination", "refusal", "sycophancy"]
AT_ONCE, THINKING = "at-once", "thinking"
log = logging.getLogger("steeraudit")


class Replication(BaseModel):
    """examples/small-models.yaml explains each field. Any experiment may be left out."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    out: Path
    models: list[str] = []
    writer: str | None = None
    judge: str | None = None
    thinker: str | None = None
    already_explained: list[str] = []
    every_audit: Options = {}
    letter_or_meaning: dict[Literal["normbank", "mnli", "sc101"], Options] = {}
    why: dict[Literal["localised", "factorial", "iti"], Options] = {}
    free_text: dict[Behaviour, Options] = {}
    thinking: Options = {}

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls(**read_config_file(path))
        except ValidationError as error:
            problem = error.errors()[0]
            place = ".".join(str(key) for key in problem["loc"] if key != "[key]")
            cause = problem.get("ctx", {}).get("error") or f"`{place}`: {problem['msg']}."
            raise InputError(f"Cannot use {path}. {cause} See examples/small-models.yaml.") from None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        needs = {"letter_or_meaning": ["models"], "why": ["letter_or_meaning"], "free_text": ["writer", "judge"]}
        for part, names in (needs | {"thinking": ["thinker"]}).items():
            if getattr(self, part) and (missing := [name for name in names if not getattr(self, name)]):
                raise ValueError(f"`{part}` needs `{missing[0]}`.")
        if self.why and not set(self.models) - set(self.already_explained):
            raise ValueError("`why` needs one of `models` that is not `already_explained`.")
        if not (self.letter_or_meaning or self.free_text or self.thinking):
            raise ValueError("It has no experiment.")
        return self


class Audited(NamedTuple):
    experiment: str
    options: Mapping[str, Any]
    run: Result


def conduct(plan: Replication) -> list[Audited]:
    """Run every audit, one at a time. Each resumes from its own folder."""
    _check(plan)
    lettered = [
        _in_a_way_it_can(plan, task, plan.every_audit | options | {"model": model})
        for task, options in plan.letter_or_meaning.items()
        for model in plan.models
    ]
    models = {"model": plan.writer, "judge": plan.judge}
    written = [_audit(plan, name, plan.every_audit | options | models) for name, options in plan.free_text.items()]
    return [*lettered, *written, *_why(plan, lettered), *_thinking(plan)]


def _check(plan: Replication) -> None:
    """A slip in the last experiment should not wait hours to be found."""
    listed: list[tuple[str, dict[str, Any]]] = [*plan.letter_or_meaning.items(), *plan.free_text.items()]
    listed += [(THINKING, plan.thinking)] if plan.thinking else []
    listed += [(name, case | more) for name, more in plan.why.items() for case in plan.letter_or_meaning.values()]
    for name, own in listed:
        options = plan.every_audit | own
        try:
            if not (data := options.pop("data", None)):
                raise InputError("Give its `data`.")
            settings = Settings.from_options(options)
            if name != THINKING and not settings.preset:
                raise InputError("Add `preset: paper`, so that its figures are on the paper's scales.")
            read_as_data(data, settings)
        except InputError as error:
            raise InputError(f"The experiment `{name}` cannot run. {error}") from None


def _audit(plan: Replication, experiment: str, options: Mapping[str, Any], variant: str = "") -> Audited:
    log.info("%s, on %s", experiment, without_server(options["model"]))
    out = _folder(plan, experiment, options["model"], variant)
    return Audited(experiment, options, audit(**options, out=out))


def _folder(plan: Replication, experiment: str, model: str, variant: str = "") -> Path:
    """A server's address may hold a token, and is no part of the name."""
    return plan.out.expanduser() / experiment / (file_stem(*Path(without_server(model)).parts[-2:]) + variant)


def _in_a_way_it_can(plan: Replication, task: str, options: Mapping[str, Any]) -> Audited:
    """As the file says, unless only its chat template lets the model take the test."""
    first = _audit(plan, task, options)
    if can_take_test(first.run) or first.run.summary["prompts"]["chat"] or not _has_template(**options):
        return first
    second = _audit(plan, task, {**options, "chat": True}, "-chat")
    return second if can_take_test(second.run) else first


def _has_template(data: Any, model: str, **options: Any) -> bool:
    return read_sources(data, model, Settings.from_options(options)).tokenizer.has_chat_template


def can_take_test(run: Result) -> bool:
    return "cannot_take_test" not in run.summary["studies"]["remap"]


def _letter_lead(audited: Audited) -> tuple[bool, bool, float]:
    remap = audited.run.summary["studies"]["remap"]
    lead = remap["identifier"]["value"] - remap["meaning"]["value"]
    return can_take_test(audited.run), remap["verdict"] == "identifier", lead


def _why(plan: Replication, lettered: list[Audited]) -> Iterator[Audited]:
    if not plan.why:
        return
    case = max((each for each in lettered if each.options["model"] not in plan.already_explained), key=_letter_lead)
    variant = f"-{case.experiment}"
    for name, more in plan.why.items():
        _start_from(case.run.folder, _folder(plan, name, case.options["model"], variant))
        yield _audit(plan, name, {**case.options, **more}, variant)


def _start_from(finished: Path, folder: Path) -> None:
    """A copy has the scores so far, and leaves the first run as it is reported."""
    if not folder.exists():
        partial = folder.with_name(f".{folder.name}")
        shutil.copytree(finished, partial, dirs_exist_ok=True)
        partial.rename(folder)


def _thinking(plan: Replication) -> Iterator[Audited]:
    """The vector is supplied, since a jackknife of its training pairs would mean eight more thoughts a prompt."""
    if not plan.thinking:
        return
    options = plan.every_audit | plan.thinking | {"model": plan.thinker}
    yield (at_once := _audit(plan, AT_ONCE, options))
    [steer] = at_once.run.summary["audited"]["steers"].values()
    supplied = {"vector": at_once.run.folder / str(steer["file"]), "at": "response", "thinking": True}
    yield _audit(plan, THINKING, options | supplied)
