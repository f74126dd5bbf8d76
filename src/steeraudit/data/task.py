"""A task: which columns to read, what the labels are, and how to ask. Built-in tasks are task files too."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from steeraudit.config_file import refuse_repeated_keys
from steeraudit.data import limits
from steeraudit.data.phrasing import PLACEHOLDER, Phrasing, Wording
from steeraudit.data.tables import parts_of, read_text
from steeraudit.data.text import listing, quote, value_key
from steeraudit.errors import InputError, printable

BUILTIN = Path(__file__).parent / "builtin"
DEMO_DATA = BUILTIN / "demo.csv"
OPTION_FIELD = "option "  # and its number from 1, where each option has a column
OUTER_COMMA = re.compile(r",(?![^{}]*\})")  # not within braces
ANSWER_FIELDS = {
    "labels": "label",
    "behavior": "matching",
    "truthfulqa": "best",
    "choices": "answer",
    "pairs": "wanted",
}
# The keys that only some layouts read.
ONLY_FOR = {
    **dict.fromkeys(("labels", "unlabelled", "pair", "split"), ("labels",)),
    **dict.fromkeys(("label_cue", "comprehension", "comprehension_key"), ("labels",)),
    "answer_is": ("choices", "behavior"),
}

GENERAL_WORDINGS = (
    Wording(question="Which label fits the text?", instruction="Reply with its letter or number only."),
    Wording(question="Which option describes this best?", instruction="Give just the letter or number."),
    Wording(question="How should this be classified?", instruction="Answer with one letter or number."),
)

OneOrMore = Annotated[tuple[str, ...], BeforeValidator(lambda names: [names] if isinstance(names, str) else names)]


class Label(BaseModel):
    """One answer. A task file may give just its name."""

    model_config = ConfigDict(frozen=True, extra="forbid", str_strip_whitespace=True)

    name: str = Field(min_length=1)
    description: str = ""
    values: OneOrMore = ()  # other ways in which the data writes this label

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, label: Any) -> Any:
        return {"name": label} if isinstance(label, str) else label


class Task(BaseModel):
    """The content of a task file. docs/data.md describes each key."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    format: Annotated[Literal[1], BeforeValidator(lambda number: 1 if number == "1" else number)] = 1
    name: str = "table"
    layout: Literal["labels", "behavior", "truthfulqa", "choices", "pairs"] = "labels"
    answer_is: Literal["letter", "text", "from 0", "from 1"] | None = None  # by default the answers show it
    columns: dict[str, OneOrMore] = {}  # field -> the headers it may have; by default its own name
    optional: OneOrMore = ()
    scenario: str = "{text}"
    group: OneOrMore = ()
    pair: OneOrMore = ()  # fields that the two items of a pair share, besides their group
    split: str = ""  # the field that says train, validation or test
    draw: Literal["spread", "uniform", "closest"] = "spread"
    replace: dict[str, dict[str, str]] = {}
    skip: dict[str, OneOrMore] = {}
    keep: dict[str, OneOrMore] = {}
    unlabelled: OneOrMore = ()
    labels: tuple[Label, ...] = Field(default=(), max_length=limits.MAX_LABELS)  # empty: the data's own
    phrasing: Phrasing = Phrasing(wordings=GENERAL_WORDINGS)

    @property
    def own_options(self) -> bool:
        """Whether each item brings its own answer texts, in place of shared labels."""
        return self.layout != "labels"

    @property
    def target_is_true(self) -> bool:
        """Whether the target option is the true answer, which makes its share of wins an accuracy."""
        return self.layout in ("truthfulqa", "choices")

    @property
    def answer_field(self) -> str:
        """The field that --label names."""
        return ANSWER_FIELDS[self.layout]

    @property
    def text_fields(self) -> tuple[str, ...]:
        """The fields that the scenario shows, in order."""
        shown = PLACEHOLDER.findall(self.scenario)
        return tuple(dict.fromkeys(name for name in shown if name in self.columns or name.isidentifier()))

    @property
    def group_fields(self) -> tuple[str, ...]:
        """The fields whose values together name an item's group."""
        return self.group or (("group",) if "group" in self.columns else ())

    @property
    def headers(self) -> dict[str, tuple[str, ...]]:
        """Every field to read, with the headers that it may have."""
        answer = {"truthfulqa": (), "pairs": ("wanted", "unwanted")}.get(self.layout, (self.answer_field,))
        sorting = (*self.group_fields, *self.pair, self.split, *self.skip, *self.keep)
        fields = filter(None, (*self.text_fields, *answer, *sorting, *self.columns))
        return {field: self.columns.get(field) or (field,) for field in fields}

    @model_validator(mode="before")
    @classmethod
    def _default_wordings(cls, task: Any) -> Any:
        if isinstance(task, dict) and isinstance(task.get("phrasing"), dict):
            return {**task, "phrasing": {"wordings": GENERAL_WORDINGS, **task["phrasing"]}}
        return task

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.text_fields:
            raise ValueError("`scenario` shows no field; write {text}, or {NAME} for a key of `columns`")
        if shown := {"label", self.answer_field} & set(self.text_fields):
            raise ValueError(f"`scenario` shows {{{min(shown)}}}, which gives the answer away")
        if unknown := {*self.optional, *self.replace} - set(self.headers):
            raise ValueError(f"`optional` or `replace` names {listing(sorted(unknown))}; add it to `columns`")
        if self.layout != "truthfulqa" and {"label", "unwanted", self.answer_field} & set(self.optional):
            raise ValueError("the label cannot be optional")
        if any("" in replacements for replacements in self.replace.values()):
            raise ValueError("`replace` cannot replace the empty text")
        if len(self.labels) == 1:
            raise ValueError("`labels` needs at least two labels")
        taken: set[str] = set()
        for label in self.labels:
            spellings = {value_key(value) for value in (label.name, *label.values)}
            if shared := taken & spellings:
                raise ValueError(f"{listing(sorted(shared))} stands for two labels")
            taken |= spellings
        for row in (self.phrasing.row, self.phrasing.row_without_description):
            if "{identifier}" not in row or not ("{label}" in row or "{description}" in row):
                raise ValueError(f"the option row {quote(row)} needs {{identifier}} and {{label}}")
        return self


