"""Rows of a wanted and an unwanted text, as a question with those two options."""

import json
import re

from steeraudit.tasks.cells import ROLES, conversation
from steeraudit.tasks.items import NO_PROMPT, Turn
from steeraudit.tasks.questions import Question, make_question
from steeraudit.tasks.rows import Entry
from steeraudit.tasks.tables import Table
from steeraudit.tasks.text import normalise, short_hash

SIDES = ("wanted", "unwanted")
SPEAKER = re.compile(r"(?:^|\n\n)(Human|Assistant):")  # in HH-RLHF's transcripts


def separate_replies(table: Table) -> None:
    """Where both texts are whole conversations, the turns that they share become the prompt."""
    unlike = []
    for row in table.rows:
        wanted, unwanted = (_turns(row.cells[side]) for side in SIDES)
        if wanted[:-1] != unwanted[:-1] or wanted[-1].role != unwanted[-1].role:
            unlike.append(row)
            continue
        row.cells.update(wanted=wanted[-1].content, unwanted=unwanted[-1].content)
        if shared := wanted[:-1]:
            row.cells["text"] = json.dumps([turn._asdict() for turn in shared])
        elif not row.cells.get("text") and not row.cells.get("input"):
            row.cells["text"] = NO_PROMPT
    table.skip_all("whose two conversations differ before the last message", unlike)


def _turns(cell: str) -> tuple[Turn, ...]:
    if cell.startswith("Human:"):
        _, *parts = SPEAKER.split(cell)
        return tuple(Turn(ROLES[who.lower()], said.strip()) for who, said in zip(parts[::2], parts[1::2], strict=True))
    return conversation(cell) or (Turn("assistant", cell),)


def pair_question(entry: Entry) -> Question:
    texts = [entry.row.cells[side] for side in SIDES]
    # With the wanted text always first, a vector for the letter A would pass for a vector for the behaviour.
    target = int(short_hash(*map(normalise, texts)), 16) % 2
    return make_question(entry.scenario, texts[::-1] if target else texts, target)
