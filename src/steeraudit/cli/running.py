"""How the commands that run a model end: options in, a report on the terminal."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from steeraudit.errors import InputError

if TYPE_CHECKING:
    from steeraudit.results.result import Result


def given_options(options: Mapping[str, Any]) -> dict[str, Any]:
    from steeraudit.core.settings import with_config

    given = with_config(options)
    if "out" not in given and not given.get("dry_run"):
        raise InputError("Give --out DIR, the folder for the results.")
    return given


def run_and_show(command: Callable[..., "Result"], options: Mapping[str, Any]) -> None:
    from steeraudit.report.terminal import show

    result = command(**given_options(options))
    show(result.summary, result.folder)
