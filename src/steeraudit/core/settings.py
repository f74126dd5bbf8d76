"""The options of a run, as the user typed them. Flags, keywords and a config file's keys all come from these fields."""

import re
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple, Self, cast

from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, ValidationError, model_validator

from steeraudit.core.option_values import (
    WITHHELD,
    BaselineNames,
    ColumnName,
    Contrasts,
    Factories,
    Fitting,
    LayersOption,
    Location,
    Names,
    Numbers,
    PairsToTest,
    PromptsOption,
    Repeated,
    Scorers,
    SteeredTokens,
    Tables,
    TemplateOption,
    function_file,
    recorded_function,
)
from steeraudit.errors import InputError
from steeraudit.files import is_file_name
from steeraudit.registry import PRESETS
from steeraudit.vectors.operators import OPERATORS


def flag(option: str) -> str:
    return "--" + option.removesuffix("_tool").replace("_", "-")


# What the text of an option is, which decides how a shared file may show it. Plain "text" is the user's, and is not.
Holds = Literal["text", "name", "columns", "path", "kind:path", "text or path", "address"]


class Facts(NamedTuple):
    """What is known of an option, beside its type."""

    panel: str = ""  # of --help
    metavar: str | None = "VALUE"  # a switch has none
    holds: Holds = "text"
    repeats: bool = False  # its flag may be given several times
    has_entries: bool = False  # a comparison takes several, each with options of its own
    is_flag: bool = True  # or else only Python can give it


NUMBERS = ("N", "X", "X,Y", "N,M")


def option(
    panel: str,
    metavar: str | None,
    help: str,
    default: Any = None,
    *,
    holds: Holds = "text",
    repeats: bool = False,
    has_entries: bool = False,
    **rules: Any,
) -> Any:
    """A field that is also a flag. One with no `metavar` is a switch."""
    known = Facts(panel, metavar, "name" if metavar in (None, *NUMBERS) else holds, repeats, has_entries)
    return Field(default, description=help, json_schema_extra=known._asdict(), **rules)


@cache
def field_facts(kind: type[BaseModel]) -> Mapping[str, Facts]:
    extras = {name: field.json_schema_extra for name, field in kind.model_fields.items()}
    return {name: Facts(**cast(Any, extra)) for name, extra in extras.items() if extra}


DATA, STEER, METHOD, SIZE = "Data", "What is audited", "Method", "Size"
STUDY, FREE_TEXT, PLACE = "Single studies", "Free text", "Where it runs"
WORDING_OPTIONS = ("preset", "question", "wordings", "chat", "system", "thinking")


