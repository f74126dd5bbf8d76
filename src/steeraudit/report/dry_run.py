"""A dry run, for the terminal."""

from collections.abc import Iterator, Mapping
from typing import Final, cast

from rich.console import RenderableType
from rich.text import Text

from steeraudit.errors import printable
from steeraudit.report.terminal import as_text, number_table, plain_console
from steeraudit.runtime.progress import duration
from steeraudit.summary.run import DryRun, MarkedPrompt, WorkCount

OPEN, CLOSE = ">>>", "<<<"  # colour alone would be lost in a log
SPLITS: Final = ("train", "validation", "test")
COUNTS: dict[WorkCount, str] = {
    "prompts": "Prompts",
    "plain_tokens": "Tokens, plain",
    "shared_tokens": "Tokens, shared",
}


def show_dry_run(record: Mapping[str, object]) -> None:
    summary = cast(DryRun, record)
    out, errors = plain_console(stderr=False), plain_console(stderr=True)
    for line in _example(summary["example"]):
        out.print(line, soft_wrap=True)  # the prompt's own line breaks are part of it
    for part in _sizes(summary):
        out.print(part)
    for warning in summary["warnings"]:
        errors.print(as_text(f"Warning: {warning}", "yellow"))


def _example(example: MarkedPrompt) -> Iterator[RenderableType]:
    before, steered, after = (
        "\n".join(map(printable, example[part].split("\n"))) for part in ("before", "steered", "after")
    )
    steer = example["steer"]
    marked = f"Steered tokens are between {OPEN} and {CLOSE}." if steer else "An intervention may change any token."
    yield as_text(f"A test prompt for {example['contrast']}. {marked}", "bold")
    yield ""
    yield Text.assemble(before, (f"{OPEN}{steered}{CLOSE}" if steer else "", "reverse"), after)
    yield ""
    if example["candidates"]:
        yield as_text(f"Candidates: {', '.join(map(repr, example['candidates']))}")
    if steer:
        where = "heads and a dose chosen on validation pairs"
        if "layers" in steer:
            where = f"layer {', '.join(map(str, steer['layers']))}"
        if "alpha" in steer:
            where += f", alpha {steer['alpha']:g}"
        later = ", and at every token after the prompt" if steer["at"] in ("response", "all") else ""
        yield as_text(f"Steer: {where}, at the marked text{later}.")


def _sizes(summary: DryRun) -> Iterator[RenderableType]:
    pairs = number_table("Pairs", *(split.capitalize() for split in SPLITS))
    for contrast, sizes in summary["data"]["pairs"].items():
        pairs.add_row(as_text(contrast), *(f"{sizes[split]:,}" for split in SPLITS))
    work = number_table("Work", *COUNTS.values())
    for doing, counts in [*summary["stages"].items(), ("total", summary["work"])]:
        if counts["prompts"]:
            work.add_row(as_text(doing), *(f"{counts[name]:,}" for name in COUNTS))
    yield from ("", pairs, "", work, "") if summary["data"]["items"] else ("", work, "")
    yield as_text(
        "Plain is a whole pass for each prompt and steer. Shared is about what steeraudit computes, on a "
        "model that allows it: each common prefix once, then only the tokens that a steer can change.",
        "dim",
    )
    least, most = (duration(summary["seconds"][end]) for end in ("least", "most"))
    memory = " to ".join(f"{summary['bytes'][end] / 1e9:,.1f}" for end in ("least", "most"))
    time = f"about {least}" if least == most else f"from about {least} to {most}"
    yield as_text(f"On this machine ({summary['device']}): {time}, and {memory} GB of memory.", "bold")
    if judgements := summary["work"]["judgements"]:
        yield as_text(f"Judgements, not counted above: at most {judgements:,}.")
    yield as_text(f"Studies: {', '.join(summary['studies'])}.")
    for study, reason in summary["not_run"].items():
        yield as_text(f"Not run: {study}, since {reason}.")
    yield from map(as_text, summary["notes"])
    yield as_text("Dry run: no weights were loaded, and nothing was written.", "bold")
