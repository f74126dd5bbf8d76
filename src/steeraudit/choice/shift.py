"""Whether a steer shifts the model's judgement or only scales its margins (r -> κ·r + c), and what that mean hides.

`evidence` takes plain means from the scores. `derive` adds what is a function of those means, as one number
per pair by the delta method, so that it gets an interval and a null interval as any mean does.
"""

from collections.abc import Callable, Sequence
from typing import cast

import numpy as np

from steeraudit.choice.gain_split import Remapped
from steeraudit.choice.recurring_answers import COMMON_ANSWERS
from steeraudit.choice.scoring import ScoreTable
from steeraudit.choice.verdict import DOMINANCE
from steeraudit.core.controls import ControlNames
from steeraudit.core.encoding import identifiers
from steeraudit.core.plan import UNSTEERED, Results
from steeraudit.core.significance import ROUNDING
from steeraudit.stats.estimates import estimate_all, margin
from steeraudit.stats.resampling import Resampler, low_given_skew
from steeraudit.stats.sample import Sample, map_samples
from steeraudit.summary.remap import GainSplit

# A range has a long upper tail, and mostly repeats the identifier's test, so it gets little of the 5%.
LETTER_PUSH_LEVEL = 0.999


def evidence(remapped: Remapped, steer: str, controls: ControlNames) -> Results:
    """The gain split, and the other means that a verdict rests on."""
    scored, names = remapped.balanced, controls.names
    samples: Results = remapped.split(steer, names) | {"letters": _letters(scored, steer, names)}
    if scored.plan.dataset.task.own_options:
        samples |= _across_items(scored, samples["meaning"])
    elif scored.plan.both_items:
        samples |= _across_pairs(scored, steer, names) | _against_other_labels(scored, steer, names)
    return map_samples(controls.sort, samples)


def derive(split: Results) -> None:
    meaning, identifier = split["meaning"], split["identifier"]
    split["fewest_pairs"] = int(np.unique(meaning.strata, return_counts=True)[1].min())
    split["low_given_skew"] = low_given_skew(meaning)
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
    leads = {"meaning": min((size - unadjusted * DOMINANCE for size in sizes), key=_lowest)}
    for name, letter in letter_sizes.items():
        leads[name] = max((letter - size * DOMINANCE for size in sizes), key=_lowest)
    split["leads"] = {name: lead.but(kind="level", adjust=True) for name, lead in leads.items()}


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
    before, (_, keys, answers) = scored.unsteered(scored.weights("meaning")), scored.keying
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


def _against_other_labels(scored: ScoreTable, steer: str, controls: tuple[str, ...]) -> Results:
    """The target's margin over the mean of all other labels, and over those that are not the source either."""
    contrast = scored.weights("meaning")
    if (size := contrast.shape[1]) < 3:
        return {}
    target = contrast.clip(0)
    rivals = {"all_others": target - (1 - target) / (size - 1), "third_labels": target - (contrast == 0) / (size - 2)}
    return {
        "rivals": {
            name: {
                "unsteered": scored.unsteered(weights),
                "change": scored.change_in(weights, steer, controls).but(kind="level"),
            }
            for name, weights in rivals.items()
        }
    }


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
    before, after = scored.item_margins(UNSTEERED), scored.item_margins(steer)
    leans = {"source": scored.among(before < 0), "target": scored.among(before > 0)}
    wordings = scored.grouped(lambda trial: str(trial.wording + 1))
    wrong_way = scored.per_pair((after - before < -ROUNDING).astype(float), kind="share")

    def effects(parts: dict[str, ScoreTable]) -> dict[str, Sample]:
        return {name: part.effect("meaning", steer, controls) for name, part in parts.items() if len(part)}

    return {
        "net_flips": _net_flips(scored, scored.item_margins, steer, controls),
        # Where the model favours a letter, an item's mean margin can cross 0 though no prompt's answer changes.
        "net_prompt_flips": _net_flips(scored, scored.margins, steer, controls),
        "wrong_way": wrong_way.but(importance=scored.keying.importance),
        "by_lean": effects(leans),
        "by_wording": effects(wordings) if len(wordings) > 1 else {},
    }


def _net_flips(scored: ScoreTable, margins: Callable[[str], np.ndarray], steer: str, controls: Sequence[str]) -> Sample:
    def side(name: str) -> np.ndarray:
        """0 for a tie, which is no answer to change from or to."""
        return np.where(np.abs(margin := margins(name)) > ROUNDING, np.sign(margin), 0)

    before = side(UNSTEERED)
    flips = (np.where(before * after < 0, after, 0) for after in map(side, (steer, *controls)))
    return scored.per_pair(*flips).but(adjust=False, importance=scored.keying.importance, bounds=(-1, 1))
