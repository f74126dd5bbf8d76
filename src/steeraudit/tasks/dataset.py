"""A data set: the items of one file or folder, and an account of how they were read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations

from steeraudit.errors import InputError
from steeraudit.tasks.items import Contrast, Item
from steeraudit.tasks.tables import Skipped, file_name
from steeraudit.tasks.task import Task
from steeraudit.tasks.text import listing, quote, value_key


@dataclass(frozen=True)
class Reading:
    """How the rows became items, for `check` to show."""

    description: str  # the format, separator and encoding
    columns: Mapping[str, str]  # the header that each field was read from
    rows: int  # the skipped and the duplicate ones included
    skipped: tuple[Skipped, ...]
    duplicates: int
    conflicts: int
    examples: Mapping[str, str] = field(default_factory=dict)  # for a warning, the row that it points to


@dataclass(frozen=True)
class Dataset:
    """Sorted, distinct items. `task.labels` holds exactly the labels that they have."""

    task: Task
    items: tuple[Item, ...] = field(repr=False)
    digest: str  # a hash of the items, the same however the file was saved
    source: str  # as the user gave it, perhaps an absolute path
    warnings: tuple[str, ...]  # these go into reports, so they hold no path and no row's text
    reading: Reading = field(repr=False)
    open_prompts: tuple[str, ...] = field(default=(), repr=False)
    behavior: str | None = None
    # Where the data has its own training and test files. An item in neither set is not used.
    train_ids: frozenset[str] = field(default=frozenset(), repr=False)
    test_ids: frozenset[str] = field(default=frozenset(), repr=False)

    @property
    def name(self) -> str:
        """What a report calls the data: the name of its file or folder, or its Hub address."""
        return self.behavior or file_name(self.source)

    @property
    def labels(self) -> tuple[str, ...]:
        """The label names, in the order of the extraction encoding."""
        return tuple(label.name for label in self.task.labels)

    def contrasts(self, specs: Sequence[str] = ()) -> tuple[Contrast, ...]:
        """Parse each SOURCE:TARGET. With none, give every pair of labels in order."""
        if not specs:
            return tuple(Contrast(*pair) for pair in combinations(self.labels, 2))
        return tuple(dict.fromkeys(map(self._contrast, [specs] if isinstance(specs, str) else specs)))

    def _contrast(self, spec: str) -> Contrast:
        names = {value_key(value): label.name for label in self.task.labels for value in (label.name, *label.values)}
        default = self.contrasts()[0]
        # A label may hold a colon itself, so every colon is tried.
        for colon in (index for index, char in enumerate(spec) if char == ":"):
            source, target = names.get(value_key(spec[:colon])), names.get(value_key(spec[colon + 1 :]))
            if source and target and source != target:
                if self.task.own_options and (source, target) != default:
                    raise InputError(f"This task has one contrast, {default}. To steer away, negate --alpha.")
                return Contrast(source, target)
        raise InputError(
            f"The contrast {quote(spec)} is not SOURCE:TARGET with two different labels of "
            f"{listing(self.labels)}. For example: --contrast {quote(str(default))}."
        )
