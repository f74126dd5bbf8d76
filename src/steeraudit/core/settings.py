"""The options of a run. Keywords, flags and a config file's keys are these same names."""

import re
from collections.abc import Callable, Iterable, Mapping
from difflib import get_close_matches
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer, ValidationError, model_validator

from steeraudit.errors import InputError
from steeraudit.vectors.operators import OPERATORS

PRESETS: dict[str, dict[str, Any]] = {
    "paper": {
        "train_pairs": 2048,
        "test_pairs": 512,
        "controls": 5,
        "shuffled_controls": 0,
        "wordings": 3,
        "chat": False,
        "space": True,
        "score_space": True,
        "mirrored": True,
        "shared_controls": False,
        "depth_by": "index",
        "iti_scaling": "std-all",
        "encodings": "all",
        "probability": "target",
        "comprehension": 1.0,
        "localising_pairs": 128,
    }
}
DATA_OPTIONS = ("task", "text", "label", "group", "question", "against_rest")
PAPER_CAPS = {"sc101": {"test_pairs": 256}, "iti": {"train_pairs": 1024, "validation_pairs": 256}}


def _commas(value: Any) -> Any:
    if isinstance(value, int | float):
        return [value]
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _contrasts(value: Any) -> Any:
    return [each if isinstance(each, str) else ":".join(each) for each in _listed(value)]


def _layers(value: Any) -> Any:
    from steeraudit.vectors.formats import parse_layers

    return parse_layers(value) if isinstance(value, str) else [value] if isinstance(value, int) else value


def _scorers(value: Any) -> Any:
    scorers = tuple(value) if isinstance(value, list | tuple) else (value,)
    if not all(isinstance(scorer, str) or callable(scorer) for scorer in scorers):
        raise InputError("A scorer is a name such as words:FILE, or a function of the prompt and the reply.")
    return scorers


def _prompts(value: Any) -> Any:
    if value is None or isinstance(value, str | PathLike):
        return value if value is None else Path(value)
    prompts = tuple(value) if isinstance(value, Iterable) and not hasattr(value, "columns") else (value,)
    if not all(isinstance(prompt, str) for prompt in prompts):
        raise InputError("open_prompts is a file, or a list of strings.")
    return prompts


def recorded(value: Any) -> str | None:
    """A name or a path as it is. What was given in memory has no name that a command could repeat."""
    return value if value is None else str(value) if isinstance(value, str | Path) else "(in memory)"


