"""A model on a server: reading `NAME@BASE_URL[#KEY_VARIABLE]`, and who gets the key.

A run records its options, so they may name a key's variable but never hold a key. For the same reason no
message here repeats a value that it refuses.
"""

import os
import re
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self
from urllib.parse import urlsplit

from steeraudit.errors import InputError
from steeraudit.vectors.formats import without_location

ON_SERVER = re.compile(r"(?P<model>.+?)@(?P<url>https?://[^#]*)(?:#(?P<variable>.*))?", re.IGNORECASE)
VARIABLE = re.compile(r"[A-Z_][A-Z0-9_]*")
LOOKS_LIKE_KEY = re.compile(r"\b(?:sk-|hf_|gsk_)[\w-]{16,}")
USUAL_PATH_PART = re.compile(r"|api|openai|v[0-9](?:alpha|beta)?")  # any other may be a token
OPENAI = "https://api.openai.com/"
FORM = "MODEL@http://HOST:PORT/v1"
KEY_FIX = f"Put the key in an environment variable, and name it after the address: {FORM}#MY_KEY."


@dataclass(frozen=True)
class Address:
    ROLE: ClassVar[str] = "model"  # what messages call it, and its flag
    model: str
    url: str | None = None  # None for a local model
    key_variable: str | None = field(default=None, repr=False, compare=False, kw_only=True)

    @classmethod
    def on_server(cls, given: Any) -> Self | None:
        """None for whatever does not name a server."""
        if not (isinstance(given, str) and (parts := ON_SERVER.fullmatch(given.strip()))):
            return None
        model, url, variable = parts["model"], parts["url"].rstrip("/"), parts["variable"]
        if "@" in url or "?" in url or LOOKS_LIKE_KEY.search(f"{model} {url}"):
            raise InputError(
                f"A --{cls.ROLE} holds a password, a key or a query, which would be saved with the results. {KEY_FIX}"
            )
        if variable is not None and not VARIABLE.fullmatch(variable):
            raise InputError(f"After the # of a --{cls.ROLE} comes a variable's name, in capitals. {KEY_FIX}")
        if not _is_valid(url):
            raise InputError(f"The address of a --{cls.ROLE} has no valid host and port. Write it as {FORM}.")
        # OpenAI's usual variable goes to OpenAI alone: any other server would be handed the key.
        usual = "OPENAI_API_KEY" if f"{url}/".startswith(OPENAI) else None
        address = cls(model, url, key_variable=variable or usual)
        address.key()
        return address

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

    def key(self) -> str | None:
        """The API key, from the environment. None where no variable is named."""
        if self.key_variable is None:
            return None
        key = os.environ.get(self.key_variable, "").strip()
        if not (key and key.isascii() and key.isprintable()):
            # A name without an underscore may be a key that was pasted in its place.
            named = self.key_variable if "_" in self.key_variable else "named after the #"
            raise InputError(
                f"The {self.ROLE} {self.name} takes its key from the environment variable {named}, which is "
                "not set or is not one line of plain text. Export it."
            )
        return key


def without_server(model: str) -> str:
    """The model that a server holds, or else the name or folder as it is given."""
    return parts["model"] if (parts := ON_SERVER.fullmatch(model.strip())) else model


def shareable_address(text: str) -> str:
    """A --judge or a served --model as a shared file may show it. This needs neither the key nor the folder."""
    if not (parts := ON_SERVER.fullmatch(text.strip())):
        return without_location(text)
    address = urlsplit(parts["url"].rstrip("/"))
    name = Address(parts["model"], f"{address.scheme}://{address.netloc.rpartition('@')[2]}{address.path}").name
    return f"{name}#{parts['variable']}" if parts["variable"] else name


def _is_valid(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return bool(parts.hostname) and parts.port != 0 and url.isprintable() and " " not in url
    except ValueError:
        return False
