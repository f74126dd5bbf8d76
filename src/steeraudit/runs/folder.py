"""The run folder: who may write to it, and what goes where."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from steeraudit.core.plan import Keeper, Results, Steers
from steeraudit.data import Contrast, Pair, fitted_keys
from steeraudit.errors import InputError
from steeraudit.files import file_hash, file_stem, is_out_of_room
from steeraudit.inputs import noted_inputs, noting_inputs
from steeraudit.runs.attempts import marks_answered
from steeraudit.runs.outputs import Outputs
from steeraudit.runs.records import (
    FORMAT,
    RECORD,
    SUMMARY,
    Damaged,
    checksum,
    collection_key,
    read_record,
    read_summary,
    write_json,
    write_summary,
)
from steeraudit.runs.sharing import Sharing, examples_file, renamed
from steeraudit.runs.store import Store
from steeraudit.runs.tables import write_effects, write_rows, write_scores
from steeraudit.vectors.formats import load_vector, save_vector
from steeraudit.vectors.steer import Provenance, Steer

STORE = "results.sqlite"
LOCK = ".lock"
TESTED = "vectors/tested.safetensors"
GIVEN = "given"  # the folder of what a run was given in memory, which its recorded command reads


@dataclass
class RunFolder(Keeper):
    path: Path
    store: Store
    provenance: Provenance = field(default_factory=Provenance)  # what every vector that is saved here shares
    vector_files: dict[str, dict[str, str]] = field(default_factory=dict)  # by name, then by contrast
    vectors: dict[str, Steer] = field(default_factory=dict)  # by file, with their provenance

    @property
    def record(self) -> dict[str, Any]:
        return read_record(self.path / RECORD)

    def note(self, **parts: Any) -> None:
        write_json(self.path / RECORD, self.record | parts)

    def claim(self, identity: Mapping[str, Mapping[str, Any]], other_keys: Sequence[str] = ()) -> None:
        """Record whose results these are. Each part has a `key` to compare and a `name` to show.

        `other_keys` stand for the same part too, and give way to the new one.
        """
        record = self.record
        for part, now in identity.items():
            before = record.get(part, now)
            if before["key"] not in (now["key"], *other_keys):
                change = f"{before['name']}, not {now['name']}"
                if before["name"] == now["name"]:
                    change = f"{now['name']} has changed since"
                raise InputError(f"{self.path} holds a run with another {part}: {change}. Choose a new --out.")
        if any(record.get(part, {}).get("key") != now["key"] for part, now in identity.items()):
            self.note(**identity)

    def refuse_own_outputs(self) -> None:
        outputs = {(self.path / name).resolve() for name in self.record["outputs"] if not _is_given(name)}
        for path in (Path(each.path) for each in noted_inputs()):
            if path.resolve() in outputs:
                raise InputError(
                    f"{path} is an input, and also an output of the run in {self.path}, which this one would replace. "
                    "Choose another --out."
                )

    def begin(self, design: str | None = None) -> None:
        """Start the outputs afresh. `design` is a hash of what the steer is asked to be.

        A finished run comes back if this one fails, unless its tested vector would then pass for this one's.
        """
        record, outputs = self.record, Outputs(self.path)
        read = {Path(each.path).resolve() for each in noted_inputs()}
        given = [name for name in record["outputs"] if _is_given(name) and (self.path / name).resolve() in read]
        finished = _whole_summary(self.path)  # a damaged one is written again from the store
        if finished:
            outputs.set_aside()
        write_json(self.path / RECORD, record | {"outputs": [name for name in record["outputs"] if name not in given]})
        outputs.clear()
        write_json(self.path / RECORD, record | {"design": design, "outputs": given})
        if finished and TESTED in finished["files"] and record.get("design") != design:
            outputs.archive_aside()

    def keep_given(self, name: str, steer: Steer) -> Path:
        """Save a vector that has no file, so that the run can be repeated."""
        self.keep_vector(file := f"{GIVEN}/{name}.safetensors", steer)
        return self.path / file

    def keep_vector(self, name: str, steer: Steer) -> None:
        self.vectors[name] = steer
        save_vector(steer, self.output(name), quiet=True)

    def output(self, name: str) -> Path:
        """Where to write a file, which is from then on one of ours."""
        path, outputs = self.path / name, self.record["outputs"]
        if name not in outputs:
            if path.exists():
                raise InputError(f"{path} is in the way, and this run did not write it. Move it, and run again.")
            self.note(outputs=[*outputs, name])
        return path

    def keep_scores(self, name: str, pieces: Iterator[Any]) -> None:
        write_scores(self.output(f"scores/{name}.parquet"), pieces)

    def keep_table(self, name: str, rows: Sequence[Mapping[str, Any]]) -> None:
        write_rows(self.output(f"tables/{name}.parquet"), rows)

    def keep_vectors(self, name: str, steers: Steers, fitted_on: Mapping[Contrast, tuple[Pair, ...]]) -> None:
        files = self.vector_files[name] = {}
        for contrast, steer in steers.items():
            stem = file_stem(name, *contrast)
            # Labels that differ only in case or punctuation must not share a file.
            taken = sum(Path(other).name.casefold().startswith(stem.casefold() + ".") for other in files.values())
            files[str(contrast)] = f"vectors/{stem}{f'.{taken}' if taken else ''}.safetensors"
            seen = tuple(sorted({*fitted_keys(fitted_on[contrast]), *self.provenance.fitted_on}))
            provenance = replace(
                self.provenance, method=name, contrast=(contrast.source, contrast.target), fitted_on=seen
            )
            self.keep_vector(files[str(contrast)], steer.replace(provenance=provenance))

    def keep_summary(self, summary: Mapping[str, Any], samples: Mapping[str, Results], **private: Any) -> None:
        """Write each study's samples and the record, and then the summary, which names them all by their hashes."""
        sharing = Sharing(summary, self.path)
        for study, its_samples in samples.items():
            write_effects(self.output(f"effects/{study}.parquet"), renamed(its_samples, sharing.names))
        for study, examples in sharing.quotations.items():
            write_rows(self.output(examples_file(study)), [examples])
        places = {"folder": str(self.path.absolute()), "cwd": str(Path.cwd())}
        inputs = [each.hashed() for each in noted_inputs()]
        self.note(**places, inputs=inputs, withheld=sharing.texts, warnings=[], **private)
        files = {name: file_hash(self.path / name) for name in sorted(self.record["outputs"])}
        write_summary(self.path / SUMMARY, sharing.shared | {"files": files, "record": checksum(self.record)})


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
                listed = read_record(path / RECORD)["outputs"] if (path / RECORD).exists() else []
                write_json(path / RECORD, {"format": FORMAT, "outputs": listed})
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


