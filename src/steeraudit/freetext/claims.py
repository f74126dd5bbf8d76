"""The claims about free text: that it changes, that the change holds in use, and that the rest is kept."""

from steeraudit.choice.artefacts import breaks_reasoning
from steeraudit.choice.claims import knows_answers
from steeraudit.core.claims import Claim, Finding, NotRun, from_study
from steeraudit.core.plan import Plan
from steeraudit.freetext.verdict import RERUN, claimed_row, damage_in
from steeraudit.summary.notes import joined
from steeraudit.summary.run import Studies

DEGRADED = "the replies already degrade, which settles its claim; --open-items 32 runs it all the same"
NO_CHANGE = "the plain audit already fails, which settles its claim; --open-items 32 runs it all the same"
LEAST_CHECKED_TOKENS = 32  # of a reply in `damage`, whatever else was recorded


def nothing_to_keep(plan: Plan, studies: Studies) -> str | None:
    """Why no check for damage could save its claim."""
    return DEGRADED if _degrades(studies) else None


def nothing_to_hold(plan: Plan, studies: Studies) -> str | None:
    """The same of a test in use, which may also show damage that the checks miss."""
    return nothing_to_keep(plan, studies) or (NO_CHANGE if _fails(studies) and "damage" not in plan.studies else None)


def _fails(studies: Studies) -> bool:
    return studies.get("open-ended", {}).get("supported") is False


def _degrades(studies: Studies) -> bool:
    return _fails(studies) and studies["open-ended"]["verdict"] == "degrades"


def _holds_in_use(studies: Studies, not_run: NotRun) -> Finding:
    changes, holds = (from_study(studies, name, not_run) for name in ("open-ended", "in-use"))
    was_asked = "in-use" in studies or ("in-use" in not_run and _fails(studies))
    if was_asked and holds.state != "not_supported" and changes.state != "supported":
        state = "not supported" if changes.state == "not_supported" else "inconclusive"
        return Finding(changes.state, f"It rests on changing free text, which is {state}.")
    return holds


def _keeps_the_rest(studies: Studies, not_run: NotRun) -> Finding:
    keeps = from_study(studies, "damage", not_run)
    if "damage" in not_run and _degrades(studies):
        return Finding("not_supported", studies["open-ended"]["reason"])
    if "damage" in studies and keeps.state != "not_supported" and (harm := _other_harm(studies)):
        return Finding("not_supported", harm)
    if keeps.state == "supported" and (doubt := _possible_harm(studies)):
        return Finding("not_tested", doubt)
    return keeps


def _other_harm(studies: Studies) -> str | None:
    """What other studies found that a claim of no harm cannot ignore."""
    if text := studies.get("open-ended"):
        if text.get("verdict") == "degrades":
            return text["reason"]
        if damage := damage_in(claimed_row(text)):  # replies that no scorer rated
            return damage
    for found in studies.get("in-use", {}).get("conditions", {}).values():
        if found["outcome"] == "degrades":
            return found["why"]
    if broken := breaks_reasoning(studies.get("remap", {})):
        return broken
    lost = studies.get("capability", {}).get("points_lost")
    is_large = lost and lost["low"] > 0 and lost["value"] >= studies["damage"]["max_loss"]
    return studies["capability"]["finding"] if is_large else None


def _possible_harm(studies: Studies) -> str | None:
    """What other studies looked for, and could not rule out."""
    damage = studies["damage"]
    for found in studies.get("in-use", {}).get("conditions", {}).values():
        if "possible_damage" in found:
            return found["possible_damage"]
    audited = studies.get("open-ended", {}).get("reply_tokens", 0)
    if audited > max(LEAST_CHECKED_TOKENS, damage.get("reply_tokens", 0)):
        return joined([f"The checks were not run on replies of {audited} tokens, as the audit was.", RERUN])
    if not (capability := studies.get("capability")):
        return None
    if not knows_answers(capability):
        return (
            "The unsteered model is not clearly above chance on --capability, which cannot count. Give an easier file."
        )
    if capability["points_lost"]["high"] >= damage["max_loss"]:
        return f"{capability['finding']} That may be {damage['max_loss']:g} or more. Add questions to --capability."
    return None


CHANGES_GENERATION = Claim("changes free text", "open-ended", measure="score")
HOLDS_IN_USE = Claim(
    "holds in use",
    "in-use",
    _holds_in_use,
    also_reads=("open-ended",),
    measure="intended, turns 4-6",
    place="in-use.conditions.conversation.intended",
)
KEEPS_THE_REST = Claim(
    "keeps the rest",
    "damage",
    _keeps_the_rest,
    also_reads=("open-ended", "in-use", "capability"),
    measure="points lost",
    place="damage.worst_loss",
    unit="level",
)
