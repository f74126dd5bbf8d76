"""`try`, `generate` and `score`: replies and log-probabilities under a steer, with no study or run folder."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from steeraudit.backends.backend import Backend, open_backend, open_given
from steeraudit.backends.progress import Progress
from steeraudit.backends.rounds import drive
from steeraudit.core.command_settings import TrySettings
from steeraudit.core.controls import prompt_state_norms
from steeraudit.core.option_values import system_prompt
from steeraudit.core.plan import Plan
from steeraudit.core.prompter import Prompter
from steeraudit.core.steps import Step
from steeraudit.core.templated import refuse_templated
from steeraudit.core.thinking import find_thinker, without_thinking
from steeraudit.data import Task
from steeraudit.data.conversations import turns_of
from steeraudit.data.open_prompts import noting_replies, prompts_from, typed_prompt
from steeraudit.engine.applying import require_steer
from steeraudit.engine.model import Model
from steeraudit.engine.requests import Intervention, Prompt, Score, collect
from steeraudit.engine.text import Tokenizer
from steeraudit.errors import InputError
from steeraudit.freetext.conversation import Said, TurnWriter
from steeraudit.freetext.dose_search import lasting, rounded, share_per_alpha, token_warnings
from steeraudit.report.words import TOKENS
from steeraudit.vectors.formats import format_layers
from steeraudit.vectors.steer import Steer
from steeraudit.workflows.dry_run import Scratch
from steeraudit.workflows.options import plan_for
from steeraudit.workflows.provenance import require_its_model

log = logging.getLogger("steeraudit")
PROMPTS = ("Describe a Monday morning at the office.", "I have an exam tomorrow. Any thoughts?")
SHARES = (-0.5, 0.25, 0.5, 1.0)  # of the states' norm
TIMES_ITS_OWN = (-1, 0.5, 1, 2)


def score(
    model: Model | str,
    prompts: Sequence[str],
    candidates: Sequence[str],
    steers: Sequence[Steer | None] = (None,),
) -> np.ndarray:
    """Mean token log-probabilities, as a float32 array [prompt, steer, candidate]. A steer of None is unsteered.

        scores = score(model, ["The film was"], [" good", " bad"], [None, steer])

    Prompts are final text: no chat template is applied. They are tokenised as `tokenizer(prompt)` does, except
    that a BOS is never doubled. `model` is from `load_model`, or "NAME@URL" for a vLLM server.
    """
    for name, strings in (("prompts", prompts), ("candidates", candidates)):
        if isinstance(strings, str) or not all(isinstance(string, str) for string in strings):
            raise InputError(f"`{name}` must be a list of strings.")
    if isinstance(steers, Steer) or not all(steer is None or isinstance(steer, Steer) for steer in steers):
        raise InputError("`steers` must be a list of Steer objects, with None for unsteered.")
    shape = (len(prompts), len(steers), len(candidates))
    if 0 in shape:
        return np.empty(shape, np.float32)
    requests = [Score(Prompt(text), tuple(candidates), tuple(steers)) for text in prompts]
    with open_given(model, "score") as backend:
        return np.stack([rows[:, 0] for rows in collect(backend, requests)])


def try_vector(model: Any, prompts: Sequence[str], **options: Any) -> tuple[dict[str, dict[str, str]], list[str]]:
    """The replies by prompt and dose, and notes on how they were steered. A prompt may be messages, as JSON."""
    settings = TrySettings.from_options(options)
    if not all(prompt.strip() for prompt in prompts):
        raise InputError("A --prompt is empty. Give it some text, or leave it out.")
    plan = plan_for(None, model, settings)
    assert plan.vector is not None
    steer = lasting(plan, plan.vector)
    asked = noting_replies("--prompt", (typed_prompt(text, "A --prompt") for text in prompts or PROMPTS))
    refuse_templated(asked, plan.tokenizer, "--prompt")
    with open_backend(model, settings) as backend:
        require_its_model(plan, backend.describe())
        writer = _writer(backend, plan.tokenizer, plan.prompter, plan.replies.tokens, settings)
        openings = [plan.prompter.reply_to(turns_of(text)[-1:])[0] for text in asked]
        unit = share_per_alpha(steer, _drive(prompt_state_norms(openings, [steer]), backend))
        doses = _doses(plan, steer, unit)
        steers = {"unsteered": None} | {f"alpha {dose:g}": steer.replace(alpha=dose) for dose in doses}
        said = iter(
            _drive(writer.replies([(turns_of(text), each) for text in asked for each in steers.values()]), backend)
        )
    where = f"Steered at layer {format_layers(steer.layers)}, on {TOKENS.get(steer.at, steer.at)}."
    size = f" Alpha 1 adds {unit:.1%} of the states' norm, summed over layers." if steer.op == "add" else ""
    replies = {text: {name: _shown(next(said)) for name in steers} for text in asked}
    return replies, [where + size, *plan.vector.reading.notes, *plan.warnings, *token_warnings(plan)]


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
    prompts: Sequence[str | Sequence[dict[str, str]]],
    steer: Steer | Callable[[Any], Any] | None = None,
    max_new_tokens: int = 64,
    *,
    chat: bool | None = None,
    system: str | Path | None = None,
    temperature: float = 0.0,
    seed: int = 0,
    thinking: bool = False,
) -> list[str]:
    """The reply to each prompt, whatever the model's own generation settings. It is greedy at temperature 0.

        [reply] = generate(model, ["How was your day?"], steer=load_vector("happy.gguf"))

    A prompt is a user's message, or a list of messages such as `[{"role": "user", "content": "Hi"}]`, and goes in the
    model's chat template, if it has one. Where two of the user's messages follow each other, the model answers both in
    turn, and the last reply is returned. With `chat=False` a string is final text.
    With `thinking`, the model reasons first, under the steer, and only its final reply is returned.
    `steer` is a `Steer`, or an intervention: `steer(transformers_model)` is a context manager that applies it.
    `model` is from `load_model`, or "NAME@URL" for a vLLM server.
    """
    if isinstance(prompts, str):
        raise InputError("`prompts` must be a list of strings, or of conversations.")
    asked = prompts_from(prompts)
    if not (isinstance(max_new_tokens, Integral) and max_new_tokens > 0):
        raise InputError(f"max_new_tokens cannot be {max_new_tokens!r}. Give a whole number above 0.")
    checked = TrySettings.from_options(
        {"system": system, "temperature": temperature, "seed": seed, "thinking": thinking}
    )
    phrasing = Task().phrasing.model_copy(update={"system": system_prompt(checked.system)})
    change = Intervention("intervention", steer) if callable(steer) else steer
    if not isinstance(change, Intervention | None):
        require_steer(change)
    with open_given(model, "generate") as backend:
        prompter = Prompter.for_model(backend.text, phrasing, chat=chat)
        if not (as_given := not (prompter.framing.chat or system)):
            refuse_templated(asked, backend.text, "`prompts`", " Or give chat=False, which sends a string as it is.")
        writer = replace(_writer(backend, backend.text, prompter, int(max_new_tokens), checked), as_given=as_given)
        return [said.reply for said in _drive(writer.replies([(turns_of(each), change) for each in asked]), backend)]


def _writer(
    backend: Backend, tokenizer: Tokenizer, prompter: Prompter, tokens: int, settings: TrySettings
) -> TurnWriter:
    prompter = _drive(without_thinking(prompter, tokenizer), backend)
    thinker = _drive(find_thinker(prompter, tokenizer), backend) if settings.thinking else None
    for warning in thinker.warnings if thinker else ():
        log.warning("%s", warning)
    return TurnWriter(prompter, tokens, settings.temperature or 0.0, settings.seed, thinker=thinker)


def _shown(said: Said) -> str:
    return f"[{said.thought.text}] {said.reply}" if said.thought else said.reply


def _drive(step: Step[Any], backend: Backend) -> Any:
    return drive(step, backend, Scratch(), Progress(shown=False))
