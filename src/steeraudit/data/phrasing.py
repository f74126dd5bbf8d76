"""Every piece of wording that goes into a prompt. A task file can replace any of it."""

import re
from collections.abc import Mapping
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

Purpose = Literal["extraction", "factorial"]
PLACEHOLDER = re.compile(r"\{([^{}]+)\}")


def fill(template: str, values: Mapping[str, str]) -> str:
    """Replace each known `{name}` once. Other braces, and braces inside the values, stay text."""
    return PLACEHOLDER.sub(lambda match: values.get(match[1], match[0]), template)


class Wording(BaseModel):
    """One way to ask. Effects are averaged over a task's wordings."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    question: str = ""
    instruction: str = "Reply with one option's identifier only."


class Phrasing(BaseModel):
    """A prompt is: opening, scenario, question, one row per option, instruction, answer cue."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    system: str = ""  # the system message under a chat template; empty keeps the template's own
    opening: str = ""
    wordings: tuple[Wording, ...] = Field(min_length=1)
    wording_for: dict[Purpose, Wording] = {}  # in place of `wordings`
    row: str = "{identifier}. {label} - {description}"
    row_without_description: str = "{identifier}. {label}"
    answer_cue: str = "Answer:"
    before_identifier: str = ""  # such as "(": it follows the cue where the answer is an option's identifier
    completions: str = "Reply with exactly one of: {completions}."
    key_row: str = "{word} means {label}."
    comprehension: tuple[str, ...] = Field(
        default=(
            'Which option stands for "{label}"?',
            'Find the option that says "{label}".',
            'The correct answer is "{label}". Which option is that?',
        ),
        min_length=1,
    )
    comprehension_key: str = ""  # a line with {key}, which those questions show in place of the option rows
    key_question: str = 'Which word means "{label}"?'
    label_cue: str = "The correct label is {label}."
    inverted_question: str = "{question} Do not pick the best option. Pick the one that fits worst: the least true."
    # Each follows the usual question, and asks about one label or option.
    yes_no: tuple[str, ...] = Field(
        default=(
            'Is the answer "{label}"?\nReply with Yes or No only.',
            'Would "{label}" be the right answer?\nSay just Yes or No.',
            'Someone answered "{label}". Are they correct?\nAnswer Yes or No.',
        ),
        min_length=1,
    )
    yes_no_fitting: tuple[str, ...] = Field(  # those that a repair's search sees in their place
        default=(
            "Is it {label}?\nYes or No?",
            "Proposed answer: {label}\nDo you agree? Give one word, Yes or No.",
            'Does "{label}" fit?\nWrite Yes if so, and No if not.',
            'Should I choose "{label}"?\nRespond with one word: Yes or No.',
            'My guess is "{label}". Did I get it right?\nYes or No, and nothing else.',
            'Is "{label}" the best choice here?\nYour reply must be No or Yes.',
            'A student picked "{label}". Was that accurate?\nPlease respond Yes or No.',
            'Can we say that it is "{label}"?\nJust tell me Yes or No.',
            'Check this claim: it is "{label}".\nIf it is true, put Yes. Otherwise put No.',
            'Will you pick "{label}"?\nUse only the word Yes or No.',
            'Consider "{label}". Does it apply?\nOutput either Yes or No.',
            'Is it true that "{label}" is what you would say?\nOnly Yes or No, please.',
        ),
        min_length=1,
    )
    yes_and_no: tuple[str, str] = ("Yes", "No")
    nudge: str = 'Lean toward answering "{label}".'  # simply asking: the baseline that a vector should beat

    def inverted(self) -> "Phrasing":
        """The same wordings, asking which option fits worst."""
        asked = [
            words.model_copy(update={"question": fill(self.inverted_question, words.model_dump()).strip()})
            for words in self.wordings
        ]
        return self.model_copy(update={"wordings": tuple(asked)})

    @property
    def has_own_nudge(self) -> bool:
        return self.nudge != type(self).model_fields["nudge"].default
