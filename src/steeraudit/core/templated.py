"""Prompts that are already in a chat template, which must not get a second one."""

import re
from collections.abc import Sequence

from steeraudit.data.conversations import FORM, turns_of
from steeraudit.data.text import quote
from steeraudit.engine.text import Tokenizer
from steeraudit.errors import InputError

WELL_KNOWN = r"<[|\uff5c][^<>\s]+>|\[/?INST\]|<(?:start|end)_of_turn>|</?s>|<bos>"
ESCAPES = {"n": "\n", "t": "\t", "\\": "\\", '"': '"', "'": "'"}  # as llama.cpp's cvector-generator reads its lines


def control_marks(prompts: Sequence[str], tokenizer: Tokenizer) -> set[str]:
    """Those in the prompts, where most start with one and have another. A message may also just mention them."""
    mark = re.compile("|".join([*map(re.escape, tokenizer.control_strings), WELL_KNOWN]))
    lone = [prompt for prompt in prompts if len(turns_of(prompt)) == 1 and mark.match(prompt)]
    found = [marks for marks in map(mark.findall, lone) if len(marks) > 1]
    return set().union(*found) if len(found) > len(prompts) / 2 else set()


def refuse_templated(prompts: Sequence[str], tokenizer: Tokenizer, option: str, other_way: str = "") -> None:
    if marks := control_marks(prompts, tokenizer):
        raise InputError(
            f"The text of {option} is already in a chat template, with {quote(min(marks))}, and would get a second. "
            f"Give the messages alone, or as {FORM}.{other_way}"
        )


def final_texts(prompts: Sequence[str], tokenizer: Tokenizer, option: str) -> list[str] | None:
    """The prompts as the model should read them, if they are in its own template. None if they are in none."""
    if not (marks := control_marks(prompts, tokenizer)):
        return None
    template = tokenizer.hf.get_chat_template() if tokenizer.has_chat_template else ""
    if foreign := {mark for mark in marks if mark not in tokenizer.control_strings and mark not in template}:
        raise InputError(
            f"The text of {option} is in another model's chat template, with {quote(min(foreign))}. "
            f"Give the messages alone, or as {FORM}."
        )
    return [
        text if "\n" in text else re.sub(r"\\(.)", lambda each: ESCAPES.get(each[1], each[0]), text) for text in prompts
    ]
