"""Finding the files that a run read, after its folder or its checkout has moved."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any


def locate(paths: Sequence[Path], record: Mapping[str, Any], folder: Path) -> list[tuple[Path, Path]]:
    """Each path, and where that file is now. A later job may have the run's folder and a checkout anywhere.

    Files went with the run's folder, or else lie in the working folder as they did in the run's, or else stayed.
    """
    ran_in, worked_in, folder = Path(record["folder"]), Path(record["cwd"]), Path(os.path.normpath(folder.absolute()))
    ran_in, moved = Path(os.path.normpath(ran_in)), dict[Path, Path]()
    was_inside = ran_in.is_relative_to(worked_in)
    if was_inside and folder == ran_in:
        return [(path, path) for path in paths]
    # Where both have moved alike, this is a copy of the checkout, even if it has lost every input.
    is_copy = was_inside and folder == Path.cwd() / ran_in.relative_to(worked_in)
    for before, now in ((ran_in, folder), (worked_in, Path.cwd())):
        left = {path: _moved(path, before, now) for path in paths if path not in moved}
        found = [path for path, place in left.items() if place != path and place.exists()]
        if found or is_copy:
            tree = Path(os.path.commonpath([before, *found]))
            moved |= {path: place for path, place in left.items() if path.is_relative_to(tree)}
    return [(path, moved.get(path, path)) for path in paths]


def _moved(path: Path, before: Path, now: Path) -> Path:
    if path.anchor != before.anchor:  # another drive
        return path
    return Path(os.path.normpath(now / os.path.relpath(path, before)))
