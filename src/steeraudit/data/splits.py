"""Which split each item goes to, and pairs for each contrast, in splits that share no group and no text."""

import math
from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice, zip_longest

from steeraudit.data.dataset import Dataset
from steeraudit.data.items import NO_PROMPT, Contrast, Item, Pair, Split
from steeraudit.data.text import counted, normalise, short_hash
from steeraudit.errors import InputError, printable
from steeraudit.summary.notes import Note

SPLITS: tuple[Split, ...] = ("train", "validation", "test")
SMALL_SIZE, SMALL_SHARES = 300, (0.45, 0.15, 0.40)
LARGE_SIZE, LARGE_SHARES = 6000, (0.80, 0.10, 0.10)

Cluster = list[Item]  # items that must share a split, because groups or texts link them
Pool = dict[str, list[Item]]  # the items that may be paired with each other, by label and shuffled
Pools = Sequence[tuple[str | None, Pool]]  # each with its group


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


def partition(dataset: Dataset, seed: int) -> Partition:
    """Assign whole clusters to the splits."""
    clusters = _clusters(dataset.items)
    warnings: list[str] = []
    grouped = dataset.items[0].group is not None
    if linked := [count for cluster in clusters if grouped and (count := len({item.group for item in cluster})) > 1]:
        shared = (
            f"{sum(linked):,} groups share a text with another group. Groups linked in that way stay in "
            f"one split; the largest such set has {max(linked):,}."
        )
        warnings.append(Note(shared, "bookkeeping"))
    if dataset.items[0].split:
        return _as_filed(clusters, warnings)
    test: list[Item] = []
    if dataset.test_ids:
        training = [[item for item in cluster if item.id in dataset.train_ids] for cluster in clusters]
        test = [item for cluster, used in zip(clusters, training, strict=True) if not used for item in cluster]
        clusters = list(filter(None, training))
        if repeats := len(dataset.test_ids) - len(test):
            asked = f"Left out {counted(repeats, 'test question')} that the training file also asks."
            warnings.append(Note(asked, "bookkeeping"))
    if dataset.task.own_options:
        size = len(clusters)
    elif grouped:
        size = sum(len({item.label for item in cluster}) > 1 for cluster in clusters)
    else:
        size = len(clusters) // len(dataset.labels)
    train, validation, rest = _shares(max(size, 1))
    shares = (train + rest, validation, 0.0) if dataset.test_ids else (train, validation, rest)
    items = _deal(clusters, dict(zip(SPLITS, shares, strict=True)), seed)
    items["test"] += test
    return Partition(items, warnings)


def _all_for_testing(dataset: Dataset) -> Partition:
    """Every item; or where the data names its own test split, every item of that."""
    filed = [item for item in dataset.items if item.id in dataset.test_ids or item.split == "test"]
    trained = {text_key(item) for item in dataset.items if item.id in dataset.train_ids or item.split == "train"}
    warnings = []
    if repeats := sum(text_key(item) in trained for item in filed):
        warnings.append(
            f"The training data also has {counted(repeats, 'test item')}. If the steer was fitted there, name that "
            "data with --fitted-on to leave them out."
        )
    return Partition({"train": [], "validation": [], "test": filed or list(dataset.items)}, warnings)


def _as_filed(clusters: Iterable[Cluster], warnings: list[str]) -> Partition:
    """Follow the file's split column. A cluster that spans several splits keeps only its items in the earliest."""
    items: dict[Split, list[Item]] = {split: [] for split in SPLITS}
    leaked = 0
    for cluster in clusters:
        earliest = next(split for split in SPLITS if any(item.split == split for item in cluster))
        items[earliest] += (kept := [item for item in cluster if item.split == earliest])
        leaked += len(cluster) - len(kept)
    if leaked:
        warnings.append(
            Note(
                f"Left out {counted(leaked, 'item')} whose group or text the file has in an earlier split.",
                "bookkeeping",
            )
        )
    return Partition(items, warnings)


def _shares(size: int) -> Sequence[float]:
    """The shares for data that can give about `size` independent pairs per contrast."""
    way = min(max(math.log(size / SMALL_SIZE, LARGE_SIZE / SMALL_SIZE), 0), 1)
    return [small + way * (large - small) for small, large in zip(SMALL_SHARES, LARGE_SHARES, strict=True)]


def _clusters(items: Sequence[Item]) -> list[Cluster]:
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
    clusters: dict[int, Cluster] = defaultdict(list)
    for index, item in enumerate(items):
        clusters[root(index)].append(item)
    return list(clusters.values())


