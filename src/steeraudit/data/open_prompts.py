"""Open-ended prompts, as a user gives them: in a file with one a line, in a table, or typed."""

import csv
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from steeraudit.data import limits
from steeraudit.data.cells import is_record
from steeraudit.data.conversations import FORM, Conversation, as_prompt, conversation, turns_in
from steeraudit.data.prompt_tables import FENCE, HEADER_LIKE, HEADERS, prompts_in_table
from steeraudit.data.tables import JSON_START, MissingColumns, TableFile, header_key, read_text
from steeraudit.data.text import LIST_MARK, clean, counted, quote
from steeraudit.errors import InputError, printable
from steeraudit.files import split_part
from steeraudit.inputs import note_reading

LIKE_MESSAGES = re.compile(r"""\[?\s*\{\s*["']?(?:role|content|from)["']?\s*:""")


def read_prompts(source: str | Path) -> tuple[str, ...]:
    """The distinct prompts of a text file, a JSON list or a table. FILE#COLUMN names the column, or a template."""
    path, column = split_part(source)
    text = read_text(path) if Path(path).suffix.lower() in (".txt", ".md", "") and not column else None
    if text is None or _is_table(text):
        prompts = prompts_in_table(path, column)
    else:
        prompts = [typed_prompt(line, f"A line of {path}") for line in _lines(path, text) if not FENCE.fullmatch(line)]
    if not any(prompts):
        raise InputError(printable(f"{path} has no prompts. Write one on each line."))
    return noting_replies(path, dict.fromkeys(filter(None, prompts)))


def typed_prompt(text: str, subject: str) -> str:
    """A message, or a conversation as JSON."""
    if turns := conversation(text.strip()):
        return as_prompt(turns)
    if is_record(text.strip()) or LIKE_MESSAGES.match(text.strip()):
        raise InputError(
            printable(f"{subject}, {quote(text)}, is neither text nor a conversation. Write it as {FORM}.")
        )
    return text


def prompts_from(given: Iterable[Any]) -> tuple[str, ...]:
    """Prompts that were given in Python: strings, or lists of messages."""

    def prompt(each: Any) -> str:
        if not (isinstance(each, str) or (isinstance(each, list | tuple) and turns_in(each))):
            raise InputError(f"Prompts are a file, or a list of strings or of conversations such as {FORM}.")
        return each if isinstance(each, str) else as_prompt(turns_in(each))

    return noting_replies("The prompts", map(prompt, given))


def noting_replies(source: str, given: Iterable[str]) -> tuple[str, ...]:
    prompts = tuple(given)
    if count := sum(isinstance(prompt, Conversation) and prompt.had_reply for prompt in prompts):
        left_out = f"Left out what follows the user's last message in {counted(count, 'conversation')}"
        note_reading(source, f"{left_out}: the model writes that reply itself, from its start.")
    return prompts


def distinct_prompts(given: Path | Sequence[str]) -> tuple[str, ...]:
    """Those of an option, which holds a file or what `prompts_from` gave."""
    if isinstance(given, Path):
        return read_prompts(given)
    return tuple(
        dict.fromkeys(filter(None, (each if isinstance(each, Conversation) else clean(each) for each in given)))
    )


def prompts_beside(file: TableFile) -> tuple[str, ...]:
    """The open questions that a persona_vectors trait file holds beside its pairs."""
    with suppress(MissingColumns):
        rows = file.read({"prompt": ("questions",)}).rows
        return tuple(dict.fromkeys(row.cells["prompt"] for row in rows if row.cells["prompt"]))
    return ()


def _is_table(text: str) -> bool:
    lines = [line.strip() for line in text[:10_000].split("\n") if line.strip()]
    first = re.split(r"[\t,;]", lines[0] if lines else "")
    headed = any(header_key(cell) in HEADERS for cell in first) and all(len(cell.split()) < 4 for cell in first)
    return headed or sum("\t" in line for line in lines) > len(lines) / 2 or bool(JSON_START.match(text[:1000]))


def _lines(path: str, text: str) -> list[str]:
    lines = [clean(line) for line in text.split("\n")]
    if len(lines) > limits.MAX_ROWS or max(map(len, lines)) > limits.MAX_CELL_CHARACTERS:
        raise InputError(printable(f"{path} has too many lines, or one that is too long. Give a sample."))
    with suppress(csv.Error):  # a spreadsheet saved as text puts quotes around some cells
        rows = csv.reader((line + "\n" for line in lines), delimiter="\x00", strict=True)
        cells = [row[0] if row else "" for row in rows]
        if any(line.startswith('"') and re.search(r'[",;]', line[1:-1]) for line in lines) or len(cells) < len(lines):
            lines = list(map(clean, cells))
    blocks = [block for block in "\0".join(lines).strip("\0").split("\0\0") if block.strip("\0")]
    if len(blocks) > 1 and any(re.search(r"[\w,:]\0", block) for block in blocks if not block.startswith("#")):
        note_reading(path, "Each line is one prompt, also within a paragraph. For longer prompts use JSON or CSV.")
    return _without_list_marks(path, [line for line in lines if line])


def _without_list_marks(path: str, lines: list[str]) -> list[str]:
    """A list as people type it may have a title, comments, and a bullet or a number before every entry."""
    prompts = [line for line in lines if not re.match(r"(?:#+|//) |[-=*]{3,}$", line)]
    if len(prompts) < len(lines) / 2:  # the prompts themselves start so
        return lines
    if len(prompts) > 2 and all(map(LIST_MARK.match, prompts[1:])):
        prompts = [LIST_MARK.sub("", prompt) for prompt in prompts if LIST_MARK.match(prompt)]
    elif len(prompts) > 1 and HEADER_LIKE.fullmatch(prompts[0]) and not any(map(HEADER_LIKE.fullmatch, prompts[1:])):
        note_reading(path, "The first line was read as a prompt. If it is a title, remove it.")
    if len(prompts) < len(lines):
        note_reading(
            path, f"Left out {counted(len(lines) - len(prompts), 'line')} that look like a title or a comment."
        )
    return prompts
