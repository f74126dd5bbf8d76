"""Where a user's message and the reply's first word go, worked out from how a chat template renders them.

Thinking is off by default, and the date is fixed. So a prompt may end with the reply's leading space
(Llama 2, early Mistral), the final channel's header (gpt-oss), an empty thinking block (Qwen3, DeepSeek-R1), or the
marker that follows reasoning (Command R7B, Apriel). Those templates were rendered, but their models were not run.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from itertools import product
from typing import Any

from steeraudit.engine.tags import CLOSING, PIECE, ends_in_reasoning_tag, twin_of
from steeraudit.engine.trie import shared_length

Message = Mapping[str, Any]  # a "role" and its "content"
Switches = Mapping[str, Any]  # the template's variables
Render = Callable[..., str]

MESSAGE, REASONING, REPLY = "STEERAUDIT-MESSAGE", "STEERAUDIT-REASONING", "STEERAUDIT-REPLY"
SYSTEM = "STEERAUDIT-SYSTEM"
NOT_THINKING: Switches = {"enable_thinking": False, "thinking": False, "thinking_budget": 0}
REASONED = {"role": "assistant", "content": REPLY, "reasoning_content": REASONING, "thinking": REASONING}
# Some templates print today's date, which would make tomorrow's rerun a different experiment.
DATE = datetime(2025, 1, 1)
DATE_CODES = "aAbBcdHIjmMpSwxXyYzZ"


def frame(tokenizer: Any, history: Sequence[Message], switches: Switches = NOT_THINKING) -> tuple[str, str]:
    """The text before and after the user's message that follows `history`, up to the reply's first word."""
    return rendering(tokenizer, lambda render: _frame(partial(render, **switches), history))


def rendering(tokenizer: Any, use: Callable[[Render], Any]) -> Any:
    """What `use` makes of the template. A multimodal one may want each message as a list of parts."""
    try:
        return use(partial(_render, tokenizer, as_parts=False))
    except Exception:  # templates raise whatever their authors chose
        with suppress(Exception):
            return use(partial(_render, tokenizer, as_parts=True))
        raise


def asking(render: Render, history: Sequence[Message]) -> list[Message]:
    """With a marker for the user's next message. Where the template takes no system message, that opens the user's."""
    asked = [*history, {"role": "user", "content": MESSAGE}]
    if asked[0]["role"] != "system" or _takes_system(render):
        return asked
    system, *rest = asked
    first = next(place for place, message in enumerate(rest) if message["role"] == "user")
    rest[first] = {"role": "user", "content": f"{system['content']}\n{rest[first]['content']}"}
    return rest


def _takes_system(render: Render) -> bool:
    """A marker is looked for, since a template may edit the real message, as SmolLM3's takes out /no_think."""
    with suppress(Exception):
        messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": MESSAGE}]
        return SYSTEM in render(messages, add_generation_prompt=True)
    return False


def after_reply(tokenizer: Any) -> str:
    """What the template puts after a finished reply, or before the next message if it puts nothing there."""
    turns = [{"role": "user", "content": MESSAGE}, {"role": "assistant", "content": REPLY}]
    for as_parts, messages in product((False, True), (turns, [*turns, turns[0]])):
        with suppress(Exception):
            _, found, after = _render(tokenizer, messages, as_parts=as_parts, **NOT_THINKING).rpartition(REPLY)
            if found and after.strip():
                return after.strip()
    return ""


def _frame(render: Render, history: Sequence[Message]) -> tuple[str, str]:
    asked = asking(render, history)
    before, marked, prompt = render(asked, add_generation_prompt=True).rpartition(MESSAGE)
    if not marked:
        raise ValueError("it leaves out the user's message")
    for place, message in enumerate(asked):
        marked_there = [*asked[:place], {**message, "content": REPLY}, *asked[place + 1 :]]
        if message["role"] not in ("system", "user", "assistant") and REPLY not in render(marked_there):
            raise ValueError(f"it leaves out a message whose role is {message['role']!r}")

    def up_to(reply: Message) -> str:
        """What stands between the message and a finished reply; empty if the template renders none."""
        with suppress(Exception):
            return render([*asked, reply]).rpartition(MESSAGE)[2].rpartition(REPLY)[0]
        return ""

    after = _reply_start(prompt, up_to({"role": "assistant", "content": REPLY}), up_to(REASONED))
    if tag := ends_in_reasoning_tag(after):  # it opens its reasoning whatever it is told, and never renders the end
        after += CLOSING.format(twin_of(tag))
    return before, after


def _reply_start(prompt: str, direct: str, reasoned: str) -> str:
    """The generation prompt, and then what the model would itself write before its reply if it did not think.

    `direct` and `reasoned` are what leads up to a finished reply, without and with reasoning.
    """
    if direct.startswith(prompt):
        return direct
    # The prompt has begun some reasoning, which a finished reply does not show.
    if REASONING in reasoned:
        return _joined(prompt, reasoned.rpartition(REASONING)[2])
    pieces = list(PIECE.finditer(direct))
    common = shared_length(PIECE.findall(prompt), [piece[0] for piece in pieces])
    return _joined(prompt, direct[pieces[common].start() :]) if common < len(pieces) else prompt


def _joined(prompt: str, ending: str) -> str:
    """The prompt, and whatever part of the ending it does not already end in."""
    written, pieces = PIECE.findall(prompt), list(PIECE.finditer(ending))
    for count in range(len(pieces), 0, -1):
        if written[-count:] == [piece[0] for piece in pieces[:count]]:
            return prompt if count == len(pieces) else prompt.rstrip() + ending[pieces[count - 1].end() :]
    return prompt + ending


def _render(tokenizer: Any, messages: Sequence[Message], *, as_parts: bool, **options: Any) -> str:
    return tokenizer.apply_chat_template(
        [
            {**m, "content": [{"type": "text", "text": m["content"]}]}
            if as_parts and isinstance(m["content"], str)
            else dict(m)
            for m in messages
        ],
        chat_template=_fixed_clock() + tokenizer.get_chat_template(),
        tokenize=False,
        date_string=DATE.strftime("%d %b %Y"),
        **options,
    )


def _fixed_clock() -> str:
    """A macro in place of transformers' `strftime_now`, since a template cannot be handed a function."""
    values = {f"%{code}": DATE.strftime(f"%{code}") for code in DATE_CODES}
    values |= {"%-d": str(DATE.day), "%e": f"{DATE.day:2}", "%-m": str(DATE.month), "%F": f"{DATE:%Y-%m-%d}"}
    filled = "".join(f" | replace({code!r}, {value!r})" for code, value in values.items())
    return "{% macro strftime_now(format) %}{{ format" + filled + " }}{% endmacro %}\n"
