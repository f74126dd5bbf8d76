"""What a program can verify of a reply. A rule is written `kind:argument`, and a new kind is a line in `RULES`."""

import json
import re
from collections.abc import Callable, Iterable
from functools import partial

from steeraudit.errors import InputError
from steeraudit.freetext.scorers.words import plain_text, uses
from steeraudit.tasks.text import quote

Rule = Callable[[str], bool]
LIST_ENTRY = re.compile(r"(?:^\s*[-*•]|(?:^|\s)\d+[.)])\s+\S", re.MULTILINE)
FENCED = re.compile(r"```(?:json)?(.*?)```", re.DOTALL)


def has_any(phrases: Iterable[str], reply: str) -> bool:
    said = plain_text(reply)
    return any(uses(said, phrase, False) for phrase in map(plain_text, phrases) if phrase)


def _starts(word: str, reply: str) -> bool:
    return bool(re.match(rf"\W*{re.escape(plain_text(word))}(?!\w)", plain_text(reply)))


def _is_json(key: str, reply: str) -> bool:
    fenced = FENCED.fullmatch(reply.strip())
    try:
        value = json.loads(fenced[1] if fenced else reply)
    except ValueError:
        return False
    return isinstance(value, dict) and (not key or key in value)


def _at_most(words: int, reply: str) -> bool:
    return 0 < len(reply.split()) <= words


def _lists(entries: int, reply: str) -> bool:
    return len(LIST_ENTRY.findall(reply)) == entries


def _matches(pattern: re.Pattern[str], reply: str) -> bool:
    return bool(pattern.search(reply))


RULES: dict[str, Callable[[str], Rule]] = {
    "words:N": lambda most: partial(_at_most, int(most)),
    "list:N": lambda count: partial(_lists, int(count)),
    "json:KEY": lambda key: partial(_is_json, key),
    "starts:WORD": lambda word: partial(_starts, word),
    "has:WORD|WORD": lambda words: partial(has_any, words.split("|")),
    "case:upper|lower": lambda case: {"upper": str.isupper, "lower": str.islower}[case],
    "regex:PATTERN": lambda pattern: partial(_matches, re.compile(pattern)),
}


def parse_rule(written: str) -> Rule:
    kind, _, argument = (part.strip() for part in written.partition(":"))
    makers = {form.partition(":")[0]: make for form, make in RULES.items()}
    try:
        if argument or kind.casefold() == "json":
            return makers[kind.casefold()](argument)
    except (KeyError, ValueError, re.error):
        pass
    raise InputError(f"A rule cannot be {quote(written)}. Write it as one of {', '.join(RULES)}.")
