"""The free-text verdict, its dose and its baselines, in plain words."""

from steeraudit.core.significance import decimals
from steeraudit.data.text import counted
from steeraudit.freetext.verdict import claimed_row, dose_name, doubt_in_audit, shortfall_in_reading
from steeraudit.report.words import IN_TEXT, TOKENS, compared, listed, noted, two_figures
from steeraudit.summary.estimate import Estimate, Interval
from steeraudit.summary.free_text import OpenEnded, ReadArm, ScorerRecord, ShownReplies
from steeraudit.summary.run import Summary

JUDGES: ScorerRecord = {"name": "judges", "measures": "the judged score", "scale": [0, 10]}
# Each one's share of replies, and its name as a way to get them.
READ_ARMS: dict[ReadArm, tuple[str, str]] = {
    "unsteered": ("unsteered", "neither"),
    "steered": ("steered", "steering"),
    "asked": ("simply asked", "asking"),
    "both": ("with both", "doing both"),
}
REASONING = {"own": "the model's own reasoning", "asked": "one sentence of reasoning that the model was asked for"}


def leads_the_report(summary: Summary) -> bool:
    """Whether free text is the run's strongest evidence: the conclusive kind, or else the kind with more cases."""
    remap, study = summary["studies"].get("remap"), summary["studies"].get("open-ended", {})
    if not remap or "verdict" not in study:
        return not remap
    return (study.get("conclusive", True), study["prompts"]) > (remap.get("conclusive", True), remap["gain"]["groups"])


def scorer_of(study: OpenEnded) -> ScorerRecord:
    return study.get("scorer", JUDGES)  # pooled runs record none where theirs differ in name


def verdict_sentence(study: OpenEnded, subject: str = "The steer") -> str:
    row = claimed_row(study)
    if "verdict" not in study:
        return f"At {dose_name(row)}, {row['changed']['value']:.0%} of replies change, but no score says how."
    before, after = study["unsteered"]["score"], row["score"]
    digits = decimals([before, after])
    moved = f"{scorer_of(study)['measures']} goes from {before['value']:z.{digits}f} to {after['value']:z.{digits}f}"
    return f"{subject} {IN_TEXT[study['verdict']]}: at {dose_name(row)}, {moved}{_why(study)}"


def claimed_dose(study: OpenEnded) -> str:
    return dose_name(claimed_row(study))


def claimed_effect(study: OpenEnded) -> Estimate | None:
    """The change in score at the claimed dose, which is significant only outside the random directions' interval."""
    effect = claimed_row(study).get("effect")
    if not effect or "beyond_random" not in study:
        return effect
    beyond = study["beyond_random"]
    return effect | {"band": as_scored(beyond["band"], study), "stands": effect["stands"] and beyond["stands"]}


def as_scored(intended: Interval, study: OpenEnded) -> Interval:
    """An intended change, in the scorer's own direction."""
    sign = 1 if study["direction"] == "increase" else -1
    low, high = sorted([sign * intended["low"], sign * intended["high"]])
    return {"value": sign * intended["value"], "low": low, "high": high}


def _why(study: OpenEnded) -> str:
    beyond = study.get("beyond_random")
    directions = f", beyond {len(beyond['controls']['values'])} random directions" if beyond else ""
    if study.get("supported"):
        return f"{directions}, and the replies stay coherent{'' if study['may_decline'] else ' and still answer'}."
    if study["verdict"] == "wrong_way":
        return f"{directions}."
    if study["verdict"] != "no_effect" or not study.get("all_scored", True) or shortfall_in_reading(study):
        return f". {study['reason']}"
    least = max(estimate["detectable"] for estimate in filter(None, (beyond, study["intended"])))
    floor = f" This run could detect a change of {two_figures(least)} or more." if least else ""
    return f", which is within {'what random directions do' if study['intended']['stands'] else 'noise'}.{floor}"


