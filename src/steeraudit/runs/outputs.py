"""What a run derives from its store, changed as a whole or not at all.

run.json lists each output before it is written, and nothing that it does not list is ever moved or deleted. A run
that finds a finished one in its folder first sets that one's outputs aside. They come back if the run fails or was
killed, and are kept as earlier/N if the run succeeds and replaces any of their results.
"""

import os
import shutil
from contextlib import suppress
from itertools import count
from pathlib import Path

from steeraudit.files import SCRATCH_PREFIX, is_signed, replacing
from steeraudit.runs.records import RECORD, SUMMARY, read_record

REPORT = "report.html"  # `steeraudit report` writes it too, and so it is on no list
ITEMS = "items.html"  # the same; it is known as ours by its signature, since an older folder may hold a user's
ITEM_TEXTS = "tables/items.parquet"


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
        """The summary is the first to leave and the last to arrive, so that it never describes missing files."""
        for name in (SUMMARY, *_listed(self.folder)):
            path = self.folder / name
            path.unlink(missing_ok=True)
            path.with_name(SCRATCH_PREFIX + path.name).unlink(missing_ok=True)
            if path.parent != self.folder:
                with suppress(OSError):  # it holds other files
                    path.parent.rmdir()

    def restore(self) -> None:
        """Undo an unfinished run. If this is itself cut short, it can be done again."""
        shutil.rmtree(self._scratch, ignore_errors=True)
        if self.aside.exists():
            self.clear()
            _mirror(self.aside, self.folder)
            self.discard_aside()

    def archive_aside(self) -> None:
        self.aside.rename(next(path for n in count(1) if not (path := self.aside.with_name(str(n))).exists()))

    def discard_aside(self) -> None:
        shutil.rmtree(self.aside.rename(self._scratch))  # renamed first, so that half of it is never restored
        with suppress(OSError):
            self.aside.parent.rmdir()


def link(source: Path, target: Path) -> None:
    """Outputs are replaced and never edited, so a hard link is as good as a copy, and needs no room."""
    with replacing(target) as scratch:
        try:
            os.link(source, scratch)
        except OSError:
            shutil.copy2(source, scratch)


def _listed(folder: Path) -> list[str]:
    """A folder may have come from someone else, so a name that leads out of it is passed over."""
    names = read_record(folder / RECORD)["outputs"]
    pages = [REPORT, ITEMS] if (folder / ITEMS).is_file() and is_signed(folder / ITEMS) else [REPORT]
    return [*pages, *(name for name in names if not Path(name).is_absolute() and ".." not in Path(name).parts)]


def _mirror(source: Path, target: Path) -> None:
    for name in (RECORD, *_listed(source), SUMMARY):
        if (source / name).is_file():
            link(source / name, target / name)
