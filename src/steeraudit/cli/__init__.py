"""The `steeraudit` command. Each subcommand imports what it needs when it runs, so that --help is quick."""

import io
import logging
import os
import platform
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from typing import Annotated, Any

import typer

from steeraudit.cli import vector
from steeraudit.cli.check import check
from steeraudit.cli.gate import gate
from steeraudit.cli.report import report
from steeraudit.cli.running import command_for, demo, try_vector
from steeraudit.errors import InputError
from steeraudit.registry import COMMANDS, TOOLS
from steeraudit.version import __version__

app = typer.Typer(
    help="Does a steering vector move the meaning of an answer, or only its letter?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(demo)
app.command()(check)
for name, kind in COMMANDS.items():
    app.command(name)(command_for(kind))
app.command()(report)
app.command()(gate)
app.command("try")(try_vector)
for name, tool in {"vector": vector.app, **TOOLS}.items():
    if isinstance(tool, typer.Typer):
        app.add_typer(tool, name=name)
    else:
        app.command(name)(tool)


def _print_versions(asked: bool) -> None:
    if asked:
        libraries = ", ".join(f"{name} {version(name)}" for name in ("torch", "transformers", "accelerate", "numpy"))
        print(f"steeraudit {__version__}\nPython {platform.python_version()} on {platform.platform()}\n{libraries}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool,
        typer.Option("--version", callback=_print_versions, is_eager=True, help="Print versions for a bug report."),
    ] = False,
) -> None:
    pass


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # redirected on Windows, it has a code page that lacks most text
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("steeraudit").setLevel(logging.INFO)
    try:
        with _stopping_cleanly():
            app()
    except (InputError, OSError) as error:  # the input's fault, or the machine's: a traceback would not help
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)


@contextmanager
def _stopping_cleanly() -> Iterator[None]:
    """On Ctrl-C or SIGTERM, unwind and then end by that signal, as shells and schedulers expect."""
    received: list[signal.Signals] = []

    def stop(number: int, _frame: Any) -> None:
        received.append(signal.Signals(number))
        signal.signal(number, signal.SIG_DFL)  # a second one ends the process at once
        raise KeyboardInterrupt  # libraries that wait in native code let only this through

    numbers = [n for n in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(n) != signal.SIG_IGN]
    before = {number: signal.signal(number, stop) for number in numbers}
    try:
        yield
    finally:
        if received:
            message = f"Stopped by {received[0].name}. Finished work is kept; rerun the command to resume."
            print(message, file=sys.stderr, flush=True)
            signal.raise_signal(received[0])
        for number, handler in before.items():
            signal.signal(number, handler)
