"""`generate`: replies to prompts, written as an audit writes them."""

from collections.abc import Sequence
from numbers import Integral

from steeraudit.encodings.prompter import Prompter
from steeraudit.engine.applying import require_steer
from steeraudit.engine.executor import Executor
from steeraudit.engine.model import Model
from steeraudit.engine.requests import Generate, Prompt
from steeraudit.errors import InputError
from steeraudit.tasks import Task
from steeraudit.vectors.steer import Steer


def generate(
    model: Model,
    prompts: Sequence[str],
    steer: Steer | None = None,
    max_new_tokens: int = 64,
    *,
    chat: bool | None = None,
) -> list[str]:
    """The greedy reply to each prompt, whatever the model's own generation settings.

    Each prompt is a user's message in the model's chat template, if it has one. With `chat=False` it is final text.
    """
    if not isinstance(model, Model):
        raise InputError("generate needs a model from load_model(name) or load_model(hf_model, tokenizer).")
    if isinstance(prompts, str) or not all(isinstance(prompt, str) for prompt in prompts):
        raise InputError("`prompts` must be a list of strings.")
    if not (isinstance(max_new_tokens, Integral) and max_new_tokens > 0):
        raise InputError(f"max_new_tokens cannot be {max_new_tokens!r}. Give a whole number above 0.")
    if steer is not None:
        require_steer(steer)
    texts = list(prompts)
    if model.text.has_chat_template if chat is None else chat:
        prompter = Prompter(Task().phrasing, (), model.text.chat_frame(), model.text.control_strings)
        texts = [prompter.wrap([text])[0].removesuffix(" ") for text in texts]
    requests = [Generate(Prompt(text), (steer,), int(max_new_tokens)) for text in texts]
    return [reply for [reply] in Executor(model).collect(requests)]
