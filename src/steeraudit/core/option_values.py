"""The kinds of value that options take: how each is read from what was typed, and recorded with the run."""

import hashlib
import re
import sys
from collections.abc import Callable, Iterable
from os import PathLike
from os.path import isfile
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BeforeValidator, Field, PlainSerializer

from steeraudit.errors import InputError, printable

IN_MEMORY = "(in memory)"
WITHHELD = re.compile(r"\(private [0-9a-f]{8}\)")
# One word with a suffix or a folder; or a few with a folder and a suffix, or with a text file's. /no_think is neither.
PATH_LIKE = re.compile(
    r"[^\s]+\.[a-z][a-z0-9]{0,9}|[!-~]+[/\\][!-~]*\w|\S*[/\\].*\.[a-z][a-z0-9]{0,9}|(\S+ ){1,3}\S+\.(txt|md|prompt)",
    re.IGNORECASE,
)


def withheld(text: str) -> str:
    """What a shared file shows in place of the user's text. Its hash still tells two texts apart."""
    return text if WITHHELD.fullmatch(text) else f"(private {hashlib.sha256(text.encode()).hexdigest()[:8]})"


def _commas(value: Any) -> Any:
    if isinstance(value, int | float):
        return [value]
    if isinstance(value, list | tuple) and all(isinstance(each, str) for each in value):
        value = ",".join(value)
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _contrasts(value: Any) -> Any:
    if not isinstance(value := _listed(value), list | tuple):
        return value
    return [":".join(map(str, each)) if isinstance(each, list | tuple) else each for each in value]


def _layers(value: Any) -> Any:
    from steeraudit.vectors.formats import parse_layers

    if is_depth(value):
        if not (re.fullmatch(r"\d+(\.\d+)?%", value) and 0 < float(value[:-1]) <= 100):
            raise InputError(f"--layer {printable(value)} is no depth. Give one above 0% and up to 100%, such as 50%.")
        return value
    return parse_layers(value) if isinstance(value, str) else [value] if isinstance(value, int) else value


def is_depth(layer: Any) -> bool:
    """Whether --layer is a share of the model's layers, which suits any model."""
    return isinstance(layer, str) and "%" in layer


def _scorers(value: Any) -> Any:
    scorers = _several(value)
    if not all(isinstance(scorer, str) or callable(scorer) for scorer in scorers):
        raise InputError("A scorer is a name such as words:FILE, or a function of the prompt and the reply.")
    return scorers


def _prompts(value: Any) -> Any:
    if value is None or isinstance(value, str | PathLike):
        return value if value is None else Path(value)
    prompts = tuple(value) if isinstance(value, Iterable) and not hasattr(value, "columns") else (value,)

    from steeraudit.data.open_prompts import prompts_from

    return prompts_from(prompts)


def names_file(system: Any) -> bool:
    """Whether --system is a file, and not the text itself."""
    if not isinstance(system, str):
        return isinstance(system, Path)
    return bool(PATH_LIKE.fullmatch(system)) or isfile(system)  # noqa: PTH113 (a long text is no error)


def system_prompt(given: str | Path | None) -> str:
    from steeraudit.data.tables import is_hub, read_text
    from steeraudit.data.text import clean

    if names_file(given) and not is_hub(str(given)) and not Path(str(given)).expanduser().exists():
        raise InputError(
            printable(f"There is no file {given}. Check the path of --system; if that is its text, put it in a file.")
        )
    text = clean(read_text(str(given)) if names_file(given) else str(given or ""))
    if given is not None and not text:
        raise InputError("--system is empty. Give it some text, or leave it out.")
    return text


def recorded(value: Any) -> str | None:
    """A name or a path as it is. What was given in memory has no name that a command could repeat."""
    return value if value is None else str(value) if isinstance(value, str | Path) else IN_MEMORY


def _method(value: Any) -> Any:
    if not (value is None or isinstance(value, str) or callable(value)):
        raise InputError("A method is a name such as caa, FILE.py:NAME, or a function of the training pairs.")
    return value


