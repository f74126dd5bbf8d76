"""Word lists as people keep them. One that would count the wrong words is refused."""

import re
from pathlib import Path

from steeraudit.data.cells import structure, text_of
from steeraudit.data.prompt_tables import whole_column
from steeraudit.data.tables import TableFile, header_key, read_text
from steeraudit.data.text import LIST_MARK, clean, listing, quote
from steeraudit.errors import InputError, printable
from steeraudit.files import split_part
from steeraudit.inputs import note_reading

HEADER = re.compile(r"(?:key)?words?|wordlist|terms?|phrases?|entry|entries|tokens?|stems?|lemmas?|texts?|単語|词语?")
TITLE = re.compile(r".*\w:|.* (?:words|terms|phrases|keywords|list|lexicon)", re.IGNORECASE)
COMMENT = re.compile(r"^(?:#(?!\w+$)|;(?![-)(])|//|```|[-=|:+ ]{3,}$).*|\s(?:#|//)\s.*")
CELL = re.compile(r"""\s*("(?:[^"]|"")+"(?=\s*(?:[,;\t|]|$))|“[^”]+”|[^,;\t|、\uff0c\uff1b]+)""")
WRAPPED = re.compile(r"""(?:\*+|["'`“\u2018„«「])(.+?)(?:\*+|["'`”\u2019“»」])""")
NUMBER = re.compile(r"[-+\u2212]?\d*[.,]?\d+")
NEVER_MATCHES = re.compile(r".+(?:[:=] ?\S.*\w|[:=\s(] ?[-+]\d[\d.]*\)?|[:=\s(] ?\d*\.\d+\)?|\w:|\\[bsw].*)|\*.+")
POLES = {"positive", "negative", "pos", "neg"}


def read_words(source: str | Path) -> list[str]:
    """The entries of a list, on lines or between commas, or of a table's column. FILE#COLUMN names the column."""
    path, column = split_part(source)
    file = TableFile(path)
    if column:
        cells = [row.cells["word"] for row in whole_column(file.read({"word": (column,)}))]
    else:
        cells = _word_cells(path, file.grid() or _grid(read_text(path)))
    entries = [entry for entry in map(_bare, cells) if entry.strip("*_ ")]
    if not entries:
        raise InputError(printable(f"{path} has no words. Write one word or phrase on each line."))
    weighted = [entry for entry in entries if re.fullmatch(r".+[:=\s(]\d+\)?", entry)]
    odd = [entry for entry in entries if NEVER_MATCHES.fullmatch(entry) or structure(entry) or entry.count('"') % 2]
    odd += entries if all(map(NUMBER.fullmatch, entries)) else []
    odd += weighted if len(weighted) > len(entries) / 2 else []
    odd += entries if len(entries) == 1 and len(entries[0].split()) > 6 else []
    if odd and not column:
        raise _refusal(path, f"has the entry {quote(odd[0])}, which does not look like a word or phrase")
    return entries


def _grid(text: str) -> list[list[str]]:
    if isinstance(listed := structure(text.strip()), list):  # as Python prints one
        return [[text_of(entry)] for entry in listed]
    lines = (LIST_MARK.sub("", COMMENT.sub("", clean(line))) for line in text.split("\n") if line[:4] != "sep=")
    return [[cell.strip() for cell in CELL.findall(line)] for line in lines]


def _word_cells(path: str, grid: list[list[str]]) -> list[str]:
    rows = [[cell for cell in row if cell.strip('"')] for row in grid]
    # A title stands above an empty row and the header.
    starts = (at for at, row in enumerate(rows[:6]) if at and not rows[at - 1] and row and _is_header(row[0]))
    rows = list(filter(None, rows[next(starts, 0) :]))
    while len(rows) > 1 and len(rows[0]) == 1 and (rows[0][0].endswith(":") or _is_header(rows[0][0])):
        del rows[0]
    if len(rows) > 1 and len(rows[0]) == 1 and TITLE.fullmatch(rows[0][0]):
        raise _refusal(path, f"starts with {quote(rows[0][0])}, which may be a title (if not, put it in quotes)")
    # pandas and spreadsheets number the rows.
    body = rows[1:] if rows and not rows[0][0].isdecimal() else rows
    if len(body) > 1 and [row[0] for row in body] in ([str(n + start) for n in range(len(body))] for start in (0, 1)):
        rows = [row[1:] or row for row in body]
    if all(len(row) == 1 for row in rows) or (len(rows) == 1 and not any(map(NUMBER.fullmatch, rows[0]))):
        return [cell for row in rows for cell in row]
    if weights := [row for row in rows if len(row) > 1 and any(map(NUMBER.fullmatch, row))]:
        raise _refusal(path, f"has numbers beside its words, as in {listing(weights[0], 3)}, but every entry counts 1")
    last = [row[-1] for row in rows if len(row) > 1]
    if any(_is_header(cell) or header_key(cell) in POLES for cell in rows[0]) or len(set(last)) <= len(last) * 2 / 3:
        raise _refusal(path, f"is a table that starts with {listing(rows[0], 5)}, and not every cell is an entry")
    if len({len(row) for row in rows}) == 1:
        note_reading(path, "Every cell of every column counts as an entry. To read one column, give FILE#COLUMN.")
    return [cell for row in rows for cell in row]


def _is_header(cell: str) -> bool:
    return bool(HEADER.fullmatch(header_key(cell)))


def _bare(cell: str) -> str:
    """Without a bullet, a number, quotes or Markdown's bold."""
    cell = LIST_MARK.sub("", cell)
    while wrapped := WRAPPED.fullmatch(cell):
        cell = wrapped[1].strip()
    return cell


def _refusal(path: str, problem: str) -> InputError:
    return InputError(
        printable(
            f"The word list {path} {problem}. Keep only the words to count, one on each line; or, to count all "
            f"of one column, name it by its header or its number from 1: words:{path}#COLUMN."
        )
    )
