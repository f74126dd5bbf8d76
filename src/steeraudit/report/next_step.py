"""How sure a run is, what limits it, and the one command to run next."""

from collections.abc import Iterator
from typing import Literal

from steeraudit.core.significance import FEWEST_FOR_A_CLAIM
from steeraudit.data.text import counted
from steeraudit.freetext.verdict import claimed_row
from steeraudit.report import commands, subject, words
from steeraudit.report.extending import Advice, search_in
from steeraudit.report.free_text_words import leads_the_report
from steeraudit.summary.estimate import Effect, Estimate
from steeraudit.summary.remap import Remap
from steeraudit.summary.run import Summary

NoiseSource = Literal["test", "training", "controls"]
MORE = 4  # times the evidence, which halves its noise


def largest_noise(estimate: Estimate) -> NoiseSource:
    """Which of an interval's three sources of noise gives it most of its variance."""
    if "test_pairs_only" not in estimate:
        return "test"
    whole, test = ((each["high"] - each["low"]) ** 2 / 4 for each in (estimate, estimate["test_pairs_only"]))
    if test >= whole / 2:
        return "test"
    own = 0.0
    if band := estimate.get("band"):  # which is sqrt(count + 1) times as wide as the interval of the controls' mean
        own = (band["high"] - band["value"]) ** 2 / (len(estimate["controls"]["values"]) + 1)
    return "controls" if own >= (whole - test) / 2 else "training"


def how_sure(summary: Summary) -> str:
    studies = summary["studies"]
    told = [*(_on_letters(summary) if "remap" in studies else ())]
    if (study := studies.get("open-ended")) and ("verdict" in study or not told):
        beside = len(study["beyond_random"]["controls"]["values"]) if "beyond_random" in study else 0
        source = f" from {study['prompts_from']}" if "prompts_from" in study else ""
        sentence = f"Replies to {counted(study['prompts'], 'prompt')}{source}{_beside(beside)}."
        sentence += " More prompts would not change that verdict." if study.get("stopped") == "settled" else ""
        told.insert(0 if leads_the_report(summary) else len(told), sentence)
    return " ".join(told)


def _beside(controls: int) -> str:
    return f", beside {counted(controls, 'random direction')} of the same size" if controls else ""


def _on_letters(summary: Summary) -> Iterator[str]:
    remap = summary["studies"]["remap"]
    pairs = max(map(words.pairs_tested, words.pooled_runs(summary).values()))
    groups = f" in {remap['gain']['groups']:,} groups" if remap["gain"]["groups"] != pairs else ""
    tested = counted(pairs, "test item" if summary["data"]["own_options"] else "test pair")
    each = " for each model" if "pooled" in summary else ""
    controls = _beside(len(summary["audited"]["control_seeds"]))
    yield f"{tested} of {subject.data_name(summary)}{groups}{each}{controls}."
    if "wrong_way" in remap and remap["meaning"]["stands"] and remap["meaning"]["value"] > 0:
        yield f"{remap['wrong_way']['value']:.0%} of items go the wrong way."
    is_unclear = remap["verdict"] in ("no_effect", "mixed") and "cannot_take_test" not in remap
    if summary.get("stopping", {"reason": ""})["reason"] == "settled":
        yield "It stopped there, since more would not change the verdict or a claim."
    elif is_unclear and (noise := _limit(summary, effect := _in_doubt(remap))) != "test":
        narrow = words.interval(remap[effect]["test_pairs_only"], words.digits_for(remap))
        source = "which pairs the vector was fitted on" if noise == "training" else "having few random directions"
        name = words.EFFECT_NAMES[effect].lower()
        yield f"The {name} effect's interval comes mostly from {source}: the test alone would give {narrow}."
    if summary["audited"]["name"] == "vector":
        yield "The intervals are about this one vector, and lack the noise of its training data."


def _in_doubt(remap: Remap) -> Effect:
    """The effect that keeps a run inconclusive; in any other run, the meaning effect."""
    meaning, letter = (max(effect["high"], -effect["low"]) for effect in (remap["meaning"], remap["identifier"]))
    return "meaning" if remap.get("conclusive", True) or meaning >= letter else "identifier"


def _limit(summary: Summary, effect: Effect) -> NoiseSource:
    noise = largest_noise(summary["studies"]["remap"][effect])
    return "controls" if noise == "training" and not subject.training_pairs(summary) else noise