def _deal(clusters: Iterable[Cluster], shares: Mapping[Split, float], seed: int) -> dict[Split, list[Item]]:
    """Give each cluster to the split furthest below its share.

    Clusters with the same labels are dealt one after another, so a rare label reaches every split.
    """

    def place(cluster: Cluster) -> str:
        labels = sorted({item.label for item in cluster})
        # By group where there is one, so that editing one group's texts moves no other group.
        name = min(item.group or item.id for item in cluster)
        return short_hash(str(seed), *labels) + short_hash(str(seed), "split", name)

    items: dict[Split, list[Item]] = {split: [] for split in SPLITS}
    owed = {split: 0.0 for split in SPLITS if shares[split]}
    for cluster in sorted(clusters, key=place):
        for split in owed:
            owed[split] += shares[split]
        split = max(owed, key=owed.__getitem__)
        owed[split] -= 1
        items[split] += cluster
    return items


@dataclass(frozen=True)
class Splits:
    """The pairs of an audit."""

    contrasts: tuple[Contrast, ...]
    warnings: tuple[str, ...]
    _pairs: Mapping[tuple[Split, Contrast], tuple[Pair, ...]] = field(repr=False)

    def pairs(self, split: Split, contrast: Contrast | None = None) -> tuple[Pair, ...]:
        """The pairs of one contrast in a split, or of every contrast in turn."""
        contrasts = self.contrasts if contrast is None else (contrast,)
        return tuple(pair for each in contrasts for pair in self._pairs[split, each])

    def for_calibration(self, contrast: Contrast | None = None) -> tuple[Pair, ...]:
        """Pairs on which to see what unsteered states are like. That chooses no steer, so test pairs may serve."""
        return next(pairs for split in SPLITS if (pairs := self.pairs(split, contrast)))

    def most(self, split: Split) -> int:
        """The pairs of the contrast that has the most."""
        return max(len(self._pairs[split, contrast]) for contrast in self.contrasts)

    def first(self, split: Split, count: int) -> "Splits":
        """What a lower cap on this split would have given."""
        kept = {key: pairs[:count] if key[0] == split else pairs for key, pairs in self._pairs.items()}
        return Splits(self.contrasts, self.warnings, kept)


def make_splits(
    dataset: Dataset,
    contrasts: Sequence[Contrast],
    *,
    seed: int,
    train_pairs: int | None,
    validation_pairs: int | None,
    test_pairs: int | None,
    imported: bool = False,
    held_out: Collection[str] = (),
    every_row: bool = False,
) -> Splits:
    """Split the data and pair it, up to a cap per contrast. A smaller cap gives a prefix of a larger one.

    An `imported` vector needs no training pairs, so it is tested on the usual test pairs and then on those too.
    `held_out` takes `fitted_keys`, and keeps those groups and texts out of the test split. With `every_row`, nothing
    else is kept out of it.
    """
    caps = dict(zip(SPLITS, (train_pairs, validation_pairs, test_pairs), strict=True))
    for split, least in zip(SPLITS, (0 if imported else 1, 0, 2), strict=True):
        if (cap := caps[split]) is not None and cap < least:
            raise InputError(f"--{split}-pairs is {cap}. It must be at least {least}.")
    splits, shortages = pair_up(dataset, contrasts, seed, caps, imported, held_out, every_row)
    if shortages:
        raise InputError(" ".join([shortages[0], *splits.warnings]))
    _check_disjoint(splits)
    return splits


