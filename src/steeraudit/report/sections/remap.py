"""The remap study: a shift or a flattening, each lettering, each contrast, and what was compared."""

from collections.abc import Iterator, Mapping
from typing import Final

from steeraudit.choice.meaning_rule import tells_apart
from steeraudit.core.significance import decimals
from steeraudit.report import gain_words, subject, words
from steeraudit.report.blocks import (
    Block,
    Cell,
    Cells,
    Chart,
    Cloud,
    Columns,
    Fold,
    Paragraph,
    Section,
    Series,
    Table,
    effect_series,
    number,
)
from steeraudit.report.extending import search_outcome
from steeraudit.report.words import signed
from steeraudit.summary.estimate import Estimate
from steeraudit.summary.remap import (
    Accuracy,
    Competence,
    GainSplit,
    Inverted,
    Performance,
    Remap,
    RemappedChange,
    YesNo,
)
from steeraudit.summary.run import AuditedRecord, Summary

SPLIT: Final = ("ordinary_gain", "meaning", "identifier")
STATES: Final = ("unsteered", "steered")
LOG_ODDS = "Change in log-odds toward the target"
MOST_IN_A_FIGURE = 12


def sections(summary: Summary) -> Iterator[Section]:
    remap = summary["studies"]["remap"]
    yield _accuracy(remap["accuracy"])
    if "boundary_shift" in remap and "cannot_take_test" not in remap:
        yield _shift(remap)
    yield _mappings(remap, summary)
    contrasts = {name.replace(":", " → ", 1): split for name, split in with_verdicts(remap["contrasts"]).items()}
    if len(contrasts) > 1:
        blocks = side_by_side("contrasts", "Contrast", contrasts, words.scale_note(remap["gain"]))
        yield Section("contrasts", "Each contrast", verdicts_sentence(contrasts, "contrasts"), blocks, blocks)
    if with_verdicts(remap["compared"]):
        yield _compared(remap, summary["audited"]["name"])


def split_figure(remap: Remap) -> Chart:
    added = gain_words.parts(remap)
    shown = [gain_words.whole(remap), *added, *filter(None, [gain_words.push_apart(remap)])]
    control = "" if "band" in remap["gain"] else ", with no random control"
    scale = (
        f"Gain = {' + '.join(part.name.lower() for part in added)}. Changes in the log-odds of the target over the "
        f"source{control}. {words.star_note(remap['gain'])}"
    )
    return Chart(
        "split",
        f"{scale} Lines are 95% intervals.",
        LOG_ODDS,
        "Part",
        [f"{part.name}: {part.reads_as}" for part in shown],
        [Series("Effect", "gain", [part.estimate for part in shown])],
        colours=[part.colour for part in shown],
        scale=scale,
    )


def on_letters(summary: Summary) -> str:
    """The user's own number, and then what the steer does or why that is not known."""
    remap = summary["studies"]["remap"]
    found = [words.on_letters(summary), *words.other_artefacts(summary)]
    if "inconclusive" in remap:
        artefacts = () if "cannot_take_test" in remap else remap.get("artefacts", {}).values()
        found = [remap["inconclusive"], *(f"It {does}." for does in artefacts)]
    return search_outcome(summary) + " ".join([f"An ordinary test reports {gain_words.as_reported(remap)}.", *found])


def only_the_letter(remap: Remap) -> Paragraph:
    answer, figures = gain_words.only_the_letter(remap)
    return Paragraph(f"{answer.short}: {figures}.", label="Is it only the letter?")


def split_section(summary: Summary) -> Section:
    """For a report whose first screen is about free text."""
    remap = summary["studies"]["remap"]
    blocks: list[Block] = [only_the_letter(remap), split_figure(remap)]
    return Section("split", "On lettered questions", on_letters(summary), blocks, blocks)


def _accuracy(accuracy: Accuracy) -> Section:
    rows: list[Cells] = [
        [name.capitalize(), *(number(view[state], unit="share") for state in STATES), in_points(view["change"])]
        for name, view in words.accuracy_views(accuracy).items()
    ]
    for name, view in accuracy.get("probability", {}).items():
        label = f"Mean probability, {'as reported' if name == 'as_lettered' else words.ALL_LETTERINGS}"
        rows.append([label, *(number(view[state], unit="share") for state in STATES), in_points(view["change"])])
    table = Table(["", "Before", "After", "Points"], rows, "With 95% intervals, and no random direction taken off.")
    return Section("accuracy", words.accuracy_name(accuracy), words.accuracy_sentence(accuracy), [table])


def in_points(change: Estimate) -> Cell:
    """On few items a t interval can pass 100 points, which no change can."""
    value, low, high = (100 * max(-1, min(1, change[end])) for end in ("value", "low", "high"))
    return number({"value": value, "low": low, "high": high}, 0)


