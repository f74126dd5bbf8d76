"""Reading `--judge`: a local model, or one on a server."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from steeraudit.core.address import FORM, LOOKS_LIKE_KEY, Address
from steeraudit.errors import InputError
from steeraudit.tasks.text import short_hash


@dataclass(frozen=True)
class JudgeSpec(Address):
    ROLE = "judge"
    files: str | None = None  # of a local folder, so that a retrained judge is asked again

    @property
    def digest(self) -> str:
        """What its judgements are stored under."""
        return f"JudgeSpec(model={self.model!r}, url={self.url!r}, files={self.files!r})"


def parse_judges(texts: Iterable[str]) -> tuple[JudgeSpec, ...]:
    return tuple(dict.fromkeys(JudgeSpec.on_server(text) or _local(text.strip()) for text in texts))


def _local(text: str) -> JudgeSpec:
    if text and os.path.isdir(text):  # noqa: PTH112 (unlike Path's, it takes a name of any length)
        files = [(file.name, file.stat()) for file in sorted(Path(text).iterdir()) if file.is_file()]
        stamps = (f"{name} {stat.st_size} {stat.st_mtime_ns}" for name, stat in files)
        return JudgeSpec(text, files=short_hash(*stamps))
    if not text or "@" in text or "://" in text or LOOKS_LIKE_KEY.search(text):
        raise InputError(f"A --judge is neither a local model nor a server. Write a server as {FORM}.")
    return JudgeSpec(text)