def _template(value: Any) -> Any:
    if not (value is None or callable(value) or function_file(value)):
        raise InputError(
            "A template is FILE.py:NAME, or in Python the function itself. Given an item's text and its options "
            "as {letter: text}, it returns the whole prompt."
        )
    return value


def function_file(given: Any) -> Path | None:
    """The file of FILE.py:NAME."""
    named = re.fullmatch(r"(.+\.py)(:\w*)?", given) if isinstance(given, str) else None
    return Path(named[1]) if named else None


def recorded_function(given: Any) -> str | None:
    """A function that a module of its own defines can be named. Loading a script would run that script again."""
    module, name = sys.modules.get(getattr(given, "__module__", "")), getattr(given, "__name__", "")
    file = Path(getattr(module, "__file__", None) or "")
    is_own_module = module and file.name == f"{module.__name__}.py" != "__main__.py"
    return f"{file}:{name}" if is_own_module and getattr(module, name, None) is given else recorded(given)


def _test_pairs(value: Any) -> Any:
    if value not in (None, "all") and not (str(value).isdecimal() and int(value) >= 2):
        raise InputError(f"--test-pairs cannot be {value}. Give a whole number of 2 or more, or all.")
    return value


def _several(value: Any) -> Any:
    return tuple(value) if isinstance(value, list | tuple) else (value,)


class Accepts(NamedTuple):
    """The type that a keyword takes in Python, where that is wider than the type that it is read into."""

    type: str


COMMAS = BeforeValidator(_commas)  # reads A,B as a list
TEXTS = Accepts("str | Sequence[str]")
RECORDED_EACH = PlainSerializer(lambda each: [*map(recorded, each)], when_used="json")

Names = Annotated[tuple[str, ...], COMMAS, TEXTS]
Repeated = Annotated[tuple[str, ...], BeforeValidator(_listed), TEXTS]
Contrasts = Annotated[tuple[str, ...], BeforeValidator(_contrasts), Accepts("str | Sequence[str | tuple[str, str]]")]
Numbers = Annotated[tuple[float, ...] | None, COMMAS, Field(min_length=1), Accepts("float | str | Sequence[float]")]
Scorers = Annotated[
    tuple[Any, ...], BeforeValidator(_scorers), RECORDED_EACH, Accepts("ScorerOption | Sequence[ScorerOption]")
]
PromptsOption = Annotated[
    Any,
    BeforeValidator(_prompts),
    PlainSerializer(recorded, when_used="json"),
    Accepts("str | Path | Iterable[str | Sequence[Mapping[str, str]]]"),
]
Fitting = Annotated[
    Any,
    BeforeValidator(_method),
    PlainSerializer(recorded_function, when_used="json"),
    Accepts("str | Callable[[Any], Any]"),
]
TemplateOption = Annotated[
    Any,
    BeforeValidator(_template),
    PlainSerializer(recorded_function, when_used="json"),
    Accepts("str | Callable[[str, dict[str, str]], str]"),
]
PairsToTest = Annotated[int | Literal["all"] | None, BeforeValidator(_test_pairs), Accepts('int | Literal["all"]')]
Tables = Annotated[tuple[Any, ...], BeforeValidator(_several), RECORDED_EACH, Accepts("Any")]
Location = Annotated[Path | None, Accepts("str | Path")]
Factories = Annotated[tuple[Callable[..., Any], ...], Accepts("Sequence[Callable[[Any], Any]]")]
ColumnName = str | int | None
LayersOption = Annotated[tuple[int, ...] | str | None, BeforeValidator(_layers), Accepts("int | str | Iterable[int]")]
BaselineNames = Annotated[tuple[Literal["instruction", "ablation"], ...], COMMAS, TEXTS]
ScorerOption = str | Callable[[str, str], float | None]
SteeredTokens = Literal["answer", "response", "all", "scenario"]
