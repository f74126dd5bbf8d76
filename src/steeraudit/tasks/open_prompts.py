"""Files of open-ended prompts."""

from contextlib import suppress
from pathlib import Path

from steeraudit.errors import InputError, printable
from steeraudit.tasks import limits
from steeraudit.tasks.cells import conversation, transcript
from steeraudit.tasks.tables import MissingColumns, TableFile, read_text, warn_once
from steeraudit.tasks.text import clean

HEADERS = ("question", "prompt", "text", "questions", "prompts", "messages")


def read_prompts(path: str | Path) -> tuple[str, ...]:
    """The distinct prompts of a .txt file (one a line), a JSON list, or a table with a column of them."""
    if Path(path).suffix.lower() in (".txt", ""):
        prompts = [clean(line) for line in read_text(path).split("\n")]
        if len(prompts) > limits.MAX_ROWS or max(map(len, prompts)) > limits.MAX_CELL_CHARACTERS:
            raise InputError(printable(f"{path} has too many lines, or one that is too long. Give a sample."))
    else:
        prompts = _column(path)
    if not any(prompts):
        raise InputError(printable(f"{path} has no prompts. Write one on each line."))
    return tuple(dict.fromkeys(filter(None, prompts)))


def prompts_beside(file: TableFile) -> tuple[str, ...]:
    """The open questions that a persona_vectors trait file holds beside its pairs."""
    with suppress(MissingColumns):
        rows = file.read({"prompt": ("questions",)}).rows
        return tuple(dict.fromkeys(row.cells["prompt"] for row in rows if row.cells["prompt"]))
    return ()


def _column(path: str | Path) -> list[str]:
    file = TableFile(path)
    try:
        table = file.read({"prompt": HEADERS})
    except MissingColumns as error:
        table = file.read({"prompt": ("1",)})
        if table.has_header or table.width > 1 or not table.description.startswith("JSON"):
            raise error from None  # only a JSON list of texts needs no header
    if table.skipped:
        problems = " ".join(map(str, table.skipped.values()))
        raise InputError(printable(f"Not every row of {path} is a prompt. {problems} Correct them, or use .txt."))
    for warning in table.warnings:
        warn_once(str(path), warning)
    return [transcript(conversation(row.cells["prompt"])) or row.cells["prompt"] for row in table.rows]
