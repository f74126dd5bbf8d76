"""`try` and `generate`: a vector's replies, with no scores, controls or run folder."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

from steeraudit.core.command_settings import TrySettings
from steeraudit.core.plan import Plan
from steeraudit.core.prompter import Prompter
from steeraudit.engine.applying import require_steer
from steeraudit.engine.model import Model
from steeraudit.engine.requests import Generate, Prompt
from steeraudit.errors import InputError
from steeraudit.freetext.dose_search import KEPT_ON, lasting, prompt_state_norms, rounded, share_per_alpha
from steeraudit.report.words import TOKENS
from steeraudit.runtime.backend import collect, open_backend, open_given
from steeraudit.runtime.progress import Progress
from steeraudit.runtime.rounds import drive
from steeraudit.tasks import Task
from steeraudit.vectors.formats import format_layers
from steeraudit.vectors.steer import Steer
from steeraudit.workflows.dry_run import Scratch
from steeraudit.workflows.options import plan_for

PROMPTS = ("Describe a Monday morning at the office.", "I have an exam tomorrow. Any thoughts?")
SHARES = (-0.5, 0.25, 0.5, 1.0)  # of the states' norm
TIMES_ITS_OWN = (-1, 0.5, 1, 2)


def try_vector(model: Any, prompts: Sequence[str], **options: Any) -> tuple[dict[str, dict[str, str]], list[str]]:
    """The replies by prompt and dose, and notes on how they were steered."""
    settings = TrySettings.from_options(options)
    if not all(prompt.strip() for prompt in prompts):
        raise InputError("A --prompt is empty. Give it some text, or leave it out.")
    plan = plan_for(None, model, settings)
    assert plan.vector is not None
    steer = lasting(plan, plan.vector.steer)
    asked = {text: _wrapped(plan.prompter, text) for text in prompts or PROMPTS}
    with open_backend(model, settings) as backend:
        norms = drive(prompt_state_norms(list(asked.values()), [steer]), backend, Scratch(), Progress(shown=False))
        unit = share_per_alpha(steer, norms)
        doses = _doses(plan, steer, unit)
        steers = {"unsteered": None} | {f"alpha {dose:g}": steer.replace(alpha=dose) for dose in doses}
        requests = [Generate(each, tuple(steers.values()), plan.replies.tokens) for each in asked.values()]
        written = collect(backend, requests)
    where = f"Steered at block {format_layers(steer.layers)}, on {TOKENS.get(steer.at, steer.at)}."
    size = f" Alpha 1 adds {unit:.1%} of the states' norm, summed over layers." if steer.op == "add" else ""
    replies = {text: dict(zip(steers, row, strict=True)) for text, row in zip(asked, written, strict=True)}
    kept_on = [KEPT_ON.format(at=plan.vector.steer.at)] if steer.at != plan.vector.steer.at else []
    return replies, [where + size, *plan.vector.notes, *plan.warnings, *kept_on]


def _doses(plan: Plan, steer: Steer, unit: float) -> Sequence[float]:
    if plan.settings.doses:
        return [dose for dose in plan.settings.doses if not steer.replace(alpha=dose).is_idle]
    if plan.settings.alpha is not None or steer.op != "add":
        return [steer.alpha]
    if steer.has_dose:
        return [times * steer.alpha for times in TIMES_ITS_OWN]
    return [steer.alpha * rounded(share / unit) for share in SHARES]


def generate(
    model: Model | str,
    prompts: Sequence[str],
    steer: Steer | None = None,
    max_new_tokens: int = 64,
    *,
    chat: bool | None = None,
) -> list[str]:
    """The greedy reply to each prompt, whatever the model's own generation settings.

    Each prompt is a user's message in the model's chat template, if it has one. With `chat=False` it is final text.
    `model` is from `load_model`, or "NAME@URL" for a vLLM server.
    """
    if isinstance(prompts, str) or not all(isinstance(prompt, str) for prompt in prompts):
        raise InputError("`prompts` must be a list of strings.")
    if not (isinstance(max_new_tokens, Integral) and max_new_tokens > 0):
        raise InputError(f"max_new_tokens cannot be {max_new_tokens!r}. Give a whole number above 0.")
    if steer is not None:
        require_steer(steer)
    with open_given(model, "generate") as backend:
        asked = [Prompt(text, len(text)) for text in prompts]
        if backend.text.has_chat_template if chat is None else chat:
            prompter = Prompter.for_model(backend.text, Task().phrasing, chat=True)
            asked = [_wrapped(prompter, text) for text in prompts]
        requests = [Generate(prompt, (steer,), int(max_new_tokens)) for prompt in asked]
        return [reply for [reply] in collect(backend, requests)]


def _wrapped(prompter: Prompter, message: str) -> Prompt:
    text, message_end = prompter.wrap([message])
    return Prompt(text.removesuffix(" "), message_end)
