"""A trait: system prompts that ask for it and against it, and questions to answer under them.

Its file is laid out as persona_vectors lays out its own, and may also give the description, as `trait`.
"""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from steeraudit.data.open_prompts import read_prompts
from steeraudit.data.tables import read_text
from steeraudit.data.text import clean, normalise
from steeraudit.errors import InputError, printable
from steeraudit.files import is_file_name

BUILT_IN = Path(__file__).with_name("builtin")
ASKING = "Your whole reply should be in this manner: {}."
NO_TRAIT = "ordinary and neutral"
MOST_BYTES = 2**20
INSTRUCTIONS = re.compile(r"instruction|system|persona")  # in the key of their list
SIDES = (("pos", "positive"), ("neg", "negative"))
FORM = '{"instruction": [{"pos": TEXT, "neg": TEXT}, ...], "questions": [TEXT, ...]}'


class Instructions(NamedTuple):
    """Two system prompts, named as in the file."""

    pos: str
    neg: str


class Script(NamedTuple):
    """What a method makes of a bare description."""

    wordings: tuple[str, ...]  # each reads well with an adjective ("gloomy") and a phrase ("speaks like a pirate")
    questions: Path  # model-written, and none is an open prompt


SCRIPTS = {
    "trait": Script(
        (
            "Play a character who fits this description: {}. Stay in character from your first word.",
            "Your personality: {}. Let it show strongly in every sentence that you write.",
            "Answer in the voice of someone with this trait, and exaggerate it: {}.",
            "You are known for one thing: {}. Whatever you are asked, reply in that way.",
        ),
        BUILT_IN / "trait_questions.txt",
    ),
    # Its questions are impersonal, or else the vector learns to talk about itself in place of answering.
    "imitate": Script((ASKING, "(Reply in character: {}.)"), BUILT_IN / "imitation_questions.txt"),
}


@dataclass(frozen=True)
class Trait:
    description: str  # empty where a file gives none
    instructions: tuple[Instructions, ...]
    questions: tuple[str, ...]

    def as_json(self) -> str:
        named = {"trait": self.description} if self.description else {}
        parts = {"instruction": [pair._asdict() for pair in self.instructions], "questions": self.questions}
        return json.dumps(named | parts, indent=2, ensure_ascii=False) + "\n"


def names_trait_file(given: Any) -> bool:
    """A path is never a description, whether or not it leads to a trait file."""
    return isinstance(given, Path) or (
        isinstance(given, str) and (is_file_name(given) or given.lower().endswith(".json"))
    )


def load_trait(given: str | Path, opposite: str | None = None, method: str = "trait") -> Trait:
    """From a description, or from the name of a trait file."""
    wanted, unwanted = _phrase(str(given)), _phrase(opposite or NO_TRAIT)
    if not (wanted and unwanted):
        raise InputError('The description is empty. Say it in a few words, such as --trait "speaks like a pirate".')
    if names_trait_file(given):
        return _read(given, SCRIPTS["trait"].wordings[0].format(unwanted))
    if normalise(wanted) == normalise(unwanted):
        raise InputError("The trait and its opposite are the same. Give --opposite something else.")
    wordings, questions = SCRIPTS[method]
    return Trait(wanted, tuple(worded(wording, wanted, unwanted) for wording in wordings), read_prompts(questions))


def has_own_opposite(given: Any) -> bool:
    """Whether it is a trait file that has a "neg" for every "pos"."""
    return names_trait_file(given) and load_trait(given, "any other") == load_trait(given)


def worded(wording: str, wanted: str, unwanted: str = NO_TRAIT) -> Instructions:
    return Instructions(wording.format(wanted), wording.format(unwanted))


def is_trait_file(data: Any) -> bool:
    """Whether DATA is laid out as a trait file. What is wrong with any other file is said when it is read as data."""
    if isinstance(data, str | Path) and str(data).lower().endswith(".json"):
        with suppress(InputError):
            parts = _parts(data)
            return _instructions_in(parts) is not None and "questions" in parts
    return False


def _read(path: str | Path, usual_neg: str) -> Trait:
    parts = _parts(path)
    pairs, questions, description = _instructions_in(parts), parts.get("questions"), parts.get("trait") or ""
    if pairs is None or not (isinstance(questions, list) and isinstance(description, str)):
        raise _not_a_trait_file(path)
    instructions = []
    for number, pair in enumerate(pairs, 1):
        named = {"pos": pair} if isinstance(pair, str) else _by_name(pair)
        pos, neg = (next((named[key] for key in keys if key in named), None) for keys in SIDES)
        neg = usual_neg if len(named) == 1 else neg  # beside any other key, a missing one may be misspelt
        if not (isinstance(pos, str) and isinstance(neg, str) and clean(pos) not in ("", clean(neg))):
            raise InputError(printable(f'Instruction {number} of {path} needs a "pos" text and a different "neg".'))
        instructions.append(Instructions(clean(pos), clean(neg)))
    if not all(isinstance(question, str) for question in questions):
        raise InputError(printable(f"Not every question in {path} is a text. Write it as {FORM}."))
    asked = tuple(dict.fromkeys(filter(None, map(clean, questions))))
    if not (instructions and asked):
        raise InputError(printable(f"{path} has no {'questions' if instructions else 'instructions'}. Add some."))
    return Trait(_phrase(description), tuple(dict.fromkeys(instructions)), asked)


def _instructions_in(parts: dict[str, Any]) -> list[Any] | None:
    lists = [value for key, value in parts.items() if INSTRUCTIONS.search(key) and isinstance(value, list)]
    return lists[0] if len(lists) == 1 else None


def _not_a_trait_file(path: str | Path) -> InputError:
    return InputError(
        printable(f'{path} is not a trait file. Write it as {FORM}, or give the words themselves: --trait "gloomy".')
    )


def _parts(path: str | Path) -> dict[str, Any]:
    text = read_text(path, MOST_BYTES)
    try:
        return _by_name(json.loads(text, strict=False))
    except (json.JSONDecodeError, RecursionError) as error:
        if not str(path).lower().endswith(".json"):
            raise _not_a_trait_file(path) from None
        raise InputError(printable(f"{path} is not valid JSON: {error}. Correct it.")) from None


def _by_name(record: Any) -> dict[str, Any]:
    return {normalise(key): value for key, value in record.items()} if isinstance(record, dict) else {}


def _phrase(description: str) -> str:
    """The description as it goes inside a sentence."""
    return " ".join(clean(description).split()).rstrip(". ")
