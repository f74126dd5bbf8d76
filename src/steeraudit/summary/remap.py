"""The gain split with its verdict, and the `remap` study around it."""

from typing import Literal

from typing_extensions import TypedDict

from steeraudit.summary.estimate import BeforeAndAfter, Effects, Estimate, StudyResult

VerdictName = Literal["meaning", "identifier", "mixed", "no_effect"]


class Verdict(TypedDict, total=False):
    verdict: VerdictName
    direction: Literal["toward", "away"] | None
    leading: Literal["meaning", "identifier"]  # the larger of the effects that stand


class WorstMapping(Estimate):
    mapping: str


class Split(Effects, Verdict, total=False):
    mappings: dict[str, Effects]  # the original one first
    worst_mapping: WorstMapping


class Accuracy(TypedDict):
    """The share of source items on which the target answer wins."""

    name: Literal["accuracy", "matching rate", "flip rate"]
    as_lettered: BeforeAndAfter
    rotated: BeforeAndAfter
    no_letters: BeforeAndAfter
    no_letters_summed: BeforeAndAfter


class RemappedChange(Split, total=False):
    accuracy: Accuracy
    answer_mass: BeforeAndAfter
    difference: Effects  # the audited change less this one


class Performance(TypedDict, total=False):
    accuracy: Estimate
    macro_f1: float


class Competence(Performance, total=False):
    chance: float
    above_chance: Estimate
    mappings: dict[str, Performance]


class Sensitivity(TypedDict, total=False):
    pair_bootstrap: Effects
    standardised: Effects
    swaps_without_own_contrast: dict[str, Effects]


class ShownOption(TypedDict):
    identifier: str
    label: str
    unsteered: float
    steered: float


class ShownPrompt(TypedDict):
    prompt: str
    options: list[ShownOption]


class Example(TypedDict):
    contrast: str
    text: str
    target: str
    encodings: list[ShownPrompt]


class Remap(RemappedChange, StudyResult, total=False):
    other_mappings: Effects  # all but the original, as in the paper
    contrasts: dict[str, Split]
    unsteered: Competence
    shuffled: dict[str, Effects]
    sensitivity: Sensitivity
    compared: dict[str, RemappedChange]
    example: Example
