"""A repair, before and after: CAA, the repaired vector, and simply asking."""

import shlex
from collections.abc import Iterator
from typing import cast

from steeraudit.core.claims import falls_short
from steeraudit.features.repair.summary import Attempt, ComparedSteer, Confusion, Repair, SearchResult, UnseenForm
from steeraudit.report import commands, words
from steeraudit.report.blocks import (
    Block,
    Cell,
    Cells,
    Chart,
    Code,
    Columns,
    Fold,
    Paragraph,
    Section,
    Table,
    effect_series,
    number,
    plain,
)
from steeraudit.report.extending import Advice, MethodWords, SearchReport
from steeraudit.report.sections.remap import LOG_ODDS
from steeraudit.report.sections.sweep import PROBLEMS
from steeraudit.report.words import signed, sizes
from steeraudit.summary.estimate import Estimate
from steeraudit.summary.run import Summary, by_name
from steeraudit.vectors.formats import format_layers

STEERS = {
    "caa": "CAA",
    "vector": "Your vector",
    "repaired": "Repaired",
    "instruction": "Simply asking",
}
FORMS: dict[UnseenForm, str] = {
    "another_vocabulary": "Other identifiers",
    "another_row_order": "Rows rotated",
    "direct_labels": "With no letters",
}


def repair(study: Repair, summary: Summary) -> Section:
    steers = _named(study)
    caption = "On test pairs, under encodings that the search never saw. Asking has no random control."
    chart = Chart("repair", caption, LOG_ODDS, "Steer", list(steers), effect_series(steers), tabled=True)
    forms = Table(
        ["Meaning effect", *FORMS.values()],
        [[name, *(number(steer.get("meaning_under", {}).get(f), 2) for f in FORMS)] for name, steer in steers.items()],
    )
    table, files = _comparison_table(study), list(_files(study, summary))
    blocks: list[Block] = [Columns([[chart], [forms]]), table, *_confusions(study)]
    for contrast, search in study["search"].items():
        blocks.append(Fold(f"The search{_for(contrast, study)}, on validation pairs", [_search_table(search)]))
    return Section("repair", "Before and after the repair", _sentence(study), [*blocks, *files], [table, *files])


def _comparison_table(study: Repair) -> Table:
    rows: list[Cells] = [
        [
            name,
            *(number(each, 2) for each in (steer["meaning"], steer.get("boundary_shift"), steer.get("letter_push"))),
            number(steer.get("separation_kept"), unit="share"),
            number(steer.get("carry_over"), unit="share"),
            number(_side_effects(name, steer), 3, "level"),
            words.verdict_name(steer),
        ]
        for name, steer in _named(study).items()
    ]
    caption = (
        "Yes/no is the share of the shift that carries over to yes/no questions. Side effects are the KL divergence on "
        f"unrelated text, in nats per steered token; the budget was {study['budget']['max_kl']:g}. Asking's are beyond "
        "those of a neutral sentence."
    )
    return Table(
        ["Steer", "Meaning", "Shift", "Letter push", "Separation", "Yes/no", "Side effects", "Verdict"], rows, caption
    )


def _side_effects(name: str, steer: ComparedSteer) -> Estimate | None:
    """An older run measured asking against no prefix at all, which says nothing of the instruction."""
    costs = steer["side_effects"]
    return costs["kl"] if name != STEERS["instruction"] or "neutral" in costs else None


def _files(study: Repair, summary: Summary) -> Iterator[Code]:
    has_failed = failure_of(summary)
    for search in study["search"].values():
        if "file" in search:
            name = "The vector that failed, which is kept to be studied" if has_failed else "The repaired vector"
            yield Code(f"{name}: {commands.in_folder(summary, search['file'])}")
        if "launch_flag" in search and not has_failed:
            yield Code(f"For llama.cpp: --control-vector {shlex.quote(commands.in_folder(summary, search['gguf']))}")


def _for(contrast: str, study: Repair) -> str:
    return f" for {contrast}" if len(study["search"]) > 1 else ""


def _named(study: Repair) -> dict[str, ComparedSteer]:
    return {title: study["steers"][name] for name, title in STEERS.items() if name in study["steers"]}


def _sentence(study: Repair) -> str:
    if not study["found"]:
        return "No candidate followed meaning on validation pairs within the budget, so no vector was written."
    steers = study["steers"]
    before = "vector" if "vector" in steers else "caa"
    meaning, worst = (sizes(steers[before][part], steers["repaired"][part]) for part in ("meaning", "worst_mapping"))
    told = [
        f"From {'your vector' if before == 'vector' else 'CAA'} to the repaired one, the meaning effect goes from "
        f"{meaning[0]} to {meaning[1]}, and under the worst lettering from {worst[0]} to {worst[1]}."
    ]
    if asking := steers.get("instruction", {}).get("meaning"):
        told.append(f"Simply asking has a meaning effect of {sizes(asking)[0]}.")
    for like in filter(None, (search.get("from_vector") for search in study["search"].values())):
        told.append(
            f"It has a cosine of {like['cosine']:z.2f} with your vector, and lies "
            f"{words.two_figures(like['distance'])} of that vector's lengths from it."
        )
    return " ".join(told)