def _is_given(name: str) -> bool:
    return name.startswith(f"{GIVEN}/")


def _require_ours(path: Path) -> None:
    if path.is_file():
        raise InputError(f"--out {path} is a file. Give a folder.")
    if (path / RECORD).exists():
        read_record(path / RECORD)
        _whole_summary(path)  # which refuses a newer format
    elif path.is_dir() and any(not entry.name.startswith(".") for entry in path.iterdir()):
        raise InputError(f"{path} holds files that are not a steeraudit run. Give --out a new or empty folder.")


def _whole_summary(folder: Path) -> dict[str, Any] | None:
    try:
        return read_summary(folder / SUMMARY)
    except Damaged:
        return None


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
    Outputs(path).clear()
    for file in (*marks_answered(path), path / STORE, path / RECORD, path / LOCK):
        file.unlink(missing_ok=True)
    for folder in made:
        folder.rmdir()


def _only_adds(earlier: Path, later: Path) -> bool:
    """Whether the later run still reports everything that the earlier one did."""
    before, after = (read_summary(folder / SUMMARY) for folder in (earlier, later))
    # A vector's file also says what it passed, which more studies add to.
    vectors = {name for name in before["files"] if name.endswith(".safetensors")}
    is_whole = all(file_hash(earlier / name) == hashed for name, hashed in before["files"].items())
    return (
        is_whole
        and not collection_key(before)
        and before["studies"].items() <= after["studies"].items()
        and all(after["files"].get(name) == before["files"][name] for name in before["files"].keys() - vectors)
        and all(name in after["files"] and _steer(earlier / name) == _steer(later / name) for name in vectors)
    )


def _steer(file: Path) -> str:
    with noting_inputs():  # it is none of the command's
        return load_vector(file, quiet=True).digest
