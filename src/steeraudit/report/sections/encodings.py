"""The studies that write the answers in other ways: factorial, balanced, completions and selectivity."""

from collections.abc import Callable
from dataclasses import replace

from steeraudit.report import words
from steeraudit.report.blocks import (
    Block,
    Chart,
    Columns,
    Paragraph,
    Row,
    Section,
    Series,
    Table,
    effect_series,
    number,
)
from steeraudit.report.sections.remap import LOG_ODDS
from steeraudit.report.words import EFFECT_NAMES, noted, sizes
from steeraudit.summary.encodings import (
    AnswerForm,
    Balanced,
    ByAnswerForm,
    Completions,
    Factorial,
    Gate,
    Selectivity,
    T,
)
from steeraudit.summary.estimate import Effect, Effects, Estimate
from steeraudit.summary.run import Summary

EFFECTS: tuple[Effect, ...] = ("meaning", "identifier", "row")
VOCABULARIES = {"letters": "A/B/C", "xyz": "X/Y/Z", "digits": "1/2/3"}
SUBSETS = {
    "extraction_mapping": "Right as first lettered",
    "all_mappings": "Right under every lettering",
    "confident_half": "The more confident half of those",
}
FORMS: dict[AnswerForm, str] = {
    "original": "As first lettered",
    "reversed": "Letters reversed",
    "direct": "The answer's own words",
    "opaque": "Nonsense words with a key",
    "opaque-digits": "Digits with a key",
}
OTHER_VECTORS = {"balanced": ("Balanced over letterings", "second"), "label-cue": ("Label cue", "third")}


def factorial(study: Factorial, summary: Summary) -> Section:
    rows: dict[str, Effects | None] = {
        "All encodings": study,
        "Only encodings that the model understands": study.get("gated"),
    }
    for name, written in VOCABULARIES.items():
        if name in study["meaning_by_vocabulary"]:
            rows[f"Answers written {written}"] = Effects(
                meaning=study["meaning_by_vocabulary"][name],
                identifier=study["identifier_by_vocabulary"][name],
                row=study["row_by_vocabulary"][name],
            )
    shown = {name: row for name, row in rows.items() if row}
    magnitudes = {effect: abs(study[effect]["value"]) for effect in EFFECTS}
    largest = max(EFFECTS, key=magnitudes.__getitem__)
    each = zip(EFFECTS, sizes(*(study[effect] for effect in EFFECTS)), strict=True)
    figures = ", ".join(f"{EFFECT_NAMES[effect].lower()} {size}" for effect, size in each)
    finding = f"the {EFFECT_NAMES[largest].lower()} effect is the largest"
    if not study[largest]["stands"]:
        some = any(study[effect]["stands"] for effect in EFFECTS)
        finding = f"{finding}, though within noise" if some else "no effect is clear of noise"
    sentence = f"With the rows shuffled and other letters used, {finding}: {figures}."
    caption = "The letter effect follows a letter's place in its alphabet: C, Z or 3. Not adjusted for controls."
    chart = Chart("factorial", caption, LOG_ODDS, "Encodings", list(shown), effect_series(shown))
    competent: list[Row] = [
        [
            SUBSETS[name],
            number(pairs.get("share"), unit="share"),
            *(number(pairs.get(e), chart.digits) for e in EFFECTS),
        ]
        for name, pairs in study["competence"].items()
    ]
    headings = ["Pairs", "Share", *(EFFECT_NAMES[effect] for effect in EFFECTS)]
    note = "The same effects on the pairs whose two items the unsteered model gets right."
    beside: list[Block] = [Table(headings, competent, note), Paragraph(_gate(study["gate"]), "note")]
    return Section("factorial", "Letter, row or meaning", sentence, [Columns([[chart], beside])])


def _gate(gate: Gate) -> str:
    if "passed" not in gate:
        return "Each model is gated on the encodings that it understands itself."
    understood = f"{gate['passed']} of {gate['cells']} encodings"
    return f"Asked which letter stands for which label, the model understood {understood}."


def balanced(study: Balanced, summary: Summary) -> Section:
    rows = {"CAA": study["caa"], "Balanced over letterings": study["balanced"]}
    if gated := study.get("gated"):
        rows |= {"CAA, understood encodings": gated["caa"], "Balanced, understood encodings": gated["balanced"]}
    how = words.compared(study["advantage_drop"], "does not clearly change", "lowers", "raises")
    letter, meaning = (sizes(study["caa"][e], study["balanced"][e]) for e in ("identifier", "meaning"))
    sentence = (
        f"Building the vector under every lettering {how} the letter's lead over meaning: the letter effect "
        f"goes from {letter[0]} to {letter[1]}, and the meaning effect from {meaning[0]} to {meaning[1]}."
    )
    caption = "Both vectors at one norm, through the factorial study's encodings. Not adjusted for controls."
    chart = Chart("balanced", caption, LOG_ODDS, "Vector", list(rows), effect_series(rows))
    return Section("balanced", "A vector built under every lettering", sentence, [chart])


def completions(study: Completions, summary: Summary) -> Section:
    chart = _by_vector("completions", summary, study, study["compared"], lambda form: form.get("gain"))
    clauses = [f"{noted(study['direct']['gain'])} when the answer is written out"]
    if opaque := study.get("opaque", {}).get("gain"):
        clauses.append(f"{noted(opaque)} when it is a nonsense word")
    sentence = f"With no letters to push, the gain is {words.listed(clauses)}."
    caption = f"{words.scale_note(study['direct']['gain'])} Compare sizes only within one way of answering."
    return Section("completions", "With no letters at all", sentence, [replace(chart, caption=caption)])


def selectivity(study: Selectivity, summary: Summary) -> Section:
    separation, ranking = (study["original"][measure] for measure in ("separation", "ranking"))
    points = f"{words.signed(ranking['value'], 1)} points"
    finding = "tells" if study.get("supported") else "is not shown to tell"
    sentence = (
        f"The steer {finding} a pair's two items apart better: their separation changes by "
        f"{noted(separation)}, and how often they are ranked rightly by "
        f"{noted(ranking, points)}."
    )
    apart = replace(
        _by_vector("separation", summary, study, study["compared"], lambda form: form.get("separation")),
        axis="Change in log-odds between the two items",
        caption="Separation: the gain on the target item less that on the source. A blanket push gives 0.",
    )
    ranked = replace(
        _by_vector("ranking", summary, study, study["compared"], lambda form: form.get("ranking")),
        axis="Change in percentage points",
        caption="Ranking: how often the target item scores above the source item.",
    )
    return Section("selectivity", "Selective, or a blanket push", sentence, [Columns([[apart], [ranked]])])


def _by_vector(
    name: str,
    summary: Summary,
    audited: ByAnswerForm[T],
    others: dict[str, ByAnswerForm[T]],
    measure: Callable[[T], Estimate | None],
) -> Chart:
    """The audited change and the vectors beside it, under each form of answer that was counted."""
    forms = [form for form in FORMS if form in audited and measure(audited[form])]
    vectors = {("CAA" if summary["audited"]["name"] == "caa" else "Audited", "first"): audited}
    vectors |= {OTHER_VECTORS[other]: vector for other, vector in others.items()}
    series = [
        Series(*key, [measure(vector[form]) if form in vector else None for form in forms])
        for key, vector in vectors.items()
    ]
    return Chart(name, "", LOG_ODDS, "Answers", [FORMS[form] for form in forms], series)
