"""A run folder's JSON files, each of which carries the format's version."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from steeraudit.errors import InputError
from steeraudit.files import replacing

FORMAT = 1


def read_record(path: Path) -> dict[str, Any]:
    """One of a run folder's JSON files, in a format that this release knows."""
    try:
        record = json.loads(path.read_bytes())
        version = int(record["format"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} was not written by steeraudit, or is damaged. Use another folder.") from error
    if version > FORMAT:
        raise InputError(f"{path} has format {version}, and this release reads up to {FORMAT}. Upgrade steeraudit.")
    return record


def write_json(path: Path, record: Mapping[str, Any]) -> None:
    with replacing(path) as scratch:
        scratch.write_text(json.dumps(record, indent=1, ensure_ascii=False, allow_nan=False) + "\n", "utf-8")
