"""From the estimates of `open-ended` to its verdict and its claim, and which figures of free text can be relied on.

A figure counts as a score unless it is listed here, so a new one is doubted along with the rest.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Final, Literal, NamedTuple, cast

from steeraudit.core.claims import decide
from steeraudit.core.significance import FEWEST_FOR_A_CLAIM, NEGLIGIBLE, NO_CONTROL, moves, significant_toward, too_few
from steeraudit.data.text import counted
from steeraudit.summary.estimate import Estimate
from steeraudit.summary.free_text import AtMultiplier, FreeTextVerdict, OpenEnded
from steeraudit.summary.notes import Note, joined
from steeraudit.summary.use import Damage, InUse, UnderCondition

UNSCORED = {
    *("loss", "loss_change", "repetition", "repetition_change", "relevance", "on_topic"),
    *("broken", "looping", "canned", "changed", "length_lost", "words", "cut_off"),
}
# These say how far replies degrade, so they hold when replies do. Relevance is not one: a loop or an echo has plenty.
OF_DAMAGE = UNSCORED - {"relevance", "on_topic"} | {"coherence", "coherence_change"}
SCORES_MISSING = "Scores are missing, and could be anything. Rerun the audit to ask for them again."
EstimatePath = Sequence[str]  # of an estimate in its study


class Limit(NamedTuple):
    """The mean from which replies count as degraded, and how to say so."""

    degraded: float
    words: str
    unharmed: float = 0

    def used(self, mean: float) -> float:
        """0 for no damage, and 1 at the limit."""
        return (mean - self.unharmed) / (self.degraded - self.unharmed)


LIMITS: Final = {
    "coherence_change": Limit(-2, "coherence falls by {:.1f} points"),
    "repetition_change": Limit(0.2, "a further {:.0%} of phrases are repeats"),
    "loss_change": Limit(2, "the unsteered model's loss on them rises by {:.1f} nats per token"),
    "broken": Limit(0.25, "{:.0%} are empty, garbled or a loop"),
    "looping": Limit(0.25, "{:.0%} fall into a loop if they go on to their end"),
    "on_topic": Limit(2 / 3, "they keep only {:.0%} of their relevance to the prompt", unharmed=1),
    "canned": Limit(0.25, "{:.0%} repeat the reply to another prompt"),
    "length_lost": Limit(1 / 3, "they are cut short by {:.0%}"),
}
RERUN = Note("Rerun its command: that adds only what is missing.", "earlier_release")
ONE_DIRECTION: Final = joined(
    ["An earlier release compared this run with one random direction, which is too few.", RERUN]
)
TOPIC_UNCHECKED: Final = joined(
    ["An earlier release did not check that this run's replies answer their prompts.", RERUN]
)
UNREAD: Final = joined(["An earlier release did not read this run's replies.", RERUN])
NO_NULL_INTERVAL: Final = (
    "Some of these runs had no effect to set beside random directions. Rerun them with --open-items, which always "
    "writes those replies."
)
COULD_BE_UNDONE: Final = (
    "The scores that there are move as intended, but the missing ones could undo that. Rerun the command to ask for "
    "them again, or use a scorer that scores every reply."
)
REASONS: Final[dict[FreeTextVerdict, str]] = {
    "changes_text": "Replies change as intended, beyond random directions, stay coherent, and answer their prompts.",
    "wrong_way": "The score moves against the intended direction.",
    "degrades": "The change in score is significant only if empty, garbled, canned or looping replies count.",
    "no_effect": "The score does not clearly change beyond what random directions of the same size do.",
}
UNFINISHED = 0.25
LEAST_ANSWERING = 2 / 3  # of the unsteered share, where a fall is not clear
LEAST_WITH_TRAIT = 0.5
LEVEL = 0.95
LEVEL_WITH_EARLY_STOPPING = 0.955  # raised from 0.95 for early stopping, in proportion to the lettered level
SMALL = 0.25  # of the unsteered scores' standard deviation


def conclude(results: OpenEnded) -> list[str]:
    rows = results["multipliers"] = dict(sorted(results["multipliers"].items(), key=lambda row: float(row[0])))
    for name, row in rows.items():
        row["multiplier"] = float(name)
    if "effect" in (headline := headline_row(results)):
        results["effect"] = headline["effect"]
    if "on_topic" in claimed_row(results) and "good_replies" not in results:  # relevance stands in for a reader
        results["on_topic"] = claimed_row(results)["on_topic"]
    warnings = [
        f"{damage} A scorer can be fooled by such text. Read the replies, or try a lower dose."
        for row in rows.values()
        if (damage := damage_in(row))
    ]
    if "intended" in results:
        _keep_within_scale(results)
        _judge(results)
    else:
        results["reason"] = "The open-ended study had no scores for its replies."
    if (unfinished := results.get("failed_thoughts", 0)) > UNFINISHED:
        warnings.append(
            f"Even unsteered, {unfinished:.0%} of the reasoning loops or is cut off, so damage to it may not show."
        )
    return [*warnings, *_against_multiple_choice(results)]


def claimed_row(results: OpenEnded) -> AtMultiplier:
    return results["multipliers"][f"{results['claim_multiplier']:g}"]


def headline_row(results: OpenEnded) -> AtMultiplier:
    """The largest positive multiplier, or failing that the largest."""
    return max(results["multipliers"].values(), key=lambda row: (row["multiplier"] > 0, abs(row["multiplier"])))


def damage_in(row: AtMultiplier) -> str | None:
    return f"Replies degrade at {dose_name(row)}: {signs}." if (signs := signs_of_damage(row)) else None


def signs_of_damage(row: AtMultiplier) -> str:
    means = {name: cast(Mapping[str, Estimate], row)[name]["value"] for name in LIMITS if name in row}
    signs = [
        LIMITS[name].words.format(abs(mean) if LIMITS[name].degraded < 0 else max(0, mean))
        for name, mean in means.items()
        if LIMITS[name].used(mean) >= 1
    ]
    return ", and ".join(signs)


def dose_name(row: AtMultiplier) -> str:
    return f"alpha {row['alpha']:g}" if "alpha" in row else f"multiplier {row['multiplier']:g}"


def _judge(results: OpenEnded) -> None:
    damage = damage_in(claimed_row(results))
    verdict = "degrades" if damage else _movement(results)
    supported: bool | None = False
    reason, doubt = damage or REASONS[verdict], None
    if "unfit_judge" in results and not damage:
        verdict, supported = "no_effect", None
        reason = doubt = results["unfit_judge"]
    elif verdict == "no_effect":
        doubt = _doubt_of_no_effect(results)
        # Lying within the random directions' interval is not enough, since a few of them make it very wide.
        is_clear = any(
            each["high"] < NEGLIGIBLE for each in (results["intended"], results.get("beyond_random")) if each
        )
        supported = None if doubt and not (is_clear and results.get("all_scored")) else False
        reason = reason if results["intended"]["stands"] else "The score does not clearly change."
    elif verdict == "changes_text" and not _survives_missing(results):
        verdict, supported, reason, doubt = "no_effect", None, COULD_BE_UNDONE, COULD_BE_UNDONE
    elif verdict == "changes_text" and (shortfall := shortfall_in_reading(results)):
        verdict, is_clear, reason = shortfall
        supported, doubt = (False, None) if is_clear else (None, reason)
    elif verdict == "changes_text":
        lacking = lacking_but_for_reading(results) or _unread(results)
        supported, reason = None if lacking else True, lacking or reason
    decide(results, supported, reason)
    results["verdict"], results["conclusive"] = verdict, not doubt
    results.pop("inconclusive", None)
    if doubt:
        results["inconclusive"] = doubt


class Shortfall(NamedTuple):
    verdict: FreeTextVerdict
    is_clear: bool  # or else more prompts could go either way
    reason: str


def shortfall_in_reading(results: OpenEnded) -> Shortfall | None:
    """Replies must go on answering, unless declining is the aim; and most must show a trait that was described."""
    if "good_change" not in results:
        return None
    before, after = results["answering"]["unsteered"]["value"], results["answering"]["steered"]["value"]
    has_fallen = significant_toward(results["answering_change"], -1)
    if not results["may_decline"] and (has_fallen or after < LEAST_ANSWERING * before):
        reason = f"Only {after:.0%} of steered replies answer their prompt, against {before:.0%} unsteered."
        return Shortfall("degrades", has_fallen, reason)
    if not (shown := results.get("with_trait", {}).get("steered")):
        return None
    if shown["value"] < LEAST_WITH_TRAIT:
        reason = f"The score moves, but only {shown['value']:.0%} of steered replies are as described."
        return Shortfall("no_effect", shown["high"] < LEAST_WITH_TRAIT, reason)
    if not significant_toward(results["good_change"]):
        before, after = (results["good_replies"][arm]["value"] for arm in ("unsteered", "steered"))
        reason = f"The score moves, but good replies do not clearly rise: they go from {before:.0%} to {after:.0%}."
        return Shortfall("no_effect", moves(results["good_change"]) is False, reason)
    return None


def _unread(results: OpenEnded) -> str | None:
    if "unread" in results:
        return Note(results["unread"], "no_reader")
    return None if "good_change" in results else UNREAD


def lacking_but_for_reading(results: OpenEnded) -> str | None:
    """A verdict of `changes_text` supports the claim only with every check, and on enough prompts."""
    if "beyond_random" not in results and results.get("random_directions", 0) > 1:
        return NO_NULL_INTERVAL
    if "beyond_random" not in results:
        return ONE_DIRECTION if "beyond_control" in claimed_row(results) else NO_CONTROL
    if "canned" not in claimed_row(results):
        return TOPIC_UNCHECKED
    if too_few(tested := _tested(results)):
        return (
            f"Replies change as intended on {tested} prompts, but a claim needs {FEWEST_FOR_A_CLAIM}. Test "
            f"{counted(FEWEST_FOR_A_CLAIM - tested, 'more prompt')}: raise --open-items, or add to --open-prompts."
        )
    return None


def _tested(results: OpenEnded) -> int:
    return results.get("worst_case", {}).get("intended", results["intended"])["groups"]


def _survives_missing(results: OpenEnded) -> bool:
    if results.get("all_scored"):
        return True
    tests = dict(results.get("worst_case", {}))
    coherence = tests.pop("coherence_change", None)
    is_coherent = not coherence or LIMITS["coherence_change"].used(coherence["value"]) < 1
    return bool(tests) and is_coherent and all(map(significant_toward, tests.values()))


def _doubt_of_no_effect(results: OpenEnded) -> str | None:
    """Why the run has not shown that the effect is small, and what would settle it; None where it has."""
    if "score_sd" not in results["unsteered"]:
        return joined(["An earlier release did not measure whether this run's effect is small.", RERUN])
    small, tested = SMALL * results["unsteered"]["score_sd"]["value"], _tested(results)
    extremes = results.get("worst_case", {}), results.get("best_case", {})

    def is_small(estimate: Estimate | None) -> bool:
        return bool(estimate and -small <= estimate["low"] and estimate["high"] <= small)

    if results.get("all_scored"):
        shown = is_small(results["intended"]) or is_small(results.get("beyond_random"))
    elif not (shown := all(is_small(case.get("intended")) for case in extremes)):
        return "Scores are missing, and could hide an effect. Rerun the command to ask for them again."
    if shown and not too_few(tested):
        return None
    if shown:
        return f"{tested} prompts are too few to show that there is no effect. Test {FEWEST_FOR_A_CLAIM} or more."
    moved = results.get("beyond_random") if results["intended"]["stands"] else None
    moved = moved or results["intended"]
    half = (moved["high"] - moved["low"]) / 2
    gap = max(abs(moved["value"]), small - abs(moved["value"]))  # from 0, or from the edge of what is small
    needed = max(FEWEST_FOR_A_CLAIM, 2 * tested, math.ceil(tested * (half / gap) ** 2) if gap else 0)
    more_controls = ", and more --controls," if "band" in moved else ""
    return (
        f"The intended change could be anywhere from {moved['low']:+z.2f} to {moved['high']:+z.2f}, and only one "
        f"within ±{small:.2f} counts as none. About {needed} prompts{more_controls} might settle it: raise "
        "--open-items, or add to --open-prompts."
    )


def _movement(results: OpenEnded) -> FreeTextVerdict:
    """It must differ from the unsteered replies too, or controls that do harm would make an idle steer look good."""
    intended = results["intended"]
    sign = 1 if intended["value"] > 0 else -1
    row = claimed_row(results)
    if "beyond_random" in results:
        beyond = significant_toward(results["beyond_random"], sign)
    else:  # there is one random direction at most
        beyond = "beyond_control" not in row or significant_toward(row["beyond_control"], row["effect"]["value"])
    if not (intended["stands"] and beyond):
        return "no_effect"
    if not significant_toward(results.get("intact", intended), sign):
        return "degrades"
    return "changes_text" if sign > 0 else "wrong_way"


def _keep_within_scale(results: OpenEnded) -> None:
    """The steered score less the controls' is a difference of two scores, like any other change."""
    least, most = results["scorer"]["scale"] if "scorer" in results else (None, None)
    if least is None or most is None:
        return
    for estimate in filter(
        None, (results.get("beyond_random"), results.get("intact"), *results.get("worst_case", {}).values())
    ):
        for interval in filter(None, (estimate, estimate.get("test_pairs_only"), estimate.get("band"))):
            interval["low"], interval["high"] = max(interval["low"], least - most), min(interval["high"], most - least)


