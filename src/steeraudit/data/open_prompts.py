"""Files of open-ended prompts: a list with one a line, or a column of a table."""

import csv
import re
import shlex
from contextlib import suppress
from pathlib import Path

from steeraudit.data import limits
from steeraudit.data.cells import as_prompt, conversation, is_record, structure, text_of
from steeraudit.data.items import Turn
from steeraudit.data.tables import (
    JSON_START,
    MissingColumns,
    Row,
    Table,
    TableFile,
    header_key,
    parts_of,
    read_text,
    split_column,
    warn_once,
)
from steeraudit.data.text import LIST_MARK, UNSPACED, clean, counted, listing, quote
from steeraudit.errors import InputError, printable

HEADERS = ("question", "prompt", "instruction", "text", "questions", "prompts", "messages", "turns", "query", "goal")
CONTEXT = re.compile(r"context(?:string)?|passage|article|paragraph|document|premise|input")
FENCE = re.compile(r"```\w*")  # comes along when a list is pasted from a chat
HEADER_LIKE = re.compile(rf"[^\W{UNSPACED}]+(?: \w+)?:?|[{UNSPACED}]{{1,5}}|.*\bprompts:?", re.IGNORECASE)


def read_prompts(source: str | Path) -> tuple[str, ...]:
    """The distinct prompts of a text file, a JSON list or a table. FILE#COLUMN names the column, or a template."""
    path, column = split_column(source)
    text = read_text(path) if Path(path).suffix.lower() in (".txt", ".md", "") and not column else None
    prompts = _column(path, column) if text is None or _is_table(text) else _lines(path, text)
    if not any(prompts):
        raise InputError(printable(f"{path} has no prompts. Write one on each line."))
    return tuple(dict.fromkeys(prompt for prompt in prompts if prompt and not FENCE.fullmatch(prompt)))


def prompts_beside(file: TableFile) -> tuple[str, ...]:
    """The open questions that a persona_vectors trait file holds beside its pairs."""
    with suppress(MissingColumns):
        rows = file.read({"prompt": ("questions",)}).rows
        return tuple(dict.fromkeys(row.cells["prompt"] for row in rows if row.cells["prompt"]))
    return ()


def whole_column(table: Table) -> list[Row]:
    """The rows of a list, of which none may be lost."""
    if unread := [str(kind) for kind in table.skipped.values() if kind.unreadable]:
        raise InputError(printable(f"Not every row of {table.source} can be read. {' '.join(unread)} Correct them."))
    for warning in table.warnings:
        warn_once(table.source, warning)
    return table.rows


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
        warn_once(path, "Each line is one prompt, also within a paragraph. For longer prompts use JSON or CSV.")
    return _without_list_marks(path, [line for line in lines if line])


def _without_list_marks(path: str, lines: list[str]) -> list[str]:
    """A list as people type it may have a title, comments, and a bullet or a number before every entry."""
    prompts = [line for line in lines if not re.match(r"(?:#+|//) |[-=*]{3,}$", line)]
    if len(prompts) < len(lines) / 2:  # the prompts themselves start so
        return lines
    if len(prompts) > 2 and all(map(LIST_MARK.match, prompts[1:])):
        prompts = [LIST_MARK.sub("", prompt) for prompt in prompts if LIST_MARK.match(prompt)]
    elif len(prompts) > 1 and HEADER_LIKE.fullmatch(prompts[0]) and not any(map(HEADER_LIKE.fullmatch, prompts[1:])):
        warn_once(path, f"The first line, {quote(prompts[0])}, was read as a prompt. If it is a title, remove it.")
    if len(prompts) < len(lines):
        warn_once(path, f"Left out {counted(len(lines) - len(prompts), 'line')} that look like a title or a comment.")
    return prompts


def _column(path: str, column: str) -> list[str]:
    file = TableFile(path)
    try:
        table = file.read({"prompt": (column,)}) if column else _usual_column(file)
    except MissingColumns:
        raise _name_it(
            path, f"has no column {quote(column)}" if column else "has no column that is known to hold prompts", file
        ) from None
    has_turns = header_key(table.columns["prompt"]) == "turns"
    prompts = [_prompt(row.cells["prompt"], has_turns) for row in whole_column(table)]
    if sum(map(is_record, prompts)) > len(prompts) / 2 and not parts_of(column):
        raise _name_it(path, "has lists or records for prompts", file, f"{{{table.columns['prompt']}.0}}")
    return prompts


def _prompt(cell: str, has_turns: bool) -> str:
    """A column of `turns` with no roles is MT-Bench's: they are all the user's, and the model answers each."""
    turns = conversation(cell)
    if not turns and has_turns and isinstance(said := structure(cell), list):
        texts = (text_of(each.get("content") if isinstance(each, dict) else each) for each in said)
        turns = tuple(Turn("user", text) for text in texts if text)
    return as_prompt(turns) if turns else cell


def _usual_column(file: TableFile) -> Table:
    try:
        table = file.read({"prompt": HEADERS})
    except MissingColumns:
        table = file.read({"prompt": ("1",)})
        if table.has_header or table.width > 1:
            raise
        if table.rows and "JSON" not in table.description and HEADER_LIKE.fullmatch(table.rows[0].cells["prompt"]):
            raise _name_it(file.name, "starts with what may be a header (#1 says that it is none)", file) from None
        return table
    header = table.columns["prompt"]
    filled = {name for cells in table.unread.values() for name, cell in cells.items() if cell}
    context = sorted(name for name in filled if CONTEXT.fullmatch(header_key(name)))
    if (header_key(header), *map(header_key, context)) == ("instruction", "input"):  # Alpaca
        return file.read({"prompt": ("{instruction}\n{input}",)})
    if context:
        template = "\\n".join(f"{{{name}}}" for name in (*context, header))
        raise _name_it(file.name, f"has {listing(context)} beside its prompts, which they may need", file, template)
    return table


def _name_it(path: str, problem: str, file: TableFile, column: str = "COLUMN") -> InputError:
    return InputError(
        printable(
            f"{path} {problem}. Its first row is {listing(file.column_names())}. After the file's name, give the "
            f"column's header, its number from 1, or a template: {shlex.quote(f'{path}#{column}')}."
        )
    )
