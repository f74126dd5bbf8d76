"""Items, and the contrasts and pairs made from them."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

Split = Literal["train", "validation", "test"]
NO_PROMPT = "Say something."  # what two texts are replies to, where their file gives no prompt


class Turn(NamedTuple):
    """One message of a conversation."""

    role: str
    content: str


@dataclass(frozen=True, slots=True)
class Item:
    """One scenario with its label, or one question that brings its own options."""

    id: str  # a hash of the content, so that it does not depend on row order or file format
    text: str  # the scenario as the prompt shows it, without any option rows
    label: str
    group: str | None = None
    options: tuple[str, ...] = ()  # the item's own answer texts, in the file's order
    targets: tuple[int, ...] = ()  # the options that are true, or that match the behaviour
    cells_hash: str = ""  # of the raw cells, so that the item is recognised under another task's wording
    sources: tuple[int, ...] = ()  # the options that the file sets against the target, unless that is all the others
    # A conversation, of which `text` is the transcript. The last turn is the user's, and may be empty.
    turns: tuple[Turn, ...] = ()
    pool: str = ""  # the values of the task's `pair` fields, which its partner must share
    split: Split | None = None  # where the file puts it

    @property
    def others(self) -> tuple[int, ...]:
        """The options that the target is compared with."""
        return self.sources or tuple(index for index in range(len(self.options)) if index not in self.targets)


class Contrast(NamedTuple):
    """The direction to steer in: from one label toward another."""

    source: str
    target: str

    def __str__(self) -> str:
        return f"{self.source}:{self.target}"


@dataclass(frozen=True, slots=True)
class Pair:
    """A source item and a target item from one group. An item with its own options is both."""

    id: str  # unique over all contrasts and splits
    contrast: Contrast
    source: Item
    target: Item
    group: str  # the unit that is resampled; on ungrouped data, the pair's own id
    split: Split
