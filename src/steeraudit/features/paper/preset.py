"""`--preset paper`: the options of the paper's protocol."""

from collections.abc import Mapping
from typing import Any

PROTOCOL: dict[str, Any] = {
    "train_pairs": 2048,
    "test_pairs": 512,
    "controls": 5,
    "shuffled_controls": 0,
    "wordings": 3,
    "chat": False,
    "space": True,
    "score_space": True,
    "mirrored": True,
    "shared_controls": False,
    "depth_by": "index",
    "iti_scaling": "std-all",
    "encodings": "all",
    "probability": "target",
    "comprehension": 1.0,
    "localising_pairs": 128,
}
# By task or method: where the paper takes fewer pairs.
CAPS = {"sc101": {"test_pairs": 256}, "iti": {"train_pairs": 1024, "validation_pairs": 256}}


def preset(given: Mapping[str, Any]) -> dict[str, Any]:
    return PROTOCOL | CAPS.get(str(given.get("task")), {}) | CAPS.get(str(given.get("method")), {})
