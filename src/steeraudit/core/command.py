"""A command as a value. It is changed as options, and becomes a line of text only when it is shown."""

import shlex
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from steeraudit.core.command_settings import facts
from steeraudit.core.option_values import IN_MEMORY
from steeraudit.core.settings import DATA_OPTIONS, flag
from steeraudit.registry import COLLECTIONS, COMMANDS, FOLLOW_UPS, PRESETS
from steeraudit.summary.run import Summary
from steeraudit.vectors.formats import format_layers

# What decides the questions and the model that answers them, whatever the steer.
SET_UP = (
    *("data", "model", *DATA_OPTIONS, "contrast", "seed", "template", "chat", "system", "space"),
    *("device", "dtype", "revision"),
)


@dataclass(frozen=True)
class Command:
    name: str
    options: Mapping[str, Any]  # as JSON holds them, with `data`, `model` and `out`

    @classmethod
    def of(cls, summary: Mapping[str, Any]) -> "Command":
        """The command that made a run. Pooled runs have none, and get an audit that is only an outline."""
        return cls(**summary.get("invocation", {"name": "audit", "options": {}}))

    def as_dict(self) -> dict[str, Any]:
        return {"name": self.name, "options": dict(self.options)}

    def takes(self, option: str) -> bool:
        kind = COMMANDS[self.name]
        return option in ("data", "model", "out") or (option in kind.model_fields and option not in kind.NOT_TAKEN)

    def but(self, **changes: Any) -> "Command":
        """With these options changed. None takes one away."""
        options = {option: value for option, value in {**self.options, **changes}.items() if value is not None}
        return Command(self.name, options)

    def related(self, name: str, kept: Collection[str]) -> "Command":
        """Another command on the same questions and model, in a new folder, with those `kept` options that it takes."""
        wanted = [option for option in (*SET_UP, *kept) if Command(name, {}).takes(option)]
        # A preset decides how the questions are put, but its sizes would not suit another command.
        preset = PRESETS[self.options["preset"]](self.options) if "preset" in self.options else {}
        given = {**self.options, **{option: value for option, value in preset.items() if option not in self.options}}
        options = {option: value for option, value in given.items() if option in (*wanted, "out")}
        return Command(name, options | ({"out": f"{options['out']}-{name}"} if "out" in options else {}))

    @property
    def in_memory(self) -> list[str]:
        """The options that were given as Python objects, which a command line cannot name."""
        listed = {name: value if isinstance(value, list) else [value] for name, value in self.options.items()}
        return [name for name, values in listed.items() if IN_MEMORY in values]

    def flags(self) -> str:
        return shlex.join(word for option, value in self.options.items() for word in _words(option, value))

    def __str__(self) -> str:
        return f"steeraudit {self.name} {self.flags()}"


class FollowUp(NamedTuple):
    """A command that an audit may lead on to."""

    command: Callable[[Summary], Command | None]  # None where it could not be run
    verdicts: tuple[str, ...]  # the lettered verdicts on which it is advised
    advice: str


def with_commands(summary: Any) -> Any:
    """The summary, with the commands that it shows as text written from its `invocation`."""
    if "invocation" not in summary:  # a collection has its own, one level down
        inner = (key for key in COLLECTIONS if "invocation" in summary.get(key, ()))
        return {**summary, **{key: summary[key] | {"command": str(Command.of(summary[key]))} for key in inner}}
    commands = {"command": Command.of(summary), **{key: each.command(summary) for key, each in FOLLOW_UPS.items()}}
    return {**summary, **{key: command and str(command) for key, command in commands.items()}}


def _words(option: str, value: Any) -> Iterator[str]:
    if option == "data":
        yield value
    elif isinstance(value, bool):
        yield flag(option if value else f"no_{option}")
    elif option == "layer":
        yield from (flag(option), value if isinstance(value, str) else format_layers(value))
    elif isinstance(value, list) and facts(option).repeats:
        yield from (word for each in value for word in (flag(option), each))
    elif facts(option).is_flag:
        yield from (flag(option), ",".join(map(str, value)) if isinstance(value, list) else str(value))
