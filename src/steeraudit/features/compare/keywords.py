"""Keywords, for editors and type checkers. `make reference` writes this file from the settings beside it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from steeraudit.core.keywords import CommonOptions


class CompareOptions(CommonOptions, total=False):
    question: str | None
    seed: int | str | Sequence[int] | None
    method: Any
    trait: str | Path | None
    opposite: str | None
    prompts: str | Path | Iterable[str | Sequence[Mapping[str, str]]] | None
    against: str | Path | Iterable[str | Sequence[Mapping[str, str]]] | None
    fit_seeds: int | None
    iti_scaling: Literal["unit", "std", "std-all"] | None
    vector: Any
    vector_format: str | None
    transfer: bool | None
    row: int | None
    extracted_under: str | Sequence[str] | None
    alpha: float | None
    op: str | None
    adapter: Any
    compare: str | Sequence[str] | None
    studies: str | Sequence[str] | None
    preset: Literal["paper"] | None
    wordings: int | None
    template: str | Callable[[str, dict[str, str]], str] | None
    thinking: bool | None
    space: bool | None
    score_space: bool | None
    both_items: bool | None
    mirrored: bool | None
    shared_controls: bool | None
    depth_by: Literal["count", "index"] | None
    encodings: Literal["all", "balanced"] | None
    probability: Literal["margin", "target"] | None
    comprehension: float | None
    localising_pairs: int | None
    doses: float | str | Sequence[float] | None
    capability: str | Path | None
    check_set: str | Sequence[str] | None
    exempt: str | Sequence[str] | None
    max_loss: float | None
    multipliers: float | str | Sequence[float] | None
    focus: str | None
    columns: str | Sequence[str] | None
    match: Literal["norm", "kl", "best", "none"] | None
    max_kl: float | None
    asking: bool | None
