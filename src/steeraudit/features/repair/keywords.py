"""Keywords, for editors and type checkers. `make reference` writes this file from the settings beside it."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

from steeraudit.core.keywords import CommonOptions


class RepairOptions(CommonOptions, total=False):
    question: str | None
    seed: int | None
    fit_seeds: int | None
    vector: Any
    vector_format: str | None
    transfer: bool | None
    row: int | None
    extracted_under: str | Sequence[str] | None
    preset: Literal["paper"] | None
    wordings: int | None
    template: str | Callable[[str, dict[str, str]], str] | None
    space: bool | None
    score_space: bool | None
    both_items: bool | None
    mirrored: bool | None
    shared_controls: bool | None
    depth_by: Literal["count", "index"] | None
    probability: Literal["margin", "target"] | None
    comprehension: float | None
    multipliers: float | str | Sequence[float] | None
    require: str | Sequence[str] | None
    max_kl: float | None
    min_mass: float | None
    min_separation: float | None
    steps: int | None
    for_tool: Literal["llama.cpp"] | None
