"""What `check` says about a data set."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from steeraudit.tasks.dataset import Dataset
from steeraudit.tasks.items import Contrast
from steeraudit.tasks.partition import SPLITS, text_key
from steeraudit.tasks.splits import pair_up
from steeraudit.tasks.text import with_example


def describe_dataset(dataset: Dataset, contrasts: Sequence[Contrast], seed: int) -> dict[str, Any]:
    """What was read and how it splits, ready for JSON. Too few pairs is a warning here, not an error."""
    splits, shortages = pair_up(dataset, contrasts, seed, caps={})
    reading, items, example = dataset.reading, dataset.items, dataset.items[0]
    counts = Counter(item.label for item in items)
    quoting = [with_example(warning, reading.examples.get(warning)) for warning in dataset.warnings]
    return {
        "source": dataset.source,
        "read_as": reading.description,
        "task": dataset.task.name,
        "columns": dict(reading.columns),
        "rows": reading.rows,
        "items": len(items),
        "labels": {label: counts[label] for label in dataset.labels if counts[label]},
        "grouped": example.group is not None,
        "groups": len({item.group or text_key(item) for item in items}),
        "skipped": sum(kind.count for kind in reading.skipped),
        "skipped_rows": [asdict(kind) for kind in reading.skipped],
        "duplicates": reading.duplicates,
        "conflicts": reading.conflicts,
        "open_prompts": len(dataset.open_prompts),
        "digest": dataset.digest,
        "example": {key: getattr(example, key) for key in ("text", "label", "options", "targets", "sources")},
        "seed": seed,
        "pairs": {
            str(contrast): {split: len(splits.pairs(split, contrast)) for split in SPLITS}
            for contrast in splits.contrasts
        },
        "warnings": [*quoting, *splits.warnings, *shortages],
    }
