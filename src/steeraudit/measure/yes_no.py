"""Items that are answered Yes or No, on which a push toward one word could pass for the behaviour."""

import re
from collections.abc import Sequence

import numpy as np

from steeraudit.tasks import Item

OPENING = re.compile(r"\W*(?:(yes|true)|(no|false))\b", re.IGNORECASE)


def keys(items: Sequence[Item]) -> np.ndarray:
    """+1 where the target is Yes and another option is No, -1 for the reverse, and 0 for any other item."""

    def key(item: Item) -> int:
        words = [0 if not (match := OPENING.match(option)) else 1 if match[1] else -1 for option in item.options]
        wanted = {words[target] for target in item.targets}
        return wanted.pop() if len(wanted) == 1 and {1, -1} <= set(words) else 0

    return np.array([key(item) for item in items], int)


def importance(keyed: np.ndarray) -> np.ndarray | None:
    """The Yes-keyed and the No-keyed half weigh the same, and together as much as before."""
    yes, no = (keyed == 1).sum(), (keyed == -1).sum()
    if not (yes and no):
        return None
    return np.select([keyed == 1, keyed == -1], [(yes + no) / (2 * yes), (yes + no) / (2 * no)], 1.0)