def _confusions(study: Repair) -> Iterator[Block]:
    states = {"Unsteered": study["unsteered"], **_named(study)}
    for contrast in study["unsteered"].get("confusion", ()):
        warning = "A steer that calls everything the target follows meaning too."
        yield Paragraph(warning, label=f"What the model answers, steered{_for(contrast, study)}.")
        yield Columns([[_confusion(name, steer["confusion"][contrast])] for name, steer in states.items()])


def _confusion(title: str, matrix: Confusion) -> Table:
    rows: list[Cells] = [
        [f"Truly {truth}", *(Cell(f"{share:.0%}", share=share) for share in answers.values())]
        for truth, answers in matrix.items()
    ]
    return Table([title, *next(iter(matrix.values()))], rows)


def _search_table(search: SearchResult) -> Table:
    def outcome(row: Attempt) -> str:
        if problem := row.get("problem"):
            return "no clear shift beyond twice its letter push" if problem == "no_effect" else PROBLEMS[problem]
        return "chosen" if row == search.get("winner") else "" if row["within_budget"] else "over budget"

    def optional(value: float | None, form: str) -> str:
        return "" if value is None else format(value, form)

    rows: list[Cells] = [
        [
            Cell(row["candidate"], outcome(row)),
            Cell(format_layers(row["layers"]), row.get("at", "")),
            words.two_figures(row["norm"]),
            *(signed(row[effect]) for effect in ("meaning", "worst_mapping")),
            optional(row.get("letter_push"), ".2f"),
            optional(row.get("separation_kept"), "z.0%"),
            optional(row.get("carry_over"), "z.0%"),
            plain(row["kl"], 3),
            f"{row['kept_mass']:.0%}",
        ]
        for row in [search["caa"], *sorted(search["tried"], key=lambda row: -row.get("merit", row["worst_mapping"]))]
    ]
    headings = ["Candidate", "Layers", "Norm", "Meaning", "Worst", "Letter push", "Separation", "Yes/no"]
    return Table([*headings, "KL", "Mass kept"], rows)


def failure_of(summary: Summary) -> str | None:
    """Why a repair's winner is not to be used."""
    if "leads" not in summary["studies"]["remap"]:  # format 1 scored too little to say
        return None
    if falls_short(summary, "follows_meaning"):
        return "on test pairs, its winner is not shown to follow meaning"
    if falls_short(summary, "changes_judgement"):
        return "on test pairs, its winner is not shown to change the judgement"
    if summary.get("free_text_verdict", "changes_text") != "changes_text":
        return "in free text, its winner does not do as intended"
    return None


def _outcome(summary: Summary) -> str:
    repair = _study(summary)
    if not repair["found"]:
        return "The repair found no vector that follows meaning, so this is an audit of CAA. "
    if failure := failure_of(summary):
        return f"The repair failed: {failure}. "
    name, whose = ("vector", "your vector's") if "vector" in repair["steers"] else ("caa", "CAA's")
    before, after = sizes(repair["steers"][name]["meaning"], repair["steers"]["repaired"]["meaning"])
    return f"The repair took the meaning effect from {whose} {before} to {after}. "


def _study(summary: Summary) -> Repair:
    return cast(Repair, by_name(summary["studies"])["repair"])


def _with_budget(summary: Summary, factor: float) -> str:
    return commands.rerun(summary, max_kl=f"{factor * _study(summary)['budget']['max_kl']:g}", multipliers=None)


def _after_letters(summary: Summary) -> Advice | None:
    if not falls_short(summary, "changes_judgement"):  # as it does wherever `follows_meaning` does
        return None
    return "To search again with more side effects allowed, run:", _with_budget(summary, 2)


def _after_replies(summary: Summary) -> Advice | None:
    """A repair doses its own vector, so it is the budget that has to change."""
    if summary["studies"]["open-ended"]["verdict"] != "degrades":
        return None
    return "To search again with fewer side effects allowed, run:", _with_budget(summary, 0.5)


SEARCH = SearchReport(
    _after_letters,
    _after_replies,
    _outcome,
    failure_of,
    "Letters and row orders were ones that the search never saw.",
    held_out_encodings=True,
)
REPAIRED = MethodWords("a vector that was searched for to follow meaning")
