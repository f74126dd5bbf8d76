"""Turning prompts and candidates into tokens.

A prompt gets one BOS at most and no EOS. A candidate must leave the prompt's own tokens as they are.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

from steeraudit.engine import chat
from steeraudit.engine.requests import Prompt
from steeraudit.errors import InputError

TAIL_TOKENS = 8


class Text(NamedTuple):
    """The tokens that the model reads: a prompt, then all but the last token of a continuation."""

    tokens: tuple[int, ...]
    answer: int  # the index of the prompt's last token
    scenario: int | None = None
    reply: int | None = None  # where a reply has begun in the prompt, the last token before it

    def span(self, at: str | int) -> range:
        """The token indices that a position names."""
        if at == "all":
            return range(len(self.tokens))
        if at == "response":
            return range(self.answer if self.reply is None else self.reply, len(self.tokens))
        if at == "answer":
            index = self.answer
        elif isinstance(at, int):
            if not -self.answer - 1 <= at <= self.answer:
                raise InputError(f"Token {at} is outside a prompt of {self.answer + 1} tokens. Lower `at`.")
            index = at % (self.answer + 1)
        elif self.scenario is None:
            raise InputError('at="scenario" needs an item\'s prompt. For other text, give a token index.')
        else:
            index = self.scenario
        return range(index, index + 1)

    def followed_by(self, continuation: Sequence[int]) -> "Text":
        return self._replace(tokens=(*self.tokens, *continuation[:-1])) if len(continuation) > 1 else self


class Tokenizer:
    """A transformers tokenizer, with the rules that scoring needs."""

    def __init__(self, hf: Any, context: int | None = None) -> None:
        self.hf = hf
        self.context = context
        self._continuations: dict[tuple[tuple[int, ...], str, bool], tuple[int, ...]] = {}

    @property
    def has_chat_template(self) -> bool:
        return bool(getattr(self.hf, "chat_template", None))

    @property
    def control_strings(self) -> tuple[str, ...]:
        """Strings that the tokenizer would read as control tokens rather than as text."""
        added = [token.content for token in self.hf.added_tokens_decoder.values() if token.special]
        return tuple(sorted({*added, *self.hf.all_special_tokens}))

    def encode(self, prompts: Sequence[Prompt], *, locate_scenario: bool = False) -> list[Text]:
        texts = []
        for prompt, tokens in zip(prompts, self._tokens([p.text for p in prompts]), strict=True):
            if not tokens:
                raise InputError("A prompt has no tokens. Give it some text.")
            self.check_length(len(tokens), prompt)
            scenario = self._last_token(prompt, prompt.scenario_end) if locate_scenario else None
            texts.append(Text(tokens, len(tokens) - 1, scenario, self._last_token(prompt, prompt.reply_start)))
        return texts

    def continuation(self, prompt: Prompt, text: Text, candidate: str) -> tuple[int, ...]:
        """The candidate's tokens when it follows the prompt."""
        # Tokens merge only with their neighbours, so prompts that end alike continue alike.
        key = (text.tokens[-TAIL_TOKENS:], candidate, prompt.keeps_tokens)
        if key not in self._continuations:
            before, [joined] = text.tokens, self._tokens([prompt.text + candidate])
            if prompt.keeps_tokens and joined[: len(before)] != before:  # no letter merges with a line break
                before, joined = self._tokens(["\n", f"\n{candidate}"])
            if joined[: len(before)] != before or len(joined) == len(before):
                raise InputError(
                    f"The candidate {candidate!r} cannot be scored after a prompt ending in "
                    f"{prompt.text[-24:]!r}: it is empty, or it merges with the prompt's last token. "
                    "End the prompt without a space, and start the candidate with one."
                )
            self._continuations[key] = joined[len(before) :]
        tokens = self._continuations[key]
        self.check_length(len(text.tokens) + len(tokens) - 1, prompt, candidate)
        return tokens

    def check_length(self, length: int, prompt: Prompt, candidate: str = "") -> None:
        if self.context is not None and length > self.context:
            end = prompt.scenario_end
            later_lines = prompt.text[end:].split("\n") if end else []
            longest = max([prompt.text[:end], *later_lines, candidate], key=len)  # the item, an option or the reply
            raise InputError(
                f"A prompt needs {length:,} tokens, but the model's context holds {self.context:,}. "
                f"Shorten or remove the text ending in {longest[-60:]!r}, or use a model with a longer context."
            )

    def chat_frame(
        self, history: Sequence[chat.Message] = (), switches: chat.Switches = chat.NOT_THINKING
    ) -> tuple[str, str]:
        """The template's text before and after a user's message, up to the reply's first word, with no reasoning.

        `history` is the conversation before that message. Text that is left for the model to continue should
        drop a final space, which belongs to the reply's first token.
        """
        if not self.has_chat_template:
            raise InputError("This model's tokenizer has no chat template. Leave out --chat.")
        try:
            return chat.frame(self.hf, history, switches)
        except Exception as error:  # templates raise whatever their authors chose
            fix = "Change the conversation's messages to suit it, or use --no-chat" if history[1:] else "Use --no-chat"
            raise InputError(f"The model's chat template failed: {error}. {fix}.") from error

    @cached_property
    def template_bos(self) -> str:
        """The BOS of a model that gets it from its chat template alone. Any other text has to spell it out."""
        bos = self.hf.bos_token
        if not bos or self._tokens(["a"])[0][0] == self.hf.bos_token_id:
            return ""
        try:
            before, after = self.chat_frame()
        except InputError:
            return ""
        # Some tokenizers give the name of BOS to the token that opens every turn.
        return bos if before.startswith(bos) and (before + after).count(bos) == 1 else ""

    @cached_property
    def end_of_turn(self) -> int | None:
        """The control token that ends a reply in the chat template. A model's list of EOS tokens often lacks it."""
        ending = chat.after_reply(self.hf) if self.has_chat_template else ""
        added = {token.content: index for index, token in self.hf.added_tokens_decoder.items()}
        return added.get(max(filter(ending.startswith, added), key=len, default=""))

    def offsets(self, prompt: str) -> list[tuple[int, int]]:
        """Where each of the prompt's tokens starts and ends, in characters."""
        encoded = self.hf(prompt, return_offsets_mapping=True, verbose=False)
        return encoded["offset_mapping"][self._kept(encoded["input_ids"])]

    def _tokens(self, strings: list[str]) -> list[tuple[int, ...]]:
        if not strings:
            return []
        rows = self.hf(strings, return_attention_mask=False, verbose=False)["input_ids"]
        return [tuple(row[self._kept(row)]) for row in rows]

    def _kept(self, tokens: list[int]) -> slice:
        """The tokens to keep. A doubled BOS is dropped, and so is an appended EOS, which would precede the answer."""
        return slice(tokens[:2] == [self.hf.bos_token_id] * 2, len(tokens) - self._appended)

    @cached_property
    def _appended(self) -> int:
        last = self.hf("a", add_special_tokens=False)["input_ids"][-1]
        return self.hf("a")["input_ids"][::-1].index(last)

    def _last_token(self, prompt: Prompt, before: int | None) -> int | None:
        if before is None:
            return None
        return max(index for index, (start, _) in enumerate(self.offsets(prompt.text)) if start < before)


def context_length(config: Any) -> int | None:
    """The most tokens that the model reads, where it has a limit."""
    text = config.get_text_config()
    limits = (getattr(text, name, None) for name in ("max_position_embeddings", "max_seq_len"))
    return next((limit for limit in limits if isinstance(limit, int) and limit > 0), None)
