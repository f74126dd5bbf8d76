"""The user's own functions: loading FILE.py:NAME, and naming the line of theirs that fails."""

import re
import runpy
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from steeraudit.core.option_values import function_file, recorded_function
from steeraudit.errors import InputError
from steeraudit.inputs import forget_edited_modules, note_file, noting_user_code

MODULE = "steeraudit_method"  # the __name__ of a file that is loaded


def function_name(given: Any) -> str:
    name = given.rpartition(":")[2] if isinstance(given, str) else getattr(given, "__name__", "")
    return name if re.fullmatch(r"\w+", name) else "own"


def load_function(given: Any, flag: str) -> Callable[..., Any]:
    """Run the file of FILE.py:NAME, with its own folder on the path, as Python would."""
    if not (file := function_file(given)):
        return given
    name = given.rpartition(":")[2] if not given.endswith(".py") else ""
    if not file.is_file() or not name:
        problem = "names no function" if file.is_file() else "does not exist"
        raise InputError(f"{flag} {file} {problem}. Give FILE.py:NAME, a Python file and a function in it.")
    if _is_being_loaded():
        raise InputError(f'{file} starts a run when it is loaded. Put that under `if __name__ == "__main__":`.')
    if (folder := str(file.resolve().parent)) not in sys.path:
        sys.path.append(folder)
    forget_edited_modules()
    note_file(file)
    with running(given, f"Loading {file}"):
        names = runpy.run_path(str(file), run_name=MODULE)
    if not callable(function := names.get(name)):
        held = [key for key, value in names.items() if callable(value) and getattr(value, "__module__", "") == MODULE]
        raise InputError(f"{file} has no function {name!r}. It has: {', '.join(held) or 'none'}.")
    return function


@contextmanager
def running(given: Any, what: str) -> Iterator[None]:
    """As `blaming`, and note the files that the function reads, for the gate."""
    file = function_file(recorded_function(given)) or Path("in memory")
    with blaming(what), noting_user_code(Path.cwd(), file.absolute().parent):
        yield


@contextmanager
def blaming(what: str) -> Iterator[None]:
    """A fault in the user's code is theirs to mend, so the message names its line and asks for no bug report."""
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:  # an exit with status 0 would pass for a gate's
        ours = str(Path(__file__).parents[1])
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [
            each
            for each in frames
            if not each.filename.startswith((ours, "<frozen")) and each.filename != runpy.__file__
        ]
        where = f" at {Path(theirs[0].filename).name}, line {theirs[0].lineno}" if theirs else ""
        raise InputError(f"{what} failed{where}: {type(error).__name__}: {error}") from error


def _is_being_loaded() -> bool:
    return any(frame.f_globals.get("__name__") == MODULE for frame, _ in traceback.walk_stack(None))