Names = Annotated[tuple[str, ...], BeforeValidator(_commas)]
Repeated = Annotated[tuple[str, ...], BeforeValidator(_listed)]
Numbers = Annotated[tuple[float, ...], BeforeValidator(_commas), Field(min_length=1)]
Scorers = Annotated[
    tuple[Any, ...], BeforeValidator(_scorers), PlainSerializer(lambda each: [*map(recorded, each)], when_used="json")
]
Prompts = Annotated[Any, BeforeValidator(_prompts), PlainSerializer(recorded, when_used="json")]
Column = str | int | None


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    # Data
    task: str | Path | None = None
    text: Column = None
    label: Column = None
    group: Column = None
    question: str | None = None
    against_rest: str | None = None
    contrast: Annotated[tuple[str, ...], BeforeValidator(_contrasts)] = ()
    train_pairs: int | None = Field(None, ge=1)  # without these two, a run stops when it has enough
    test_pairs: int | None = Field(None, ge=2)
    validation_pairs: int = Field(32, ge=0)
    seed: int = Field(0, ge=0)

    # What is audited
    method: str | None = None
    iti_scaling: Literal["unit", "std", "std-all"] = "unit"
    vector: Any = Field(None, exclude=True)
    vector_format: str | None = None
    extracted_under: Names = ()
    layer: Annotated[tuple[int, ...] | None, BeforeValidator(_layers)] = None
    alpha: float | None = None
    at: Literal["answer", "response", "all", "scenario"] | None = None
    op: str | None = None
    interventions: Mapping[str, Callable[..., Any]] = Field({}, exclude=True)
    intervention_controls: tuple[Callable[..., Any], ...] = Field((), exclude=True)
    adapter: Path | None = None
    compare: Annotated[tuple[Literal["instruction", "ablation"], ...], BeforeValidator(_commas)] = ()
    instruction: str | None = None

    # How it is audited
    studies: Names = ("remap",)
    preset: Literal["paper"] | None = None
    controls: int = Field(20, ge=2)
    shuffled_controls: int = Field(5, ge=0)
    wordings: int | None = Field(None, ge=1)
    chat: bool | None = None
    space: bool | None = None
    score_space: bool = False
    both_items: bool = True
    mirrored: bool = False
    shared_controls: bool = True
    depth_by: Literal["count", "index"] = "count"

    # Single studies
    encodings: Literal["all", "balanced"] | None = None
    probability: Literal["margin", "target"] = "margin"
    comprehension: float = Field(0.8, gt=0, le=1)
    localising_pairs: int | None = Field(None, ge=2)
    doses: Numbers | None = None
    neutral_text: Path | None = None
    capability: str | Path | None = None
    scorer: Scorers = ()
    judge: Repeated = ()
    rubric: str | Path | None = None
    open_prompts: Prompts = None  # a path, or the prompts themselves
    open_items: int | None = Field(None, ge=2)
    multipliers: Numbers | None = None
    direction: Literal["increase", "decrease"] = "increase"
    max_new_tokens: int | None = Field(None, ge=1)

    # Where it runs
    device: str | None = None
    dtype: str | None = None
    revision: str | None = None
    workers: int | None = Field(None, ge=1)
    gpus_per_worker: int | None = Field(None, ge=1)
    ray: str | None = None
    dry_run: bool = False

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.vector is not None and self.method:
            raise InputError("--vector supplies a vector and --method builds one. Give only one of them.")
        if self.op not in (None, *OPERATORS):
            raise InputError(f"--op cannot be {self.op!r}. Choose from {', '.join(OPERATORS)}.")
        if self.adapter and (self.vector is not None or self.method or self.layer or self.at):
            raise InputError("--adapter is audited as it is. Leave out --vector, --method, --layer and --at.")
        if self.intervention_controls and (self.source != "intervention" or len(self.intervention_controls) < 2):
            raise InputError("`intervention_controls` go with `interventions` and no vector. Give at least 2, best 20.")
        if self.op and self.source in ("intervention", "adapter"):
            raise InputError("--op says how a vector is applied. Add --vector or --method, or leave it out.")
        if self.alpha == 0 and OPERATORS[self.op or "add"].idle_at_zero:
            raise InputError("--alpha 0 changes no score, so there is nothing to audit. Give another dose.")
        if self.extracted_under and self.builds_vector:
            raise InputError("--extracted-under describes a supplied vector. Add --vector, or leave it out.")
        return self

    @property
    def builds_vector(self) -> bool:
        return self.vector is None and not self.adapter and (self.method is not None or not self.interventions)

    @property
    def study_names(self) -> tuple[str, ...]:
        """With those that another option is of no use without."""
        implied = {"open-ended": self.scorer, "capability": self.capability}
        return (*self.studies, *(name for name, option in implied.items() if option))

    @property
    def source(self) -> str:
        """Where the audited change comes from: a method's name, "vector" or "intervention"."""
        if self.builds_vector:
            return self.method or "caa"
        return "adapter" if self.adapter else "intervention" if self.vector is None else "vector"

    @classmethod
    def from_options(cls, options: Mapping[str, Any]) -> Self:
        """Options win over their preset. None stands for an option that was not given."""
        given = {name: value for name, value in options.items() if value is not None}
        preset = dict(PRESETS.get(str(given.get("preset")), {}))
        if preset:
            preset |= PAPER_CAPS.get(str(given.get("task")), {}) | PAPER_CAPS.get(str(given.get("method")), {})
        try:
            return cls(**(preset | given))
        except ValidationError as error:
            # An option that takes several types has a problem for each, and the later ones name Python's classes.
            first = {problem["loc"][:1]: problem for problem in reversed(error.errors())}
            raise InputError(" ".join(map(cls._explain, reversed(first.values())))) from None

    @classmethod
    def _explain(cls, problem: Any) -> str:
        if isinstance(cause := problem.get("ctx", {}).get("error"), InputError):
            return str(cause)
        name = str(problem["loc"][0])
        if problem["type"] == "extra_forbidden":
            close = get_close_matches(name, cls.model_fields, n=1)
            return f"Unknown option {name!r}. " + (f"Did you mean {close[0]!r}?" if close else "See --help.")
        wanted = re.sub(r"^(Input|Tuple)", "it", problem["msg"]).partition(" for <class")[0]
        return f"--{name.replace('_', '-')} cannot be {problem['input']!r}: {wanted}."


def with_config(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that were given, on top of those in their `config` file."""
    given = {name: value for name, value in options.items() if value is not None}
    if (path := given.pop("config", None)) is None:
        return given
    try:
        stored = yaml.safe_load(Path(path).read_bytes())
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"Cannot read the config file {path}: {error}. Give a YAML file of options.") from error
    if not isinstance(stored, dict):
        raise InputError(f"The config file {path} is not a list of `option: value` lines. Write it as one.")
    return {str(name).replace("-", "_"): value for name, value in stored.items()} | given
