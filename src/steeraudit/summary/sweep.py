"""A sweep: its cells, on validation data, and the one that it chose; and what `build` adds."""

from typing import Literal

from typing_extensions import TypedDict

from steeraudit.summary.estimate import StudyResult

Problem = Literal["side_effects", "lost_mass", "flattening", "incoherent", "no_effect", "behind"]


class Rated(TypedDict, total=False):
    """A steer on validation data, in a sweep or a repair."""

    pairs: int  # or prompts, that it was tried on before it was dropped
    kl: float
    within_budget: bool
    merit: float  # what steers are ranked by
    problem: Problem  # why it could not be chosen
    # With lettered questions
    meaning: float
    worst_mapping: float
    letter_push: float
    boundary_shift: float
    separation_kept: float
    kept_mass: float


class SweepCell(Rated, total=False):
    layer: int | str  # a layer, or a range as --layer takes it: "10-21"
    alpha: float
    dose: str  # its column in the map
    share: float  # of the states' norm
    # In free text
    loss_change: float
    broken: float


class Sweep(StudyResult):
    by: Literal["meaning", "free_text"]
    budget: dict[Literal["max_kl", "min_mass", "min_separation"], float]
    cells: list[SweepCell]
    chosen: SweepCell | None  # None where no cell is good
    audited: SweepCell  # the chosen one, or else the nearest miss


class Build(StudyResult, total=False):
    trait_file: str  # the system prompts and questions, which the user can edit and give back
