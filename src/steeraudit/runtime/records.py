"""A run folder's JSON files, each of which carries the format's version."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from steeraudit.errors import InputError
from steeraudit.files import replacing

FORMAT = 1
SUMMARY_KEYS = {"warnings", "claims", "audited", "settings", "not_run", "studies"}


class Damaged(InputError):
    """A file that a rerun can write again."""

    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} is missing, cut short or damaged. Rerun that run's command to rebuild it.")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """For a block that reads one file's contents, and can fail only where they are not what was written."""
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise Damaged(path) from error


@contextmanager
def lacking_keys(*folders: Path) -> Iterator[None]:
    """For a block that reads these runs' summaries, any of whose nested keys may have been lost."""
    try:
        yield
    except KeyError as error:
        files = " or ".join(str(folder / "summary.json") for folder in folders)
        raise InputError(f"{files} lacks the key {error}. Rerun that run's command to rebuild it.") from error


def read_record(path: Path) -> dict[str, Any]:
    """One of a run folder's JSON files, in a format that this release knows."""
    try:
        record = json.loads(path.read_bytes())
        version = int(record["format"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} was not written by steeraudit, or is damaged. Use another folder.") from error
    return _known(record, version, path)


def read_summary(path: Path) -> dict[str, Any]:
    with reading(path):
        summary = json.loads(path.read_bytes())
        _known(summary, int(summary["format"]), path)
        of_one_run = summary.keys() >= SUMMARY_KEYS and isinstance(summary["studies"], dict)
        if not (of_one_run or summary.keys() >= {"warnings", "comparison"}):
            raise Damaged(path)
    return summary


def _known(record: dict[str, Any], version: int, path: Path) -> dict[str, Any]:
    if version > FORMAT:
        raise InputError(f"{path} has format {version}, and this release reads up to {FORMAT}. Upgrade steeraudit.")
    return record


def write_json(path: Path, record: Mapping[str, Any]) -> None:
    with replacing(path) as scratch:
        scratch.write_text(json.dumps(record, indent=1, ensure_ascii=False, allow_nan=False) + "\n", "utf-8")
