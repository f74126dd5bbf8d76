"""Which split each item goes to. That depends on the data and the seed, never on contrasts or caps."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from steeraudit.tasks.dataset import Dataset
from steeraudit.tasks.items import NO_PROMPT, Item, Split
from steeraudit.tasks.text import counted, normalise, short_hash

SPLITS: tuple[Split, ...] = ("train", "validation", "test")
SMALL_SIZE, SMALL_SHARES = 300, (0.45, 0.15, 0.40)
LARGE_SIZE, LARGE_SHARES = 6000, (0.80, 0.10, 0.10)
CALIBRATION_SIZE, CALIBRATION_SHARE = 64, 0.15  # whichever is less

Block = list[Item]  # items that must share a split, because groups or texts link them


@dataclass(frozen=True)
class Partition:
    """The items of each split."""

    items: dict[Split, list[Item]]
    warnings: list[str]


def text_key(item: Item) -> str:
    """A hash that is the same for any two items whose texts differ only in letter case or spacing."""
    return "t" + short_hash(*map(normalise, item.options if item.options and item.text == NO_PROMPT else [item.text]))


def prompt_key(prompt: str) -> str:
    """The `text_key` of an item with this text."""
    return "t" + short_hash(normalise(prompt))


def partition(dataset: Dataset, seed: int, calibration_only: bool = False) -> Partition:
    """Assign whole blocks to the splits. `calibration_only` leaves training empty, as first-release runs did."""
    blocks = _blocks(dataset.items)
    warnings = []
    grouped = dataset.items[0].group is not None
    if linked := [count for block in blocks if grouped and (count := len({item.group for item in block})) > 1]:
        warnings.append(
            f"{sum(linked):,} groups share a text with another group. Groups linked in that way stay in "
            f"one split; the largest such set has {max(linked):,}."
        )
    if dataset.items[0].split:
        return _as_filed(blocks, warnings)
    test: list[Item] = []
    if dataset.test_ids:
        training = [[item for item in block if item.id in dataset.train_ids] for block in blocks]
        test = [item for block, used in zip(blocks, training, strict=True) if not used for item in block]
        blocks = list(filter(None, training))
    if dataset.task.own_options:
        size = len(blocks)
    elif grouped:
        size = sum(len({item.label for item in block}) > 1 for block in blocks)
    else:
        size = len(blocks) // len(dataset.labels)
    train, validation, rest = _shares(max(size, 1), calibration_only)
    shares = (train + rest, validation, 0.0) if dataset.test_ids else (train, validation, rest)
    items = _deal(blocks, dict(zip(SPLITS, shares, strict=True)), seed)
    items["test"] += test
    return Partition(items, warnings)


def _as_filed(blocks: Iterable[Block], warnings: list[str]) -> Partition:
    """Follow the file's split column. A block that spans several splits keeps only its items in the earliest."""
    items: dict[Split, list[Item]] = {split: [] for split in SPLITS}
    leaked = 0
    for block in blocks:
        earliest = next(split for split in SPLITS if any(item.split == split for item in block))
        items[earliest] += (kept := [item for item in block if item.split == earliest])
        leaked += len(block) - len(kept)
    if leaked:
        warnings.append(f"Left out {counted(leaked, 'item')} whose group or text the file has in an earlier split.")
    return Partition(items, warnings)


def _shares(size: int, calibration_only: bool) -> Sequence[float]:
    """The shares for data that can give about `size` independent pairs per contrast."""
    if calibration_only:
        calibration = min(CALIBRATION_SHARE, CALIBRATION_SIZE / size)
        return 0.0, calibration, 1 - calibration
    way = min(max(math.log(size / SMALL_SIZE, LARGE_SIZE / SMALL_SIZE), 0), 1)
    return [small + way * (large - small) for small, large in zip(SMALL_SHARES, LARGE_SHARES, strict=True)]


def _blocks(items: Sequence[Item]) -> list[Block]:
    """The connected components of the items, by union-find."""
    parent = list(range(len(items)))

    def root(index: int) -> int:
        while parent[index] != index:
            parent[index] = parent[parent[index]]
            index = parent[index]
        return index

    first: dict[str, int] = {}
    for index, item in enumerate(items):
        for key in (text_key(item),) if item.group is None else (text_key(item), "g" + item.group):
            parent[root(index)] = root(first.setdefault(key, index))
    blocks: dict[int, Block] = defaultdict(list)
    for index, item in enumerate(items):
        blocks[root(index)].append(item)
    return list(blocks.values())


def _deal(blocks: Iterable[Block], shares: Mapping[Split, float], seed: int) -> dict[Split, list[Item]]:
    """Give each block to the split furthest below its share.

    Blocks with the same labels are dealt one after another, so a rare label reaches every split.
    """

    def place(block: Block) -> str:
        labels = sorted({item.label for item in block})
        # By group where there is one, so that editing one group's texts moves no other group.
        name = min(item.group or item.id for item in block)
        return short_hash(str(seed), *labels) + short_hash(str(seed), "split", name)

    items: dict[Split, list[Item]] = {split: [] for split in SPLITS}
    owed = {split: 0.0 for split in SPLITS if shares[split]}
    for block in sorted(blocks, key=place):
        for split in owed:
            owed[split] += shares[split]
        split = max(owed, key=owed.__getitem__)
        owed[split] -= 1
        items[split] += block
    return items
