"""What `check` says about a data set."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from statistics import mean
from typing import Any

from steeraudit.data.dataset import Dataset
from steeraudit.data.items import Contrast
from steeraudit.data.splits import SPLITS, pair_up, text_key
from steeraudit.data.tables import SAMPLE_ROWS
from steeraudit.data.task import BUILTIN
from steeraudit.data.text import with_example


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
        "wording": dataset.task.phrasing.wordings[0].model_dump(),
        "seed": seed,
        "pairs": {
            str(contrast): {split: len(splits.pairs(split, contrast)) for split in SPLITS}
            for contrast in splits.contrasts
        },
        "warnings": [*quoting, *splits.warnings, *shortages, *_english_wording(dataset)],
    }


def how_to_reword(task: str) -> str:
    """How to replace a task's instruction, which no option does."""
    wording = "`phrasing: {wordings: [{question: ..., instruction: ...}], answer_cue: ...}`"
    if (builtin := BUILTIN / f"{task}.yaml").exists():
        return f"To replace it, copy {builtin}, set {wording} there, and give the copy as --task."
    return f"To replace it, write a task file with the lines `format: 1` and {wording}, and add --task FILE.yaml."


def _english_wording(dataset: Dataset) -> list[str]:
    wording = dataset.task.phrasing.wordings[0]
    texts = [_foreign_share(item.text) for item in dataset.items[:SAMPLE_ROWS]]
    if not wording.instruction.isascii() or not (_foreign_share(wording.question) or mean(texts) > 1 / 3):
        return []
    found = "The question or the items are in another language, but the instruction is English."
    return [f"{found} {how_to_reword(dataset.task.name)}"]


def _foreign_share(text: str) -> float:
    letters = [char for char in text[:500] if char.isalpha()]
    return sum(not char.isascii() for char in letters) / max(len(letters), 1)
