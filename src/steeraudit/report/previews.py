"""What is shown before an audit: a dry run, and the replies of `try`. Neither has a run folder."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Final, cast

from steeraudit.report.blocks import Block, Code, Paragraph, Table
from steeraudit.report.document import Document
from steeraudit.report.terminal import show_document
from steeraudit.report.words import one_line
from steeraudit.summary.run import DryRun, MarkedPrompt, WorkCount
from steeraudit.vectors.formats import format_layers

OPEN, CLOSE = ">>>", "<<<"
SPLITS: Final = ("train", "validation", "test")
COUNTS: dict[WorkCount, str] = {
    "prompts": "Prompts",
    "plain_tokens": "Tokens, plain",
    "shared_tokens": "Tokens, shared",
}


def show_tried(replies: Mapping[str, Mapping[str, str]], notes: Sequence[str]) -> None:
    """`replies` is by prompt, and then by the name of the dose."""
    tables = [
        Table(["", one_line(prompt)], [[dose, one_line(reply)] for dose, reply in by_dose.items()], text_columns=2)
        for prompt, by_dose in replies.items()
    ]
    show_document(Document("", "", [*tables, *(Paragraph(note, "note") for note in notes)], []))


def show_dry_run(record: Mapping[str, object]) -> None:
    summary = cast(DryRun, record)
    example = summary["example"]
    marked = f"Steered tokens are between {OPEN} and {CLOSE}."
    warnings = [Paragraph(warning, "warning", "Warning:") for warning in summary["warnings"]]
    blocks = [*_example(example), *_sizes(summary), *_outlook(summary), *warnings]
    subtitle = marked if example["steer"] else "An intervention may change any token."
    show_document(Document("A test prompt", subtitle, blocks, []))


def _example(example: MarkedPrompt) -> Iterator[Block]:
    steer = example["steer"]
    steered = f"{OPEN}{example['steered']}{CLOSE}" if steer else ""
    yield Code(f"{example['before']}{steered}{example['after']}\n")
    if example["candidates"]:
        yield Paragraph(f"Candidates: {', '.join(map(repr, example['candidates']))}")
    if steer:
        where = "a place and a dose that the run chooses"
        if "layers" in steer:
            where = f"layer {format_layers(steer['layers'])}"
        if "alpha" in steer:
            where += f", alpha {steer['alpha']:g}"
        later = ", and at every token after the prompt" if steer["at"] in ("response", "all") else ""
        yield Paragraph(f"Steer: {where}, at the marked text{later}.")


def _sizes(summary: DryRun) -> Iterator[Table]:
    if summary["data"]["items"]:
        pairs = summary["data"]["pairs"]
        rows = [
            [contrast if len(pairs) > 1 else "All", *(f"{sizes[split]:,}" for split in SPLITS)]
            for contrast, sizes in pairs.items()
        ]
        yield Table(["Pairs", *map(str.capitalize, SPLITS)], rows)
    stages = [*summary["stages"].items(), ("total", summary["work"])]
    yield Table(
        ["Work", *COUNTS.values()],
        [[doing, *(f"{counts[name]:,}" for name in COUNTS)] for doing, counts in stages if counts["prompts"]],
        "Plain is a whole pass for each prompt and steer. Shared is about what steeraudit computes, on a "
        "model that allows it: each common prefix once, then only the tokens that a steer can change.",
    )


def _outlook(summary: DryRun) -> Iterator[Paragraph]:
    if "device" in summary:  # a server's speed and memory are not known here
        least, most = (duration(summary["arithmetic_seconds"][end]) for end in ("least", "most"))
        early = "" if least == most else f", or {least} if the run stops as early as it can"
        yield Paragraph(
            f"On this machine ({summary['device']}), the weights take {summary['weight_bytes'] / 1e9:,.1f} GB. At its "
            f"best rate, the arithmetic takes {most}{early}. A run needs memory and time beside those.",
            "verdict",
        )
    if judgements := summary["work"]["judgements"]:
        yield Paragraph(f"Judgements, not counted above: at most {judgements:,}.")
    yield Paragraph(f"Studies: {', '.join(summary['studies'])}.")
    for study, reason in summary["not_run"].items():
        yield Paragraph(f"Not run: {study}, since {reason}.")
    yield from map(Paragraph, summary["notes"])
    yield Paragraph("Dry run: no weights were loaded, and nothing was written.", "verdict")


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
