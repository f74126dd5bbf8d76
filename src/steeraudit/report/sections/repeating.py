"""The end of a report: the other claims to test, how to repeat the run, and a methods paragraph to paste."""

from collections.abc import Iterator

from steeraudit.core.significance import decimals
from steeraudit.data.text import counted
from steeraudit.registry import CLAIMS
from steeraudit.report import commands, free_text_words, subject, words
from steeraudit.report.blocks import Block, Code, Fold, Paragraph, Section, Table
from steeraudit.report.extending import method_words, search_in
from steeraudit.summary.estimate import Effect
from steeraudit.summary.free_text import OpenEnded
from steeraudit.summary.run import PromptsRecord, Summary

CITATION = (
    "Zhiwei Gao, Shaowen Peng, Shoko Wakamiya and Eiji Aramaki. What Does Activation Steering Control? "
    "Attribution Across Answer Encodings and Output-Sensitive Subspaces. arXiv:2608.22985."
)
FEWEST_GROUPS_TO_BOOTSTRAP = 30
MOST_STEERS_SHOWN = 6


def sections(summary: Summary) -> Iterator[Section]:
    offered: list[Block] = []
    for claim, command in commands.untested(summary):
        offered += [Paragraph(f"To test whether it {CLAIMS[claim].does}, run:", "note"), Code(command)]
    if offered:
        yield Section("next", "Claims left to test", "", offered)
    if pooled := summary.get("pooled"):
        blocks: list[Block] = []
        for model, run in pooled["runs"].items():
            blocks += [Paragraph("", label=model), *_recipe(run)]
        yield Section("repeat", "To repeat these runs", "", blocks)
    else:
        yield Section("repeat", "To repeat this run", "", _recipe(summary))
    cited = [Paragraph(CITATION, "note")] if "remap" in summary["studies"] else []
    yield Section("methods", "Methods paragraph", "", [Paragraph(methods_paragraph(summary)), *cited])


def _recipe(summary: Summary) -> list[Block]:
    model, data, prompts, audited = summary["model"], summary["data"], summary["prompts"], summary["audited"]
    steers = [
        (f"{contrast.replace(':', ' → ', 1)}: " if len(audited["steers"]) > 1 else "") + subject.steer_sentence(steer)
        for contrast, steer in audited["steers"].items()
    ]
    few, noise = len(steers) <= MOST_STEERS_SHOWN, model.get("numerical_noise")
    lettered = {
        "Data": f"{data['source']}: {data['items']:,} items with hash {data['digest']}",
        "Task": data["task"],
        "Test pairs": f"hash {data['test_digest']}",
        "Prompts": f"{_wordings(prompts)}, {'a' if prompts['chat'] else 'no'} chat template; hash {prompts['digest']}",
    }
    study = summary["studies"].get("open-ended", {})
    facts = {
        "Model": f"{model['name']}, in {model['dtype']} on {model['device']}",
        "Revision": f"{model['revision'] or 'not recorded'}; hash of the weights {model.get('fingerprint')}",
        **(lettered if "remap" in summary["studies"] else {}),
        "Replies": free_text_words.design_sentence(study),
        "Scorer": study["scorer"]["name"] if "scorer" in study else "",
        "Steer": "\n".join(steers if few else ()),
        "Rounding": f"about {words.two_figures(noise['per_prompt'])} in one prompt's gain" if noise else "",
        "Seed": str(summary["settings"]["seed"]),
        "Control seeds": ", ".join(map(str, audited["control_seeds"])),
        "Versions": ", ".join(f"{name} {version}" for name, version in summary["versions"].items()),
    }
    table = Table(["Setting", "Value"], [[name, fact] for name, fact in facts.items() if fact], text_columns=2)
    blocks: list[Block] = [Code(summary["command"]), table]
    if commands.from_python(summary):
        note = "This run was started from Python, with objects in memory that a command cannot name."
        blocks.insert(1, Paragraph(note, "note"))
    return blocks if few else [*blocks, Fold("Each contrast's steer", [Paragraph(line) for line in steers])]


def _wordings(prompts: PromptsRecord) -> str:
    return counted(prompts["wordings"], "wording") + (" taken in turn" if prompts["rotated"] else "")


