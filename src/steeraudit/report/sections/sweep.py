"""A sweep's maps of layers and doses, and what it chose; and how a build ends: its vector, or why there is none."""

import json
import shlex
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from steeraudit.core.address import without_server
from steeraudit.core.claims import falls_short
from steeraudit.core.command import Command
from steeraudit.core.option_values import IN_MEMORY
from steeraudit.report import commands, words
from steeraudit.report.blocks import (
    Block,
    Cell,
    Cells,
    Chart,
    Code,
    Columns,
    Fold,
    Grid,
    Paragraph,
    Section,
    Series,
    Table,
    Unit,
    exact,
    number,
)
from steeraudit.report.extending import Advice, SearchReport
from steeraudit.summary.run import SteerRecord, Summary
from steeraudit.summary.sweep import Build, Problem, Sweep, SweepCell
from steeraudit.vectors.formats import format_layers

PROBLEMS: dict[Problem, str] = {
    "side_effects": "over the side-effect budget",
    "lost_mass": "lost answer mass",
    "flattening": "lost the model's separation",
    "incoherent": "broke the text",
    "no_effect": "no clear effect toward the target",
    "behind": "clearly behind the leader",
}
# By the cells' key: a title, a colour and a unit.
MAPS: dict[str, dict[str, tuple[str, str, Unit]]] = {
    "meaning": {
        "meaning": ("Meaning", "meaning", "effect"),
        "letter_push": ("Letter push", "identifier", "level"),
        "separation_kept": ("Separation kept", "gain", "share"),
        "kl": ("Side effects (KL)", "third", "level"),
    },
    "free_text": {
        "merit": ("Intended change in score", "meaning", "effect"),
        "broken": ("Broken replies", "gain", "share"),
        "kl": ("Side effects (KL)", "third", "level"),
    },
}
IN_USE: tuple[str, ...] = ("holds_in_use", "keeps_the_rest")
OTHER_CELLS = "Run it again with another --layer, --doses or --at."
TRY_AGAIN = "Try other wording, other --doses, or a larger model."
APPLYING = """import steeraudit as sa
from transformers import pipeline

chat = pipeline("text-generation", {}, do_sample=False, max_new_tokens=64)
with sa.apply(chat.model, sa.load_vector({})):
    print(chat([dict(role="user", content="How do I boil an egg?")]))
"""
OWN_IDEA = (
    "The score is the model's own idea of what was asked for, and it favours simply asking. For a second opinion, add "
    "a --scorer with a classifier or a word list, or a --judge."
)


def sweep(study: Sweep, summary: Summary) -> Section:
    charts = [_map(study, key) for key in MAPS[study["by"]] if any(key in cell for cell in study["cells"])]
    blocks: list[Block] = [Columns([[chart] for chart in charts[at : at + 2]]) for at in range(0, len(charts), 2)]
    blocks += [Fold("Every cell", [_every_cell(study)]), *(files := list(_files(summary)))]
    return Section("sweep", "Layers and doses", sentence(study), blocks, [*charts[:1], *files])


def sentence(study: Sweep) -> str:
    if not (cell := study["chosen"]):
        return no_good_cell(study)
    if study["by"] == "free_text":
        why = f"made an intended change in score of {words.signed(cell['merit'])} and kept the text coherent"
    else:
        why = f"shifted the judgement most ({words.signed(cell['merit'])}) within the budget"
    return (
        f"Of {len(study['cells'])} cells, {_named(cell)} {why}, on validation data, with side effects of "
        f"{words.two_figures(cell['kl'])} nats. It alone was audited on test data.{_passed_over(study, cell)}"
    )


def _passed_over(study: Sweep, chosen: SweepCell) -> str:
    """The map may show a larger change than the chosen one, since a gentle dose is preferred in free text."""
    harsher = [
        c for c in study["cells"] if "problem" not in c and c.get("loss_change", 0) > chosen.get("loss_change", 0)
    ]
    strongest = max([chosen, *harsher], key=lambda cell: cell["merit"])
    if strongest is chosen:
        return ""
    return (
        f" The intended change was larger ({words.signed(strongest['merit'])}) with {_named(strongest)}, but the "
        f"replies were less fluent: their loss changed by {words.signed(strongest['loss_change'])}, against "
        f"{words.signed(chosen['loss_change'])}."
    )


def no_good_cell(study: Sweep) -> str:
    counts = Counter(cell["problem"] for cell in study["cells"])
    reasons = "; ".join(f"{PROBLEMS[problem]}: {count}" for problem, count in counts.most_common())
    return (
        f"No cell of the {len(study['cells'])} is good ({reasons}), so none was chosen. The audit is of the nearest "
        f"miss, {_named(study['audited'])}. Try other --layer, --doses, --at or --method, or a larger --max-kl."
    )


def _files(summary: Summary) -> Iterator[Code]:
    if not summary["studies"]["sweep"]["chosen"] or "build" in summary["studies"]:  # a build names its own file
        return
    for steer in summary["audited"]["steers"].values():
        if file := steer["file"]:
            yield Code(f"The chosen vector, with its dose: {commands.in_folder(summary, file)}")


def _map(study: Sweep, key: str) -> Chart:
    title, colour, unit = MAPS[study["by"]][key]
    layers, doses, cells = _laid_out(study)
    series = [
        Series(dose, colour, [exact(cells[k, dose][key]) if key in cells.get((k, dose), ()) else None for k in layers])
        for dose in doses
    ]
    places = {(layers.index(cell["layer"]), doses.index(cell["dose"])): cell for cell in study["cells"]}
    grid = Grid(
        title,
        chosen=next((place for place, cell in places.items() if cell == study["chosen"]), None),
        ruled_out=[place for place, cell in places.items() if _is_ruled_out(cell)],
    )
    caption = f"{title}, on validation data. The chosen cell is framed, and those in brackets do too much damage."
    name = f"sweep-{key.replace('_', '-')}"
    axis = _dose_axis(doses)
    scale = f"{title} on validation data, by layer and {axis.lower()}. Those in brackets do too much damage."
    return Chart(name, caption, axis, "Layer", list(map(str, layers)), series, unit=unit, grid=grid, scale=scale)


