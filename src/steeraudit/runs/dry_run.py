"""A dry run: the real studies, answered by a model that only counts, to show a prompt and the size of the work."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import asdict, fields, replace
from functools import partial
from typing import Any

from steeraudit.engine.requests import Prompt
from steeraudit.execution.progress import Progress
from steeraudit.execution.rounds import drive
from steeraudit.measure.asking import NotApplicable, together
from steeraudit.measure.calibration import state_norms
from steeraudit.measure.context import Context, Study
from steeraudit.runs.counting_model import CountingModel, TellingPrompter, Work
from steeraudit.runs.describing import describe_data, describe_settings
from steeraudit.runs.pipeline import prepare, run_studies
from steeraudit.runs.stopping import with_fixed_sizes
from steeraudit.vectors.steer import Steer

SLOW_TO_COUNT = 20_000  # prompts


class Scratch:
    """In place of the run folder's store. Rows are remembered, since a real run computes each once."""

    def __init__(self) -> None:
        self._rows: dict[bytes, dict[str, Any]] = defaultdict(dict)

    def get(self, subject: bytes) -> dict[str, Any]:
        return self._rows[subject]

    def put(self, subject: bytes, rows: Mapping[str, Any]) -> None:
        self._rows[subject].update(rows)

    def commit(self) -> None:
        pass


class Stages(Progress):
    """Books the counted work under what each round says that it is doing."""

    def __init__(self, counter: CountingModel) -> None:
        super().__init__(shown=False)
        self.counter = counter
        self.work: dict[str, Work] = defaultdict(Work)

    def task(self, doing: str, total: int) -> AbstractContextManager[Callable[..., None]]:  # type: ignore[override]
        self.counter.work = self.work[doing]
        self.shown = total > SLOW_TO_COUNT
        return super().task("dry run, counting", total)


def dry_run(plan: Context, studies: Mapping[str, Study]) -> dict[str, Any]:
    """Loads no weights and writes nothing."""
    prompter = TellingPrompter(*(getattr(plan.prompter, part.name) for part in fields(plan.prompter)))
    scratch = Scratch()
    counter = CountingModel(plan.tokenizer, plan.shape, prompter.right)
    stages = Stages(counter)
    run = partial(drive, worker=counter, store=scratch, progress=stages)
    context: Context = run(prepare(replace(with_fixed_sizes(plan), prompter=prompter), studies))
    not_run = {name: reason for name, study in studies.items() if (reason := _refusal(study, context))}
    run(together(run_studies(context, studies), state_norms(context)))
    work = {doing: asdict(stage) for doing, stage in stages.work.items() if stage != Work()}
    counted = [name for name in studies if name not in not_run]
    return {
        "dry_run": True,
        "data": describe_data(plan),
        "settings": describe_settings(plan.settings),
        "example": _example(context),
        "studies": counted,
        "not_run": not_run,
        "stages": work,
        "work": {name: sum(stage[name] for stage in work.values()) for name in asdict(Work())},
        "notes": _notes(plan, counted, gated=bool(prompter.right)),
        "warnings": list(plan.warnings),
    }


def _refusal(study: Study, context: Context) -> str | None:
    """Why a study does not apply, if it says so before it has seen any made-up answer."""
    try:
        next(study.run(context), None)
    except NotApplicable as reason:
        return str(reason)
    return None


def _example(context: Context) -> dict[str, Any]:
    """The first test prompt, cut around its steered tokens."""
    pair = context.splits.pairs("test")[0]
    text, scenario_end, candidates = context.prompter.render(pair.source, context.original(pair.source))
    steer = context.audited.changes[pair.contrast]
    example = {"contrast": str(pair.contrast), "candidates": list(candidates)}
    if not isinstance(steer, Steer):
        return example | {"before": text, "steered": "", "after": "", "steer": None}
    [tokens] = context.tokenizer.encode([Prompt(text, scenario_end)], locate_scenario=True)
    offsets = context.tokenizer.offsets(text)
    span = tokens.span(steer.at)
    # Some tokenizers leave a token's leading space out of its offsets.
    start = min(offsets[span.start - 1][1], offsets[span.start][0]) if span.start else 0
    end = max(stop for _, stop in offsets[: span.stop])
    searched = "search" in context.audited.details
    placement = {"at": steer.at} | ({} if searched else {"layers": list(steer.layers), "alpha": steer.alpha})
    return example | {
        "before": text[:start],
        "steered": text[start:end],
        "after": text[end:],
        "steer": placement,
    }


def _notes(plan: Context, studies: list[str], gated: bool) -> list[str]:
    """Where the real run depends on the model's answers."""
    notes = [
        (gated, "The counts are upper bounds: they take the model to pass every comprehension check."),
        (
            "open-ended" in studies,
            "Replies are counted at their longest, and as all different, so those counts are upper bounds.",
        ),
        (
            plan.settings.space is None,
            "The real run lets the model choose whether answers start with a space, so tokens may differ.",
        ),
    ]
    return [note for applies, note in notes if applies]
