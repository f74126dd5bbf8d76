"""A command as a value. It is changed as options, and becomes a line of text only when it is shown."""

import shlex
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from steeraudit.core.address import ON_SERVER
from steeraudit.core.command_settings import SETTINGS, facts
from steeraudit.core.option_values import IN_MEMORY
from steeraudit.core.settings import DATA_OPTIONS, flag
from steeraudit.summary.run import Summary
from steeraudit.vectors.formats import format_layers

# What decides the questions and the model that answers them, whatever the steer.
SET_UP = ("data", "model", *DATA_OPTIONS, "contrast", "seed", "chat", "system", "space", "device", "dtype", "revision")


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
        kind = SETTINGS[self.name]
        return option in ("data", "model", "out") or (option in kind.model_fields and option not in kind.NOT_TAKEN)

    def but(self, **changes: Any) -> "Command":
        """With these options changed. None takes one away."""
        options = {option: value for option, value in {**self.options, **changes}.items() if value is not None}
        return Command(self.name, options)

    def related(self, name: str, kept: Collection[str]) -> "Command":
        """Another command on the same questions and model, in a new folder, with those `kept` options that it takes."""
        wanted = [option for option in (*SET_UP, *kept) if Command(name, {}).takes(option)]
        options = {option: value for option, value in self.options.items() if option in (*wanted, "out")}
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


def repair_for(summary: Summary) -> Command | None:
    """The command that searches for a better vector on an audit's data, model and contrasts."""
    audit = Command.of(summary)
    if audit.name != "audit" or "data" not in audit.options:
        return None
    served = ON_SERVER.fullmatch(audit.options["model"])  # a repair needs the weights
    # Items with their own options have one contrast, with no real name.
    contrasts = None if summary["data"]["own_options"] else list(summary["data"]["pairs"])
    return audit.related("repair", ()).but(
        model=served["model"] if served else audit.options["model"], contrast=contrasts
    )


def with_commands(summary: Any) -> Any:
    """The summary, with the commands that it shows as text written from its `invocation`."""
    if "comparison" in summary:
        comparison = summary["comparison"]
        shown = {"command": str(Command.of(comparison))} if "invocation" in comparison else {}
        return {**summary, "comparison": comparison | shown}
    if "invocation" not in summary:
        return summary
    repair = repair_for(summary)
    return {**summary, "command": str(Command.of(summary)), "repair_command": repair and str(repair)}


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