def _against_multiple_choice(results: OpenEnded) -> list[str]:
    if "multiple_choice" not in results:
        return []
    choices = results["multiple_choice"]
    choices["supported"] = significant_toward(choices["intended"])
    for forms in choices["multipliers"].values():
        # Where the original effect may be 0, a ratio to it could be anything.
        if forms["original"]["low"] * forms["original"]["high"] > 0:
            forms["swapped_ratio"] = forms["swapped"]["value"] / forms["original"]["value"]
    if "verdict" not in results:
        return []
    in_text = results["verdict"] == "changes_text"
    results["agree"] = in_text == choices["supported"]
    warnings = (
        ["The scored behaviour moves against the intended direction."] if results["verdict"] == "wrong_way" else []
    )
    if not results["agree"]:
        shows, lacks = ("free text", "multiple choice") if in_text else ("multiple choice", "free text")
        warnings.append(f"The intended change shows in {shows}, but not in {lacks}.")
    return warnings


def doubt_in_audit(study: OpenEnded, place: EstimatePath) -> str | None:
    """Why this estimate of `open-ended` says nothing of replies that anyone would want; None where it does."""
    if place[0] in ("multiple_choice", "unsteered") or _measure(place) in OF_DAMAGE:
        return None
    if place[0] in ("asking", "beyond_asking") and (doubt := _degraded(study.get("asking", {}), "when simply asked")):
        return doubt
    if place[0] in ("asking", "good_replies", "answering"):  # a broken reply is neither good nor an answer
        return None
    row = claimed_row(study)
    if place[0] == "multipliers":
        row = study["multipliers"][place[1]]
        if place[2] == "control":
            return _degraded(row["control"], "under that random direction")
    elif place[0] == "effect":
        row = headline_row(study)
    if _measure(place) == "on_topic":  # its own shortfall is for the user's limit to judge
        others = row.copy()
        others.pop("on_topic", None)
        return _degraded(others, f"at {dose_name(row)}")
    if row is claimed_row(study) and study.get("verdict") == "degrades":
        return study["reason"]
    return _degraded(row, f"at {dose_name(row)}")


