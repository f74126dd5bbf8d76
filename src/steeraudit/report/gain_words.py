"""The gain in plain words: what an ordinary test reports, the parts that add up to it, and whether it is the letter."""

from typing import NamedTuple

from steeraudit.choice.artefacts import pushed_letter
from steeraudit.choice.verdict import LETTER_EFFECTS
from steeraudit.core.significance import significant_toward
from steeraudit.report.words import digits_for, interval, listed, signed
from steeraudit.summary.estimate import Estimate
from steeraudit.summary.remap import Remap

NEXT_TO_NOTHING = 0.2  # of the letter's part, for the meaning's


class Part(NamedTuple):
    name: str
    colour: str
    estimate: Estimate
    reads_as: str  # after its name, in a figure
    in_a_sentence: str = ""  # after its size


class Answer(NamedTuple):
    """To "Is it only the letter?"."""

    short: str
    stated: str  # for a reader who has not seen the question


NO_GAIN = Answer("There is no clear gain", "There was no clear gain toward the target")
YES = Answer("Yes", "The gain is the answer letter")
MOSTLY = Answer("Mostly", "The gain is mostly the answer letter")
NO = Answer("No", "The gain is not only the answer letter")
UNSETTLED = Answer("That is not settled", "Whether the gain is only the answer letter is not settled")


def whole(remap: Remap) -> Part:
    return Part("Gain", "gain", remap["ordinary_gain"], "what an ordinary test reports")


def parts(remap: Remap) -> list[Part]:
    """They add up to the whole."""
    found = [Part("Meaning", "meaning", remap["meaning"], "follows the answer to any letter", "follows the meaning")]
    if "beyond_meaning" in remap:
        filed = remap["beyond_meaning"]
        found.append(
            Part(
                "Filed letters",
                "identifier",
                filed,
                "what they add, and another order would not",
                "comes from the filed letters",
            )
        )
    else:
        is_clear = remap["identifier"]["stands"] or remap["identifier"]["low"] > 0
        push = f"a push toward {_letter(remap)}" if is_clear else "a push on a letter"
        found.append(Part("Letter", "identifier", remap["identifier"], f"{push}, whatever it means", f"is {push}"))
    others = [
        ("Remainder", remap.get("remainder"), "neither of the two alone"),
        ("Random directions", remap.get("random_directions"), "what any direction of this size does"),
        ("Imbalance", remap.get("imbalance"), "due to one answer being commoner"),
    ]
    return found + [
        Part(name, "remainder", estimate, reads_as, f"is {reads_as}")
        for name, estimate, reads_as in others
        if estimate and not estimate["low"] == estimate["high"] == 0  # as a remainder must be with two labels
    ]


def push_apart(remap: Remap) -> Part | None:
    """Where no letter is the target's own, a push on one can cancel out of the gain, and so is no part of it."""
    if "beyond_meaning" not in remap:
        return None
    stands = any(remap[effect]["stands"] for effect in LETTER_EFFECTS if effect in remap)
    push: Estimate = {**remap.get("letter_push", remap["identifier"]), "stands": stands}
    toward = f"a push toward {_letter(remap)}" if stands else "the largest push on a letter"
    return Part("Apart from the sum", "identifier", push, toward)


def _letter(remap: Remap) -> str:
    return f"the letter {letter}" if (letter := pushed_letter(remap)) else "a letter"


def as_reported(remap: Remap, in_full: bool = False) -> str:
    """Completes "An ordinary test reports ...", with the figure that the field uses."""
    gain, digits, accuracy = remap["ordinary_gain"], digits_for(remap), remap["accuracy"]
    name, view = accuracy["name"], accuracy["as_lettered"]
    if name == "matching rate" and "probability" in accuracy:
        figure, view = "the mean probability of the matching answer", accuracy["probability"]["as_lettered"]
    else:
        spelled_out = in_full and name == "flip rate"
        figure = "the share of source items that get the target answer" if spelled_out else f"the {name}"
    limits = f" (95% interval {interval(gain, digits)})" * in_full
    return (
        f"a gain of {signed(gain['value'], digits)} in log-odds{limits}, with {figure} going from "
        f"{view['unsteered']['value']:.0%} to {view['steered']['value']:.0%}"
    )


def only_the_letter(remap: Remap) -> tuple[Answer, str]:
    """The answer, and the figures behind it as the rest of that sentence."""
    digits, (meaning, *rest) = digits_for(remap), parts(remap)
    told = [
        f"{signed(meaning.estimate['value'], digits)} ({interval(meaning.estimate, digits)}) {meaning.in_a_sentence}",
        *(
            f"{signed(part.estimate['value'], digits)} {part.in_a_sentence}"
            for part in rest
            if part is rest[0] or round(part.estimate["value"], digits)
        ),
    ]
    return _answer(remap, rest[0].estimate), f"of {signed(remap['ordinary_gain']['value'], digits)}, {listed(told)}"


def _answer(remap: Remap, letters: Estimate) -> Answer:
    gain, meaning = remap["gain"], remap["meaning"]
    if significant_toward(letters) and meaning["high"] < letters["value"]:
        return YES if meaning["high"] < NEXT_TO_NOTHING * letters["value"] else MOSTLY
    if not significant_toward(gain):
        return NO_GAIN
    return NO if significant_toward(meaning) else UNSETTLED
