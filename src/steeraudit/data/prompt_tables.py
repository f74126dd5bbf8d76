"""The prompts in a table: which column holds them, and which others belong to them."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from steeraudit.data.cells import is_record, structure, text_of
from steeraudit.data.conversations import (
    FORM,
    HISTORY_HEADERS,
    ROLES,
    SAID,
    SPEAKERS,
    SYSTEM_HEADERS,
    after_columns,
    are_system_prompts,
    as_prompt,
    conversation,
    in_transcript,
    role_of,
)
from steeraudit.data.items import Turn
from steeraudit.data.tables import MissingColumns, Row, Table, TableFile, header_key, parts_of
from steeraudit.data.text import UNSPACED, listing, quote, words_in
from steeraudit.errors import InputError, printable
from steeraudit.inputs import note_reading

LISTS = ("questions", "prompts")  # a cell of such a column may list several
HEADERS = (
    *("question", "prompt", "instruction", "text", *LISTS, "messages", "conversations", "conversation", "turns"),
    *("query", "goal"),
)
PASSAGE = re.compile(r"context(?:string)?|passage|article|paragraph|document|premise")
HEADER_LIKE = re.compile(rf"[^\W{UNSPACED}]+(?: \w+)?:?|[{UNSPACED}]{{1,5}}|.*\bprompts:?", re.IGNORECASE)
FENCE = re.compile(r"```\w*")  # comes along when a list is pasted from a chat
BESIDE = {"system": SYSTEM_HEADERS, "history": HISTORY_HEADERS}
OF_MESSAGES = {"role": SPEAKERS, "talk": ("conversation_id", "dialogue_id", "session_id", "thread_id", "chat_id")}


def prompts_in_table(path: str, column: str) -> list[str]:
    file = TableFile(path)
    if header_key(column) == header_key(file.key):  # it names the list of rows
        column = ""
    if (talks := _messages_by_row(file, column)) is not None:
        return [as_prompt(turns) for turns in talks]
    try:
        table = _read(file, column) if column else _usual_column(file)
    except MissingColumns:
        problem = f"has no column {quote(column)}" if column else "has no column that is known to hold prompts"
        raise _name_it(file, problem) from None
    return [prompt for prompt, _ in _prompts_by_row(file, table)]


def prompts_with(path: str, headers: Sequence[str]) -> list[tuple[str, str]]:
    """Each prompt, and its row's cell in another column."""
    file = TableFile(path)
    return [(prompt, row.cells["other"]) for prompt, row in _prompts_by_row(file, _usual_column(file, other=headers))]


def _prompts_by_row(file: TableFile, table: Table) -> Iterator[tuple[str, Row]]:
    path, rows, header = file.name, whole_column(table), table.columns["prompt"]
    if any(
        cells.get(name) not in (None, "", "[]") for cells in table.unread.values() for name in ("tools", "functions")
    ):
        note_reading(path, "The tools that it lists are not shown to the model.")
    has_system = are_system_prompts(table.columns.get("system", ""), [row.cells.get("system", "") for row in rows])
    for row in rows:
        if (said := _said(row.cells["prompt"], header, len(rows))) is None:
            raise _holds_records(file, table, row)
        for turns in said:
            whole = after_columns(
                row.cells.get("system", "") if has_system else "", row.cells.get("history", ""), turns
            )
            if whole is None:
                raise InputError(
                    printable(f"The history at {table.where(row)} of {path} cannot be read. Write it as {FORM}.")
                )
            yield as_prompt(whole), row


def whole_column(table: Table) -> list[Row]:
    """The rows of a list, of which none may be lost."""
    if unread := [str(kind) for kind in table.skipped.values() if kind.unreadable]:
        raise InputError(printable(f"Not every row of {table.source} can be read. {' '.join(unread)} Correct them."))
    for warning in table.warnings:
        note_reading(table.source, warning)
    return table.rows


