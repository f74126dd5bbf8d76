"""The start and the end of the report of a run with no data, whose only verdict is on free text."""

from collections.abc import Iterator

from steeraudit.freetext.verdict import claimed_row, dose_name
from steeraudit.report import commands, free_text_words, words
from steeraudit.report.blocks import Block, Chart, Code, Paragraph, Section, Table
from steeraudit.report.sections.free_text import scores_figure
from steeraudit.summary.run import Summary

TO_TEST_LETTERS = "To learn whether it moves the meaning of an answer or only its letter, audit it on labelled DATA."


def subtitle(summary: Summary) -> str:
    return free_text_words.design_sentence(summary["studies"]["open-ended"])


def blocks(summary: Summary) -> list[Block]:
    return [*verdict_blocks(summary), main_figure(summary)]


def verdict_blocks(summary: Summary) -> list[Paragraph]:
    sentence = free_text_words.verdict_sentence(summary["studies"]["open-ended"], words.subject_of(summary))
    warnings = [Paragraph(warning, "warning", "Warning:") for warning in summary["warnings"]]
    return [Paragraph(sentence, "verdict", f"Verdict: {summary.get('free_text_verdict', 'none')}."), *warnings]


def main_figure(summary: Summary) -> Chart:
    return scores_figure(summary["studies"]["open-ended"])


def setting(summary: Summary) -> Iterator[str]:
    yield f"{summary['model']['name']}. {subtitle(summary)}"
    for steer in summary["audited"]["steers"].values():
        yield words.steer_sentence("Steered", steer)
        yield f"The steer as it was tested, with its dose, is {steer['file']} in the run's folder."
    yield from summary["audited"]["notes"]


def closing(summary: Summary) -> Iterator[Section]:
    model, study = summary["model"], summary["studies"]["open-ended"]
    facts = {
        "Model": f"{model['name']}, in {model['dtype']} on {model['device']}",
        "Revision": f"{model['revision'] or 'not recorded'}; hash of the weights {model.get('fingerprint')}",
        "Set-up": "\n".join(setting(summary)),
        "Scorer": study["scorer"]["name"],
        "Seed": str(summary["settings"]["seed"]),
        "Control seeds": ", ".join(map(str, summary["audited"]["control_seeds"])),
        "Versions": ", ".join(f"{name} {version}" for name, version in summary["versions"].items()),
    }
    table = Table(["Setting", "Value"], [[name, fact] for name, fact in facts.items() if fact], text_columns=2)
    recipe: list[Block] = [Code(summary["command"]), table]
    if commands.from_python(summary):
        recipe.insert(
            1, Paragraph("This run was started from Python, with objects that a command cannot name.", "note")
        )
    yield Section("next", "What to run next", "", [Paragraph(TO_TEST_LETTERS, "note")])
    yield Section("repeat", "To repeat this run", "", recipe)
    if "beyond_random" in study:
        yield Section("methods", "A methods paragraph to adapt", "", [Paragraph(_methods(summary))])


def _methods(summary: Summary) -> str:
    study = summary["studies"]["open-ended"]
    beyond, looked = study["beyond_random"], study["stopped"] != "fixed"
    digits, chosen = words.decimals([beyond]), ", a dose chosen on other prompts" if "search" in study else ""
    kind = "vector" if summary["audited"]["steers"] else "intervention"
    sentences = [
        f"We audited a steering {kind} in free text on {summary['model']['name']} with steeraudit "
        f"{summary['versions']['steeraudit']}, at {dose_name(claimed_row(study))}{chosen}.",
        f"We compared {study['scorer']['measures']} ({study['scorer']['name']}) on {study['prompts']} prompts, steered "
        f"and unsteered, with greedy replies of up to {study['reply_tokens']} tokens.",
        "Prompts were doubled from 8 until 99.95% intervals settled the verdict, or up to a cap." if looked else "",
        f"The intended {study['direction']}, less the mean of {len(beyond['controls']['values'])} norm-matched random "
        f"directions, was {words.signed(beyond['value'], digits)} (95% interval {words.interval(beyond, digits)}).",
        "Coherence was measured by the unsteered model's loss on each reply and by repeated phrases, for a verdict of "
        f"{study['verdict']}.",
    ]
    return " ".join(filter(None, sentences))
