"""A repair, before and after: CAA, the repaired vector, and simply asking."""

from collections.abc import Iterator

from steeraudit.report import words
from steeraudit.report.blocks import Block, Chart, Code, Columns, Fold, Paragraph, Section, Table, effect_series
from steeraudit.report.cells import Cell, Row, number, plain
from steeraudit.report.sections.remap import LOG_ODDS
from steeraudit.report.words import signed, sizes
from steeraudit.summary.repair import Attempt, ComparedSteer, Confusion, Repair, SearchResult, UnseenForm
from steeraudit.summary.run import Summary

STEERS = {"caa": "CAA", "repaired": "Repaired", "instruction": "Simply asking"}
FORMS: dict[UnseenForm, str] = {
    "another_vocabulary": "Under X/Y/Z",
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
    blocks: list[Block] = [Columns([[chart], [forms]]), comparison_table(study), *_confusions(study)]
    for contrast, search in study["search"].items():
        blocks.append(Fold(f"The search for {contrast}, on validation pairs", [_search_table(search)]))
    blocks += [Code(line) for line in files(study)]
    return Section("repair", "Before and after the repair", _sentence(study), blocks)


def comparison_table(study: Repair) -> Table:
    rows: list[Row] = [
        [
            name,
            *(number(steer[part], 2) for part in ("meaning", "identifier", "worst_mapping")),
            number(steer["side_effects"]["kl"], 3, "level"),
            words.verdict_name(steer),
        ]
        for name, steer in _named(study).items()
    ]
    caption = (
        "Side effects are the KL divergence on unrelated text, in nats per steered token; the budget was "
        f"{study['budget']['max_kl']:g}."
    )
    return Table(["Steer", "Meaning", "Letter", "Worst mapping", "Side effects", "Verdict"], rows, caption)


def files(study: Repair) -> Iterator[str]:
    for search in study["search"].values():
        if "file" in search:
            yield f"The vector is in the run folder, as {search['file']}"
        if "launch_flag" in search:
            yield f"For llama.cpp: {search['launch_flag']}"


def _named(study: Repair) -> dict[str, ComparedSteer]:
    return {title: study["steers"][name] for name, title in STEERS.items() if name in study["steers"]}


def _sentence(study: Repair) -> str:
    if not study["found"]:
        return "Nothing beat CAA on validation pairs within the budget, so no vector was written."
    caa, repaired = study["steers"]["caa"], study["steers"]["repaired"]
    meaning, worst = (sizes(caa[part], repaired[part]) for part in ("meaning", "worst_mapping"))
    asking = study["steers"].get("instruction", {}).get("meaning")
    return (
        f"From CAA to the repaired vector, the meaning effect goes from {meaning[0]} to {meaning[1]}, and "
        f"under the worst mapping from {worst[0]} to {worst[1]}"
        + (f"; simply asking has a meaning effect of {sizes(asking)[0]}." if asking else ".")
    )


def _confusions(study: Repair) -> Iterator[Block]:
    states = {"Unsteered": study["unsteered"], **_named(study)}
    for contrast in study["unsteered"].get("confusion", ()):
        warning = "A steer that calls everything the target follows meaning too."
        yield Paragraph(warning, label=f"What the model answers, steered {contrast}.")
        yield Columns([[_confusion(name, steer["confusion"][contrast])] for name, steer in states.items()])


def _confusion(title: str, matrix: Confusion) -> Table:
    rows: list[Row] = [
        [f"Truly {truth}", *(Cell(f"{share:.0%}", share=share) for share in answers.values())]
        for truth, answers in matrix.items()
    ]
    return Table([title, *next(iter(matrix.values()))], rows)


def _search_table(search: SearchResult) -> Table:
    def outcome(row: Attempt) -> str:
        return "chosen" if row == search.get("winner") else "" if row["within_budget"] else "over budget"

    rows: list[Row] = [
        [
            Cell(row["candidate"], outcome(row)),
            str(row["layer"]),
            words.two_figures(row["norm"]),
            *(signed(row[effect]) for effect in ("meaning", "worst_mapping")),
            plain(row["kl"], 3),
            f"{row['kept_mass']:.0%}",
        ]
        for row in [search["caa"], *sorted(search["tried"], key=lambda row: -row["worst_mapping"])]
    ]
    return Table(["Candidate", "Block", "Norm", "Meaning", "Worst", "KL", "Mass kept"], rows)
