"""The files that a command reads, so that a gate can tell whether they are still the same.

The code that opens a file notes it here. No list of options has to know about it, so none can leave it out.
"""

import hashlib
import logging
import os
import site
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from steeraudit.errors import printable
from steeraudit.files import file_hash

LARGE = 2**25  # bytes. Such a file is hashed only once a run has results, and again only if its stamp has changed.
PACKAGE = Path(__file__).absolute().parent
# What transformers may read in a model's folder. A trainer's state and a README change nothing.
MODEL_FILES = (
    *("*config.json", "*.safetensors", "*.index.json", "pytorch_model*.bin", "adapter_model.*", "*.model"),
    *("tokenizer*", "*tokens*.json", "vocab*", "merges*", "tekken.json", "*.tiktoken", "chat_template*"),
)


class Input(NamedTuple):
    """A file, or the list of files in a model's folder, as it was when it was read."""

    path: str  # absolute, with links left as they are, since a link can be pointed elsewhere
    hash: str | None  # None for a large file that has yet to be hashed, or that changed before it could be
    stamp: list[int] | None = None  # of a large file: its size, inode and times, which any write changes

    @classmethod
    def of(cls, path: Path) -> "Input":
        stamp = _stamp(path)
        return cls(str(path.absolute()), None if stamp else content_hash(path), stamp)

    def hashed(self) -> "Input":
        if self.hash or not self.stamp or _stamp(Path(self.path)) != self.stamp:
            return self
        return self._replace(hash=_large_hash(self.path, *self.stamp))

    def is_at(self, path: Path) -> bool:
        """Whether that file has the content that was read."""
        return bool(self.hash) and (bool(self.stamp and _stamp(path) == self.stamp) or content_hash(path) == self.hash)


_noted: ContextVar[dict[str, Input] | None] = ContextVar("noted", default=None)
_warnings: ContextVar[dict[str, None] | None] = ContextVar("warnings", default=None)
_opened: ContextVar[list[tuple[Any, int]] | None] = ContextVar("opened", default=None)
_imported: dict[str, Input] = {}  # the user's modules, as they were when a run first met them


@contextmanager
def noting_inputs() -> Iterator[None]:
    """Start an empty list of inputs. Outside such a block, nothing is noted."""
    token, warnings_token = _noted.set({}), _warnings.set({})
    try:
        yield
    finally:
        _noted.reset(token)
        _warnings.reset(warnings_token)


def noted_inputs() -> list[Input]:
    return list((_noted.get() or {}).values())


def note(inputs: Iterable[Input]) -> None:
    """A file that is read twice counts as it was the first time, so an edit in between fails the gate."""
    if (noted := _noted.get()) is not None:
        for each in inputs:
            noted.setdefault(each.path, each)


def note_file(path: Path) -> None:
    """Our bundled files are part of the release, and a pipe cannot be read again."""
    noted, path = _noted.get(), path.absolute()
    if noted is not None and str(path) not in noted and not path.is_relative_to(PACKAGE) and path.is_file():
        note([Input.of(path)])


def note_reading(source: str | Path, warning: str) -> None:
    """Warn of how an input was read, now and in the run's warnings. Those are shared, so it should quote no text."""
    _warn_once(printable(f"{source}: {warning}"))
    if (warnings := _warnings.get()) is not None:
        warnings[printable(f"{Path(source).name}: {warning}")] = None


def noted_warnings() -> list[str]:
    return list(_warnings.get() or ())


@cache  # a run reads its files of prompts more than once
def _warn_once(warning: str) -> None:
    logging.getLogger("steeraudit").warning("%s", warning)


def note_model(name: str | Path) -> None:
    if _noted.get() is not None:
        note(model_inputs(name))


def model_inputs(name: str | Path) -> list[Input]:
    """The folder and its files. A Hub model has none: its commit names it."""
    if not os.path.isdir(name):  # noqa: PTH112 (unlike Path's, it takes a name of any length)
        return []
    return [Input.of(path) for path in (Path(name), *_model_files(Path(name)))]


def note_user_modules() -> None:
    """Every loaded module that is not installed, since the user's function may call into any of them."""
    for name, file in _user_modules():
        note_file(file)
        if name not in _imported:
            _imported[name] = Input.of(file)


def forget_edited_modules() -> None:
    """Python would otherwise go on running a module as it was before it was edited."""
    for name, file in _user_modules():
        if name != "__main__" and name in _imported and not _imported[name].is_at(file):
            del sys.modules[name], _imported[name]


@contextmanager
def noting_user_code(*folders: Path) -> Iterator[None]:
    """Note the modules that the block imports, and the files under these folders that it only reads."""
    _listen()
    opened: list[tuple[Any, int]] = []
    token = _opened.set(opened)
    try:
        yield
    finally:
        _opened.reset(token)
    named = [(Path(os.fsdecode(name)).absolute(), flags) for name, flags in opened if not isinstance(name, int)]
    written = {path for path, flags in named if flags & (os.O_WRONLY | os.O_RDWR)}
    for path in {path for path, _ in named} - written:
        inner = (path.relative_to(folder).parts for folder in folders if path.is_relative_to(folder))
        # Hidden folders hold caches, which another checkout need not have.
        is_theirs = any(not any(part.startswith((".", "__pycache__")) for part in parts) for parts in inner)
        if is_theirs and not _is_installed(str(path)):
            note_file(path)
    note_user_modules()


def content_hash(path: Path) -> str | None:
    """Of a file; or of the names of a model's files, since one that is added can change the model too."""
    if not path.is_dir():
        return file_hash(path)
    return hashlib.sha256(repr([file.name for file in _model_files(path)]).encode()).hexdigest()[:16]


def _model_files(folder: Path) -> list[Path]:
    return sorted({path for pattern in MODEL_FILES for path in folder.glob(pattern) if path.is_file()})


def _stamp(path: Path) -> list[int] | None:
    with suppress(OSError):
        if (stat := path.stat()).st_size >= LARGE:
            return [stat.st_size, stat.st_ino, stat.st_mtime_ns, stat.st_ctime_ns]
    return None


@cache  # a comparison's audits share a model
def _large_hash(path: str, *_stamp: int) -> str | None:
    return file_hash(Path(path))


def _user_modules() -> list[tuple[str, Path]]:
    # A lazy module would import something to answer getattr.
    files = {name: getattr(module, "__dict__", {}).get("__file__") for name, module in list(sys.modules.items())}
    named = [(name, Path(file)) for name, file in files.items() if isinstance(file, str) and not _is_installed(file)]
    return [(name, file) for name, file in named if file.is_absolute() and file.is_file()]


def _is_installed(file: str) -> bool:
    return file.startswith(_installed_folders()) or f"-packages{os.sep}" in file


@cache
def _installed_folders() -> tuple[str, ...]:
    """Python's library, its commands and this package. A prefix alone would not do: it can be the project's folder."""
    import sysconfig

    folders = [*map(sysconfig.get_path, ("stdlib", "platstdlib", "scripts")), Path(site.getuserbase(), "bin"), PACKAGE]
    return tuple(f"{folder}{os.sep}" for folder in folders)


@cache  # a hook cannot be removed, so there is only one
def _listen() -> None:
    def heard(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and (opened := _opened.get()) is not None:
            opened.append((arguments[0], arguments[2]))

    sys.addaudithook(heard)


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
