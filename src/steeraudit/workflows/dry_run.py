"""A dry run: the real studies, answered by a model that only counts, to show a prompt and the size of the work."""

import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import asdict, fields, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from steeraudit.core.address import Address
from steeraudit.core.plan import Plan, Study
from steeraudit.core.standing import FIRST_LOOK
from steeraudit.core.steps import NotApplicable, Step, together
from steeraudit.engine.requests import Prompt
from steeraudit.freetext.design import prompts_for
from steeraudit.freetext.scorers import chosen_scorers
from steeraudit.runtime.limits import within
from steeraudit.runtime.progress import Progress, Task
from steeraudit.runtime.rounds import drive
from steeraudit.vectors.steer import Steer
from steeraudit.workflows.counting_model import CountingModel, TellingPrompter, Work
from steeraudit.workflows.describing import describe_data, describe_settings
from steeraudit.workflows.fitting import FIRST_TRAINING_PAIRS, steered_state_norms
from steeraudit.workflows.planning import with_fixed_sizes
from steeraudit.workflows.stopping import run_studies

if TYPE_CHECKING:
    from steeraudit.engine.footprint import Footprint

SLOW_TO_COUNT = 20_000  # prompts
# Rough constants from runs on a CPU; docs/measurements.md sets an estimate beside a real run.
SHARE_OF_PEAK = 0.7
START_SECONDS, LOADED_A_SECOND, OUTSIDE_FACTOR = 8, 1e9, 3
BESIDE_THE_WEIGHTS = {"least": 0.8e9, "most": 1.8e9}  # the libraries, then a pack's keys, values and logits too


class Scratch:
    """A store in memory. It remembers rows, since a real run computes each only once."""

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

    def task(self, doing: str, total: int) -> AbstractContextManager[Task]:  # type: ignore[override]
        self.counter.work = self.work[doing]
        self.shown = total > SLOW_TO_COUNT
        return super().task("dry run, counting", total)


class Counted(NamedTuple):
    plan: Plan
    counter: CountingModel
    stages: dict[str, Work]
    seconds: float  # that the counting took, which a real run spends outside the model too


Freeze = Callable[[Plan], Step[Plan]]


def dry_run(plan: Plan, model: Any, freeze: Freeze) -> dict[str, Any]:
    """Loads no weights and writes nothing. The work is counted at its most, and at the first look for its least."""
    from steeraudit.engine.loading import footprint

    if served := Address.on_server(model):
        from steeraudit.runtime.served.backend import LIMITS

        plan = within(plan, LIMITS)
    settings, studies, most = plan.settings, plan.studies, _count(plan, freeze)
    first = plan.with_first("test", FIRST_LOOK) if plan.stops_early else plan
    if plan.grows_training:
        first = first.with_first("train", FIRST_TRAINING_PAIRS)
    if (settings.scorer or settings.judge) and plan.replies.stops_early:
        first = replace(first, replies=replace(plan.replies, prompts=FIRST_LOOK))
    first = replace(first, studies={name: study for name, study in studies.items() if name not in plan.on_verdict})
    is_same = (first.splits, first.replies, first.studies) == (plan.splits, plan.replies, studies)
    least = most if is_same else _count(first, freeze)
    machine = None if served else footprint(model, settings.device, settings.dtype, settings.revision)
    not_run = {name: reason for name, study in studies.items() if (reason := _refusal(study, most.plan))}
    work = {doing: asdict(stage) for doing, stage in most.stages.items() if stage != Work()}
    counted = [name for name in studies if name not in not_run]
    return {
        "dry_run": True,
        "data": describe_data(plan),
        "settings": describe_settings(settings),
        "example": _example(most.plan),
        "studies": counted,
        "not_run": not_run,
        "stages": work,
        "work": {name: sum(stage[name] for stage in work.values()) for name in asdict(Work())},
        **(_cost(machine, least, most) if machine else {}),
        "notes": _notes(plan, counted, gated=bool(most.counter.right), served=bool(served)),
        "warnings": [*plan.warnings, *filter(None, [machine and machine.shortage()])],
    }