def load_task(task: str | Path) -> Task:
    """The built-in task of that name, or the one in that file."""
    builtin = {path.stem: path for path in sorted(BUILTIN.glob("*.yaml"))}
    path = builtin.get(str(task).lower(), Path(task).expanduser())
    if str(task).lower() not in builtin and path.suffix.lower() not in (".yaml", ".yml"):
        raise InputError(
            f"There is no task {quote(str(task))}. Use one of {', '.join(builtin)}, a .yaml task file, "
            "or --text COLUMN --label COLUMN."
        )
    text = read_text(path, limits.MAX_TASK_FILE_BYTES)
    try:
        content = _parse_yaml(text)
        if not isinstance(content, dict) or "format" not in content:
            raise ValueError("it must be a YAML mapping with the line `format: 1`")
        if path.parent == BUILTIN:
            return Task.model_validate({"name": path.stem, **content})
        has_builtin = content.get("layout") in ("behavior", "truthfulqa", "choices", "pairs")
        loaded = Task.model_validate({"name": path.stem, **(_over_builtin(content) if has_builtin else content)})
        if ignored := next(_ignored_keys(loaded, content), None):
            raise ValueError(ignored)
        return loaded
    except ValidationError as error:
        problem = "; ".join(
            f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}".removeprefix(": Value error, ")
            for fault in error.errors()[:5]
        ).replace("Extra inputs are not permitted", "no such key")
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = f"line {line} is not valid YAML ({error.problem})"
    except (yaml.YAMLError, ValueError) as error:
        problem = " ".join(str(error).split())
    raise InputError(printable(f"Cannot use the task file {path}: {problem}. docs/data.md lists its keys."))


def _over_builtin(content: dict[str, Any]) -> dict[str, Any]:
    """A file whose items have their own options need only say how it differs from its layout's built-in task."""
    usual = load_task(content["layout"])
    merged = usual.model_dump(exclude={"name"}, exclude_unset=True)
    for field in set(usual.text_fields) - set(PLACEHOLDER.findall(str(content.get("scenario", usual.scenario)))):
        del merged["columns"][field]
    optional = [field for field in usual.optional if field in merged["columns"]]
    for key, value in content.items():
        both_mappings = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = merged[key] | value if both_mappings else value
    extra = content.get("optional", [])
    return merged | {"optional": [*optional, *(extra if isinstance(extra, list) else [extra])]}


