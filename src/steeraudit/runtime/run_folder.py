"""The run folder: who may write to it, and what goes where."""

import sqlite3
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from steeraudit.core.plan import Keeper, Results, Steers
from steeraudit.errors import InputError
from steeraudit.files import file_hash, file_stem, is_out_of_room
from steeraudit.runtime import sharing
from steeraudit.runtime.attempts import marks_answered
from steeraudit.runtime.outputs import Outputs, link
from steeraudit.runtime.records import (
    FORMAT,
    RECORD,
    SUMMARY,
    Damaged,
    is_as_written,
    read_record,
    read_summary,
    write_json,
    write_summary,
)
from steeraudit.runtime.store import Store
from steeraudit.runtime.tables import write_effects, write_rows, write_scores
from steeraudit.tasks import Contrast, Pair, fitted_keys
from steeraudit.vectors.formats import save_vector
from steeraudit.vectors.steer import Provenance, Steer

STORE = "results.sqlite"
LOCK = ".lock"
TESTED = "vectors/tested.safetensors"
GIVEN = "given"  # the folder of what a run was given in memory, which its recorded command reads
Inputs = dict[str, dict[str, str | None]]  # by option, each file's hash by its absolute path


class Earlier(NamedTuple):
    """A finished run that has been set aside."""

    folder: Path
    summary: dict[str, Any]
    record: dict[str, Any]


@dataclass
class RunFolder(Keeper):
    path: Path
    store: Store
    provenance: Provenance = field(default_factory=Provenance)  # what every vector that is saved here shares
    vector_files: dict[str, dict[str, str]] = field(default_factory=dict)  # by name, then by contrast
    _provenances: dict[tuple[str, Contrast], Provenance] = field(default_factory=dict)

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

    def refuse_own_outputs(self, inputs: Inputs) -> None:
        outputs = {(self.path / name).resolve() for name in self.record["outputs"] if not _is_given(name)}
        for path in (Path(name) for hashes in inputs.values() for name in hashes):
            if path.resolve() in outputs:
                raise InputError(
                    f"{path} is an input, and also an output of the run in {self.path}, which this one would replace. "
                    "Choose another --out."
                )

    def begin(self, design: str | None, inputs: Inputs | None = None) -> Earlier | None:
        """Start the outputs afresh. Returns the finished run that was here, if its design was the same.

        `design` is a hash of the settings that all studies share, or None where they do not fix the steer.
        """
        record, outputs, earlier = self.record, Outputs(self.path), None
        if summary := _whole_summary(self.path):  # a damaged one is written again from the store
            outputs.set_aside()
            if design is not None and record.get("design") == design and is_as_written(summary):
                earlier = Earlier(outputs.aside, summary, record)
        read = {Path(name).resolve() for hashes in (inputs or {}).values() for name in hashes}
        given = [name for name in record["outputs"] if _is_given(name) and (self.path / name).resolve() in read]
        write_json(self.path / RECORD, record | {"outputs": [name for name in record["outputs"] if name not in given]})
        outputs.clear()
        write_json(self.path / RECORD, record | {"design": design, "outputs": given})
        return earlier

    def keep_given(self, name: str, steer: Steer, provenance: Provenance) -> Path:
        """Save a vector that has no file, so that the run can be repeated."""
        path = self.output(f"{GIVEN}/{name}.safetensors")
        save_vector(path, steer, provenance)
        return path

    def output(self, name: str) -> Path:
        """Where to write a file, which is from then on one of ours."""
        path, outputs = self.path / name, self.record["outputs"]
        if name not in outputs:
            if path.exists():
                raise InputError(f"{path} is in the way, and this run did not write it. Move it, and run again.")
            self.note(outputs=[*outputs, name])
        return path

    def carry_files(self, names: Collection[str]) -> None:
        """Bring these outputs back from the run that was set aside, unless they have been written anew."""
        for name in set(names) - set(self.record["outputs"]):
            link(Outputs(self.path).aside / name, self.output(name))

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
            self._provenances[name, contrast] = provenance
            save_vector(self.output(files[str(contrast)]), steer, provenance)

    def keep_tested(self, name: str, contrast: Contrast, steer: Steer) -> None:
        """Save the steer that free text tested. A supplied one keeps its own record."""
        model = {"model_type": self.provenance.model_type, "n_blocks": self.provenance.n_blocks}
        if name != "vector":  # it was built in this run
            model["model"] = self.provenance.model
        supplied = replace(steer.provenance, fitted_on=self.provenance.fitted_on, **model)  # type: ignore[arg-type]
        save_vector(self.output(TESTED), steer, self._provenances.get((name, contrast), supplied))

    def keep_summary(self, summary: Mapping[str, Any], samples: Mapping[str, Results], **private: Any) -> None:
        """Write each study's samples, and then the summary, which names every output by its hash."""
        names = sharing.private_names(summary, self.path)
        for study, its_samples in samples.items():
            write_effects(self.output(f"effects/{study}.parquet"), sharing.hidden(its_samples, names))
        for study, result in summary.get("studies", {}).items():
            if examples := sharing.private_examples(result):
                write_rows(self.output(sharing.examples_file(study)), [examples])
        self.note(folder=str(self.path.absolute()), **private)
        files = {name: file_hash(self.path / name) for name in sorted(self.record["outputs"])}
        write_summary(self.path / SUMMARY, sharing.hidden(sharing.without_quotes(summary) | {"files": files}, names))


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
                write_json(path / RECORD, {"format": FORMAT, "stops_early": True, "outputs": listed})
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
    designs = {read_record(folder / RECORD).get("design") for folder in (earlier, later)}
    if len(designs) > 1 or None in designs:
        return False
    before, after = (read_summary(folder / SUMMARY) for folder in (earlier, later))
    # A vector's file orders its metadata anew each time, so it is enough that the user has not changed it.
    kept = {name: (before if name.endswith(".safetensors") else after)["files"].get(name) for name in before["files"]}
    same_files = all(name in after["files"] and file_hash(earlier / name) == hashed for name, hashed in kept.items())
    return same_files and before["studies"].items() <= after["studies"].items()