def pair_up(
    dataset: Dataset,
    contrasts: Sequence[Contrast],
    seed: int,
    caps: Mapping[Split, int | None],
    imported: bool = False,
    held_out: Collection[str] = (),
    every_row: bool = False,
) -> tuple[Splits, list[str]]:
    """The splits however small they are, and a message for each contrast that has too few pairs."""
    dealt = _all_for_testing(dataset) if every_row else partition(dataset, seed)
    parts, warnings = {split: [items] for split, items in dealt.items.items()}, dealt.warnings
    if imported:
        # With a test file, the training file is what an imported vector was probably fitted on.
        parts["test"] += [] if dataset.test_ids or dataset.items[0].split else parts["train"]
        parts["train"] = []
    if held_out:
        unseen = [_unseen(items, dataset.items, set(held_out)) for items in parts["test"]]
        if seen := sum(map(len, parts["test"])) - sum(map(len, unseen)):
            warnings.append(
                Note(
                    f"Left out {counted(seen, 'test item')} whose group or text the vector was fitted on.",
                    "bookkeeping",
                )
            )
        parts["test"] = unseen
    pairs = {}
    for split in SPLITS:
        pools = [_pools(items, seed, dataset.task.own_options) for items in parts[split]]
        for contrast in contrasts:
            drawn = chain.from_iterable(DRAWS[dataset.task.draw](each, contrast, split) for each in pools)
            pairs[split, contrast] = tuple(islice(drawn, caps.get(split)))
    shortages = []
    for contrast in contrasts:
        if every_row and not dataset.task.own_options:
            items = list(chain.from_iterable(parts["test"]))
            pairs["test", contrast] += tuple(_unpaired(items, pairs["test", contrast], contrast))
            if others := sum(item.label not in contrast for item in items):
                left = f"Left out {counted(others, 'item')} with neither label of {contrast}."
                warnings.append(Note(printable(left), "bookkeeping"))
        train = None if imported else len(pairs["train", contrast])
        test_groups = len({pair.group for pair in pairs["test", contrast]})
        if train == 0 or test_groups < 2:
            shortages.append(_shortage(dataset, contrast, train, test_groups))
        elif not (imported or caps.get("validation") == 0 or pairs["validation", contrast]):
            warnings.append(printable(f"There is too little data for any validation pair of {contrast}."))
    return Splits(tuple(dict.fromkeys(contrasts)), tuple(warnings), pairs), shortages


def fitted_keys(pairs: Iterable[Pair]) -> tuple[str, ...]:
    """Hashes of the pairs' texts, for a vector file to store and `held_out` to take.

    Groups are not hashed: they are often names or addresses, which a list of guesses would give back.
    """
    return tuple(sorted({key for pair in pairs for item in (pair.source, pair.target) for key in _text_keys(item)}))


def held_out_keys(items: Iterable[Item]) -> tuple[str, ...]:
    """Hashes of the items' texts and groups, for `held_out`. Store only their `shareable_keys`."""
    return tuple(sorted({key for item in items for key in _keys(item)}))


def shareable_keys(keys: Iterable[str], items: Iterable[Item] = ()) -> tuple[str, ...]:
    """The keys without group hashes, which older vector files hold. Those groups' texts in `items` stand in."""
    given = set(keys)
    groups = {key for key in given if key.startswith("g")}
    members = (item for item in items if groups and not groups.isdisjoint(_keys(item)))
    return tuple(sorted((given - groups).union(*map(_text_keys, members))))


def _text_keys(item: Item) -> tuple[str, ...]:
    return (text_key(item), "t" + item.cells_hash) if item.cells_hash else (text_key(item),)


def _keys(item: Item) -> tuple[str, ...]:
    return _text_keys(item) if item.group is None else (*_text_keys(item), "g" + short_hash(item.group))


def _unseen(test: Sequence[Item], everything: Sequence[Item], fitted: set[str]) -> list[Item]:
    # A group with one fitted text is left out whole, whatever it is called in this file.
    seen = [item for item in everything if not fitted.isdisjoint(_keys(item))]
    ids, groups = {item.id for item in seen}, {item.group for item in seen} - {None}
    return [item for item in test if item.id not in ids and item.group not in groups]


def _pools(items: Iterable[Item], seed: int, own_options: bool) -> Pools:
    """Each group's items, in one shuffled order for all contrasts. Ungrouped items form a single pool."""
    pools: dict[tuple[str | None, str], Pool] = defaultdict(dict)
    for item in sorted(items, key=lambda item: short_hash(str(seed), "pair", item.id)):
        # One question asked with several sets of options is not several independent observations.
        group = text_key(item) if own_options and item.group is None else item.group
        pools[group, item.pool].setdefault(item.label, []).append(item)
    order = sorted(pools, key=lambda key: short_hash(str(seed), "group", (key[0] or "") + key[1]))
    return [(key[0], pools[key]) for key in order]


def _spread(pools: Pools, contrast: Contrast, split: Split) -> Iterator[Pair]:
    """One pair from each group, then a second from each, and so on."""
    turn: Iterable[tuple[str | None, Iterator[tuple[Item, Item]]]] = (
        (group, _matches(pool, contrast)) for group, pool in pools if contrast.target in pool
    )
    while turn:
        again = []
        for group, matches in turn:
            for source, target in islice(matches, 1):
                pair_id = short_hash(*contrast, source.id, target.id)
                yield Pair(pair_id, contrast, source, target, group or pair_id, split)
                again.append((group, matches))
        turn = again


