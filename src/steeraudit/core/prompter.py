"""An item and an encoding, as a prompt and its candidates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from steeraudit.core.encoding import COMPLETIONS, YES_NO, Encoding, identifiers, letter_again
from steeraudit.core.framing import Frame, Framing
from steeraudit.core.user_code import blaming
from steeraudit.data import Item, Label, Phrasing, Turn, Wording, fill
from steeraudit.engine.requests import Prompt
from steeraudit.engine.text import Tokenizer
from steeraudit.errors import InputError


class Rendered(NamedTuple):
    prompt: Prompt
    candidates: tuple[str, ...]


class Template(NamedTuple):
    """The user's own prompt for lettered questions."""

    function: Callable[[str, dict[str, str]], str]
    space: bool = False  # before the letter

    def __call__(self, text: str, options: dict[str, str]) -> Prompt:
        with blaming("The template"):
            prompt = self.function(text, options)
        if not isinstance(prompt, str) or not prompt:
            returned = "an empty text" if prompt == "" else f"a {type(prompt).__name__}"
            raise InputError(f"The template returned {returned}. Return the whole prompt as text, up to the letter.")
        start = prompt.rfind(text)  # worked examples come first
        return Prompt(prompt, start + len(text) if start >= 0 else None, keeps_tokens=True)