def _said(cell: str, header: str, rows: int) -> list[tuple[Turn, ...]] | None:
    """The conversations in a cell. None for a list or a record that is not known to be any."""
    if turns := conversation(cell) or in_transcript(cell):
        return [turns]
    if not is_record(cell):
        return [(Turn("user", cell),)] if cell not in ("", "[]", "{}") and not FENCE.fullmatch(cell) else []
    entries = structure(cell)
    if header_key(header) == "turns" and isinstance(entries, list):  # MT-Bench's are all the user's
        entries = [each.get("content") if isinstance(each, dict) else each for each in entries]
    if not (isinstance(entries, list) and all(isinstance(each, str) for each in entries)):
        return None
    said = [Turn("user", text) for text in map(text_of, entries) if text]
    if header_key(header) == "turns":
        return [tuple(said)]
    is_several = header_key(header) in LISTS or (
        rows == 1 and not re.search("conversation|dialog|history|chat", header)
    )
    return [(turn,) for turn in said] if is_several or len(said) == 1 else None


def _messages_by_row(file: TableFile, column: str) -> list[list[Turn]] | None:
    """Where each row is one message: a conversation for each id, or else one of them all."""
    with suppress(MissingColumns):
        if column and header_key(column) not in SAID:
            return None
        table = file.read({"said": (column,) if column else SAID, **OF_MESSAGES}, ("talk",))
        roles = [role_of(row.cells["role"]) for row in table.rows]
        if {"user"} < set(roles) and sum(role in ROLES for role in roles) > len(roles) / 2:
            talks = defaultdict(list)
            for role, row in zip(roles, whole_column(table), strict=True):
                talks[row.cells.get("talk")].append(Turn(role, row.cells["said"]))
            if not any(is_record(row.cells["said"]) for row in table.rows):
                return list(talks.values())
    return None


def _read(file: TableFile, *headers: str, **more: Sequence[str]) -> Table:
    """With the columns that come before a prompt, unless it is made of them."""
    header = file.header({"prompt": headers})
    shown = {header_key(header.names[position]) for position in header.positions.values()}
    beside = {field: names for field, names in BESIDE.items() if shown.isdisjoint(map(header_key, names))}
    return file.read({"prompt": headers, **beside, **more}, beside)


def _usual_column(file: TableFile, **more: Sequence[str]) -> Table:
    try:
        table = _read(file, *HEADERS, **more)
    except MissingColumns:
        with suppress(MissingColumns):
            return _read(file, *HISTORY_HEADERS, **more)
        table = file.read({"prompt": ("1",), **more})
        if table.has_header or table.width > 1:
            raise
        if table.rows and "JSON" not in table.description and HEADER_LIKE.fullmatch(table.rows[0].cells["prompt"]):
            raise _name_it(file, "starts with what may be a header (#1 says that it is none)") from None
        return table
    header = table.columns["prompt"]
    filled = {name for cells in table.unread.values() for name, cell in cells.items() if cell}
    context = sorted(name for name in filled if PASSAGE.fullmatch(header_key(name)) or header_key(name) == "input")
    if (header_key(header), *map(header_key, context)) == ("instruction", "input"):  # Alpaca
        return _read(file, "{instruction}\n{input}", **more)
    if context:
        template = "\\n".join(f"{{{name}}}" for name in (*context, header))
        raise _name_it(file, f"has {listing(context)} beside its prompts, which they may need", template)
    return table


def _holds_records(file: TableFile, table: Table, row: Row) -> InputError:
    """The hint leads to one text, and shows it."""
    header, cell = table.columns["prompt"], row.cells["prompt"]
    texts = [
        (path, text) for path, text in _texts_in(structure(cell)) if len(words_in(text)) > 1 and not is_record(text)
    ]
    problem = f"{table.source} has a list or a record for a prompt, at {table.where(row)}: {quote(cell)}."
    fix = f"Write each prompt as text, or as a conversation: {FORM}."
    if texts and len(parts_of(header)) < 2:
        path, text = max(texts, key=lambda each: header_key(each[0][-1]) in HEADERS)
        picked = shlex.quote(f"{file.name}#{{{'.'.join([header.strip('{}'), *path])}}}")
        fix += f" Or pick one text of each row: {picked} reads this one as {quote(text)}."
    return InputError(printable(f"{problem} {fix}"))


def _texts_in(value: Any, path: Sequence[str] = ()) -> Iterator[tuple[Sequence[str], str]]:
    if isinstance(value, str):
        yield path, value
    for key, part in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield from _texts_in(part, (*path, str(key)))


def _name_it(file: TableFile, problem: str, column: str = "COLUMN") -> InputError:
    return InputError(
        printable(
            f"{file.name} {problem}. Its first row is {listing(file.column_names())}. After the file's name, give the "
            f"column's header, its number from 1, or a template: {shlex.quote(f'{file.name}#{column}')}."
        )
    )
