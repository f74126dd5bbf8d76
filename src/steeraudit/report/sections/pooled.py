"""A pooled report's models: each one's own result, and the pool without it."""

from collections.abc import Callable, Iterator

from steeraudit.report import words
from steeraudit.report.blocks import Block, Fold, Paragraph, Section, Table
from steeraudit.report.sections.remap import side_by_side, splits_table, verdicts_sentence
from steeraudit.summary.remap import GainSplit
from steeraudit.summary.run import Pooled, Summary


def _model_splits(pooled: Pooled) -> dict[str, GainSplit]:
    return {
        f"{model} (left out)" if model in pooled["left_out"] else model: run["studies"]["remap"]
        for model, run in pooled["runs"].items()
    }


def sections(summary: Summary) -> Iterator[Section]:
    if not (pooled := summary.get("pooled")):
        return
    splits = _model_splits(pooled)
    blocks: list[Block] = side_by_side("models", "Model", splits, words.scale_note(summary["studies"]["remap"]["gain"]))
    if without := pooled["leave_one_out"]:
        changed = [m for m, split in without.items() if split["verdict"] != summary["verdict"]]
        caption = f"The pooled verdict changes without {' or '.join(changed)}." if changed else ""
        blocks.append(splits_table("Pooled without", without, caption or "No one model decides the verdict."))
    warnings = [Paragraph(text, label=f"{m}:") for m, run in pooled["runs"].items() for text in run["warnings"]]
    if warnings:
        blocks.append(Fold("The models' own warnings", warnings))
    yield Section("models", "Each model", verdicts_sentence(splits, "models"), blocks, blocks)


def each_model(summary: Summary, study: str, section: Callable[[str, Summary], Section]) -> Iterator[Block]:
    """What goes under a pooled study: each model's own sentence on it."""
    if not (pooled := summary.get("pooled")):
        return
    rows = [[model, section(study, run).sentence] for model, run in pooled["runs"].items() if study in run["studies"]]
    yield Table(["Model", "Its own result"], rows, text_columns=2)
    if partial := pooled["not_in_every_run"].get(study):
        yield Fold("Not pooled, since some models lack them", [Paragraph("; ".join(partial))])