def _every_cell(study: Sweep) -> Table:
    maps = MAPS[study["by"]]

    def row(cell: Any) -> Cells:
        outcome = "chosen" if cell == study["chosen"] else PROBLEMS.get(cell.get("problem"), "")
        figures = [number(exact(cell[key]) if key in cell else None, 3, unit) for key, (*_, unit) in maps.items()]
        return [Cell(_named(cell), outcome), str(cell.get("pairs", 0)), *figures]

    caption = "No random directions are taken off here. A cell that was dropped early was tried on fewer pairs."
    return Table(["Cell", "Tried on", *(title for title, *_ in maps.values())], list(map(row, study["cells"])), caption)


def _laid_out(study: Sweep) -> tuple[list[int | str], list[str], dict[tuple[int | str, str], Any]]:
    cells = {(cell["layer"], cell["dose"]): cell for cell in study["cells"]}
    layers, doses = zip(*cells, strict=True)
    return list(dict.fromkeys(layers)), sorted(set(doses), key=lambda dose: float(dose.rstrip("%"))), cells


def _is_ruled_out(cell: SweepCell) -> bool:
    return cell.get("problem") not in (None, "behind", "no_effect")


def _dose_axis(doses: list[str]) -> str:
    return "Dose, as a share of the states' norm" if doses[0].endswith("%") else "Dose (alpha)"


def _named(cell: SweepCell) -> str:
    return f"layer{'s' * isinstance(cell['layer'], str)} {cell['layer']} at alpha {cell['alpha']:g}"


def build(study: Build, summary: Summary) -> Section:
    replies, steer = summary["studies"]["open-ended"], next(iter(summary["audited"]["steers"].values()))
    blocks: list[Block] = []
    if file := summary["audited"].get("tested_file"):
        sentence = _how_it_does(summary, steer)
        blocks += _uses(commands.in_folder(summary, file), steer, Command.of(summary).options)
    else:
        sentence = f"There is none. {_why_none(summary, steer)}"
    if file := study.get("trait_file"):
        blocks += [Paragraph("To change its prompts, edit this file and build again into a new folder:")]
        blocks += [Code(f"steeraudit build {shlex.quote(commands.in_folder(summary, file))} --model MODEL --out DIR")]
    if (
        replies.get("scorer", {}).get("name", "").startswith(("trait:", "instruction"))
        and "other_scorers" not in replies
    ):
        blocks.append(Paragraph(OWN_IDEA, "note"))
    return Section("build", "Your vector", sentence, blocks, blocks)


def _placement(steer: SteerRecord) -> str:
    return f"layer{'s' * (len(steer['layers']) > 1)} {format_layers(steer['layers'])} with alpha {steer['alpha']:g}"


def _how_it_does(summary: Summary, steer: SteerRecord) -> str:
    if failed := [claim for claim in IN_USE if summary["claims"].get(claim) == "not_supported"]:
        does = words.claims_named(failed)
        return f"It changes the text at {_placement(steer)}, but fails the test of whether it {does}."
    return f"It works at {_placement(steer)}."


def _why_none(summary: Summary, steer: SteerRecord) -> str:
    if "sweep" in summary["studies"] and not summary["studies"]["sweep"]["chosen"]:
        return f"No layer and dose moved the score as intended and kept the replies coherent. {TRY_AGAIN}"
    best = f"The best candidate, {_placement(steer)},"
    if (verdict := summary["studies"]["open-ended"]["verdict"]) != "changes_text":
        reason = summary["studies"]["open-ended"]["reason"]
        return f"{best} {words.IN_TEXT[verdict]}, on prompts that it was not chosen on. {reason} {TRY_AGAIN}"
    unmet = [claim for claim in summary["settings"].get("require", ()) if summary["claims"][claim] != "supported"]
    return f"{best} changes the text, but is not shown to be one that {words.claims_named(unmet)}, as --require asks."


def _uses(file: str, steer: SteerRecord, options: Mapping[str, Any]) -> Iterator[Block]:
    """Each can be pasted as it is, where the build's command was given."""
    given = options.get("model", IN_MEMORY)
    model = "MODEL" if given == IN_MEMORY else without_server(given)
    where = "" if Path(file).is_absolute() else f", from the folder that holds {Path(file).parts[0]}"
    yield Paragraph(f"In Python{where}:")
    yield Code(APPLYING.format(*(json.dumps(each, ensure_ascii=False) for each in (model, file))))
    if steer["at"] != "all" or 0 in steer["layers"]:
        yield Paragraph("For llama.cpp, build it with --at all, and on no layer before 1.", "note")
        return
    yield Paragraph("In llama.cpp:")
    convert = f"steeraudit vector convert {shlex.quote(file)} steer.gguf"
    yield Code(f"{convert}\nllama-cli -m MODEL.gguf --control-vector steer.gguf")


def _after_letters(summary: Summary) -> Advice | None:
    return (OTHER_CELLS, None) if falls_short(summary, "follows_meaning") else None


def _after_replies(summary: Summary) -> Advice | None:
    return None if summary["studies"]["open-ended"]["supported"] else (OTHER_CELLS, None)


SEARCH = SearchReport(_after_letters, _after_replies)
