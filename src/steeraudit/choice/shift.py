"""Whether a steer shifts the model's judgement or only scales its margins (r -> κ·r + c), and what that mean hides.

`evidence` takes plain means from the scores. `derive` adds what is a function of those means, as one number
per pair by the delta method, so that it gets an interval and a null interval as any mean does.
"""

from collections.abc import Callable, Sequence
from typing import cast

import numpy as np

from steeraudit.choice import slices
from steeraudit.choice.gain_split import Remapped, rest_of_the_gain
from steeraudit.choice.recurring_answers import COMMON_ANSWERS
from steeraudit.choice.score_table import ScoreTable
from steeraudit.choice.verdict import DOMINANCE
from steeraudit.core.controls import ControlNames
from steeraudit.core.encoding import identifiers
from steeraudit.core.plan import UNSTEERED, Results
from steeraudit.core.significance import ROUNDING
from steeraudit.stats.estimates import estimate_all, margin
from steeraudit.stats.resampling import Resampler
from steeraudit.stats.sample import Sample, map_samples
from steeraudit.summary.remap import GainSplit

# A range has a long upper tail, and mostly repeats the identifier's test, so it gets little of the 5%.
LETTER_PUSH_LEVEL = 0.999


def evidence(remapped: Remapped, steer: str, controls: ControlNames) -> Results:
    """All the means that a verdict rests on."""
    scored = remapped.scored
    sliced = map_samples(controls.sort, slices.evidence(remapped.balanced, steer, controls.names))
    return {
        **split_and_scaling(remapped, steer, controls),
        **sliced,
        "answer_mass": {"unsteered": scored.mass(UNSTEERED), "steered": scored.mass(steer)},
        "newly_failed_thoughts": remapped.balanced.newly_failed_thoughts(steer),
    }


def split_and_scaling(remapped: Remapped, steer: str, controls: ControlNames) -> Results:
    """The gain split, each letter's change, and the change on each kind of item."""
    scored, names = remapped.balanced, controls.names
    samples: Results = remapped.split(steer, names) | {"letters": _letters(scored, steer, names)}
    samples["ordinary_gain"] = remapped.ordinary_gain(steer, names)
    if scored.plan.dataset.task.own_options:
        samples |= _across_items(scored, samples["meaning"])
    elif scored.plan.both_items:
        samples |= _across_pairs(scored, steer, names) | _against_third_labels(scored, steer, names)
    return map_samples(controls.sort, samples)


def derive(split: Results) -> None:
    meaning, identifier = split["meaning"], split["identifier"]
    split |= rest_of_the_gain(split["gain"], split.get("ordinary_gain"))
    split["fewest_pairs"] = int(np.unique(meaning.strata, return_counts=True)[1].min())
    # Runs of format 1 kept no letter's own change, only the gap between the two that the identifier compares.
    letters = list(split.get("letters", {}).values()) or [identifier, identifier * 0]
    push = split["letter_push"] = _letter_push(letters)
    shifts = [meaning]
    if "separation" in split:
        slope = _slope(**split["separation"])
        if abs(split["separation"]["unsteered"].mean()) > ROUNDING:
            split["separation_kept"] = slope.mapped(lambda part: 1 + part).but(adjust=False, kind="level")
        split["boundary_shift"] = _at_zero(meaning, split["midpoint"], slope)
        shifts.append(split["boundary_shift"])
        for rival in split.get("rivals", {}).values():
            rival["shift"] = _at_zero(rival["change"], rival["unsteered"], slope).but(kind="effect")
    # m is the smaller of the shifts: it is large where all of them are, and small where one of them is.
    sizes = [shift * np.sign(meaning.mean()) for shift in shifts]
    unadjusted = push if push.controls is None else push.but(controls=np.zeros_like(push.controls))
    letter_sizes = {
        "identifier": identifier * (1 if identifier.one_sided else np.sign(identifier.mean())),
        "letter_push": unadjusted,
    }
    split["leads"] = {
        name: max((letter - size * DOMINANCE for size in sizes), key=_lowest).but(kind="level", adjust=True)
        for name, letter in letter_sizes.items()
    }


def estimated(samples: Results) -> GainSplit:
    """For a decision on the way. It adds what `derive` does to the samples."""
    derive(samples)
    return cast(GainSplit, estimate_all(samples, Resampler(samples["meaning"].groups, seed=0)))


def _letters(scored: ScoreTable, steer: str, controls: tuple[str, ...]) -> dict[str, Sample]:
    """Each letter's change, against the mean of the item's letters."""
    present = np.isfinite(scored.stored(UNSTEERED))
    average = present / present.sum(axis=1, keepdims=True)
    alone = np.eye(present.shape[1])
    return {
        letter: scored.change_in(present[:, [index]] * (alone[index] - average), steer, controls).but(kind="level")
        for index, letter in enumerate(identifiers("letters", present.shape[1]))
    }


def _across_pairs(scored: ScoreTable, steer: str, controls: tuple[str, ...]) -> Results:
    sides = scored.grouped(lambda trial: trial.side)
    before = {side: part.unsteered(part.weights("meaning")) for side, part in sides.items()}
    change = {side: part.effect("meaning", steer, controls) for side, part in sides.items()}
    return {
        "source_shift": change["source"],
        "target_shift": change["target"],
        "midpoint": scored.unsteered(scored.weights("meaning")),
        "separation": {
            "unsteered": (before["target"] - before["source"]).but(kind="level"),
            "change": change["target"] - change["source"],
        },
    }


