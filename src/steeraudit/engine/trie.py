"""Token sequences merged on their common prefixes, and who may attend to whom among the result."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, count
from operator import ne
from typing import Any

import numpy as np

Tokens = tuple[int, ...]

KEY_ALIGNMENT = 16  # attention kernels are fastest on whole vectors of keys


def shared_length(first: Sequence[object], second: Sequence[object]) -> int:
    differing = compress(count(), map(ne, first, second))
    return next(differing, min(len(first), len(second)))


def packs(sequences: Sequence[Tokens], rows: int) -> Iterator[list[int]]:
    """Indices of the sequences, in sorted order, cut into runs whose tries have about `rows` rows."""
    order = sorted(range(len(sequences)), key=sequences.__getitem__)
    ordered = [sequences[index] for index in order]
    fresh = [len(b) - shared_length(a, b) for a, b in zip([(), *ordered], ordered, strict=False)]
    total = sum(fresh[1:])
    even = -(-total // max(1, -(-total // rows)))  # equal packs: a small last one would waste a pass
    start, size = 0, 0
    for end in range(1, len(order)):
        # A pack's first sequence is not counted, or a long common opening would fill each pack by itself.
        if size >= even and fresh[end]:
            yield order[start:end]
            start, size = end, 0
        else:
            size += fresh[end]
    if order:
        yield order[start:]


class Trie:
    """One row per distinct prefix. Built from sorted sequences, every row comes after its ancestors."""

    def __init__(self, sequences: Sequence[Sequence[Any]]) -> None:
        self.tokens: list[int] = []
        self.positions: list[int] = []
        self.parents: list[int] = []  # -1 at a root
        self.paths: list[list[int]] = []  # each sequence's rows
        previous: Sequence[Any] = ()
        path: list[int] = []
        for sequence in sequences:
            shared = shared_length(previous, sequence)
            path = [*path[:shared], *range(len(self), len(self) + len(sequence) - shared)]
            self.tokens += sequence[shared:]
            self.positions += range(shared, len(sequence))
            self.parents += [-1, *path][shared : len(sequence)]
            self.paths.append(path)
            previous = sequence

    def __len__(self) -> int:
        return len(self.tokens)

    def put_first(self, rows: list[int]) -> None:
        """Renumber the rows. Each of these must come after its ancestors."""
        order = list(dict.fromkeys([*rows, *range(len(self))]))
        places = {-1: -1} | {row: place for place, row in enumerate(order)}
        self.tokens, self.positions = [self.tokens[row] for row in order], [self.positions[row] for row in order]
        self.parents = [places[self.parents[row]] for row in order]
        self.paths = [[places[row] for row in path] for path in self.paths]


@dataclass(frozen=True)
class Tiles:
    """Query rows in equal runs, each with only the keys that some row of it can see.

    Attention then costs about one prompt's length per row, however many rows a pass holds.
    """

    queries: np.ndarray  # [tile, query]; the last row is repeated to fill them
    keys: np.ndarray  # [tile, key]
    visible: np.ndarray  # [tile, query, key]


def tile(parents: np.ndarray, positions: np.ndarray, rows: range, size: int, most_keys: int) -> Iterator[Tiles]:
    """Cut the rows into tiles of about `size` queries, in groups of a like width that hold about `most_keys` at most.

    A tile whose rows each end another prompt is many times as wide as one that lies inside a prompt.
    """
    n_tiles = -(-len(rows) // size)
    size = -(-len(rows) // n_tiles)
    queries = np.minimum(rows.start + np.arange(n_tiles * size), rows[-1]).reshape(n_tiles, size)
    # Row -1 stands above every root, as its own parent, and fills the spare last column.
    parents = np.append(parents, -1)
    lines = np.empty((positions[queries].max() + 1, n_tiles, size), dtype=np.intp)
    lines[0] = queries
    for step in range(1, len(lines)):
        np.take(parents, lines[step - 1], out=lines[step], mode="wrap")
    seen = np.zeros((n_tiles, len(parents)), dtype=bool)
    seen[np.arange(n_tiles)[:, None], lines] = True
    seen[:, -1] = False
    widths = -(-seen.sum(axis=1) // KEY_ALIGNMENT) * KEY_ALIGNMENT
    left = np.argsort(-widths, kind="stable")
    while len(left):
        width = widths[left[0]]
        group, left = np.split(left, [max(1, min(most_keys // width, np.sum(2 * widths[left] >= width)))])
        yield _of_one_width(queries[group], lines[:, group], seen[group], width)


def _of_one_width(queries: np.ndarray, lines: np.ndarray, seen: np.ndarray, width: int) -> Tiles:
    """`lines` has each query's ancestors, [step, tile, query], and `seen` marks each tile's among all rows."""
    (n_tiles, size), tiles = queries.shape, np.arange(len(queries))[:, None]
    columns = seen.cumsum(axis=1) - 1
    columns[:, -1] = width
    keys = np.zeros((n_tiles, width), dtype=np.intp)
    keys[seen.nonzero()[0], columns[seen]] = seen.nonzero()[1]
    visible = np.zeros((n_tiles, size, width + 1), dtype=bool)
    visible[tiles, np.arange(size), columns[tiles, lines]] = True
    return Tiles(queries, keys, visible[..., :width])
