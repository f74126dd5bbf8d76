"""Keywords, for editors and type checkers. `make reference` writes this file from the settings beside it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypedDict

from steeraudit.core.option_values import ScorerOption


class RepairOptions(TypedDict, total=False):
    config: str | Path | None
    task: str | Path | None
    text: str | int | None
    label: str | int | None
    group: str | int | None
    question: str | None
    against_rest: str | None
    contrast: str | Sequence[str | tuple[str, str]] | None
    train_pairs: int | None
    test_pairs: int | None
    validation_pairs: int | None
    seed: int | None
    fit_seeds: int | None
    fitted_on: Any
    vector: Any
    vector_format: str | None
    transfer: bool | None
    row: int | None
    extracted_under: str | Sequence[str] | None
    layer: int | str | Iterable[int] | None
    at: Literal["answer", "response", "all", "scenario"] | None
    intervention_controls: Sequence[Callable[[Any], Any]] | None
    instruction: str | None
    preset: Literal["paper"] | None
    controls: int | None
    shuffled_controls: int | None
    wordings: int | None
    chat: bool | None
    system: str | Path | None
    space: bool | None
    score_space: bool | None
    both_items: bool | None
    mirrored: bool | None
    shared_controls: bool | None
    depth_by: Literal["count", "index"] | None
    probability: Literal["margin", "target"] | None
    comprehension: float | None
    neutral_text: str | Path | None
    scorer: ScorerOption | Sequence[ScorerOption] | None
    judge: str | Sequence[str] | None
    rubric: str | Path | None
    open_prompts: str | Path | Iterable[str | Sequence[Mapping[str, str]]] | None
    open_items: int | None
    multipliers: float | str | Sequence[float] | None
    direction: Literal["increase", "decrease"] | None
    max_new_tokens: int | None
    temperature: float | None
    device: str | None
    dtype: str | None
    revision: str | None
    workers: int | None
    gpus_per_worker: int | None
    ray: str | None
    require: str | Sequence[str] | None
    max_kl: float | None
    min_mass: float | None
    min_separation: float | None
    steps: int | None
    for_tool: Literal["llama.cpp"] | None
