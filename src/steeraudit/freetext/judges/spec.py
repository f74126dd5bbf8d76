"""Reading `--judge MODEL[@BASE_URL[#KEY_VARIABLE]]`.

A run records its options, so they may name a key's variable but never hold a key. For the same reason no
message here repeats a value that it refuses.
"""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from steeraudit.errors import InputError
from steeraudit.tasks.text import short_hash
from steeraudit.vectors.formats import without_location

ON_SERVER = re.compile(r"(?P<model>.+?)@(?P<url>https?://[^#]*)(?:#(?P<variable>.*))?", re.IGNORECASE)
VARIABLE = re.compile(r"[A-Z_][A-Z0-9_]*")
LOOKS_LIKE_KEY = re.compile(r"\b(?:sk-|hf_|gsk_)[\w-]{16,}")
USUAL_PATH_PART = re.compile(r"|api|openai|v[0-9](?:alpha|beta)?")  # any other may be a token
OPENAI = "https://api.openai.com/"
FORM = "MODEL@http://HOST:PORT/v1"
KEY_FIX = f"Put the key in an environment variable, and name it after the address: {FORM}#MY_KEY."


@dataclass(frozen=True)
class JudgeSpec:
    model: str
    url: str | None = None  # None for a local model
    files: str | None = None  # of a local folder, so that a retrained judge is asked again
    key_variable: str | None = field(default=None, repr=False, compare=False)

    @property
    def name(self) -> str:
        """What summaries and reports call it. It holds no folder, and no part of a path that could be a token."""
        if not self.url:
            return without_location(self.model)
        address, private = urlsplit(self.url), self.private_path_parts
        path = "/".join("…" if part in private else part for part in address.path.split("/"))
        return f"{without_location(self.model)}@{address.scheme}://{address.netloc}{path}"

    @property
    def private_path_parts(self) -> list[str]:
        return [part for part in urlsplit(self.url or "").path.split("/") if not USUAL_PATH_PART.fullmatch(part)]

    @property
    def digest(self) -> str:
        """What its judgements are stored under."""
        return f"JudgeSpec(model={self.model!r}, url={self.url!r}, files={self.files!r})"

    def key(self) -> str | None:
        """The API key, from the environment. None for a judge that names no variable."""
        if self.key_variable is None:
            return None
        key = os.environ.get(self.key_variable, "").strip()
        if not (key and key.isascii() and key.isprintable()):
            # A name without an underscore may be a key that was pasted in its place.
            named = self.key_variable if "_" in self.key_variable else "named after the #"
            raise InputError(
                f"The judge {self.name} takes its key from the environment variable {named}, which is "
                "not set or is not one line of plain text. Export it."
            )
        return key


def shareable_judge(text: str) -> str:
    """A --judge as a shared file may show it. Unlike `parse_judges`, this needs neither the key nor the folder."""
    if not (parts := ON_SERVER.fullmatch(text.strip())):
        return without_location(text)
    address = urlsplit(parts["url"].rstrip("/"))
    name = JudgeSpec(parts["model"], f"{address.scheme}://{address.netloc.rpartition('@')[2]}{address.path}").name
    return f"{name}#{parts['variable']}" if parts["variable"] else name


def parse_judges(texts: Iterable[str]) -> tuple[JudgeSpec, ...]:
    return tuple(dict.fromkeys(_parse(text.strip()) for text in texts))


def _parse(text: str) -> JudgeSpec:
    if parts := ON_SERVER.fullmatch(text):
        return _on_server(parts["model"], parts["url"].rstrip("/"), parts["variable"])
    if text and os.path.isdir(text):  # noqa: PTH112 (unlike Path's, it takes a name of any length)
        files = [(file.name, file.stat()) for file in sorted(Path(text).iterdir()) if file.is_file()]
        stamps = (f"{name} {stat.st_size} {stat.st_mtime_ns}" for name, stat in files)
        return JudgeSpec(text, files=short_hash(*stamps))
    if not text or "@" in text or "://" in text or LOOKS_LIKE_KEY.search(text):
        raise InputError(f"A --judge is neither a local model nor a server. Write a server as {FORM}.")
    return JudgeSpec(text)


def _on_server(model: str, url: str, variable: str | None) -> JudgeSpec:
    if "@" in url or "?" in url or LOOKS_LIKE_KEY.search(f"{model} {url}"):
        raise InputError(
            f"A --judge holds a password, a key or a query, which would be saved with the results. {KEY_FIX}"
        )
    if variable is not None and not VARIABLE.fullmatch(variable):
        raise InputError(f"After the # of a --judge comes a variable's name, in capitals. {KEY_FIX}")
    if not _is_address(url):
        raise InputError(f"The address of a --judge has no valid host and port. Write it as {FORM}.")
    # OpenAI's usual variable goes to OpenAI alone: any other server would be handed the key.
    usual = "OPENAI_API_KEY" if f"{url}/".startswith(OPENAI) else None
    spec = JudgeSpec(model, url, key_variable=variable or usual)
    spec.key()
    return spec


def _is_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return bool(parts.hostname) and parts.port != 0 and url.isprintable() and " " not in url
    except ValueError:
        return False
