"""`steeraudit check`: show what would be read from the data, without loading a model."""

import json
from collections.abc import Iterator
from typing import Annotated, Any

import typer

from steeraudit.cli.flags import with_flags
from steeraudit.core.settings import DATA_OPTIONS, Settings

EXAMPLE_LINES, EXAMPLE_WIDTH = 6, 200
FILES = "A CSV, TSV, JSON, JSON Lines, Parquet or xlsx file, a CAA folder, or an hf://datasets/ file."


@with_flags(Settings, only=(*DATA_OPTIONS, "contrast"))
def check(
    data: Annotated[str, typer.Argument(metavar="DATA", help=FILES)],
    seed: Annotated[int, typer.Option(help="The seed of the splits.")] = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    **options: Any,
) -> None:
    """Show what is read from the data, what is skipped, and how it splits. Loads no model."""
    from steeraudit.data import describe_dataset, load_dataset
    from steeraudit.data.describing import how_to_reword
    from steeraudit.data.traits import is_trait_file
    from steeraudit.errors import printable

    contrasts, dataset = options.pop("contrast", None) or (), load_dataset(data, **options)
    summary = describe_dataset(dataset, dataset.contrasts(contrasts), seed)
    if is_trait_file(data) and all(value is None for value in options.values()):
        summary["warnings"].append(
            "This is a trait file, so other commands use its pairs as system prompts (docs/vectors.md). They read it "
            "as shown here only with --task pairs."
        )
    if as_json:
        typer.echo(json.dumps(summary, indent=2))
    else:
        for line in _lines(summary):
            typer.echo(printable(line))
        advice = how_to_reword(summary["task"])
        if options.get("question") is not None and not any(advice in warning for warning in summary["warnings"]):
            typer.echo("\n" + printable(f"--question leaves the instruction as it is. {advice}"))
    for warning in summary["warnings"]:
        typer.echo(printable(f"Warning: {warning}"), err=True)


def _lines(summary: dict[str, Any]) -> Iterator[str]:
    columns = (name if name == field else f"{name} (as {field})" for field, name in summary["columns"].items())
    facts = {
        "Data": summary["source"],
        "Read as": summary["read_as"],
        "Task": summary["task"],
        "Columns": ", ".join(columns),
        "Rows": "{rows:,}, of which {skipped:,} skipped and {duplicates:,} duplicate".format(**summary),
        "Items": "{items:,}, with conflicting labels for {conflicts:,} of their texts".format(**summary)
        if summary["conflicts"]
        else f"{summary['items']:,}",
        "Labels": ", ".join(f"{label} {count:,}" for label, count in summary["labels"].items()),
        "Groups": f"{summary['groups']:,}" + ("" if summary["grouped"] else " (one for each distinct text)"),
    }
    facts |= {name.capitalize(): words for name, words in summary["wording"].items() if words}
    if summary["open_prompts"]:
        facts["Open-ended"] = f"{summary['open_prompts']:,} prompts"
    yield from (f"{name:<11} {value}" for name, value in facts.items())
    yield ""
    yield from _example(summary["example"])
    yield ""
    title = f"Pairs available (seed {summary['seed']})"
    width = max(map(len, [title, *summary["pairs"]]))
    yield f"{title:<{width}}{'train':>12}{'validation':>12}{'test':>12}"
    for contrast, sizes in summary["pairs"].items():
        yield f"{contrast:<{width}}" + "".join(f"{size:>12,}" for size in sizes.values())


def _example(item: dict[str, Any]) -> Iterator[str]:
    yield "An item, with * on its target:" if item["options"] else f"An item labelled {item['label']}:"
    lines = item["text"].split("\n")
    if len(lines) > EXAMPLE_LINES:
        lines[EXAMPLE_LINES:] = ["..."]
    lines += [f"{'*' if at in item['targets'] else '-'} {option}" for at, option in enumerate(item["options"])]
    for line in lines:
        yield "  " + line[:EXAMPLE_WIDTH] + ("..." if len(line) > EXAMPLE_WIDTH else "")
