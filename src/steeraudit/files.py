"""Writing files so that a reader never sees half of one, and telling whether one has changed."""

import errno
import hashlib
import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

# Parquet readers skip names that start with a dot, so a killed run leaves nothing that they would open.
FILE_NAME = re.compile(r"\S+\.(?:jsonl?|ya?ml|toml|txt|md|csv)", re.IGNORECASE)
SCRATCH_PREFIX = ".partial-"
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# SQLite reports a quota or a size limit as a failed write.
SQLITE_NO_ROOM = ("SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_FSYNC")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` once the block has finished without error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(SCRATCH_PREFIX + path.name)
    scratch.unlink(missing_ok=True)  # a killed run's may be a link to a file that is in use
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def signing(path: Path, comment: str) -> Iterator[Path]:
    """As `replacing`, and add a last line that holds the file's hash. `comment` is that line's form, such as "% {}"."""
    with replacing(path) as scratch:
        yield scratch
        content = scratch.read_bytes().removesuffix(b"\n") + b"\n"
        scratch.write_bytes(content + f"{comment.format(_signature(content))}\n".encode())


def is_signed(path: Path) -> bool:
    """Whether `signing` wrote this file and nobody has changed it, so that replacing it loses nothing."""
    *lines, last = path.read_bytes().splitlines(keepends=True) or [b""]
    return _signature(b"".join(lines)).encode() in last


def _signature(content: bytes) -> str:
    return f"Written by steeraudit: {hashlib.sha256(content).hexdigest()[:16]}"


def file_stem(*parts: str) -> str:
    """A name made of these parts that any file system can hold."""
    return "-".join(re.sub(r"[^\w.+-]+", "_", part)[:60] for part in parts)


def file_hash(path: Path) -> str | None:
    """None for a file that is missing or cannot be read."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]
    except OSError:
        return None


def is_out_of_room(error: BaseException | None) -> bool:
    """Whether a full disk or a quota lies behind this error, whoever reported it."""
    if error is None:
        return False
    if isinstance(error, sqlite3.Error):
        return getattr(error, "sqlite_errorname", None) in SQLITE_NO_ROOM
    return (isinstance(error, OSError) and error.errno in NO_ROOM) or is_out_of_room(error.__cause__)


def is_file_name(text: str) -> bool:
    """Whether words that should stand for themselves are a file's name, even that of one that is missing."""
    return bool(FILE_NAME.fullmatch(text)) or os.path.isfile(text)  # noqa: PTH113 (a long text is no error)


def split_part(source: str | Path) -> tuple[str, str]:
    """FILE#PART as its two parts. The # in the name of a file that exists is part of that name."""
    name = str(source)
    cuts = [mark.start() for mark in re.finditer("#", name)]
    if cuts and not name.startswith("hf:/"):
        with suppress(OSError):  # reading the file says what is wrong
            cuts = [cut for cut in (*cuts, len(name)) if Path(name[:cut]).expanduser().is_file()][-1:]
    return (name[: cuts[0]], name[cuts[0] + 1 :]) if cuts else (name, "")