def _uniform(pools: Pools, contrast: Contrast, split: Split) -> Iterable[Pair]:
    """Pairs in random order, so large groups give more. The seed enters through the order of the pools."""
    pairs = enumerate(_spread(pools, contrast, split))
    return (pair for _, pair in sorted(pairs, key=lambda drawn: short_hash(str(drawn[0]), drawn[1].id)))


def _closest(pools: Pools, contrast: Contrast, split: Split) -> Iterable[Pair]:
    """Each group's shortest two items. Pairs that differ least in length come first, from each `pair` value in turn."""

    def words(item: Item) -> int:
        return len(item.text.split())

    shortest = [(group, {label: [min(items, key=words)] for label, items in pool.items()}) for group, pool in pools]
    by_value = defaultdict(list)
    for pair in sorted(
        _spread(shortest, contrast, split), key=lambda pair: abs(words(pair.source) - words(pair.target))
    ):
        by_value[pair.source.pool].append(pair)
    return filter(None, chain.from_iterable(zip_longest(*by_value.values())))


DRAWS = {"spread": _spread, "uniform": _uniform, "closest": _closest}


def _matches(pool: Pool, contrast: Contrast) -> Iterator[tuple[Item, Item]]:
    if pool[contrast.target][0].options:
        yield from ((item, item) for item in pool[contrast.target])
        return
    targets = deque(pool[contrast.target])
    for source in pool.get(contrast.source, ()):
        # Skip a target with the source's own text. A pool holds at most one, so the next target will do.
        place = int(normalise(targets[0].text) == normalise(source.text))
        if place < len(targets):
            yield source, targets[place]
            del targets[place]
        if not targets:
            return


def _unpaired(items: Sequence[Item], pairs: Sequence[Pair], contrast: Contrast) -> Iterator[Pair]:
    """A pair for each item that has none. It borrows a partner, from its own group if it can."""
    groups = {item.id: pair.group for pair in pairs for item in (pair.source, pair.target)}
    partners: dict[tuple[str, str | None], deque[Item]] = defaultdict(deque)
    for item in items:
        for group in {item.group, None}:
            partners[item.label, group].append(item)
    for item in items:
        other = contrast.target if item.label == contrast.source else contrast.source
        if item.label not in contrast or item.id in groups or not partners[other, None]:
            continue
        in_turn = partners[other, item.group] or partners[other, None]
        in_turn.rotate(-1)
        source, target = (item, in_turn[-1]) if item.label == contrast.source else (in_turn[-1], item)
        pair_id = short_hash(*contrast, source.id, target.id)
        # Pairs that share an item are resampled together.
        group = groups[item.id] = item.group or groups.get(in_turn[-1].id, pair_id)
        groups.setdefault(in_turn[-1].id, group)
        yield Pair(pair_id, contrast, source, target, group, "test")


def _shortage(dataset: Dataset, contrast: Contrast, train: int | None, test_groups: int) -> str:
    sources, targets = ([item.group for item in dataset.items if item.label == label] for label in contrast)
    have = f"{len(sources):,} {contrast.source} and {len(targets):,} {contrast.target} items"
    fix = "Add items of these labels, or choose another --contrast."
    if dataset.task.own_options:
        have, fix = counted(len(targets), "question"), "Add questions."
    elif dataset.items[0].group is not None:
        shared = counted(len(set(sources) & set(targets)), "group")
        fix = (
            f"A pair comes from one group, and both labels occur in {shared}. "
            'Add such groups, choose another --contrast, or pair across groups with --group "".'
        )
    training = "" if train is None else f"{counted(train, 'training pair')} (1 needed) and "
    return printable(
        f"Too few pairs for {contrast}: {training}{counted(test_groups, 'test group')} (2 needed), from {have}. {fix}"
    )


def _check_disjoint(splits: Splits) -> None:
    """Check the result itself, so that no fault above can leak test data into a vector."""
    home: dict[str, Split] = {}
    for split in SPLITS:
        pairs = splits.pairs(split)
        items = {item.id: item for pair in pairs for item in (pair.source, pair.target)}
        keys = [key for pair in pairs for key in (pair.id, "g" + pair.group)]
        for key in (*keys, *map(text_key, items.values())):
            if home.setdefault(key, split) != split:
                raise RuntimeError(f"The {home[key]} and {split} splits overlap. Please report this fault.")
