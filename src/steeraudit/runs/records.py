"""A run folder's JSON files, each of which carries the format's version."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from steeraudit.errors import InputError
from steeraudit.files import replacing
from steeraudit.registry import COLLECTIONS
from steeraudit.runs.upgrade import upgrade_record, upgrade_summary

FORMAT = 3
SUMMARY = "summary.json"  # made to be shared
RECORD = "run.json"  # private: it holds the paths and addresses that resuming needs
COLLECTION_KEYS = {"warnings", "files"}
SUMMARY_KEYS = {*COLLECTION_KEYS, "claims", "audited", "settings", "not_run", "studies"}


class Damaged(InputError):
    """The error for a damaged file that a rerun can write again."""

    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} is missing, cut short or damaged. Rerun that run's command to rebuild it.")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Report any failure in the block as damage to this file, which is all that the block reads."""
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise Damaged(path) from error


def read_record(path: Path) -> dict[str, Any]:
    """run.json, in today's format."""
    try:
        record = json.loads(path.read_bytes())
        version = int(record["format"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} was not written by steeraudit, or is damaged. Use another folder.") from error
    _require_known(version, path)
    return record if version == FORMAT else upgrade_record(record, path.parent, _first_summary(path.parent))


def read_summary(path: Path) -> dict[str, Any]:
    """summary.json, in today's format."""
    with reading(path):
        summary = json.loads(path.read_bytes())
        _require_known(version := int(summary["format"]), path)
        if version < FORMAT:
            is_whole = version == 1 or is_as_written(summary)  # format 1 had no checksum
            summary = upgrade_summary(summary, path.parent)
            summary["checksum"] = checksum(summary) if is_whole else None
        if not summary.keys() >= (COLLECTION_KEYS if collection_key(summary) else SUMMARY_KEYS):
            raise Damaged(path)
    return summary


def collection_key(summary: Mapping[str, Any]) -> str | None:
    """The key of a run that holds several audits; None for any other."""
    return next((key for key in COLLECTIONS if key in summary), None)


def is_as_written(summary: Mapping[str, Any]) -> bool:
    return bool(summary.get("checksum") == checksum(summary))


def write_summary(path: Path, summary: Mapping[str, Any]) -> None:
    write_json(path, {**summary, "checksum": checksum(summary)})


def checksum(summary: Mapping[str, Any]) -> str:
    """Of its content, as JSON gives it back."""
    content = json.loads(json.dumps({key: value for key, value in summary.items() if key != "checksum"}))
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


def _first_summary(folder: Path) -> dict[str, Any] | None:
    for path in (folder / SUMMARY, *folder.glob(f"*/{SUMMARY}")):
        with suppress(InputError):
            return read_summary(path)
    return None


def _require_known(version: int, path: Path) -> None:
    if version > FORMAT:
        raise InputError(f"{path} has format {version}, and this release reads up to {FORMAT}. Upgrade steeraudit.")


def write_json(path: Path, record: Mapping[str, Any]) -> None:
    with replacing(path) as scratch:
        scratch.write_text(json.dumps(record, indent=1, ensure_ascii=False, allow_nan=False) + "\n", "utf-8")
