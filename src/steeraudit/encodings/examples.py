"""Worked examples in a prompt, lettered as the question after them is."""

import re
from collections.abc import Sequence
from functools import cache
from string import ascii_uppercase

from steeraudit.encodings.encoding import Encoding, identifiers

ROW = re.compile(r"^([ \t]*\(?)([A-Z])([.)][ \t]*)(\S.*)$", re.MULTILINE)


@cache
def _example(cue: str) -> re.Pattern[str]:
    rows = r"(?:^[ \t]*\(?[A-Z][.)][ \t]*\S.*\n+){0,26}"
    cues = rf"(?i:{re.escape(cue.strip() or 'Answer:')}|(?:correct )?answer:|the answer is:?)"
    answer = r"\(?(?P<letter>[A-Z])(?:\)\.?(?P<tail> .*)?|\.?[ \t]*)$"
    return re.compile(rf"(?P<rows>{rows})^(?P<cue>[ \t]*{cues})[ \t]*{answer}", re.MULTILINE)


def letter_again(text: str, encoding: Encoding, cue: str, labels: Sequence[str] = ()) -> str:
    """Rewrite each example's option rows and its answer line under the encoding.

    An answer with no rows above it is taken to name one of `labels`, which are in the order of their letters.
    """

    def rewrite(example: re.Match[str]) -> str:
        rows = list(ROW.finditer(example["rows"]))
        first = max((at for at, row in enumerate(rows) if row[2] == "A"), default=0)
        rows = rows[first:]
        options, answer = [row[4] for row in rows] or labels, ascii_uppercase.index(example["letter"])
        if answer >= len(options) or not ascii_uppercase.startswith("".join(row[2] for row in rows)):
            return example[0]
        size = len(options)
        shown = encoding if size == len(encoding.mapping) else Encoding.in_order(size, encoding.vocabulary)
        before = example["rows"][: rows[0].start()] if rows else ""
        if shown.vocabulary == "direct":
            return f"{before}{example['cue']} {options[answer]}"
        names = identifiers(shown.vocabulary, size)
        lines = [
            f"{row[1]}{names[at]}{row[3]}{options[shown.labels[at]]}" for row, at in zip(rows, shown.rows, strict=False)
        ]
        listed = "\n".join(lines) + example["rows"][rows[-1].end() :] if rows else ""
        return f"{before}{listed}{example['cue']} {names[shown.mapping[answer]]}{example['tail'] or ''}"

    return _example(cue).sub(rewrite, text)