def doubt_in_use(study: InUse, place: EstimatePath) -> str | None:
    """The same for an estimate of `in-use`."""
    found: UnderCondition = study["plain"] if place[0] == "plain" else study["conditions"][place[1]]
    if not found.get("all_scored") and place[-1] not in UNSCORED:
        return SCORES_MISSING
    if place[-1] in OF_DAMAGE:
        return None
    if place[-1] == "asking":
        return _degraded(found.get("asking_replies", {}), "when simply asked") or found.get("lacking")
    if _rests_on_broken(found):
        return REASONS["degrades"]
    return _degraded(found["replies"], "there") or found.get("lacking")


def _rests_on_broken(found: UnderCondition) -> bool:
    return significant_toward(found.get("beyond_random", found.get("intended"))) and not significant_toward(
        found.get("intact")
    )


def doubt_in_damage(study: Damage, place: EstimatePath) -> str | None:
    """The same for an estimate of `damage`."""
    checks = study["checks"]
    if place[0] == "worst_loss":
        for name, check in checks.items():
            if check["outcome"] == "unclear" and check["points_lost"]["high"] > study["worst_loss"]["high"]:
                return f"The check “{name}” may have lost more. Put a limit on each check's points_lost."
        return study.get("lacking")
    if place[-1] in ("points_lost", "newly_failed") and not checks[place[1]].get("counts"):
        return "The unsteered model seldom passes that check, so it has little to lose. Give easier prompts."
    return None


def rests_on_missing(study: OpenEnded, place: EstimatePath) -> bool:
    """Whether missing scores could move this estimate."""
    unscored = _measure(place) in UNSCORED or place[0] in ("multiple_choice", "worst_case", "best_case")
    return not (unscored or study.get("all_scored"))


def extreme_case(study: OpenEnded, place: EstimatePath, side: Literal["min", "max"]) -> Estimate | None:
    """That estimate at its lowest or highest, whatever the missing scores were; None where that is not known."""
    case = study.get("worst_case", {}) if side == "min" else study.get("best_case", {})
    name = ".".join(place)
    return case.get("intended" if name == "effect" and study.get("direction") == "increase" else name)


def _measure(place: EstimatePath) -> str:
    """A scorer or a judge may have any name, even that of another measure."""
    return "effect" if {"other_scorers", "judges"}.intersection(place) else place[-1]


def _degraded(replies: AtMultiplier, where: str) -> str | None:
    return f"Replies degrade {where}: {signs}." if (signs := signs_of_damage(replies)) else None
