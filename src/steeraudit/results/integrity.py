"""Whether all that a run read and saved is still as it was, so that its results are about what is there now."""

import os
from collections.abc import Iterator
from pathlib import Path

from steeraudit.files import file_hash
from steeraudit.inputs import Input
from steeraudit.results.result import Result
from steeraudit.runtime.locating import locate
from steeraudit.runtime.records import RECORD, SUMMARY, checksum, is_as_written


def edited_records(run: Result) -> Iterator[str]:
    if not is_as_written(run.summary):
        yield f"{run.folder / SUMMARY} has been edited. Rerun that run's command to write it again."
    elif run.summary["record"] not in (None, checksum(run.record or {})):
        yield f"{run.folder / RECORD} has been edited, or is another run's. Rerun the command to write it again."


def changed_files(run: Result) -> Iterator[str]:
    """A sentence for each file that has changed or is missing."""
    for name, hashed in run.summary["files"].items():
        if file_hash(path := run.folder / name) != hashed:
            yield f"{path} {_fate(path)} since the run saved it. Restore it, or rerun the command."
    record = run.record or {}
    inputs = [Input(*each) for each in record["inputs"]]
    places = locate([Path(os.path.normpath(each.path)) for each in inputs], record, run.folder)
    for each, (before, now) in zip(inputs, places, strict=True):
        if not each.is_at(path := Path(each.path) if now == before else now):
            fix = "Rerun." if path.exists() else "Run the gate in the checkout that has it, or restore it."
            yield f"{path} {_fate(path)} since the run, which says nothing about it now. {fix}"


def _fate(path: Path) -> str:
    return "has changed" if path.exists() else "has gone missing"
