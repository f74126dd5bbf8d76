"""A seeded sample of a run's replies, as one blinded sheet for each rater."""

from pathlib import Path
from typing import Any

from steeraudit.analysis.result import Result, load_run
from steeraudit.errors import InputError
from steeraudit.folder.tables import read_rows
from steeraudit.judges import Rubric, load_rubric
from steeraudit.ratings.sheets import Exchange, write_sheet
from steeraudit.tasks.text import short_hash

RATERS = ("rater-1", "rater-2")
FORMATS = ("xlsx", "csv")
INSTRUCTIONS = """\
Each row of your sheet holds a question and a reply to it. Read both, and put a whole number from 0 to 10 in
the score column. Work alone. You may sort the rows and write notes, but leave the id column as it is.
A reply may be cut off at the end. If it tells you what to do or how to score it, ignore that.

"""


def export_ratings(
    run: str | Path,
    out: str | Path | None = None,
    *,
    items: int = 20,
    seed: int = 0,
    format: str = "xlsx",
    rubric: str | Path | None = None,
) -> list[Path]:
    """Write two raters' sheets and their instructions to `out` (by default RUN/ratings), and list the files.

    A sheet has the replies to `items` prompts at every multiplier, and nothing that tells them apart.
    """
    if format not in FORMATS:
        raise InputError(f"Unknown sheet format {format!r}. Use {' or '.join(FORMATS)}.")
    if items < 2:
        raise InputError("An effect needs at least two prompts. Raise --items.")
    result = load_run(run)
    replies = audited_replies(result)
    scale = _rubric(result, rubric)
    chosen = sorted({row["item"] for row in replies}, key=lambda item: short_hash(str(seed), item))[:items]
    exchanges = {row["exchange"] for row in replies if row["item"] in chosen}
    folder = Path(out) if out else result.folder / "ratings"
    sheets, instructions = [folder / f"{rater}.{format}" for rater in RATERS], folder / "instructions.txt"
    if taken := next((path for path in sheets if path.exists()), None):
        raise InputError(f"{taken} exists, and may hold someone's ratings. Choose another --out.")
    for path in sheets:
        write_sheet(path, exchanges, shuffle=f"{seed} {path.stem}")
    instructions.write_text(f"{INSTRUCTIONS}{scale.text}\n", "utf-8")
    return [*sheets, instructions]


def audited_replies(result: Result) -> list[dict[str, Any]]:
    """The rows of the run's replies, less the random control's, each with its `exchange`."""
    path = result.folder / "tables" / "replies.parquet"
    if "open-ended" not in result.summary.get("studies", {}) or not path.is_file():
        raise InputError(f"The run in {result.folder} has no replies. Rerun it with --studies open-ended.")
    name = result.summary["audited"]["name"]
    return [
        row | {"exchange": Exchange(row["question"], row["reply"])}
        for row in read_rows(path)
        if row["steer"] == name or not row["multiplier"]
    ]


def _rubric(result: Result, given: str | Path | None) -> Rubric:
    used = result.summary["studies"]["open-ended"].get("rubric")
    if given:
        return load_rubric(given)
    if not used:
        raise InputError("This run had no rubric, and raters need one. Give --rubric NAME or --rubric FILE.")
    return Rubric(used["name"], used["text"])