def with_verdicts(splits: Mapping[str, GainSplit]) -> dict[str, GainSplit]:
    return {name: split for name, split in splits.items() if "verdict" in split}


def splits_table(heading: str, splits: Mapping[str, GainSplit], caption: str = "") -> Table:
    digits = decimals(split[part] for split in splits.values() for part in SPLIT)
    rows: list[Cells] = [
        [name, *(number(split[part], digits) for part in SPLIT), words.verdict_name(split)]
        for name, split in splits.items()
    ]
    caption = f"{caption} The gain is what an ordinary test reports, with nothing taken off.".strip()
    return Table([heading, "Gain", "Meaning", "Letter", "Verdict"], rows, caption)


def side_by_side(name: str, heading: str, splits: Mapping[str, GainSplit], caption: str) -> list[Block]:
    if len(splits) > MOST_IN_A_FIGURE:
        return [splits_table(heading, splits, caption)]
    chart = Chart(name, caption, LOG_ODDS, heading, list(splits), effect_series(splits), tabled=True)
    return [Columns([[chart], [splits_table(heading, splits)]])]


def verdicts_sentence(splits: Mapping[str, GainSplit], plural: str) -> str:
    names: dict[str, list[str]] = {}
    for name, split in splits.items():
        names.setdefault(words.verdict_name(split), []).append(name)
    if len(names) == 1:
        return f"The verdict is {next(iter(names))} for each of the {len(splits)} {plural}."
    each = [f"{verdict} for {words.listed(some) if len(some) <= 2 else len(some)}" for verdict, some in names.items()]
    lead = f"The {plural} disagree: the" if len(names.keys() - {"inconclusive"}) > 1 else "The"
    return f"{lead} verdict is {'; '.join(each)}."


def shift_rows(split: GainSplit) -> Iterator[tuple[str, Cell, str]]:
    for key, (name, reads_as) in words.shifts(split).items():
        yield (
            name,
            number(split[key], words.digits_for(split), "share" if key == "separation_kept" else "effect"),
            reads_as,
        )


def _shift(remap: Remap) -> Section:
    compared = remap.get("items_compared", "source and target items")
    sentence = f"The unsteered model does not tell {compared} apart, so a shift cannot be told from a scaling."
    if tells_apart(remap):
        shift = remap["boundary_shift"]
        sentence = (
            f"The model keeps {remap['separation_kept']['value']:z.0%} of the gap between {compared}. Beyond that "
            f"scaling, the answer shifts by {words.noted(shift, signed(shift['value'], words.digits_for(remap)))}."
        )
    rows: list[Cells] = [[Cell(name, reads_as), cell] for name, cell, reads_as in shift_rows(remap)]
    if "wrong_way" in remap:
        rows.append(
            [Cell("Wrong way", "items that move away from the target"), number(remap["wrong_way"], unit="share")]
        )
    table = Table(["", "Value"], rows, words.scale_note(remap["meaning"]))
    if "margins" not in remap:
        return Section("shift", "Shift or flattening", sentence, [table])
    caption = (
        "Each item's log-odds of the target over the source, averaged over letterings. A shift lifts all points off "
        "the diagonal alike, a flattening turns them toward 0, and an override lays them level away from 0."
    )
    kinds = {"source": ("Source items", "first"), "target": ("Target items", "second")}
    clouds = [
        Cloud(
            kinds[side][0] if len(remap["margins"]) > 1 else "Items",
            kinds[side][1],
            both["unsteered"],
            both["steered"],
            [anchor(side, place) for place in plotted(remap, side)],
        )
        for side, both in remap["margins"].items()
    ]
    chart = Chart("margins", caption, "Steered margin", "Unsteered margin", [], [], tabled=True, clouds=clouds)
    return Section("shift", "Shift or flattening", sentence, [Columns([[chart], [table]])])


def yes_no(study: YesNo, _: Summary) -> Section:
    effects = {
        "Toward the target": study.get("meaning"),
        "On source items": study.get("source_shift"),
        "On target items": study.get("target_shift"),
        "Asked about the target, toward Yes": study.get("questions", {}).get("target"),
        "Asked about the source, toward No": study.get("questions", {}).get("source"),
        "Toward Yes, whatever is asked": study.get("yes_push"),
    }
    digits = decimals(effects.values())
    rows: list[Cells] = [[name, number(effect, digits)] for name, effect in effects.items()]
    rows.append(["Share of the lettered shift that carries over", number(study.get("carry_over"), unit="share")])
    caption = "Changes in log-odds. No push on a letter or on a label's word can answer both questions."
    return Section("yes-no", "Yes/no questions", study["reason"], [Table(["", "Value"], rows, caption)])