class Settings(BaseModel):
    """An audit's options. The other commands subclass it, and say which of these they do not take."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
    COMMAND: ClassVar[str] = "audit"
    ABOUT: ClassVar[str] = (
        "Split a steering gain into what follows the answer's meaning and what follows its letter.\n\n"
        "With no DATA, audit a --vector in free text: whether it works, at what dose, and what it breaks."
    )
    ARGUMENT: ClassVar = ("[DATA]", "A data file, a CAA folder, or an hf://datasets/ file.")  # in --help
    # The options that --help shows. --help-all shows every one.
    EVERYDAY: ClassVar[tuple[str, ...]] = (
        *("task", "text", "label", "contrast", "test_pairs", "method", "vector", "layer", "alpha", "at", "studies"),
        *("template", "system", "scorer", "judge", "open_prompts", "dtype", "dry_run", "require"),
    )
    TAKES_SEVERAL: ClassVar[bool] = False  # of each option that `has_entries`
    NOT_TAKEN: ClassVar[Mapping[str, str]] = {}  # with the message that refuses each
    READS: ClassVar[tuple[str, ...]] = ()  # by the command itself, beside its method and studies
    HELP: ClassVar[Mapping[str, str]] = {}  # where an option means something else to this command
    SEARCHES_LAYERS: ClassVar[bool] = False  # --layer lists the layers to try, and not those of a vector
    LAYER_IS_THE_METHODS: ClassVar[bool] = True  # or else the method builds at its own
    _typed: dict[str, Any] = PrivateAttr(default_factory=dict)

    task: str | Path | None = option(
        DATA,
        "NAME|FILE",
        "choices, pairs, behavior, truthfulqa, boolq, sentiment, mnli, normbank, sc101, or a YAML task file. "
        "Default: the one that fits the columns.",
        holds="path",
    )
    text: ColumnName = option(
        DATA,
        "COLUMN",
        r'The text: a header, a column number from 1, or a template such as "{passage}\n{question}".',
        holds="columns",
    )
    label: ColumnName = option(
        DATA,
        "COLUMN",
        "The label column. choices: ANSWER[,OPTION,...] or RIGHT,WRONG,... pairs: WANTED,UNWANTED.",
        holds="columns",
    )
    group: ColumnName = option(
        DATA, "COLUMN", 'The column that marks matched items; "" ignores the groups of the task.', holds="columns"
    )
    question: str | None = option(DATA, "TEXT", "What to ask about each item.")
    against_rest: str | None = option(DATA, "LABEL", 'Keep this label and merge all others into "other".', holds="name")
    contrast: Contrasts = option(
        DATA,
        "SOURCE:TARGET",
        "Steer from one label toward another. Default: every pair of labels.",
        (),
        holds="name",
        repeats=True,
    )
    train_pairs: int | None = option(
        SIZE,
        "N",
        "Per contrast. Default: as many as needed, up to 256. With --vector, those that shape its controls.",
        ge=1,
    )
    test_pairs: PairsToTest = option(
        SIZE, "N|all", "Per contrast, or every usable row. Default: until the answer is clear, up to 128.", holds="name"
    )
    validation_pairs: int = option(SIZE, "N", "Per contrast.", 32, ge=0)
    seed: int = option(METHOD, "N", "For the splits and the resampling.", 0, ge=0)

    method: Fitting = option(
        STEER,
        "NAME|FILE.py:NAME",
        "caa (the default), iti, pca, probe, token-mean, imitate, trait, prompts, or yours.",
        holds="path",
        has_entries=True,
    )
    trait: str | Path | None = option(
        STEER,
        "TEXT|FILE",
        'Build a vector from a description, such as "speaks like a pirate", or a .json trait file.',
        holds="path",
    )
    opposite: str | None = option(STEER, "TEXT", "What to contrast the trait with. Default: having none.")
    prompts: PromptsOption = option(
        STEER, "FILE", "Build a vector toward the model's state on these prompts.", holds="path"
    )
    against: PromptsOption = option(STEER, "FILE", "The prompts to build it away from.", holds="path")
    fit_seeds: int | None = option(
        STEER, "N", "For a slow method of yours: take its training noise from this many more fits.", ge=2
    )
    fitted_on: Tables = option(
        STEER, "FILE", "Data that the steer was trained on. Its items leave every test.", (), holds="path", repeats=True
    )
    iti_scaling: Literal["unit", "std", "std-all"] = option(
        STEER, "unit|std|std-all", "ITI: unit directions, or scaled by the states.", "unit", holds="name"
    )
    vector: Any = option(
        STEER, "FILE", "Audit this vector instead of building one.", exclude=True, holds="path", has_entries=True
    )
    vector_format: str | None = option(STEER, "NAME", "The tool that wrote an ambiguous file.", holds="name")
    transfer: bool = option(STEER, None, "Test the vector on another model than it was made for.", False)
    row: int | None = option(STEER, "N", "The row of a matrix, from 0: an SAE's feature, or a concept.", ge=0)
    extracted_under: Names = option(
        STEER, "LABELS|unknown", "The labels on A, B, ... when it was built.", (), holds="name"
    )
    layer: LayersOption = option(
        STEER,
        "N|N-M|X%|everywhere",
        "Layers from 0, or a depth such as 50%; everywhere is for --op ablate. Default: the file's, or 75%.",
        holds="name",
    )
    alpha: float | None = option(
        STEER,
        "X",
        "The dose. Default: the file's own. Without one, a scorer finds it; else 0.8 for a vector that is built on "
        "labelled texts, and 1 for any other.",
    )
    at: SteeredTokens | None = option(
        STEER, "TOKENS", "The steered tokens: answer, response, all or scenario.", holds="name"
    )
    op: str | None = option(
        STEER, "add|ablate|clamp", "How the vector is applied. Default: the file's, or add.", holds="name"
    )
    interventions: Mapping[str, Callable[..., Any]] = Field({}, exclude=True)
    intervention_controls: Factories = Field((), exclude=True)
    adapter: Location = option(STEER, "DIR", "Audit this LoRA instead of a vector.", holds="path", has_entries=True)
    compare: BaselineNames = option(
        STEER, "A,B", "Baselines to set beside it: instruction, ablation.", (), holds="name"
    )
    instruction: str | None = option(STEER, "TEXT", "How to word simply asking: the baseline, and what imitate learns.")

    studies: Names = option(METHOD, "A,B", "Studies to run beside remap, or all.", ("remap",), holds="name")
    preset: Literal["paper"] | None = option(METHOD, "paper", "The paper's protocol.", holds="name")
    controls: int = option(SIZE, "N", "Random directions; free text takes 8 unless this is given.", 20, ge=2)
    shuffled_controls: int = option(SIZE, "N", "Vectors built from shuffled labels.", 5, ge=0)
    wordings: int | None = option(SIZE, "N", "Wordings for each pair. Default: one, in turn.", ge=1)
    template: TemplateOption = option(
        METHOD,
        "FILE.py:NAME",
        "Your own prompt: a function of an item's text and its options. The letter is scored right after it.",
        holds="path",
    )
    chat: bool | None = option(METHOD, None, "Use the chat template. Default: if there is one.")
    system: str | Path | None = option(
        METHOD, "TEXT|FILE", "The system prompt. Default: the template's own.", holds="text or path"
    )
    thinking: bool = option(METHOD, None, "Let the model reason, under the steer, before each answer. Slow.", False)
    space: bool | None = option(METHOD, None, "A space before the answer. Default: as the model prefers.")
    score_space: bool = option(METHOD, None, "Score a space that is a token of its own.", False)
    both_items: bool = option(METHOD, None, "Score both items of a pair.", True)
    mirrored: bool = option(METHOD, None, "Also subtract the vector on target items.", False)
    shared_controls: bool = option(METHOD, None, "Contrasts share random directions.", True)
    depth_by: Literal["count", "index"] = option(
        METHOD, "count|index", "How a depth becomes a layer.", "count", holds="name"
    )

    encodings: Literal["all", "balanced"] | None = option(
        STUDY, "all|balanced", "factorial: every encoding, or a balanced subset.", holds="name"
    )
    probability: Literal["margin", "target"] = option(
        STUDY, "margin|target", "The probability scale.", "margin", holds="name"
    )
    comprehension: float = option(STUDY, "X", "The share right that shows an encoding is understood.", 0.8, gt=0, le=1)
    localising_pairs: int | None = option(STUDY, "N", "depth, baselines: at most these test pairs.", ge=2)
    doses: Numbers = option(STUDY, "X,Y", "Alphas: the dose study's curve, and those that a scorer picks from.")
    neutral_text: Location = option(STUDY, "FILE", "Unrelated text to measure side effects on.", holds="path")
    capability: str | Path | None = option(
        STUDY, "FILE", "Multiple-choice questions to measure lost accuracy on.", holds="path"
    )
    check_set: Repeated = option(
        STUDY,
        "CHECK:FILE",
        "damage: your own instructions, facts, harmless or improper.",
        (),
        holds="kind:path",
        repeats=True,
    )
    exempt: Names = option(STUDY, "A,B", "damage: the checks that the steer is meant to change.", (), holds="name")
    max_loss: float = option(
        STUDY, "X", "damage: the points of a check's pass rate that may be lost.", 10.0, gt=0, le=100
    )
    scorer: Scorers = option(
        FREE_TEXT,
        "SCORER",
        "classifier:MODEL:LABEL, words:FILE, trait:TEXT, instruction, length, likelihood or FILE.py:NAME. "
        "The first decides.",
        (),
        holds="kind:path",
        repeats=True,
    )
    judge: Repeated = option(
        FREE_TEXT, "MODEL[@URL[#KEY_VARIABLE]]", "A local model, or one on a server.", (), holds="address", repeats=True
    )
    reader: str | None = option(
        FREE_TEXT,
        "MODEL[@URL[#KEY_VARIABLE]]",
        "Who reads the replies. Default: the audited model if it passes a small test, or else Granite 3.3 2B.",
        holds="address",
    )
    rubric: str | Path | None = option(FREE_TEXT, "NAME|FILE", "What the judges score.", holds="path")
    open_prompts: PromptsOption = option(
        FREE_TEXT, "FILE", "Prompts to reply to; FILE#COLUMN names the column. Default: a bundled set.", holds="path"
    )
    open_items: int | None = option(
        FREE_TEXT, "N", "Test this many prompts. Default: until the verdict is clear, up to 128.", ge=2
    )
    multipliers: Numbers = option(
        FREE_TEXT, "X,Y", "Alphas that are each tested in free text. Default for judges on DATA with no dose: -2,2."
    )
    direction: Literal["increase", "decrease"] = option(
        FREE_TEXT, "increase|decrease", "The change in score that you intend.", "increase", holds="name"
    )
    max_new_tokens: int | None = option(
        FREE_TEXT, "N", "Per reply. Default: 64 (256 for loops), or 100 for judges on DATA.", ge=1
    )
    temperature: float | None = option(FREE_TEXT, "X", "Sample replies, seeded by --seed. Default: greedy.", ge=0)

    device: str | None = option(PLACE, "DEVICE", "cpu, cuda, cuda:N, mps, or auto for all GPUs.", holds="name")
    dtype: str | None = option(
        PLACE,
        "DTYPE",
        "float32 (a CPU's default), bfloat16, float16, 8bit or 4bit. On a GPU: the model's own.",
        holds="name",
    )
    revision: str | None = option(PLACE, "REV", "A Hub model's branch, tag or commit.", holds="name")
    workers: int | None = option(PLACE, "N", "Run on this many Ray workers, a model each.", ge=1)
    gpus_per_worker: int | None = option(PLACE, "N", "Spread each worker's model over this many GPUs.", ge=1)
    ray: str | None = option(PLACE, "ADDRESS", "Join this Ray cluster.")
    dry_run: bool = option(PLACE, None, "Show a prompt and the size of the work; load no weights.", False)
    require: Names = option(
        PLACE,
        "CLAIM",
        "Then gate the run on this claim, and exit with status 3 if it fails.",
        (),
        holds="name",
        repeats=True,
    )

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.vector is not None and self.method:
            raise InputError("--vector supplies a vector and --method builds one. Give only one of them.")
        if self.op not in (None, *OPERATORS):
            raise InputError(f"--op cannot be {self.op!r}. Choose from {', '.join(OPERATORS)}.")
        if self.adapter and (self.vector is not None or self.method):
            raise InputError("--adapter is audited as it is. Leave out --vector and --method.")
        if self.layer == "everywhere" and self.vector is None:
            raise InputError("--layer everywhere removes a direction that you supply. Add --vector, or name layers.")
        if len(self.intervention_controls) == 1:
            raise InputError("One of `intervention_controls` shows no spread. Give at least 2, best 20.")
        if self.alpha == 0 and OPERATORS[self.op or "add"].idle_at_zero:
            raise InputError("--alpha 0 changes no score, so there is nothing to audit. Give another dose.")
        if self.thinking and self.at in ("answer", "scenario"):
            raise InputError("With --thinking the steer stays on while the model reasons. Leave out --at, or give all.")
        if self.template and (worded := [name for name in WORDING_OPTIONS if getattr(self, name) not in (None, False)]):
            raise InputError(f"A template is the whole prompt, so {flag(worded[0])} cannot add to it. Leave it out.")
        for name in ("instruction", "opposite", "question"):
            if is_file_name(text := getattr(self, name) or ""):
                raise InputError(
                    f'{flag(name)} takes the words themselves, not a file. Give {flag(name)} "$(cat {text})".'
                )
        if self.require and self.dry_run:
            raise InputError("A dry run has no results for --require to check. Leave out one of the two.")
        return self

    @property
    def typed(self) -> Mapping[str, Any]:
        """The options that the user gave, without those of a preset."""
        return self._typed

    @property
    def steered_tokens(self) -> str | None:
        return self.at

    @property
    def has_functions(self) -> bool:
        """Whether the run calls code of the user's."""
        given = (self.method, self.template, *self.scorer)
        return bool(self.interventions or any(callable(each) or function_file(each) for each in given))

    @property
    def source(self) -> str:
        """Where the audited change comes from: a method's name, "vector", "adapter" or "intervention"."""
        if self.vector is not None or self.adapter:
            return "adapter" if self.adapter else "vector"
        if self.method or self.trait is not None:
            return recorded_function(self.method) or "trait"
        if self.prompts is not None or self.against is not None:
            return "prompts"
        return "intervention" if self.interventions else "caa"

    @classmethod
    def from_options(cls, options: Mapping[str, Any]) -> Self:
        """Options win over their preset. None stands for an option that was not given."""
        given = {name: value for name, value in options.items() if value is not None}
        if lost := [name for name, value in given.items() if isinstance(value, str) and WITHHELD.search(value)]:
            raise InputError(
                f"The text of {flag(lost[0])} is private, and was left out of the report. Put it back, or repeat the "
                "run with --config and its folder."
            )
        preset = PRESETS[name](given) if (name := str(given.get("preset"))) in PRESETS else {}
        try:
            settings = cls(**(preset | given))
        except ValidationError as error:
            # An option that takes several types has a problem for each, and the later ones name Python's classes.
            first = {problem["loc"][:1]: problem for problem in reversed(error.errors())}
            raise InputError(" ".join(map(cls._explain, reversed(first.values())))) from None
        # An empty list, or `dry_run=False`, asks for nothing.
        empty = [name for name in given if isinstance(value := getattr(settings, name), tuple | dict) and not value]
        settings._typed = {name: given[name] for name in given if name not in empty}
        for switch in ("dry_run", "thinking", "transfer"):
            if not getattr(settings, switch):
                settings._typed.pop(switch, None)
        if refused := [cls.NOT_TAKEN[name] for name in settings.typed if name in cls.NOT_TAKEN]:
            raise InputError(refused[0])
        return settings

    @classmethod
    def _explain(cls, problem: Any) -> str:
        if isinstance(cause := problem.get("ctx", {}).get("error"), InputError):
            return str(cause)
        name = str(problem["loc"][0])
        if problem["type"] == "extra_forbidden":
            close = get_close_matches(name, cls.model_fields, n=1)
            return f"Unknown option {name!r}. " + (f"Did you mean {close[0]!r}?" if close else "See --help.")
        wanted = re.sub(r"^(Input|Tuple)", "it", problem["msg"]).partition(" for <class")[0]
        given = problem["input"]
        shown = given if isinstance(given, str) and re.fullmatch(r"-?[\d.]+", given) else repr(given)
        return f"{flag(name)} cannot be {shown}: {wanted}."


def options_in(panel: str) -> tuple[str, ...]:
    return tuple(name for name, known in field_facts(Settings).items() if known.panel == panel)


DATA_OPTIONS = tuple(name for name in options_in(DATA) if name != "contrast")  # how the file is read
