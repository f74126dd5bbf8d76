"""What a vector file says, before the user's options fill in what it leaves open."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from steeraudit.vectors.steer import Provenance, Site, Steer


@dataclass(frozen=True)
class Contents:
    """A file's vectors in this project's layer numbering. Exactly one of `layers` and `rows` is filled."""

    # Keyed by the layer whose output is steered; negative keys count from the last layer.
    layers: Mapping[int, np.ndarray] = field(default_factory=dict)
    # [rows, hidden size], where the file does not say which layers they belong to.
    rows: np.ndarray | None = None
    # The layer comes from the file's name or from a file beside it, so the user may put the vector elsewhere.
    movable: bool = False
    # The tool steers one of these layers at a time, so the user has to choose.
    choose_layer: bool = False
    # The layers are meant to act together, so the user is not reminded that --layer picks some.
    is_whole: bool = False
    # The file's or its tool's tokens; None where neither says.
    at: str | int | None = None
    # False where nobody chose `at`: a bare direction of ours has the default.
    has_tokens: bool = True
    # The dose that the file records, 1 where one is multiplied in, and None for a bare direction.
    alpha: float | None = None
    site: Site = "block"
    op: str = "add"
    # The tool ablates this vector everywhere, and adds it only at its layer.
    ablated_everywhere: bool = False
    provenance: Provenance = field(default_factory=Provenance)
    notes: tuple[str, ...] = ()
    # What to ask the user, while they have yet to pick a feature or concept with --row.
    row_question: str | None = None


@dataclass(frozen=True)
class Source:
    """A decoded file or a Python object, as the formats see it."""

    value: Any
    path: Path | None = None  # None for an object
    metadata: Mapping[str, Any] = field(default_factory=dict)
    n_blocks: int | None = None
    row: int | None = None

    @property
    def name(self) -> str:
        """The file's name, which some tools use to record the layer."""
        return self.path.name if self.path else ""

    @property
    def is_ours(self) -> bool:
        """Whether steeraudit wrote the file. Its metadata is then our record of the steer."""
        return self.metadata.get("producer") == "steeraudit"

    def get(self, key: str) -> Any:
        """A field of a library's object, or of the dict that it was saved as; None if there is none."""
        return self.value.get(key) if isinstance(self.value, Mapping) else getattr(self.value, key, None)


@dataclass(frozen=True)
class Export:
    """What a format is given to write."""

    steer: Steer
    name: str  # the file's name in the end; it is written under another
    record: Mapping[str, str]  # our record of the steer, to be stored where other tools do not look
    config: Any = None  # the transformers configuration of the model, if the user named it


@dataclass(frozen=True)
class Writer:
    """How a format is written, and what survives in it."""

    suffixes: tuple[str, ...]
    write: Callable[[Path, Export], list[str]]  # returns notes for the user
    keeps: tuple[Literal["dose", "heads", "op"], ...] = ()
    # The tokens that the tool steers whatever the file holds.
    at: str | None = None
    # The file names that get this format when the user names none.
    default_for: re.Pattern[str] | None = None


@dataclass(frozen=True)
class Format:
    """One tool's way of storing a vector."""

    name: str
    # The kinds of file that can hold it (keys of `containers.OPENERS`); "" stands for a Python object.
    suffixes: tuple[str, ...]
    # Whether a source is in this format beyond doubt. Formats that only a user can tell apart say no.
    recognises: Callable[[Source], bool]
    read: Callable[[Source], Contents]
    writer: Writer | None = None
    # The tokens to fall back on, with a note. Without it, a user is asked for tokens that `read` leaves open.
    default_at: str | None = None
    takes_row: bool = False