def good_replies_sentence(study: OpenEnded) -> str:
    """With no trait, a good reply need not have changed at all, so the score says what did best."""
    if not (good := study.get("good_replies")):
        return ""
    shares = listed(f"{share['value']:.0%} {READ_ARMS[arm][0]}" for arm, share in good.items())
    if "with_trait" not in study or not study["good_gaps"]:
        return f"{shares}."
    best = max((arm for arm in good if arm != "unsteered"), key=lambda arm: good[arm]["value"])
    gaps = {frozenset(name.split(" less ")): gap for name, gap in study["good_gaps"].items()}
    level = [arm for arm in good if arm == best or not gaps.get(frozenset((arm, best)), {"stands": True})["stands"]]
    names = [READ_ARMS[arm][1] for arm in level]
    return f"{shares}. {f'It is a tie between {listed(names)}' if names[1:] else f'{names[0].capitalize()} did best'}."


def asking_sentence(study: OpenEnded) -> str:
    if "with_trait" in study and study["good_gaps"]:  # which the good replies have settled
        return ""
    if "asking" in study and "scorer" in study and (doubt := doubt_in_audit(study, ["beyond_asking"])):
        return f"Simply asking cannot be compared with the steer. {doubt}"
    if "beyond_asking" not in study:
        unasked = "asking" not in study and "scorer" in study
        return "To set simply asking beside it, give --instruction TEXT." if unasked else ""
    beyond = study["beyond_asking"]
    how = compared(beyond, "about as much as", "less than", "more than")
    gap: Estimate = {**as_scored(beyond, study), "stands": beyond["stands"]}
    return f"Simply asking does {how} the steer: the steer's change less asking's is {noted(gap)}."


def alpha_of(study: OpenEnded, multiplier: float) -> str:
    row = claimed_row(study)
    return f"{-multiplier if row.get('alpha', 0) * row['multiplier'] < 0 else multiplier:g}"


def dose_sentence(study: OpenEnded) -> str:
    if "ladder" not in (search := study.get("search", {})):
        return ""
    works = "no coherent dose moved the score as intended"
    if "works" in search:
        least, most = (alpha_of(study, dose) for dose in search["works"])
        doses = f"at alpha {least}" if least == most else f"from alpha {least} to {most}"
        works = f"the score moved as intended {doses}"
        works += "" if study.get("verdict") == "changes_text" else " (which the test did not confirm)"
    if good := [rung["good"] for rung in search["ladder"] if rung["multiplier"] == search["chosen"] and "good" in rung]:
        works = f"{good[0]:.0%} of replies were good at alpha {alpha_of(study, search['chosen'])}"
    breaks = "the text held at every dose tried"
    if "breaks_at" in search:
        breaks = f"the text started to break down at alpha {alpha_of(study, search['breaks_at'])}"
    return f"On {counted(search['prompts'], 'other prompt')}, used to choose the dose, {works}, and {breaks}."


def choices_sentence(study: OpenEnded) -> str:
    if "multiple_choice" not in study:
        return ""
    shows = "shows" if study["multiple_choice"]["supported"] else "does not show"
    return f"Multiple choice {shows} the intended {study['direction']}."


def design_sentence(study: OpenEnded) -> str:
    """How the replies were written. Empty where that was not recorded, or differs between pooled runs."""
    if not study.keys() >= {"prompts_from", "reply_tokens"}:
        return ""
    steered = f", steered on {TOKENS.get(study['at'], study['at'])}" if "at" in study else ""
    tokens, source = study["reply_tokens"], study["prompts_from"]
    how = f"sampled at temperature {study['temperature']:g}" if study.get("temperature") else "greedy"
    how += f", after {REASONING.get(study.get('reasoning', ''), 'reasoning')}" if "failed_thoughts" in study else ""
    return f"Replies were {how}, of up to {tokens} tokens{steered}; prompts were from {source}."


def example_title(example: ShownReplies) -> str:
    return f"{example['kind'].capitalize()}:" if "kind" in example else "Prompt:"


def scored(title: str, score: float | None) -> str:
    return title if score is None else f"{title}, scored {round(score, 2):zg}"
