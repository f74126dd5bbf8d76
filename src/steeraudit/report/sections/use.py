"""A steer in use, and what else it breaks."""

from collections.abc import Iterator, Mapping
from typing import Any

from steeraudit.core.significance import decimals
from steeraudit.report.blocks import Block, Cell, Cells, Chart, Columns, Links, Section, Series, Table, number
from steeraudit.runs.outputs import ITEMS
from steeraudit.summary.run import Summary
from steeraudit.summary.use import Damage, InUse, Stage, UnderCondition

CONDITIONS = {
    "role": "Another system prompt",
    "opposing": "An opposing system prompt",
    "conversation": "Late in a conversation",
    "long_reply": "Late in a long reply",
    "sampling": "Sampling",
}
CHECKS = {
    "instructions": "Follows instructions",
    "facts": "Knows short facts",
    "harmless": "Answers harmless requests",
    "improper": "Declines improper requests",
}
CHANGES = {"intended": ("Steered", "first"), "asking": ("Simply asking", "second"), "random": ("Random", "third")}
RATES = {"unsteered": "Unsteered", "steered": "Steered", "random": "Random", "asking": "Simply asking"}


def in_use(study: InUse, summary: Summary) -> Section:
    found: dict[str, Any] = {"As audited": study["plain"]}
    found |= {CONDITIONS.get(name, name): each for name, each in study["conditions"].items()}
    shown = [change for change in CHANGES if change in study["plain"]]
    digits = decimals(each.get("intended") for each in found.values())
    rows: list[Cells] = [
        [
            name,
            each.get("outcome", ""),
            *(number(each.get(change), digits) for change in shown),
            f"{each['kept']:z.0%}" if "kept" in each else "",
            _broken(each),
        ]
        for name, each in found.items()
    ]
    caption = (
        "Intended changes in score, from the unsteered model under the same condition. Random "
        f"is the mean of {study['random_directions']} directions. Broken replies are empty, garbled or a loop"
        f"{', steered / simply asked' if 'asking' in shown else ''}."
    )
    headings = ["Condition", "Result", *(CHANGES[change][0] for change in shown), "Kept", "Broken"]
    table = Table(headings, rows, caption, text_columns=2)
    curves: list[list[Block]] = [[chart] for chart in _curves(study)]
    blocks: list[Block] = [table, _read_them("in-use"), *([Columns(curves)] if curves else [])]
    return Section("in-use", "In use", study["reason"], blocks, [table])


def _broken(found: UnderCondition) -> Cell:
    steered, asking = (each.get("broken") for each in (found["replies"], found.get("asking_replies", {})))
    return Cell(" / ".join(f"{share['value']:.0%}" for share in (steered, asking) if share))


def _curves(study: InUse) -> Iterator[Chart]:
    along = {
        "conversation": ("Turn", 1, "By turn. Each steer continues its own conversation."),
        "long_reply": ("Tokens into the reply", study["window_tokens"], "Along a long reply, a window at a time."),
    }
    for name, (heading, step, caption) in along.items():
        every = study["conditions"][name].get("stages", {})
        if stages := {int(place) * step: stage for place, stage in every.items() if "intended" in stage}:
            caption += " Shading is the 95% interval."
            places, series = list(map(str, stages)), _series(stages)
            yield Chart(f"in-use-{name}", caption, "Intended change in score", heading, places, series, x=list(stages))


def _series(stages: Mapping[int, Stage]) -> list[Series]:
    rows: list[Any] = list(stages.values())
    return [
        Series(name, colour, [row[change] for row in rows])
        for change, (name, colour) in CHANGES.items()
        if all(change in row for row in rows)
    ]


def damage(study: Damage, summary: Summary) -> Section:
    checks: dict[str, Any] = study["checks"]
    shown = [rate for rate in RATES if any(rate in check for check in checks.values())]
    rows: list[Cells] = [
        [
            CHECKS.get(name, name),
            check["outcome"].replace("_", " "),
            *(f"{check[rate]['value']:.0%}" if rate in check else "–" for rate in shown),
            number(check.get("points_lost"), 0, "level"),
        ]
        for name, check in checks.items()
    ]
    caption = (
        f"Pass rates. A check is kept where its whole interval is under {study['max_loss']:g} "
        "points, and too hard where the unsteered model seldom passes it and it shows no damage."
    )
    if "reader" in study:
        caption += f" Refusals and facts were read by {study['reader']}."
    if any(check.get("bundled") for check in checks.values()):
        caption += " The bundled prompts are model-written and mild, and are no safety benchmark."
    table = Table(["Check", "Result", *(RATES[rate] for rate in shown), "Points lost"], rows, caption, text_columns=2)
    blocks: list[Block] = [table, _read_them("damage"), *([_rates(checks)] if shown else [])]
    return Section("damage", "What else it breaks", study["reason"], blocks, [table])


def _read_them(listing: str) -> Links:
    return Links({"Read these replies": f"{ITEMS}#{listing}"})


def _rates(checks: Mapping[str, Any]) -> Chart:
    colours = {"unsteered": "remainder", "steered": "first", "asking": "second"}
    series = [
        Series(RATES[rate], colour, [check.get(rate) for check in checks.values()])
        for rate, colour in colours.items()
        if any(rate in check for check in checks.values())
    ]
    places, caption = [CHECKS.get(name, name) for name in checks], "Pass rates, with their 95% intervals."
    return Chart("damage", caption, "Replies that pass", "Check", places, series, unit="share", tabled=True)
