"""`try`: a vector's replies at a few doses, with no scores, controls or folder."""

from collections.abc import Sequence
from typing import Any

from steeraudit.engine.executor import Executor
from steeraudit.engine.loading import load_model
from steeraudit.engine.requests import Generate, Prompt
from steeraudit.errors import InputError
from steeraudit.execution.progress import Progress
from steeraudit.execution.rounds import drive
from steeraudit.measure.context import Context
from steeraudit.measure.dose_search import prompt_state_norms, rounded, share_per_alpha
from steeraudit.report.words import TOKENS
from steeraudit.runs.dry_run import Scratch
from steeraudit.runs.free_text import free_text_plan
from steeraudit.settings import Settings
from steeraudit.studies.open_ended import lasting
from steeraudit.vectors.formats import format_layers
from steeraudit.vectors.steer import Steer

PROMPTS = ("Describe a Monday morning at the office.", "I have an exam tomorrow. Any thoughts?")
SHARES = (-0.5, 0.25, 0.5, 1.0)  # of the states' norm
TIMES_ITS_OWN = (-1, 0.5, 1, 2)


def try_vector(model: Any, prompts: Sequence[str], **options: Any) -> tuple[dict[str, dict[str, str]], list[str]]:
    """The replies by prompt and dose, and notes on how they were steered."""
    settings = Settings.from_options(options)
    if not all(prompt.strip() for prompt in prompts):
        raise InputError("A --prompt is empty. Give it some text, or leave it out.")
    plan = free_text_plan(model, settings)
    assert plan.vector is not None
    steer = lasting(plan, plan.vector.steer)
    asked = {text: Prompt(plan.prompter.wrap([text])[0].removesuffix(" ")) for text in prompts or PROMPTS}
    loaded = load_model(model, device=settings.device, dtype=settings.dtype, revision=settings.revision)
    executor = Executor(loaded)
    norms = drive(prompt_state_norms(list(asked.values()), [steer]), executor, Scratch(), Progress(shown=False))
    unit = share_per_alpha(steer, norms)
    steers = {"unsteered": None} | {f"alpha {dose:g}": steer.replace(alpha=dose) for dose in _doses(plan, steer, unit)}
    written = executor.collect([Generate(each, tuple(steers.values()), plan.reply_tokens) for each in asked.values()])
    where = f"Steered at block {format_layers(steer.layers)}, on {TOKENS.get(steer.at, steer.at)}."
    size = f" Alpha 1 adds {unit:.1%} of the states' norm, summed over layers." if steer.op == "add" else ""
    replies = {text: dict(zip(steers, row, strict=True)) for text, row in zip(asked, written, strict=True)}
    return replies, [where + size, *plan.vector.notes, *plan.warnings]


def _doses(plan: Context, steer: Steer, unit: float) -> Sequence[float]:
    if plan.settings.doses:
        return [dose for dose in plan.settings.doses if not steer.replace(alpha=dose).is_idle]
    if plan.settings.alpha is not None or steer.op != "add":
        return [steer.alpha]
    if abs(steer.alpha) != 1:
        return [times * steer.alpha for times in TIMES_ITS_OWN]
    return [steer.alpha * rounded(share / unit) for share in SHARES]
