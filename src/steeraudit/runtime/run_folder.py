"""The run folder: who may write to it, and what goes where."""

import re
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from steeraudit.core.context import Keeper, Steers
from steeraudit.errors import InputError
from steeraudit.files import is_out_of_room
from steeraudit.runtime.attempts import marks_answered
from steeraudit.runtime.outputs import RECORD, SUMMARY, Outputs
from steeraudit.runtime.records import FORMAT, Damaged, read_record, read_summary, write_json
from steeraudit.runtime.store import Store
from steeraudit.runtime.tables import write_rows, write_scores
from steeraudit.tasks import Contrast, Pair, fitted_keys
from steeraudit.vectors.formats import Provenance, save_vector

STORE = "results.sqlite"
LOCK = ".lock"


@dataclass
class RunFolder(Keeper):
    path: Path
    store: Store
    model_name: str = ""
    extracted_under: Any = None
    fitted_before: tuple[str, ...] = ()  # the keys of what a supplied vector was fitted on
    vector_files: dict[str, dict[str, str]] = field(default_factory=dict)  # by name, then by contrast

    @property
    def is_first_release(self) -> bool:
        """Whether that release began this folder."""
        return not read_record(self.path / RECORD).get("stops_early")

    def claim(self, identity: Mapping[str, Mapping[str, Any]], earlier_keys: Sequence[str] = ()) -> None:
        """Record whose results these are. Each part has a `key` to compare and a `name` to show.

        `earlier_keys` are what an earlier release wrote for the same part, and give way to today's.
        """
        record = read_record(self.path / RECORD)
        record = {
            part: kept for part, kept in record.items() if part not in identity or kept["key"] not in earlier_keys
        }
        for part, now in identity.items():
            before = record.get(part, now)
            if before["key"] != now["key"]:
                change = f"{before['name']}, not {now['name']}"
                if before["name"] == now["name"]:
                    change = f"{now['name']} has changed since"
                raise InputError(f"{self.path} holds a run with another {part}: {change}. Choose a new --out.")
        if identity.keys() - record.keys():
            write_json(self.path / RECORD, record | dict(identity))

    def begin(self, design: str | None) -> dict[str, Any]:
        """Return the earlier summary if this run only adds to it; otherwise start its outputs afresh.

        `design` is a hash of the settings that all studies share, or None where it cannot be known.
        """
        record, outputs = read_record(self.path / RECORD), Outputs(self.path)
        if _is_whole(self.path / SUMMARY):  # a damaged one is written again from the store
            outputs.set_aside()
            if design is not None and record.get("design") == design:
                return read_summary(self.path / SUMMARY)
        outputs.clear()
        write_json(self.path / RECORD, record | {"design": design})
        return {}

    def keep_scores(self, name: str, pieces: Iterator[Any]) -> None:
        write_scores(self.path / "scores" / f"{name}.parquet", pieces)

    def keep_table(self, name: str, rows: Sequence[Mapping[str, Any]]) -> None:
        write_rows(self.path / "tables" / f"{name}.parquet", rows)

    def keep_vectors(self, name: str, steers: Steers, fitted_on: Mapping[Contrast, tuple[Pair, ...]]) -> None:
        files = self.vector_files[name] = {}
        for contrast, steer in steers.items():
            stem = "-".join(re.sub(r"[^\w.+-]+", "_", part)[:60] for part in (name, *contrast))
            # Labels that differ only in case or punctuation must not share a file.
            taken = sum(Path(other).name.casefold().startswith(stem.casefold() + ".") for other in files.values())
            files[str(contrast)] = f"vectors/{stem}{f'.{taken}' if taken else ''}.safetensors"
            provenance = Provenance(
                model=self.model_name,
                method=name,
                contrast=(contrast.source, contrast.target),
                extracted_under=self.extracted_under,
                fitted_on=tuple(sorted({*fitted_keys(fitted_on[contrast]), *self.fitted_before})),
            )
            save_vector(self.path / files[str(contrast)], steer, provenance)


@contextmanager
def open_folder(path: Path) -> Iterator[RunFolder]:
    """Hold the folder against other processes. It must be new, empty, or one of ours.

    If the block fails, results that reached the store stay, and a finished run's files are as they were.
    """
    _require_ours(path)
    made = [folder for folder in (path, *path.parents) if not folder.exists()]
    outputs = Outputs(path)
    with _explaining(path), _lock(path):
        answered = marks_answered(path)
        try:
            outputs.restore()
            if not _holds_results(path):  # whatever an earlier attempt claimed, nothing here can be mixed up
                write_json(path / RECORD, {"format": FORMAT, "stops_early": True})
            with closing(Store(path / STORE)) as store:
                yield RunFolder(path, store)
        except BaseException:
            with suppress(OSError, sqlite3.Error):  # the next run does what cannot be done now
                outputs.restore()
                if not _holds_results(path):
                    _vacate(path, made)
            raise
        if outputs.aside.exists():
            if _only_adds(outputs.aside, path):
                outputs.discard_aside()
            else:
                outputs.archive_aside()
        for mark in answered:
            mark.unlink(missing_ok=True)


def _require_ours(path: Path) -> None:
    if path.is_file():
        raise InputError(f"--out {path} is a file. Give a folder.")
    if (path / RECORD).exists():
        read_record(path / RECORD)
        _is_whole(path / SUMMARY)  # which refuses a newer format
    elif path.is_dir() and any(not entry.name.startswith(".") for entry in path.iterdir()):
        raise InputError(f"{path} holds files that are not a steeraudit run. Give --out a new or empty folder.")


def _is_whole(summary: Path) -> bool:
    try:
        return bool(read_summary(summary))
    except Damaged:
        return False


def _lock(path: Path) -> AbstractContextManager[Any]:
    """The system drops the lock when its process ends, however that happens."""
    try:
        path.mkdir(parents=True, exist_ok=True)
        return FileLock(path / LOCK).acquire(timeout=0)
    except Timeout:
        raise InputError(f"Another process is running in {path}. Wait for it, or choose another --out.") from None
    except OSError as error:
        raise InputError(f"Cannot write to {path}: {error.strerror}. Choose another --out.") from error


@contextmanager
def _explaining(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if is_out_of_room(error):
            raise OSError(
                f"The disk is full, or a quota is used up. Finished work is kept in {path}. "
                "Free some space, then rerun the command to resume."
            ) from error
        if getattr(error, "sqlite_errorname", None) in ("SQLITE_NOTADB", "SQLITE_CORRUPT"):
            raise InputError(
                f"{path / STORE} is damaged. Delete it to compute its results again, or choose a new --out."
            ) from error
        raise


def _holds_results(path: Path) -> bool:
    if any(path.glob(f"*/{RECORD}")):  # a comparison's audits
        return True
    if (path / SUMMARY).exists() or not (path / STORE).exists():
        return (path / SUMMARY).exists()
    with closing(Store(path / STORE)) as store:
        return not store.is_empty()


def _vacate(path: Path, made: list[Path]) -> None:
    for file in (*marks_answered(path), path / STORE, path / RECORD, path / LOCK):
        file.unlink(missing_ok=True)
    for folder in made:
        folder.rmdir()


def _only_adds(earlier: Path, later: Path) -> bool:
    """Whether the later run still reports everything that the earlier one did."""
    designs = {read_record(folder / RECORD).get("design") for folder in (earlier, later)}
    if len(designs) > 1 or None in designs:
        return False
    before, after = (read_record(folder / SUMMARY)["studies"] for folder in (earlier, later))
    return before.items() <= after.items()
