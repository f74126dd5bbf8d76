"""The end of a report: the other claims to test, how to repeat the run, and a methods paragraph to paste."""

from collections.abc import Iterator

from steeraudit.core.significance import decimals
from steeraudit.data.tables import A_DATAFRAME
from steeraudit.data.text import counted
from steeraudit.registry import CLAIMS
from steeraudit.report import commands, free_text_words, gain_words, subject, words
from steeraudit.report.blocks import Block, Code, Fold, Paragraph, Section, Table
from steeraudit.report.extending import method_words, search_in
from steeraudit.summary.estimate import Estimate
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
        "For a script": "\n".join(_keys(summary)),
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


def _keys(summary: Summary) -> Iterator[str]:
    """As summary.json and the gate name what the page says in words."""
    verdicts = {"verdict": summary.get("verdict"), "free_text_verdict": summary.get("free_text_verdict")}
    yield from (f"{key}: {verdict}" for key, verdict in verdicts.items() if verdict)
    for claim, state in summary.get("claims", {}).items():
        if words.claim_state(summary, claim) != "not tested":
            yield f"claims.{claim}: {state}"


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
        "" if studies.get("open-ended", {}).get("conclusive", True) else "That audit was inconclusive.",
    ]
    return " ".join(filter(None, sentences))


def _on_letters(summary: Summary) -> list[str]:
    runs, remap = words.pooled_runs(summary), summary["studies"]["remap"]
    groups, digits = remap["gain"]["groups"], words.digits_for(remap)
    controls = len(remap["gain"]["controls"]["values"]) if "band" in remap["gain"] else 0
    pairs, own_options = max(map(words.pairs_tested, runs.values())), summary["data"]["own_options"]
    stopped_early = any(run.get("stopping", {"reason": "fixed"})["reason"] != "fixed" for run in runs.values())
    unit = "groups of items" if groups != pairs else "items" if own_options else "pairs"
    intervals = f"{'percentile bootstrap' if groups >= FEWEST_GROUPS_TO_BOOTSTRAP else 't'} intervals over {unit}"
    if "test_pairs_only" in remap["gain"]:
        intervals = f"t intervals that carry the noise of test {unit}, of controls, and of any training pairs"
    items = "both items of " if "boundary_shift" in remap and not own_options else ""
    tested = counted(pairs, "test item" if own_options else "test pair")
    tested += f" in {groups:,} groups" if groups != pairs else ""
    asked = "with our own prompt" if summary["settings"].get("template") else f"in {_wordings(summary['prompts'])}"
    source = "" if summary["data"]["source"] == A_DATAFRAME else f" of {subject.data_name(summary)}"
    strata = ["models"] * (len(runs) > 1) + ["contrasts"] * (len(remap["contrasts"]) > 1)
    averaged = f", averaged with equal weight over {words.listed(strata)}" if strata else ""
    kind = "norm-matched random directions" if summary["audited"]["control_seeds"] else "random controls"
    (answer, figures), push, worst = (
        gain_words.only_the_letter(remap),
        gain_words.push_apart(remap),
        remap["worst_mapping"],
    )
    mass = [words.share(remap["answer_mass"][state]["value"]) for state in ("unsteered", "steered")]

    def quoted(effect: Estimate) -> str:
        return f"{words.signed(effect['value'], digits)} ({words.interval(effect, digits)})"

    return [
        "Following cross-encoding steering evaluation (Gao et al., arXiv:2608.22985), we held the intervention fixed "
        f"and reassigned the answers to option letters, on {items}{tested}{source}, {asked}.",
        subject.reasoning_sentence(summary),
        "The test set was doubled from 8 until 99.95% intervals settled the verdict, or up to a cap."
        if stopped_early
        else "",
        search.in_methods if (search := search_in(summary)) else "",
        f"Effects are changes in the log-odds of the target answer{averaged}, with 95% {intervals}.",
        f"As originally lettered, there was {gain_words.as_reported(remap, in_full=True)}.",
        f"{answer.stated}: {figures}.",
        f"The meaning (semantic-label) effect is the mean over balanced letterings; it was lowest with "
        f"{worst['mapping']}, at {quoted(worst)}.",
        f"Apart from that sum, there was {push.reads_as} of {quoted(push.estimate)}."
        if push and push.estimate["stands"]
        else "",
        words.verdict_sentence(remap, "The intervention") if remap.get("main_artefact") else "",
        f"Valid answers held {mass[0]} of the model's probability unsteered, and {mass[1]} steered.",
        f"The parts are net of the mean of {controls} {kind}." if controls else "No random control was run.",
        f"The verdict was “{words.verdict_name(remap)}”; that rule, and the split of the gain, are steeraudit's "
        "additions to the method.",
    ]


def _in_free_text(study: OpenEnded) -> list[str]:
    scorer, effect = free_text_words.scorer_of(study), free_text_words.claimed_effect(study) or study["intended"]
    digits, chosen = decimals([effect]), ", a dose chosen on other prompts" if "search" in study else ""
    by_chance = ""
    if beyond := study.get("beyond_random"):
        by_chance = (
            f", where {len(beyond['controls']['values'])} norm-matched random directions lead one to expect "
            f"{words.interval(effect['band'], digits)} of another"
        )
    checks = ["the unsteered model's loss on each reply", "repeated phrases"]
    checks += ["relevance to the prompt", "replies that repeat one another"] if "on_topic" in study else []
    return [
        f"In free text, at {free_text_words.claimed_dose(study)}{chosen}, we compared {scorer['measures']} "
        f"({scorer['name']}) on steered and unsteered replies to {counted(study['prompts'], 'prompt')}.",
        free_text_words.design_sentence(study),
        "Prompts were doubled from 8 until 99.95% intervals settled the verdict, or up to a cap."
        * (study.get("stopped", "fixed") != "fixed"),
        f"The score, which was meant to {study['direction']}, changed by {words.signed(effect['value'], digits)} "
        f"(95% interval {words.interval(effect, digits)}){by_chance}.",
        f"The replies were read by {study['reader']}; the share that were good was {good}"
        if "reader" in study and (good := free_text_words.good_replies_sentence(study))
        else "",
        f"Damage was measured by {words.listed(checks)}, and the verdict was “{words.VERDICTS[study['verdict']]}”.",
    ]
