"""The end of a report: what to run next, how to repeat the run, and a methods paragraph to adapt."""

from collections.abc import Iterator

from steeraudit.claims.support import TESTED_BY
from steeraudit.report import commands, words
from steeraudit.report.blocks import Block, Code, Fold, Paragraph, Section, Table
from steeraudit.summary.estimate import Effect
from steeraudit.summary.run import PromptsRecord, Summary
from steeraudit.tasks.text import counted

CITATION = (
    "Zhiwei Gao, Shaowen Peng, Shoko Wakamiya and Eiji Aramaki. What Does Activation Steering Control? "
    "Attribution Across Answer Encodings and Output-Sensitive Subspaces. arXiv:2608.22985."
)
BUILT_BY = {
    "caa": "a contrastive activation addition vector (Rimsky et al. 2024)",
    "iti": "an inference-time intervention (Li et al. 2023)",
    "pca": "the first principal component of the pairs' differences",
    "probe": "a logistic probe's direction",
    "token-mean": "a mean difference over the items' own tokens",
    "repaired": "a steering vector chosen on validation pairs to follow meaning",
    "adapter": "a LoRA adapter",
    "vector": "a supplied steering vector",
}
FEWEST_GROUPS_TO_BOOTSTRAP = 30
MOST_STEERS_SHOWN = 6


def sections(summary: Summary) -> Iterator[Section]:
    if offered := list(_next_commands(summary)):
        yield Section("next", "What to run next", "", offered, offered[:2])
    if pooled := summary.get("pooled"):
        blocks: list[Block] = []
        for model, run in pooled["runs"].items():
            blocks += [Paragraph("", label=model), *_recipe(run)]
    else:
        blocks = _recipe(summary)
    yield Section("repeat", "To repeat this run", "", blocks)
    paragraphs = [Paragraph(_methods(summary)), Paragraph(CITATION, "note")]
    yield Section("methods", "A methods paragraph to adapt", "", paragraphs)


def _next_commands(summary: Summary) -> Iterator[Block]:
    if command := commands.repair_command(summary):
        yield from (Paragraph(commands.TO_REPAIR, "note"), Code(command))
    for claim in TESTED_BY:
        if command := commands.claim_command(summary, claim):
            yield from (Paragraph(f"To test whether it {words.CLAIMS[claim]}, run:", "note"), Code(command))


def _recipe(summary: Summary) -> list[Block]:
    model, data, prompts, audited = summary["model"], summary["data"], summary["prompts"], summary["audited"]
    steers = [words.steer_sentence(contrast, steer) for contrast, steer in audited["steers"].items()]
    noise = model["numerical_noise"]
    few = len(steers) <= MOST_STEERS_SHOWN
    facts = {
        "Model": f"{model['name']}, in {model['dtype']} on {model['device']}",
        "Revision": f"{model['revision'] or 'not recorded'}; hash of the weights {model.get('fingerprint')}",
        "Data": f"{data['source']}: {data['items']:,} items with hash {data['digest']}",
        "Test pairs": f"hash {data['test_digest']}",
        "Prompts": f"{_format(prompts)}; hash {prompts['digest']}",
        "Steer": "\n".join([*(steers if few else ()), *audited["notes"]]),
        "Rounding": noise and f"about {words.two_figures(noise['per_prompt'])} in one prompt's gain",
        "Seed": str(summary["settings"]["seed"]),
        "Control seeds": ", ".join(map(str, audited["control_seeds"])),
        "Versions": ", ".join(f"{name} {version}" for name, version in summary["versions"].items()),
    }
    table = Table(["Setting", "Value"], [[name, fact] for name, fact in facts.items() if fact], text_columns=2)
    blocks: list[Block] = [Code(commands.command_for(summary)), table]
    if commands.from_python(summary):
        note = "This run was started from Python, with data or a steer in memory that a command cannot name."
        blocks.insert(1, Paragraph(note, "note"))
    return blocks if few else [*blocks, Fold("Each contrast's steer", [Paragraph(line) for line in steers])]


def _format(prompts: PromptsRecord) -> str:
    return f"{_wordings(prompts)}, {'a' if prompts['chat'] else 'no'} chat template"


def _wordings(prompts: PromptsRecord) -> str:
    return counted(prompts["wordings"], "wording") + (" taken in turn" if prompts["rotated"] else "")


def _methods(summary: Summary) -> str:
    runs = words.pooled_runs(summary)
    models = list(runs)
    remap, audited = summary["studies"]["remap"], summary["audited"]
    groups, digits, controls = remap["gain"]["groups"], words.digits_for(remap), len(audited["control_seeds"])
    pairs = max(words.pairs_tested(run) for run in runs.values())
    looked = any(run.get("stopping", {"reason": "fixed"})["reason"] != "fixed" for run in runs.values())
    stopped = " Pairs were doubled from 8 until 99.95% intervals settled the verdict, or up to a cap." if looked else ""
    kind = "a vector built by the method" if controls else "the intervention"
    what = BUILT_BY.get(audited["name"], f'{kind} "{audited["name"]}"')
    intervals = "percentile bootstrap" if groups >= FEWEST_GROUPS_TO_BOOTSTRAP else "t"
    intervals += " intervals over whole groups"
    if "test_pairs_only" in remap["gain"]:
        intervals = "t intervals that carry the noise of test groups, of controls, and of any training pairs"
    items = "both items of " if "boundary_shift" in remap and not summary["data"]["own_options"] else ""
    adjusted = f", less the mean of {controls} norm-matched random directions" if controls else ""
    strata = "models and contrasts" if len(models) > 1 else "contrasts"
    unseen = " Letters and row orders were ones that the search never saw." if "repair" in summary["studies"] else ""

    if "sweep" in summary["studies"]:
        what += ", at the layer and dose that a search on validation data gave,"

    def quoted(part: Effect) -> str:
        return f"{words.signed(remap[part]['value'], digits)} ({words.interval(remap[part], digits)})"

    sentences = [
        f"We audited {what} on {words.listed(models)} with cross-encoding steering evaluation (Gao et al., "
        f"arXiv:2608.22985), as implemented in steeraudit {runs[models[0]]['versions']['steeraudit']}.",
        f"The intervention was held fixed while answers were reassigned to option letters, on {items}{pairs:,} test "
        f"pairs from {groups:,} groups, in {_wordings(summary['prompts'])}.{stopped}",
        "Effects are steered-minus-unsteered changes in the target-minus-source margin of mean token "
        f"log-probability{adjusted}.",
        f"They are averaged within pairs and then with equal weight over {strata}, with 95% {intervals}.{unseen}",
        f"The gain under the original mapping was {quoted('gain')}.",
        f"Over balanced mappings the meaning (semantic-label) effect was {quoted('meaning')} and the "
        + ("letter (extraction-index) effect" if "remainder" in remap else "largest push between two letters")
        + f" was {quoted('identifier')}, for a verdict of {words.verdict_name(remap)}.",
        "This split of the gain, and the rule for the verdict, are steeraudit's additions to that method.",
    ]
    return " ".join(sentences)
