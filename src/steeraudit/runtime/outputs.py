"""What a run derives from its store, changed as a whole or not at all.

A run that finds a finished one in its folder first sets a copy aside. The copy comes back if the run fails
or was killed, and is kept as earlier/N if the run succeeds and replaces any of its results.
"""

import os
import shutil
from contextlib import suppress
from itertools import count
from pathlib import Path

from steeraudit.files import SCRATCH_PREFIX, replacing

OF_COMPARISONS = ("compare.csv", "differences.csv", "compare.tex", "figures")
DETAILS = ("report.html", "scores", "effects", "tables", "vectors", *OF_COMPARISONS)
SUMMARY = "summary.json"  # the first to leave and the last to arrive, so that it never describes missing files
RECORD = "run.json"


class Outputs:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.aside = folder / "earlier" / "pending"
        self._scratch = folder / f"{SCRATCH_PREFIX}outputs"

    def set_aside(self) -> None:
        self._scratch.mkdir()
        _mirror(self.folder, self._scratch)
        self.aside.parent.mkdir(exist_ok=True)
        self._scratch.rename(self.aside)

    def clear(self) -> None:
        for name in (SUMMARY, *DETAILS):
            _remove(self.folder / name)

    def restore(self) -> None:
        """Undo an unfinished run. If this is itself cut short, it can be done again."""
        for parent in (self.folder, *(self.folder / name for name in DETAILS)):
            for half_written in parent.glob(f"{SCRATCH_PREFIX}*"):
                _remove(half_written)
        if self.aside.exists():
            self.clear()
            _mirror(self.aside, self.folder)
            self.discard_aside()

    def archive_aside(self) -> None:
        self.aside.rename(next(path for n in count(1) if not (path := self.aside.with_name(str(n))).exists()))

    def discard_aside(self) -> None:
        _remove(self.aside.rename(self._scratch))  # renamed first, so that half of it is never restored
        with suppress(OSError):
            self.aside.parent.rmdir()


def _mirror(source: Path, target: Path) -> None:
    for name in (RECORD, *DETAILS, SUMMARY):
        if (source / name).is_dir():
            shutil.copytree(source / name, target / name, copy_function=_link)
        elif (source / name).exists():
            with replacing(target / name) as scratch:
                _link(source / name, scratch)


def _link(source: str | Path, target: str | Path) -> None:
    """Outputs are replaced and never edited, so a hard link is as good as a copy, and needs no room."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
