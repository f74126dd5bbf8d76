"""What a steer costs: the dose curve, and side effects on unrelated text."""

from steeraudit.core.significance import decimals
from steeraudit.report.blocks import Cells, Chart, Columns, Section, Series, Table, effect_series, exact, number
from steeraudit.report.words import compared, sizes, two_figures
from steeraudit.summary.cost import AtDose, Dose, SideEffects
from steeraudit.summary.run import Summary


def dose(study: Dose, summary: Summary) -> Section:
    doses, slopes = study["doses"], study["slope"]
    meaning, *letter = sizes(*(slopes[part] for part in ("meaning", "identifier") if part in slopes))
    also = f" and {letter[0]} to the letter" if letter else ""
    sentence = (
        f"Each unit of alpha adds {meaning} to the meaning effect{also}; the meaning moves the wrong way in "
        f"{study['wrong_way']['meaning']['value']:.0%} of pairs."
    )
    # The unsteered model is on every curve: no change at alpha 0.
    unsteered = AtDose(alpha=0, gain=exact(0), meaning=exact(0), identifier=exact(0))
    curve = dict(
        sorted(
            (doses | ({"0": unsteered} if study.get("from_zero", True) else {})).items(),
            key=lambda row: row[1]["alpha"],
        )
    )
    chart = Chart(
        "dose",
        "The gain split at each dose, not adjusted for controls. Shading is the 95% interval.",
        "Change in log-odds",
        "Alpha",
        list(curve),
        effect_series(curve, ("gain", "meaning", "identifier")),
        x=[row["alpha"] for row in curve.values()],
    )
    digits = decimals(row.get("kl") for row in doses.values())
    rows: list[Cells] = [
        [
            name,
            number(row["answer_mass"], unit="share"),
            *(number(cost, digits, "level") for cost in (row.get("kl"), row.get("loss"))),
        ]
        for name, row in doses.items()
    ]
    caption = (
        f"Valid answers hold {study['unsteered']['answer_mass']['value']:.0%} of the probability unsteered. "
        "KL divergence and change in loss are on unrelated text, in nats per steered token."
    )
    table = Table(["Alpha", "Valid answers", "KL", "Loss"], rows, caption)
    return Section("dose", "At other doses", sentence, [Columns([[chart], [table]])])


def side_effects(study: SideEffects, summary: Summary) -> Section:
    kl = study["kl"]
    how = compared(kl, "about as much as", "more than", "less than")
    sentence = (
        f"The steer disturbs unrelated text {how} a random direction of its size does: a KL divergence of "
        f"{two_figures(kl['value'])} nats per steered token, against {two_figures(kl['band']['value'])}."
    )
    series = [Series("Steered", "first", [kl, study["loss"]])]
    if "neutral" in (asking := study.get("asking", {})):  # without it, the figure is that of any prefix
        sentence += (
            f" Simply asking costs {two_figures(asking['kl']['value'])} beyond a neutral sentence of its length."
        )
        series.append(Series("Simply asking", "second", [asking["kl"], asking["loss"]]))
    chart = Chart(
        "side-effects",
        f"On {kl['groups']} passages unrelated to the task. * marks a value clearly outside what random directions do.",
        "Nats per steered token",
        "Measure",
        ["KL divergence from the unsteered model", "Change in loss"],
        series,
    )
    return Section("side-effects", "Side effects", sentence, [chart])