def next_step(summary: Summary) -> Advice:
    """First what would make the run's answer sure, then what would mend a failure, then the next claim to test."""
    if "earlier_release" in summary["claim_codes"].values():
        return "To add the checks that its release lacked, run:", commands.rerun(summary)
    if "no_reader" in summary["claim_codes"].values():
        return "To have the replies read, name a stronger model, or a server:", commands.rerun(summary, reader="MODEL")
    steps = [_for_replies, _for_letters][:: 1 if leads_the_report(summary) else -1]
    if step := next(filter(None, (find(summary) for find in steps)), None):
        return step
    if untested := next(commands.untested(summary), None):
        return f"To test whether it {words.claims_named(untested[:1])}, run:", untested[1]
    if "remap" not in summary["studies"]:
        return "To learn whether it moves the meaning of an answer or only its letter, audit it on labelled DATA.", None
    if passed := [claim for claim, state in summary["claims"].items() if state == "supported"]:
        return "To check this result in CI, run:", commands.gate_command(summary, passed[-1])
    return "No claim is supported. Read the items to see what the steer does.", None


def _for_letters(summary: Summary) -> Advice | None:
    if not (remap := summary["studies"].get("remap")):
        return None
    if step := _to_decide(summary, remap):
        return step
    if summary["claims"]["changes_generation"] == "supported":
        return None
    if advice := commands.follow_up(summary):
        return advice
    if (search := search_in(summary)) and (advice := search.after_letters(summary)):
        return advice
    return _other_cells(summary) if remap["verdict"] == "no_effect" else None


def _other_cells(summary: Summary) -> Advice | None:
    command = commands.sweep_command(summary)
    return ("To look for a layer and a dose that work, run:", command) if command else None


def _to_decide(summary: Summary, remap: Remap) -> Advice | None:
    if "cannot_take_test" in remap:
        if remap.get("settled_by") == "prompt":
            return f"Ask in a way that gets an answer. {remap.get('mass_advice', '')}".strip(), None
        if remap.get("settled_by") != "test_pairs":
            return "Audit a model that can answer these questions:", commands.rerun(summary, model="MODEL", out="DIR")
        return _more_pairs(summary, max(FEWEST_FOR_A_CLAIM, MORE * remap["fewest_pairs"]))
    if "pairs_to_settle" in remap:
        return _more_pairs(summary, remap["pairs_to_settle"])
    code = summary["claim_codes"].get("follows_meaning")
    if code == "few_pairs":
        return _more_pairs(summary, FEWEST_FOR_A_CLAIM)
    if code == "no_control":
        return "To support a claim, give `intervention_controls`: 20 changes that do as much at random.", None
    if "boundary_shift" not in remap and remap["verdict"] == "mixed" and not remap["conclusive"]:
        return "To settle it, score both items of each pair:", commands.rerun(summary, both_items=True)
    if remap["verdict"] == "meaning" and summary["claim_codes"].get("changes_judgement") == "unsettled":
        return _more_pairs(summary, MORE * remap["fewest_pairs"])
    if remap.get("conclusive", True):
        return None
    is_mixed, needs_controls = remap["verdict"] == "mixed", remap.get("settled_by") == "controls"
    noise = "controls" if is_mixed and needs_controls else _limit(summary, _in_doubt(remap))
    if noise == "training":
        more = MORE * subject.training_pairs(summary)
        return "To settle it, fit the vector on more pairs:", commands.rerun(summary, train_pairs=more)
    if noise == "test" and is_mixed:
        return _more_pairs(summary, max(FEWEST_FOR_A_CLAIM, MORE * remap["fewest_pairs"]))
    if noise == "controls" and (needs_controls or is_mixed):
        more = MORE * len(summary["audited"]["control_seeds"])
        return "To settle it, draw more random directions:", commands.rerun(summary, controls=more)
    return None


def _more_pairs(summary: Summary, pairs: int) -> Advice:
    if summary["settings"].get("test_pairs") == "all":
        return f"To settle it, add data until there are {pairs:,} test pairs or items, and run it again.", None
    return f"To settle it, test {pairs:,} pairs, adding data if need be:", commands.rerun(summary, test_pairs=pairs)


def _for_replies(summary: Summary) -> Advice | None:
    study = summary["studies"].get("open-ended", {})
    if "verdict" not in study:
        return None
    if "unfit_judge" in study and "supported" not in study:
        return "To settle it, name a stronger judge:", commands.rerun(summary, judge=["MODEL"])
    if not study.get("all_scored", True) and not study.get("supported"):
        return "To ask for the missing scores again, run:", commands.rerun(summary)
    if not study.get("conclusive", True) or "supported" not in study:
        more = max(FEWEST_FOR_A_CLAIM, 2 * study["prompts"])
        advice = "To settle it, test more prompts, adding some with --open-prompts if need be:"
        return advice, commands.rerun(summary, open_items=more)
    alpha = claimed_row(study).get("alpha")
    if search := search_in(summary):
        return search.after_replies(summary)
    if study["verdict"] == "no_effect" and "remap" not in summary["studies"]:
        return _other_cells(summary)
    if alpha and study["verdict"] in ("degrades", "wrong_way"):
        advice, factor = ("Try half the dose:", 0.5) if study["verdict"] == "degrades" else ("Try the other sign:", -1)
        return advice, commands.rerun(summary, alpha=f"{alpha * factor:g}", multipliers=None, doses=None)
    return None