@dataclass(frozen=True)
class Prompter:
    phrasing: Phrasing
    labels: tuple[Label, ...]
    framing: Framing = field(default_factory=Framing)
    space: bool = False  # between the answer cue and the answer
    # Vocabularies whose space is a token of its own. It joins the prompt, so that the steered token is still
    # the one that chooses the answer.
    spaced_cues: frozenset[str] = frozenset()
    scores_space: bool = False  # the space stays in the answer, even where it is a token of its own
    template: Template | None = None  # questions that have no letters keep our wording

    @classmethod
    def for_model(
        cls, tokenizer: Tokenizer, phrasing: Phrasing, labels: tuple[Label, ...] = (), chat: bool | None = None
    ) -> "Prompter":
        return cls(phrasing, labels, Framing.for_model(tokenizer, chat))

    @cached_property
    def frame(self) -> Frame:
        """That of a lone message."""
        return self.framing.around((), self.phrasing.system)

    def option_names(self, item: Item | None = None) -> tuple[str, ...]:
        return item.options if item and item.options else tuple(label.name for label in self.labels)

    def render(self, item: Item, encoding: Encoding, wording: int = 0, nudge: str = "") -> Rendered:
        """The item's lettered question. `nudge` is one more instruction, put before the usual one."""
        words = self.phrasing.wordings[wording]
        if encoding.vocabulary == YES_NO:
            return self._yes_no(item, encoding, wording, nudge)
        if self.template and encoding.vocabulary not in COMPLETIONS:
            return self._by_template(self.template, item, encoding, nudge)
        return self.compose(item.text, words, encoding, item, nudge)

    def inverted(self) -> "Prompter":
        """One that asks which option fits worst. A template's question cannot be turned round, so it is left out."""
        return replace(self, phrasing=self.phrasing.inverted(), template=None)

    def _by_template(self, template: Template, item: Item, encoding: Encoding, nudge: str) -> Rendered:
        names = [self.as_text(self.option_names(item)[label]) for label in encoding.labels]
        letters = identifiers(encoding.vocabulary, len(names))
        text = self.as_text("\n".join(filter(None, [item.text, nudge])))
        prompt = template(text, {letters[index]: names[index] for index in encoding.rows})
        return Rendered(prompt, tuple(" " * template.space + letter for letter in letters))

    def _yes_no(self, item: Item, encoding: Encoding, wording: int, nudge: str) -> Rendered:
        """The usual question with no options, and then whether one of them is the answer."""
        phrasing, names = self.phrasing, self.option_names(item)
        label = encoding.labels[0]
        described = "" if item.options else self.labels[label].description
        asked = fill(phrasing.yes_no[wording % len(phrasing.yes_no)], {"label": names[label]})
        meant = fill(phrasing.key_row, {"word": f'"{names[label]}"', "label": described}) if described else ""
        lines = "\n".join(filter(None, [phrasing.wordings[wording].question, meant, nudge, asked]))
        # Yes and No stand in for the labels or options, and are not listed. Worked examples lose their letters.
        opening = letter_again(phrasing.opening, Encoding.in_order(len(names), "direct"), phrasing.answer_cue, names)
        unlisted = phrasing.model_copy(update={"opening": opening, "completions": ""})
        prompter = replace(self, phrasing=unlisted, labels=tuple(Label(name=word) for word in phrasing.yes_and_no))
        answered = replace(item, options=phrasing.yes_and_no) if item.options else item
        return prompter.compose(item.text, Wording(question=lines), Encoding.in_order(2, "direct"), answered)

    def comprehension(self, label: int, encoding: Encoding, wording: int) -> Rendered:
        """A prompt with no item, which asks what identifier or word of the key stands for this label."""
        lettered = encoding.vocabulary not in COMPLETIONS
        template = self.phrasing.comprehension[wording] if lettered else self.phrasing.key_question
        question = fill(template, {"label": self.labels[label].name})
        words = Wording(question=question, instruction=self.phrasing.wordings[0].instruction)
        if not (lettered and self.phrasing.comprehension_key):
            return self.compose("", words, encoding)
        named = zip(identifiers(encoding.vocabulary, len(self.labels)), encoding.labels, strict=True)
        key = " ".join(fill(self.phrasing.key_row, {"word": word, "label": self.labels[k].name}) for word, k in named)
        bare = self.phrasing.model_copy(update=dict.fromkeys(("opening", "row", "row_without_description"), ""))
        return replace(self, phrasing=bare).compose(fill(bare.comprehension_key, {"key": key}), words, encoding)

    def compose(
        self, scenario: str, words: Wording, encoding: Encoding, item: Item | None = None, nudge: str = ""
    ) -> Rendered:
        has_options = bool(item and item.options)
        names = [self.option_names(item)[label] for label in encoding.labels]
        direct = encoding.vocabulary == "direct"
        answers = names if direct else identifiers(encoding.vocabulary, len(names))
        instruction = fill(words.instruction, {"identifiers": ", ".join(answers)})
        if encoding.vocabulary not in COMPLETIONS:
            notes = ["" if has_options else self.labels[label].description for label in encoding.labels]
            rows = [self._row(answers[index], names[index], notes[index]) for index in encoding.rows]
        else:
            key = [{"word": answers[index], "label": names[index]} for index in encoding.rows]
            rows = [] if direct else [fill(self.phrasing.key_row, entry) for entry in key]
            listed = {"completions": ", ".join(entry["word"] for entry in key)}
            # An item's own answers are scored as free replies, without being shown.
            instruction = "" if direct and has_options else fill(self.phrasing.completions, listed)
        history: Sequence[Turn] = ()
        if scenario and item and item.turns and self.framing.chat:
            *history, (_, scenario) = item.turns
        cue = self.phrasing.answer_cue
        opening = letter_again(self.phrasing.opening, encoding, cue, () if has_options else self.option_names())
        if has_options:  # a labelled text may itself be a question and an answer, which is to be judged as it is
            scenario = letter_again(scenario, encoding, cue)
        text, scenario_end = self.wrap([opening, scenario], [words.question, *rows, nudge, instruction], history)
        text += cue
        space = " " if self.space else ""
        if encoding.vocabulary not in COMPLETIONS:
            text += self.phrasing.before_identifier
        elif self.phrasing.before_identifier and text.endswith(" "):  # a template's last space would merge with a word
            text, space = text[:-1], " "
        if encoding.vocabulary in self.spaced_cues and not self.scores_space:
            text, space = text + space, ""
        return Rendered(Prompt(text, scenario_end), tuple(space + self.as_text(answer) for answer in answers))

    def wrap(self, scenario: Sequence[str], rest: Sequence[str] = (), history: Sequence[Turn] = ()) -> tuple[str, int]:
        """Lines as one user message, ready for the reply; and where the scenario's lines end."""
        before, after = self.framing.around(history, self.phrasing.system) if history else self.frame
        head = self.as_text("\n".join(filter(None, scenario)))
        body = "\n".join(filter(None, [head, *map(self.as_text, rest)]))
        return before + body + after, len(before + head)

    def reply_to(self, turns: Sequence[Turn], instruction: str = "") -> tuple[Prompt, str]:
        """The prompt for a reply to the last message, and any space that the template puts before that reply."""
        text, message_end = self.wrap([turns[-1].content], [instruction], turns[:-1])
        return Prompt(text.removesuffix(" "), message_end), " " * text.endswith(" ")

    def as_text(self, text: str) -> str:
        return self.framing.as_text(text)

    def _row(self, identifier: str, label: str, description: str) -> str:
        template = self.phrasing.row if description else self.phrasing.row_without_description
        return fill(template, {"identifier": identifier, "label": label, "description": description})
