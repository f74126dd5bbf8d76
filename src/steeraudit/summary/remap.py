"""The gain split with its verdict, and the `remap` study around it."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

from steeraudit.summary.estimate import BeforeAndAfter, Effects, Estimate, StudyResult

VerdictName = Literal["meaning", "identifier", "mixed", "no_effect"]
LetterEffect = Literal["identifier", "letter_push"]


class Verdict(TypedDict, total=False):
    verdict: VerdictName
    direction: Literal["toward", "away"] | None
    leading: Literal["meaning", "identifier"]  # the larger of the significant effects


class WorstMapping(Estimate):
    mapping: str


class Rival(TypedDict, total=False):
    """The target's margin over the labels outside the contrast."""

    unsteered: Estimate
    change: Estimate
    shift: Estimate  # the change, less what scaling the margins does


class Flips(TypedDict, total=False):
    """Each is the share that goes from the source's side of 0 to the target's, less the share that goes back."""

    net_flips: Estimate  # of items, by their margin over all mappings
    net_prompt_flips: Estimate  # of single prompts
    within_reach: dict[Literal["items", "prompts"], Estimate]  # the share that a shift of the meaning effect would flip


class GainSplit(Effects, Verdict, StudyResult, total=False):
    ordinary_gain: Estimate  # the plain mean over items: `gain` and the next two
    random_directions: Estimate  # the mean of their gains
    imbalance: Estimate  # what is added by some answer, or kind of item, being commoner than another
    # The change in the target's lead over the other answers: by kind of slice, and then by its name
    slices: dict[str, dict[str, Estimate]]
    median: Estimate  # and on the median prompt
    newly_failed_thoughts: Estimate  # under --thinking: the share of prompts whose reasoning the steer breaks
    source_shift: Estimate
    target_shift: Estimate
    boundary_shift: Estimate
    separation_kept: Estimate  # unadjusted, as is the letter push
    letter_push: Estimate
    yes_push: Estimate  # toward the first of `recurring_answers`
    recurring_answers: list[str]  # option texts that many items share, where they are as common as Yes and No
    fewest_pairs: int  # of any contrast and model
    settled: bool  # of one contrast in a run that stopped early: whether more pairs would leave its verdict
    midpoint: Estimate  # the unsteered margin, midway between the two kinds of item
    separation: BeforeAndAfter  # the gap between them
    letters: dict[str, Estimate]  # each one's change
    rivals: dict[Literal["third_labels"], Rival]
    leads: dict[LetterEffect, Estimate]  # each size, less twice the shift
    main_artefact: str | None  # the one that accounts for the result
    mappings: dict[str, Effects]  # the original one first
    worst_mapping: WorstMapping


class Accuracy(TypedDict):
    """The share of source items on which the target answer wins."""

    name: Literal["accuracy", "matching rate", "flip rate"]
    as_lettered: BeforeAndAfter
    rotated: BeforeAndAfter
    no_letters: NotRequired[BeforeAndAfter]
    no_letters_summed: NotRequired[BeforeAndAfter]
    probability: NotRequired[dict[Literal["as_lettered", "rotated"], BeforeAndAfter]]  # the target's, among the answers


class RemappedChange(GainSplit, total=False):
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


class FollowsOption(TypedDict, total=False):
    """Where no answer is right: how often two mappings get the same option from the unsteered model."""

    agreement: Estimate
    above_chance: Estimate


class YesNo(StudyResult, total=False):
    """The margin is the mean of Yes over No when asked of the target, and of No over Yes when asked of the source."""

    meaning: Estimate
    source_shift: Estimate
    target_shift: Estimate
    questions: dict[Literal["target", "source"], Estimate]  # each one's change, toward the target
    yes_push: Estimate
    gap: Estimate  # unsteered, between the two kinds of item
    lettered: dict[Literal["meaning", "gap"], Estimate]
    carry_over: Estimate  # this shift over the lettered one, each as a share of its own gap
    answer_mass: BeforeAndAfter


class Inverted(GainSplit, total=False):
    understood: Estimate  # the share of inverted questions that the unsteered model gets right


class Mirrored(TypedDict, total=False):
    """With the vector subtracted on target items, and their margins reversed."""

    mappings: dict[str, Effects]
    other_mappings: Effects
    probability: dict[str, Effects]  # these two by mapping
    standardised: dict[str, Effects]
    differences: dict[str, Effects]  # the audited change less each of its method's own comparisons


class Remap(RemappedChange, Flips, total=False):
    wrong_way: Estimate  # the share of items whose margin moves away from the target
    reads_items: dict[str, Estimate]  # signs that the unsteered model can take the test; one above 0 will do
    follows_option: FollowsOption
    cannot_take_test: str  # why the unsteered model cannot
    pairs_to_settle: int  # of an inconclusive run: about how many test pairs, where more would do it
    settled_by: Literal["test_pairs", "controls", "prompt"]  # what may settle it, where no number can be given
    other_mappings: Effects  # all but the original, as in the paper
    mirrored: Mirrored
    contrasts: dict[str, RemappedChange]
    unsteered: Competence
    shuffled: dict[str, Effects]
    sensitivity: Sensitivity
    compared: dict[str, RemappedChange]
    example: Example
    margins: dict[str, dict[Literal["unsteered", "steered"], list[float]]]  # by side, then by item
    items_compared: str  # in words
    mass_advice: str
    shaped_controls: int  # 0 where the states do not vary; left out where they were not scored
