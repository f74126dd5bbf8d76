"""From the name of a local or Hub file to its bytes or text."""

import gzip
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from steeraudit.data import limits
from steeraudit.decoding import decode
from steeraudit.errors import InputError, printable
from steeraudit.files import split_part
from steeraudit.inputs import note_file, note_reading

HUB_FORM = "hf://datasets/OWNER/NAME[@REVISION]/PATH"


@contextmanager
def reading(source: object) -> Iterator[None]:
    """Put the name of the file before whatever goes wrong in reading it."""
    try:
        yield
    except InputError as error:
        raise type(error)(printable(f"Cannot read {source}: {error}")) from None
    except FileNotFoundError:
        raise InputError(printable(f"There is no file {source}. Check the path.")) from None
    except OSError as error:
        problem = error.strerror or error
        raise InputError(printable(f"Cannot read {source}: {problem}. Give a readable file.")) from None


def is_hub(source: str | Path) -> bool:
    return str(source).startswith("hf:/")  # Path folds the double slash


def file_name(source: str | Path) -> str:
    """A name for reports, which says nothing of the user's folders. A Hub address is kept whole."""
    path, column = split_part(source)
    return str(source) if is_hub(source) else Path(path).name + (column and f"#{column}")


def locate(source: str | Path) -> Path:
    """The local path of the data, which is downloaded first if it is on the Hub."""
    if is_hub(source):
        return _download(re.sub(r"^hf:/+", "hf://", str(source)))
    if re.match(r"[a-z][a-z0-9]+://", str(source)):
        raise InputError(f"it is an address. Download the file and give its path, or use {HUB_FORM}.")
    note_file(path := Path(source).expanduser())
    return path


def _download(address: str) -> Path:
    from huggingface_hub import hf_hub_download, parse_hf_uri

    uri = None
    with suppress(ValueError):
        uri = parse_hf_uri(address)
    if not uri or uri.type != "dataset" or not uri.path_in_repo:
        raise InputError(f"a Hub address must name one file, as in {HUB_FORM}.")
    try:
        return Path(hf_hub_download(uri.id, uri.path_in_repo, repo_type="dataset", revision=uri.revision))
    except Exception as error:  # the Hub client raises its own errors and those of its HTTP library
        problem = str(error).strip().partition("\n")[0].rstrip(".")
        raise InputError(
            f"the download failed ({type(error).__name__}: {problem}). Check the name, the connection and, "
            "for a gated data set, `hf auth login`; or download the file and give its path."
        ) from None


def read_bytes(path: Path, limit: int) -> bytes:
    """The file's content, unpacked if it is gzipped."""
    limits.refuse_over(path.stat().st_size, limit, "bytes")
    with path.open("rb") as file:
        if not file.peek(2).startswith(b"\x1f\x8b"):
            content = file.read(limit + 1)  # a pipe has no size to check beforehand
        else:
            try:
                content = gzip.GzipFile(fileobj=file).read(limit + 1)
            except (EOFError, zlib.error, gzip.BadGzipFile):
                raise InputError("it is a damaged gzip file. Download or pack it again.") from None
    limits.refuse_over(len(content), limit, "bytes")
    return content


def read_text(source: str | Path, limit: int = limits.MAX_FILE_BYTES) -> str:
    """The file as text with plain line ends, whatever its encoding."""
    with reading(source):
        text, _, warnings = decode(read_bytes(locate(source), limit))
    for warning in warnings:
        note_reading(source, warning)
    return text