def _count(plan: Plan, freeze: Freeze) -> Counted:
    started = time.perf_counter()
    prompter = TellingPrompter(*(getattr(plan.prompter, part.name) for part in fields(plan.prompter)))
    counter = CountingModel(plan.tokenizer, plan.shape, prompter.right)
    stages = Stages(counter)
    run = partial(drive, worker=counter, store=Scratch(), progress=stages)
    replies = replace(plan.replies, stops_early=False)  # as for a steer with an effect, which needs every control
    frozen: Plan = run(freeze(replace(with_fixed_sizes(plan), prompter=prompter, replies=replies)))
    run(together(run_studies(frozen, list(frozen.studies)), steered_state_norms(frozen)))
    return Counted(frozen, counter, stages.work, time.perf_counter() - started)


def _cost(machine: "Footprint", least: Counted, most: Counted) -> dict[str, Any]:
    rate, workers = machine.products_a_second() * SHARE_OF_PEAK, most.plan.settings.workers or 1

    def seconds(counted: Counted) -> float:
        products = (
            counted.counter.block_tokens * machine.block_weights + counted.counter.logit_rows * machine.head_weights
        )
        # Workers on a CPU divide the cores that were timed, and on GPUs each has its own.
        in_model = products / rate / (1 if machine.device == "cpu" else workers)
        return START_SECONDS + machine.weight_bytes / LOADED_A_SECOND + in_model + OUTSIDE_FACTOR * counted.seconds

    # Data-shaped controls wait for a steer inside the prompt, and may come to as many again.
    waiting = any(steer.is_inside_prompt for steer in most.plan.audited.steers.values())
    copies = workers if machine.device == "cpu" else 1
    return {
        "seconds": {"least": seconds(least), "most": seconds(most) * (2 if waiting else 1)},
        "bytes": {name: copies * (machine.weight_bytes + extra) for name, extra in BESIDE_THE_WEIGHTS.items()},
        "device": machine.device,
    }


def _refusal(study: Study, plan: Plan) -> str | None:
    """Why a study does not apply, if it says so before it has seen any made-up answer."""
    try:
        next(study.run(plan), None)
    except NotApplicable as reason:
        return str(reason)
    return None


def _example(plan: Plan) -> dict[str, Any]:
    """The first test prompt, cut around its steered tokens."""
    scenario_end: int | None
    if pairs := plan.splits.pairs("test"):
        contrast, item = pairs[0].contrast, pairs[0].source
        text, scenario_end, candidates = plan.prompter.render(item, plan.original(item))
    else:
        contrast, (text, scenario_end, _), candidates = plan.contrasts[0], _first_open_prompt(plan), ()
    steer = plan.audited.changes[contrast]
    example = {"contrast": str(contrast) if pairs else "free text", "candidates": list(candidates)}
    if not isinstance(steer, Steer):
        return example | {"before": text, "steered": "", "after": "", "steer": None}
    [tokens] = plan.tokenizer.encode([Prompt(text, scenario_end)], locate_scenario=True)
    offsets = plan.tokenizer.offsets(text)
    span = tokens.span(steer.at)
    # Some tokenizers leave a token's leading space out of its offsets.
    start = min(offsets[span.start - 1][1], offsets[span.start][0]) if span.start else 0
    end = max(stop for _, stop in offsets[: span.stop])
    searched = "search" in plan.audited.details
    placement = {"at": steer.at} | ({} if searched else {"layers": list(steer.layers), "alpha": steer.alpha})
    if plan.replies.search:  # the dose that was found is made up
        placement.pop("alpha", None)
    return example | {
        "before": text[:start],
        "steered": text[start:end],
        "after": text[end:],
        "steer": placement,
    }


def _first_open_prompt(plan: Plan) -> Prompt:
    question = prompts_for(plan, chosen_scorers(plan.settings, plan.dataset)).tested[0]
    text, end = plan.prompter.wrap([question.text])
    return Prompt(text.removesuffix(" "), end)


def _notes(plan: Plan, studies: list[str], gated: bool, served: bool) -> list[str]:
    """Notes on where the real run's work depends on the model's answers."""
    notes = [
        (
            plan.stops_early or (plan.builds_vector and not plan.settings.train_pairs),
            "The pairs and the work are the most that the run may use. It stops as soon as the answer is clear.",
        ),
        (served, "A server computes the plain count, at a speed that is not known here. No prompt was sent to it."),
        (gated, "The counts are upper bounds: they take the model to pass every comprehension check."),
        (
            "open-ended" in studies,
            "Replies are counted at their longest, and as all different, so those counts are upper bounds.",
        ),
        (
            plan.space is None and plan.is_lettered,
            "The real run lets the model choose whether answers start with a space, so tokens may differ.",
        ),
    ]
    return [note for applies, note in notes if applies]
