"""A command's flags, generated from its settings, so that a flag, a keyword and a config key cannot drift apart."""

from collections.abc import Callable, Collection
from inspect import Parameter, signature
from typing import Annotated, Any, TypeVar

import typer

from steeraudit.core.settings import Settings, field_facts, flag

CommandFunction = TypeVar("CommandFunction", bound=Callable[..., None])


def with_flags(
    kind: type[Settings], only: Collection[str] | None = None
) -> Callable[[CommandFunction], CommandFunction]:
    """Give a command a flag for each option that it takes, in place of its `**options`.

    A flag that is left out is None. Values stay text, since the settings check them as they do a config file's.
    """

    def decorate(command: CommandFunction) -> CommandFunction:
        own = {name: each for name, each in signature(command).parameters.items() if each.kind != each.VAR_KEYWORD}
        names = [name for name, field in kind.model_fields.items() if field.description and name not in own]
        taken = [name for name in names if name not in kind.NOT_TAKEN and (only is None or name in only)]
        shown = kind.EVERYDAY if only is None and kind.EVERYDAY else taken
        flags = [_flag(kind, name, hidden=name not in shown) for name in taken]
        flags += [] if shown is taken else [_help_all()]
        command.__signature__ = signature(command).replace(parameters=[*own.values(), *flags])  # type: ignore[attr-defined]
        return command

    return decorate


def _flag(kind: type[Settings], name: str, hidden: bool) -> Parameter:
    field, known = kind.model_fields[name], field_facts(kind)[name]
    repeats = known.repeats or (kind.TAKES_SEVERAL and known.has_entries)
    default = {True: "yes", False: "no"}[field.default] if isinstance(field.default, bool) else field.default
    help = kind.HELP.get(name, field.description or "") + (" Repeatable." if repeats else "")
    if default not in (None, (), ("remap",)) and name != "dry_run":
        help += f" Default: {default}."
    names = flag(name) if known.metavar else f"{flag(name)}/{flag(f'no_{name}')}"
    value: Any = bool if not known.metavar else list[str] if repeats else str
    shown: Any = {"help": help, "metavar": known.metavar, "rich_help_panel": known.panel, "hidden": hidden}
    option = typer.Option(names, show_default=False, **shown)
    return Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[value | None, option])


def _help_all() -> Parameter:
    def show(context: typer.Context, asked: bool) -> None:
        if asked:
            for parameter in context.command.params:
                parameter.hidden = False  # type: ignore[attr-defined]
            typer.echo(context.get_help())
            raise typer.Exit

    option = typer.Option("--help-all", help="Show every option and exit.", callback=show, is_eager=True)
    return Parameter("help_all", Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[bool | None, option])
