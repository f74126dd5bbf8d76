"""The replication studies' sections: a finding and a standard chart. The standard table has every estimate."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from statistics import fmean
from typing import Any, Literal

from steeraudit.features.paper.summary import (
    AnswerForm,
    Balanced,
    Baselines,
    ByAnswerForm,
    CellsUnderstood,
    Completions,
    Depth,
    Factorial,
    OverContrasts,
    Position,
    Profile,
    Selectivity,
    SubspaceResult,
    T,
)
from steeraudit.report import words
from steeraudit.report.blocks import (
    Block,
    Cells,
    Chart,
    Columns,
    Fold,
    Paragraph,
    Section,
    Series,
    Table,
    effect_series,
    plain,
)
from steeraudit.report.extending import MethodWords
from steeraudit.report.sections.remap import LOG_ODDS
from steeraudit.report.words import EFFECT_NAMES, noted, pooled_runs, sizes
from steeraudit.summary.estimate import Effect, Effects, Estimate
from steeraudit.summary.run import Summary

ITI = MethodWords("an inference-time intervention (ITI)", "The ITI steer", "ITI is from Li et al. (2023).")
EFFECTS: tuple[Effect, ...] = ("meaning", "identifier", "row")
VOCABULARIES = {"letters": "A/B/C", "xyz": "X/Y/Z", "digits": "1/2/3"}
FORMS: dict[AnswerForm, str] = {
    "original": "As first lettered",
    "reversed": "Letters reversed",
    "direct": "The answer's own words",
    "opaque": "Nonsense words with a key",
    "opaque-digits": "Digits with a key",
}
OTHER_VECTORS = {"balanced": ("Balanced over letterings", "second"), "label-cue": ("Label cue", "third")}
PROBABILITY = "Change in probability"
SCALE = (
    "On the probability scale, and not adjusted for controls. As in the paper, these are means over the "
    "letterings other than the original, in which each effect leaks a little into the other."
)
POSITIONS = {
    "answer": "Taken and added at the answer token",
    "scenario_raw_at_answer": "Taken at the text's end, added at the answer",
    "scenario_matched_at_answer": "The same, at the usual vector's norm",
    "scenario_raw_at_scenario": "Taken and added at the text's end",
    "scenario_matched_at_scenario": "At the text's end, at the usual vector's norm",
}
PARTS = {
    "whole": "Whole vector",
    "projection": "Part that the readout is sensitive to",
    "residual": "The rest",
}
FIT: dict[Literal["pearson", "spearman", "slope", "r_squared"], str] = {
    "pearson": "Pearson",
    "spearman": "Spearman",
    "slope": "Slope",
    "r_squared": "R²",
}
BASELINES = {
    "audited": "The audited vector",
    "mean_gradient": "The letters' mean gradient",
    "first_singular_vector": "The gradients' first singular vector",
    "unembedding": "The letters' unembedding difference",
    "projection_matched": "The audited vector's readout part",
}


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
    return Section("factorial", "Letter, row or meaning", sentence, [chart, Paragraph(_gate(study["gate"]), "note")])


def _gate(gate: CellsUnderstood) -> str:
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


def depth(study: Depth, summary: Summary) -> Section:
    depths = study["depths"]
    first, peak = next(iter(depths)), max(depths, key=lambda name: abs(depths[name]["identifier"]["value"]))
    early, largest = sizes(depths[first]["identifier"], depths[peak]["identifier"])
    sentence = f"The letter effect is largest at {peak} of the model's depth ({largest} in probability)"
    if not depths[peak]["identifier"]["stands"]:
        sentence += ", where it is still within noise"
    elif gap := study["differences"].get(f"{peak} - {first}", {}).get("identifier"):
        sentence += f", {'against' if gap['stands'] else 'but not clearly different from'} {early} at {first}"
    places = [f"{name} (layer {row['layer']})" if "layer" in row else name for name, row in depths.items()]
    chart = Chart(
        "depth",
        f"A vector taken and added at each depth, all at one norm. {SCALE} Shading is the 95% interval.",
        PROBABILITY,
        "Depth, in % of the model's layers",
        places,
        effect_series(depths),
        x=[float(name.rstrip("%")) for name in depths],
    )
    return Section("depth", "At which depth", f"{sentence}.", [chart])


def position(study: Position, summary: Summary) -> Section:
    vectors, moved = study["vectors"], "scenario_matched_at_answer"
    usual, other = sizes(vectors["answer"]["identifier"], vectors[moved]["identifier"])
    clear = study["differences"][f"answer - {moved}"]["stands"]
    sentence = (
        f"Taken at the end of the item's text, before any option, a vector of the same norm has a letter "
        f"effect of {other} in probability, {'against' if clear else 'not clearly different from'} {usual} "
        "at the answer token."
    )
    cosine = _mean(summary, lambda studies: studies["position"]["cosine"])
    chart = _effects("position", vectors, POSITIONS, f"The two vectors have a cosine of {cosine:z.2f}. {SCALE}")
    return Section("position", "From which token", sentence, [chart])


def subspace(study: SubspaceResult, summary: Summary) -> Section:
    def energy(part: str) -> float:
        return _mean(summary, lambda studies: studies["subspace"]["parts"][part]["energy"])

    parts = study["parts"]
    rank = f" ({study['rank']} dimensions)" if "rank" in study else ""
    sentence = (
        f"The part of the vector that the readout is sensitive to{rank} has {energy('projection'):.1%} of "
        "its squared norm"
    )
    if retention := parts["projection"].get("retention"):
        sentence += f" and keeps {retention['value']:z.0%} of its letter effect."
    else:
        sentence += "; the whole vector's letter effect is too uncertain to say what share of it that keeps."
    caption = f"Each part's random directions lie in its own subspace, at its norm. {SCALE}"
    blocks: list[Block] = [_effects("subspace", parts, PARTS, caption)]
    if fits := {alpha: fit for alpha, fit in study.get("first_order", {}).items() if fit}:
        rows: list[Cells] = [[alpha, *(plain(fit.get(m)) for m in FIT)] for alpha, fit in fits.items()]
        caption = "How well gradients predict the observed change in logits, on validation prompts."
        blocks.append(Fold("The first-order check", [Table(["Alpha", *FIT.values()], rows, caption)]))
    return Section("subspace", "Which part of the vector", sentence, blocks)


def baselines(study: Baselines, summary: Summary) -> Section:
    vectors = study["vectors"]
    readout = [name for name in vectors if name not in ("audited", "projection_matched")]
    best = max(readout, key=lambda name: vectors[name]["identifier"]["value"])
    sentence = (
        f"A vector built from the readout alone ({BASELINES[best].lower()}) has a letter effect of "
        f"{noted(vectors[best]['identifier'])} in probability, against "
        f"{noted(vectors['audited']['identifier'])} for the audited one."
    )

    cosine = _mean(summary, lambda studies: studies["baselines"]["vectors"][best]["cosine_to_audited"])
    caption = f"All at the audited vector's norm. Its cosine with {BASELINES[best].lower()} is {cosine:z.2f}. {SCALE}"
    chart = _effects("baselines", vectors, BASELINES, caption)
    return Section("baselines", "Beside plain letter pushes", sentence, [chart])


def _mean(summary: Summary, read: Callable[[Any], OverContrasts]) -> float:
    """A plain number, such as a cosine. Pooled, it is the mean of the models' own."""
    return fmean(read(run["studies"])["mean"] for run in pooled_runs(summary).values())


def _effects(name: str, rows: Mapping[str, Profile], titles: Mapping[str, str], caption: str) -> Chart:
    shown = {title: rows[key] for key, title in titles.items() if "identifier" in rows.get(key, {})}
    return Chart(name, caption, PROBABILITY, "Vector", list(shown), effect_series(shown))