def _across_items(scored: ScoreTable, meaning: Sample) -> Results:
    """With no partner, the slope is that of least squares. It is scaled to read as a gap of two deviations."""
    before, (_, keys, _, answers) = scored.unsteered(scored.weights("meaning")), scored.keying
    effect = meaning.but(level=0.95)
    source, target = halves(effect, before)
    return {
        "source_shift": source,
        "target_shift": target,
        "midpoint": before,
        "separation": {"unsteered": gap_along(before, before, keys), "change": gap_along(effect, before, keys)},
        "yes_push": effect.mapped(lambda part: keys[:, None] * part) if answers else None,
        "recurring_answers": list(answers) if answers and COMMON_ANSWERS.issuperset(answers) else None,
    }


def halves(sample: Sample, before: Sample) -> tuple[Sample, Sample]:
    """The items with the lower unsteered margins, and those with the higher."""
    upper = np.argsort(np.argsort(before.values, kind="stable")) >= len(before) // 2
    return sample.where(~upper), sample.where(upper)


def gap_along(sample: Sample, before: Sample, keys: np.ndarray) -> Sample:
    """How much the sample differs between items whose unsteered margins are two deviations apart."""

    def centred(columns: np.ndarray) -> np.ndarray:
        """Within each key, or a push toward Yes would pass for a slope."""
        means = {key: columns[keys == key].mean(axis=0) for key in np.unique(keys)}
        return columns - np.array([means[key] for key in keys])

    deviations = centred(before.values)
    lever = 2 * deviations / max(ROUNDING, np.sqrt(before.weights @ deviations**2))
    return sample.mapped(lambda part: lever[:, None] * centred(part))


def _against_third_labels(scored: ScoreTable, steer: str, controls: tuple[str, ...]) -> Results:
    """The target's margin over the mean of the labels that are outside the contrast."""
    contrast = scored.weights("meaning")
    if (size := contrast.shape[1]) < 3:
        return {}
    weights = contrast.clip(0) - (contrast == 0) / (size - 2)
    change = scored.change_in(weights, steer, controls).but(kind="level")
    return {"rivals": {"third_labels": {"unsteered": scored.unsteered(weights), "change": change}}}


def _slope(unsteered: Sample, change: Sample) -> Sample:
    """κ - 1. Where the model tells no items apart there is no gap to scale."""
    weights, gap = unsteered.weights, unsteered.mean()
    if abs(gap) <= ROUNDING:
        return change.mapped(np.zeros_like)

    def ratio(part: np.ndarray) -> np.ndarray:
        slope = weights @ part / gap
        return slope + (part - slope * unsteered.values[:, None]) / gap

    return change.mapped(ratio)


def _at_zero(change: Sample, unsteered: Sample, slope: Sample) -> Sample:
    """The change in a margin, less what scaling alone does to it."""
    weights, mean = unsteered.weights, unsteered.mean()
    spread = unsteered.values[:, None] - mean
    return change.mapped(lambda part, slopes: part - mean * slopes - (weights @ slopes) * spread, slope)


def _letter_push(letters: list[Sample]) -> Sample:
    """The range of the letters' mean changes. Each stratum has a vector, and each control its letters, of its own."""
    first = letters[0]

    def widest(*parts: np.ndarray) -> np.ndarray:
        changes, pushes = np.stack(parts, axis=-1), np.empty(parts[0].shape)  # [pair, steer, letter]
        steers = np.arange(changes.shape[1])
        for stratum in np.unique(first.strata):
            inside = first.strata == stratum
            part, means = changes[inside], np.tensordot(first.weights[inside], changes[inside], axes=1)
            pushes[inside] = part[:, steers, means.argmax(axis=1)] - part[:, steers, means.argmin(axis=1)]
        return pushes

    push = first.mapped(widest, *letters[1:])
    return push.but(kind="effect", adjust=False, one_sided=True, level=LETTER_PUSH_LEVEL, bounds=(0, None))


def _lowest(sample: Sample) -> float:
    return float(sample.weights @ sample.adjusted) - margin(sample, 0.95)


def breadth(scored: ScoreTable, steer: str, controls: Sequence[str]) -> Results:
    """How many answers change, how many could, and how many items move the wrong way."""
    importance, shift = scored.keying.importance, scored.effect("meaning", steer).mean()

    def share(chosen: np.ndarray) -> Sample:
        return scored.per_pair(chosen.astype(float), kind="share").but(importance=importance)

    # Where the model favours a letter, an item's mean margin can cross 0 though no prompt's answer changes.
    margins = {"items": scored.item_margins(UNSTEERED), "prompts": scored.margins(UNSTEERED)}
    return {
        "net_flips": _net_flips(scored, scored.item_margins, steer, controls),
        "net_prompt_flips": _net_flips(scored, scored.margins, steer, controls),
        "within_reach": {unit: share((-shift < before) & (before < -ROUNDING)) for unit, before in margins.items()},
        "wrong_way": share(scored.item_margins(steer) - margins["items"] < -ROUNDING),
    }


def _net_flips(scored: ScoreTable, margins: Callable[[str], np.ndarray], steer: str, controls: Sequence[str]) -> Sample:
    def side(name: str) -> np.ndarray:
        """0 for a tie, which is no answer to change from or to."""
        return np.where(np.abs(margin := margins(name)) > ROUNDING, np.sign(margin), 0)

    before = side(UNSTEERED)
    flips = (np.where(before * after < 0, after, 0) for after in map(side, (steer, *controls)))
    return scored.per_pair(*flips).but(adjust=False, importance=scored.keying.importance, bounds=(-1, 1))
