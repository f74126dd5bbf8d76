"""The first screen: the verdict, the gain split, accuracy, the claims and any warning."""

from steeraudit.report import words
from steeraudit.report.blocks import Block, Chart, Columns, Paragraph, Series, Table
from steeraudit.report.cells import Cell, Row, number
from steeraudit.summary.estimate import Estimate
from steeraudit.summary.remap import Accuracy
from steeraudit.summary.run import Summary
from steeraudit.tasks.text import counted


def title(summary: Summary) -> str:
    pooled = summary.get("pooled")
    return f"Steering audit of {counted(len(pooled['runs']), 'model') if pooled else summary['model']['name']}"


def subtitle(summary: Summary) -> str:
    remap = summary["studies"]["remap"]
    contrasts = list(remap["contrasts"])
    steered = words.listed(contrasts) if len(contrasts) <= 3 else f"{len(contrasts)} contrasts"
    sizes = {words.pairs_tested(run) for run in words.pooled_runs(summary).values()}
    each = "" if "pooled" not in summary else " for each model" if len(sizes) == 1 else " at most, for a model"
    return (
        f"Task {summary['data']['task']}; {steered} (source:target); {max(sizes):,} test "
        f"pairs in {remap['gain']['groups']:,} groups{each}. "
        f"The steer is held fixed while the answers change letters. {words.stopping_sentence(summary)}"
    ).strip()


def blocks(summary: Summary) -> list[Block]:
    beside = [_accuracy(summary["studies"]["remap"]["accuracy"]), _claims(summary)]
    return [*verdict_blocks(summary), Columns([[main_figure(summary)], beside])]


def verdict_blocks(summary: Summary) -> list[Paragraph]:
    sentence = " ".join([words.headline(summary), *words.other_artefacts(summary)])
    warnings = [Paragraph(warning, "warning", "Warning:") for warning in summary["warnings"]]
    return [Paragraph(sentence, "verdict", f"Verdict: {summary['verdict']}."), *warnings]


def main_figure(summary: Summary) -> Chart:
    remap = summary["studies"]["remap"]
    parts = [part for part in words.PARTS if part in remap]
    identity = "Gain = meaning + letter + remainder. " if "remainder" in remap else ""
    return Chart(
        "split",
        f"{identity}{words.scale_note(remap['gain'])} Lines are 95% intervals. " + words.star_note(remap["gain"]),
        "Change in log-odds toward the target",
        "Part",
        [f"{words.EFFECT_NAMES[part]}: {words.PARTS[part]}" for part in parts],
        [Series("Effect", "gain", [remap[part] for part in parts])],
        colours=parts,
        scale=f"{words.scale_note(remap['gain'])} {words.star_note(remap['gain'])}",
    )


def _accuracy(accuracy: Accuracy) -> Table:
    rows: list[Row] = [
        [
            name.capitalize(),
            *(Cell(f"{view[state]['value']:.0%}") for state in ("unsteered", "steered")),
            _points(view["change"]),
        ]
        for name, view in words.accuracy_views(accuracy).items()
    ]
    return Table([words.accuracy_name(accuracy), "Before", "After", "Points"], rows)


def _points(change: Estimate) -> Cell:
    """On few items a t interval can pass 100 points, which no change can."""
    value, low, high = (100 * max(-1, min(1, change[end])) for end in ("value", "low", "high"))
    return number({"value": value, "low": low, "high": high}, 0)


def _claims(summary: Summary) -> Table:
    rows = [
        [
            Cell(words.CLAIMS[claim].capitalize(), summary["claim_reasons"][claim]),
            Cell(state.replace("_", " "), mark=state),
        ]
        for claim, state in summary["claims"].items()
    ]
    return Table(["Claim", "Result"], rows, text_columns=2)
