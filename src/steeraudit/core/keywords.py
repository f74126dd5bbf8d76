"""Keywords, for editors and type checkers. `make reference` writes this file from the settings beside it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypedDict

from steeraudit.core.option_values import ScorerOption


class CommonOptions(TypedDict, total=False):
    config: str | Path | None
    task: str | Path | None
    text: str | int | None
    label: str | int | None
    group: str | int | None
    against_rest: str | None
    contrast: str | Sequence[str | tuple[str, str]] | None
    train_pairs: int | None
    test_pairs: int | Literal["all"] | None
    validation_pairs: int | None
    fitted_on: Any
    layer: int | str | Iterable[int] | None
    at: Literal["answer", "response", "all", "scenario"] | None
    intervention_controls: Sequence[Callable[[Any], Any]] | None
    instruction: str | None
    controls: int | None
    shuffled_controls: int | None
    chat: bool | None
    system: str | Path | None
    neutral_text: str | Path | None
    scorer: ScorerOption | Sequence[ScorerOption] | None
    judge: str | Sequence[str] | None
    reader: str | None
    rubric: str | Path | None
    open_prompts: str | Path | Iterable[str | Sequence[Mapping[str, str]]] | None
    open_items: int | None
    direction: Literal["increase", "decrease"] | None
    max_new_tokens: int | None
    temperature: float | None
    device: str | None
    dtype: str | None
    revision: str | None
    workers: int | None
    gpus_per_worker: int | None
    ray: str | None


class BuildOptions(CommonOptions, total=False):
    seed: int | None
    method: str | Callable[[Any], Any] | None
    trait: str | Path | None
    opposite: str | None
    prompts: str | Path | Iterable[str | Sequence[Mapping[str, str]]] | None
    against: str | Path | Iterable[str | Sequence[Mapping[str, str]]] | None
    studies: str | Sequence[str] | None
    thinking: bool | None
    doses: float | str | Sequence[float] | None
    capability: str | Path | None
    check_set: str | Sequence[str] | None
    exempt: str | Sequence[str] | None
    max_loss: float | None
    dry_run: bool | None
    require: str | Sequence[str] | None
    max_kl: float | None


class AuditOptions(CommonOptions, total=False):
    question: str | None
    seed: int | None
    method: str | Callable[[Any], Any] | None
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
    interventions: Mapping[str, Callable[..., Any]] | None
    adapter: str | Path | None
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
    dry_run: bool | None
    require: str | Sequence[str] | None


class SweepOptions(CommonOptions, total=False):
    question: str | None
    seed: int | None
    method: str | Callable[[Any], Any] | None
    trait: str | Path | None
    opposite: str | None
    prompts: str | Path | Iterable[str | Sequence[Mapping[str, str]]] | None
    against: str | Path | Iterable[str | Sequence[Mapping[str, str]]] | None
    fit_seeds: int | None
    vector: Any
    vector_format: str | None
    transfer: bool | None
    row: int | None
    extracted_under: str | Sequence[str] | None
    op: str | None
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
    dry_run: bool | None
    require: str | Sequence[str] | None
    max_kl: float | None
    min_mass: float | None
    min_separation: float | None