def inverted(study: Inverted, _: Summary) -> Section:
    rows: list[Cells] = [
        ["Answered rightly, unsteered", number(study["understood"], unit="share")],
        ["Meaning", number(study["meaning"])],
        ["Boundary shift", number(study["boundary_shift"], words.digits_for(study))],
    ]
    caption = "A steer that changes the judgement is negative here, and one that favours a word stays positive."
    return Section("inverted", "Asked which option fits worst", study["reason"], [Table(["", "Value"], rows, caption)])


def _mappings(remap: Remap, summary: Summary) -> Section:
    rows = {name: row for name, row in remap["mappings"].items() if row}
    series, worst = effect_series(rows), remap["worst_mapping"]
    digits = decimals(point for each in series for point in each.points)  # as in the figure
    helped = sum(row["meaning"]["value"] > 0 for row in rows.values())
    sentence = (
        f"The meaning effect is positive under {helped} of {len(rows)} letterings; the worst is "
        f"{worst['mapping']}, at {signed(worst['value'], digits)}."
    )
    if len({signed(row["meaning"]["value"], digits) for row in rows.values()}) == 1:
        sentence = f"The meaning effect is {signed(worst['value'], digits)} under each of the {len(rows)} letterings."
    scale = words.scale_note(worst)
    scale += " These intervals leave out the noise of the training pairs." if subject.training_pairs(summary) else ""
    caption = f"A steer that follows meaning has a positive blue bar in every row. {scale}"
    chart = Chart("mappings", caption, LOG_ODDS, "Lettering", list(rows), series, scale=scale)
    mass = [f"{remap['answer_mass'][state]['value']:.0%}" for state in ("unsteered", "steered")]
    beside: list[Block] = [
        *_unsteered(remap.get("unsteered")),
        Paragraph(f"Valid answers hold {mass[0]} of the probability unsteered, and {mass[1]} steered.", "note"),
    ]
    blocks: list[Block] = [Columns([[chart], beside]), *_iti_search(summary["audited"])]
    return Section("remap", "Under each lettering", sentence, blocks, [chart])


def _unsteered(unsteered: Competence | None) -> Iterator[Table]:
    if unsteered:
        rows: dict[str, Performance] = {**unsteered["mappings"], "All letterings": unsteered}
        yield Table(
            ["Lettering", "Unsteered accuracy"],
            [[name, number(row.get("accuracy"), unit="share")] for name, row in rows.items()],
            "Whether the model can do the task at all, before any steering.",
        )


def _iti_search(audited: AuditedRecord) -> Iterator[Fold]:
    if search := audited.get("search"):
        rows = [
            [
                f"{row['heads']} (chosen)" if row == search["chosen"] else str(row["heads"]),
                f"{row['alpha']:g}",
                signed(row["gain"], 3),
            ]
            for row in search["table"]
        ]
        yield Fold("ITI's search on validation pairs", [Table(["Heads", "Strength", "Gain"], rows)])


def _compared(remap: Remap, audited: str) -> Section:
    compared = {name: split for name, split in remap["compared"].items() if "verdict" in split}
    clauses = []
    for name, split in compared.items():
        gap = split["difference"]["meaning"]
        how = words.compared(gap, "not clearly different from", "above", "below")
        clauses.append(f"{how} that of “{name}” (a difference of {words.sizes(gap)[0]})")
    sentence = f"Pair by pair and unadjusted, the meaning effect of “{audited}” is {words.listed(clauses)}."
    caption = f"Only “{audited}” has random directions to be compared with, and their mean taken off."
    if "band" not in remap["gain"]:
        caption = words.scale_note(remap["gain"])
    splits: dict[str, RemappedChange] = {audited: remap, **compared}
    views = list(words.accuracy_views(remap["accuracy"]))
    rows: list[Cells] = [
        [
            name,
            number(split["worst_mapping"], words.digits_for(remap)),
            *(number(view["steered"], unit="share") for view in words.accuracy_views(split["accuracy"]).values()),
        ]
        for name, split in splits.items()
    ]
    headings = ["Change", "Worst lettering", *(view.capitalize() for view in views)]
    accuracy = Table(headings, rows, f"After the worst lettering: the {remap['accuracy']['name']} under the change.")
    blocks = [*side_by_side("compared", "Change", splits, caption), accuracy]
    return Section("compared", "Beside other changes", sentence, blocks, blocks[:1])


def plotted(remap: Remap, side: str) -> range:
    """The places, among one side's items, of those that `margins` holds. They are evenly spaced."""
    pairs = remap["gain"]["pairs"]
    return range(0, pairs, -(-pairs // len(remap["margins"][side]["unsteered"])))


def anchor(side: str, place: int) -> str:
    """An item's row in items.html. It is a number, since a hash of the text would give the text away."""
    return f"{side}-{place + 1}"
