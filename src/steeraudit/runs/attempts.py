"""Marks that a command was aimed at a folder, so that its earlier results never pass for that command's.

A mark is an empty file, which needs no room, no lock and no slow import. Only a finished run removes marks.
"""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from steeraudit.errors import InputError
from steeraudit.registry import COMMANDS

MARK = re.compile(r"unfinished-(\d+)-pid-(\d+)")
WRITING_COMMANDS = (*COMMANDS, "demo")


def mark_attempt(folder: str | Path) -> None:
    """Mark the run in this folder as out of date. A folder that holds no run is left alone."""
    folder = Path(folder).expanduser()
    with suppress(OSError):  # the run itself says what is wrong with a folder that cannot be written to
        if not (folder / "run.json").exists():
            return
        mark = folder / f"unfinished-{1 + max((turn for turn, *_ in _marks(folder)), default=0)}-pid-{os.getpid()}"
        try:
            mark.touch()
        except OSError:  # on a full disk, take the place of the one file that can always be written again
            (folder / "report.html").rename(mark)


def mark_command(words: Sequence[str]) -> None:
    """Mark the --out folder of a command line that has not been parsed yet, and may not parse."""
    if not words or words[0] not in WRITING_COMMANDS or {"--dry-run", "--help", "--help-all"} & set(words):
        return
    split = [part for word in words for part in (word.split("=", 1) if word.startswith("--") else [word])]
    options = dict(pairwise(split))
    if "--out" in options:
        named = [Path(word).expanduser().absolute() for word in split]
        if named.count(Path(options["--out"]).expanduser().absolute()) == 1:  # or else it is an input, and is refused
            mark_attempt(options["--out"])
    elif "--config" in options:
        from steeraudit.config_file import read_config_file

        with suppress(InputError, KeyError, TypeError):  # a gate sees for itself that the file has changed
            config = read_config_file(Path(options["--config"]).expanduser())
            if not config.get("dry_run"):
                mark_attempt(config["out"])


def marks_answered(folder: Path) -> list[Path]:
    """What this process's run will answer for: its own latest mark, and every earlier one."""
    marks = _marks(folder)
    latest = max((turn for turn, process, _ in marks if process == os.getpid()), default=0)
    return [path for turn, _, path in marks if turn <= latest]


def has_later_attempt(folder: Path) -> bool:
    """A comparison keeps its audits two folders down, and a command aimed at it is aimed at them."""
    above = folder.resolve().parent
    return bool(_marks(folder) or ((above / "run.json").exists() and _marks(above.parent)))


def _marks(folder: Path) -> list[tuple[int, int, Path]]:
    named = ((MARK.fullmatch(path.name), path) for path in folder.glob("unfinished-*"))
    return [(int(match[1]), int(match[2]), path) for match, path in named if match]