def methods_paragraph(summary: Summary) -> str:
    runs, studies = words.pooled_runs(summary), summary["studies"]
    version = next(iter(runs.values()))["versions"]["steeraudit"]
    sentences = [
        f"We steered {words.listed(runs)} {subject.behaviour(summary)} with {subject.description(summary)}.",
        method_words(summary["audited"]["name"]).source,
        f"We audited it with steeraudit {version}.",
        *(_on_letters(summary) if "remap" in studies else ()),
        *(_in_free_text(studies["open-ended"]) if "verdict" in studies.get("open-ended", {}) else ()),
        "" if summary.get("conclusive", True) else "The audit was inconclusive.",
    ]
    return " ".join(filter(None, sentences))


def _on_letters(summary: Summary) -> list[str]:
    runs, remap = words.pooled_runs(summary), summary["studies"]["remap"]
    groups, digits, controls = remap["gain"]["groups"], words.digits_for(remap), summary["audited"]["control_seeds"]
    pairs, own_options = max(map(words.pairs_tested, runs.values())), summary["data"]["own_options"]
    stopped_early = any(run.get("stopping", {"reason": "fixed"})["reason"] != "fixed" for run in runs.values())
    intervals = f"{'percentile bootstrap' if groups >= FEWEST_GROUPS_TO_BOOTSTRAP else 't'} intervals over whole groups"
    if "test_pairs_only" in remap["gain"]:
        intervals = "t intervals that carry the noise of test groups, of controls, and of any training pairs"
    items = "both items of " if "boundary_shift" in remap and not own_options else ""
    tested = counted(pairs, "test item" if own_options else "test pair")
    adjusted = f", less the mean of {len(controls)} norm-matched random directions" if controls else ""
    strata = "models and contrasts" if len(runs) > 1 else "contrasts"

    def quoted(part: Effect) -> str:
        return f"{words.signed(remap[part]['value'], digits)} ({words.interval(remap[part], digits)})"

    return [
        "Following cross-encoding steering evaluation (Gao et al., arXiv:2608.22985), the intervention was held fixed "
        f"while answers were reassigned to option letters, on {items}{tested} "
        f"of {subject.data_name(summary)} from {groups:,} groups, in {_wordings(summary['prompts'])}.",
        "The test set was doubled from 8 until 99.95% intervals settled the verdict, or up to a cap."
        if stopped_early
        else "",
        search.in_methods if (search := search_in(summary)) else "",
        "Effects are steered-minus-unsteered changes in the target-minus-source margin of mean token "
        f"log-probability{adjusted}.",
        f"They are averaged within pairs and then with equal weight over {strata}, with 95% {intervals}.",
        f"The gain under the original lettering was {quoted('gain')}.",
        f"Over balanced letterings the meaning (semantic-label) effect was {quoted('meaning')} and the "
        + ("letter (extraction-index) effect" if "remainder" in remap else "largest push between two letters")
        + f" was {quoted('identifier')}, for a verdict of {words.verdict_name(remap)}.",
        "This split of the gain, and the rule for the verdict, are steeraudit's additions to that method.",
    ]


def _in_free_text(study: OpenEnded) -> list[str]:
    scorer, effect = free_text_words.scorer_of(study), study.get("beyond_random", study["intended"])
    digits, chosen = decimals([effect]), ", a dose chosen on other prompts" if "search" in study else ""
    controls = len(effect["controls"]["values"]) if "beyond_random" in study else 0
    adjusted = f", less the mean of {controls} norm-matched random directions," if controls else ""
    checks = ["the unsteered model's loss on each reply", "repeated phrases"]
    checks += ["relevance to the prompt", "replies that repeat one another"] if "on_topic" in study else []
    return [
        f"In free text, at {free_text_words.claimed_dose(study)}{chosen}, we compared {scorer['measures']} "
        f"({scorer['name']}) on steered and unsteered replies to {counted(study['prompts'], 'prompt')}.",
        free_text_words.design_sentence(study),
        "Prompts were doubled from 8 until 99.95% intervals settled the verdict, or up to a cap."
        * (study.get("stopped", "fixed") != "fixed"),
        f"The intended {study['direction']}{adjusted} was {words.signed(effect['value'], digits)} "
        f"(95% interval {words.interval(effect, digits)}).",
        f"Damage was measured by {words.listed(checks)}, for a verdict of {study['verdict']}.",
    ]
