"""The studies of where an effect comes from: depth, position, subspace and baselines."""

from collections.abc import Callable, Mapping
from statistics import fmean
from typing import Literal

from steeraudit.report.blocks import (
    Block,
    Cell,
    Chart,
    Columns,
    Fold,
    Row,
    Section,
    Series,
    Table,
    effect_series,
    exact,
    number,
    plain,
)
from steeraudit.report.words import noted, pooled_runs, sizes
from steeraudit.summary.localising import Baselines, Depth, OverContrasts, Position, Profile, SubspaceResult
from steeraudit.summary.run import Studies, Summary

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


def depth(study: Depth, summary: Summary) -> Section:
    depths = study["depths"]
    first, peak = next(iter(depths)), max(depths, key=lambda name: abs(depths[name]["identifier"]["value"]))
    early, largest = sizes(depths[first]["identifier"], depths[peak]["identifier"])
    sentence = f"The letter effect is largest at {peak} of the model's depth ({largest} in probability)"
    if not depths[peak]["identifier"]["stands"]:
        sentence += ", where it is still within noise"
    elif gap := study["differences"].get(f"{peak} - {first}", {}).get("identifier"):
        sentence += f", {'against' if gap['stands'] else 'but not clearly different from'} {early} at {first}"
    places = [f"{name} (block {row['layer']})" if "layer" in row else name for name, row in depths.items()]
    chart = Chart(
        "depth",
        f"A vector taken and added at each depth, all at one norm. {SCALE} Shading is the 95% interval.",
        PROBABILITY,
        "Depth, in % of the model's blocks",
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
    pieces = ("projection", "residual")
    series = [
        Series("Share of squared norm", "first", [exact(energy(name)) for name in pieces]),
        Series("Share of letter effect", "identifier", [parts[name].get("retention") for name in pieces]),
    ]
    shares = Chart(
        "subspace-shares",
        "Energy against retention. A small part that keeps most of the effect acts on the readout directly.",
        "Share of the whole vector's",
        "Part",
        [PARTS[name] for name in pieces],
        [each for each in series if any(each.points)],
        unit="share",
    )
    bands = "Each part's random directions lie in its own subspace, at its norm."
    blocks: list[Block] = [Columns([[shares], [_effects("subspace", parts, PARTS, f"{bands} {SCALE}")]])]
    if fits := {alpha: fit for alpha, fit in study.get("first_order", {}).items() if fit}:
        rows: list[Row] = [[alpha, *(plain(fit.get(m)) for m in FIT)] for alpha, fit in fits.items()]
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

    def cosine(name: str) -> Cell:
        return plain(_mean(summary, lambda studies: studies["baselines"]["vectors"][name]["cosine_to_audited"]))

    rows: list[Row] = [
        [BASELINES[name], number(row.get("ratio"), 2, "level"), cosine(name)]
        for name, row in vectors.items()
        if name != "audited"
    ]
    table = Table(["Vector", "Letter effect, as a ratio", "Cosine"], rows, "Each against the audited vector.")
    chart = _effects("baselines", vectors, BASELINES, f"All at the audited vector's norm. {SCALE}")
    return Section("baselines", "Beside plain letter pushes", sentence, [Columns([[chart], [table]])])


def _mean(summary: Summary, read: Callable[[Studies], OverContrasts]) -> float:
    """A plain number, such as a cosine. Pooled, it is the mean of the models' own."""
    return fmean(read(run["studies"])["mean"] for run in pooled_runs(summary).values())


def _effects(name: str, rows: Mapping[str, Profile], titles: Mapping[str, str], caption: str) -> Chart:
    shown = {title: rows[key] for key, title in titles.items() if "identifier" in rows.get(key, {})}
    return Chart(name, caption, PROBABILITY, "Vector", list(shown), effect_series(shown))