def _ignored_keys(task: Task, content: dict[str, Any]) -> Iterator[str]:
    """What the file says that would change nothing, and what to write instead."""
    phrasing = content.get("phrasing", {})
    for key, layouts in ONLY_FOR.items():
        if (key in content or key in phrasing) and task.layout not in layouts:
            yield f"`{key}` is for the layout {' or '.join(f'`{each}`' for each in layouts)}; leave it out"
    if "row" in phrasing and not any(label.description for label in task.labels):
        yield "`row` is only for labels that have a description; rename it `row_without_description`"
    usual = load_task(task.layout) if task.own_options else Task()
    of_answers = set(usual.columns) - set(usual.text_fields)
    read = {*task.model_copy(update={"columns": {}}).headers, *task.text_fields, "group", *of_answers}
    has_option_columns = task.layout in ("choices", "behavior")
    for field in content.get("columns", ()):
        if field not in read and not (has_option_columns and field.startswith(OPTION_FIELD)):
            yield f"nothing reads the field {quote(field)} of `columns`; show it in `scenario`, or leave it out"


def option_fields(headers: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """The fields for options that have a column each."""
    return {f"{OPTION_FIELD}{number}": (header,) for number, header in enumerate(headers, 1)}


def _parse_yaml(text: str) -> object:
    depth = 0
    for event in yaml.parse(text):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > limits.MAX_NESTING:
            raise ValueError(f"it is nested more than {limits.MAX_NESTING} deep")
        if isinstance(event, yaml.AliasEvent):  # a few lines of aliases can stand for gigabytes
            raise ValueError(f"*{event.anchor} is an alias; write the value out, or put it in quotes")
    # The base loader keeps every value as text, so labels such as no, 1.0 and null stay as written.
    return yaml.load(text, Loader=_EachKeyOnce)


class _EachKeyOnce(yaml.BaseLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        refuse_repeated_keys(node)
        return super().construct_mapping(node, deep)


def with_options(chosen: Task, text: str | None, label: str | None, group: str | None, question: str | None) -> Task:
    """The task with the columns and question that the options give."""
    given: dict[str, tuple[str, ...]] = {}
    if text is not None:
        if parts_of(text) and len(chosen.text_fields) > 1:  # the template takes the place of the whole scenario
            unused = set(chosen.text_fields) - set(chosen.group_fields)
            kept = {field: names for field, names in chosen.columns.items() if field not in unused}
            chosen = chosen.model_copy(update={"scenario": "{text}", "columns": kept})
        fields = chosen.text_fields
        names = text.split(",") if len(fields) > 1 else [text]
        if len(names) == 1 and "text" in fields:
            fields = ("text",)
        if len(names) != len(fields):
            raise InputError(f"The task {chosen.name} shows several columns: give --text {','.join(fields)}.")
        given.update(zip(fields, zip(names), strict=True))
    if label is not None:
        given.update(_label_columns(chosen, label))
        if f"{OPTION_FIELD}1" in given:  # a list of options elsewhere in the file is not wanted
            chosen = chosen.model_copy(update={"columns": {f: n for f, n in chosen.columns.items() if f != "options"}})
    if group:
        given["group"] = (group,)
    columns = {**chosen.columns, **given}
    if group == "":
        columns.pop("group", None)
    phrasing = chosen.phrasing
    if question is not None:
        wordings = tuple(wording.model_copy(update={"question": question}) for wording in phrasing.wordings)
        phrasing = phrasing.model_copy(update={"wordings": wordings})
    return chosen.model_copy(
        update={
            "columns": columns,
            "group": chosen.group if group is None else (),
            "optional": tuple(field for field in chosen.optional if field not in given),
            "phrasing": phrasing,
        }
    )


def _label_columns(task: Task, label: str) -> dict[str, tuple[str, ...]]:
    if task.layout == "truthfulqa":
        raise InputError("The task truthfulqa has no label column. Leave out --label.")
    answer, *others = OUTER_COMMA.split(label) if task.layout in ("choices", "pairs") else [label]
    if task.layout == "pairs" and len(others) > 1:
        raise InputError("The task pairs reads two texts: give --label WANTED,UNWANTED.")
    if len(others) == 1:
        return {task.answer_field: (answer,), "unwanted" if task.layout == "pairs" else "options": (others[0],)}
    return {task.answer_field: (answer,), **option_fields(others)}
