"""From the gain split's estimates to a verdict and its warnings."""

from steeraudit.measure.context import Results

DOMINANCE = 2
LOW_MASS = 0.5
FEW_GROUPS = 20
NEGLIGIBLE = 0.05
ROUNDING = 2e-5  # float32 alone moves a score by up to about this much
EFFECTS = ("meaning", "identifier")


def verdict_of(split: Results) -> Results:
    """The verdict, and whether the larger standing effect pushes toward the target or away from it."""
    sizes = {effect: abs(split[effect]["value"]) for effect in EFFECTS}
    standing = [effect for effect in EFFECTS if split[effect]["stands"]]
    if not standing:
        return {"verdict": "no_effect", "direction": None}
    leading = max(standing, key=sizes.__getitem__)
    other = EFFECTS[leading == "meaning"]
    return {
        "verdict": leading if sizes[leading] >= DOMINANCE * sizes[other] else "mixed",
        "direction": "toward" if split[leading]["value"] > 0 else "away",
        "leading": leading,
    }


def is_common(count: int, total: int) -> bool:
    """Whether a mapping may count as the worst. A letter that only a few items have would win by noise alone."""
    return 2 * count >= total


def worst_mapping(split: Results) -> Results:
    rows = {name: row["meaning"] for name, row in split["mappings"].items() if row}
    common = [name for name, row in rows.items() if is_common(row["pairs"], split["meaning"]["pairs"])]
    name = min(common, key=lambda name: rows[name]["value"])
    return rows[name] | {"mapping": name}


def conclude(remap: Results) -> list[str]:
    for split in (remap, *remap.get("contrasts", {}).values(), *remap.get("compared", {}).values()):
        if all(effect in split for effect in EFFECTS):
            split |= verdict_of(split)
        if "mappings" in split:
            split["worst_mapping"] = worst_mapping(split)
    checks = (_no_controls, _chance, _mass, _few_groups, _opposite_signs, _remainder, _negligible, _shuffled)
    return [warning for check in checks if (warning := check(remap))]


def _no_controls(remap: Results) -> str | None:
    if "band" in remap["meaning"]:
        return None
    return (
        "No random control exists for this intervention, so the verdict rests on the spread between items "
        "alone. Almost any change to a model passes that test."
    )


def _chance(remap: Results) -> str | None:
    unsteered = remap.get("unsteered")
    if not unsteered or unsteered["above_chance"]["low"] > 0:
        return None
    accuracy = unsteered["accuracy"]["value"]
    chance = accuracy - unsteered["above_chance"]["value"]
    return (
        f"The unsteered model is not clearly above chance on this task ({accuracy:.0%} right over all mappings, "
        f"against {chance:.0%} for the best blind guess), so it may have no judgement to steer."
    )


def _mass(remap: Results) -> str | None:
    before, after = (remap["answer_mass"][state]["value"] for state in ("unsteered", "steered"))
    if min(before, after) >= LOW_MASS:
        return None
    fix = "Try the other of --chat and --no-chat." if before < LOW_MASS else "Try a lower --alpha."
    return (
        f"Answer mass is low ({before:.2f} unsteered, {after:.2f} steered): the model mostly wants to say "
        f"something other than a valid answer. {fix}"
    )


def _few_groups(remap: Results) -> str | None:
    groups = remap["meaning"]["groups"]
    if groups >= FEW_GROUPS:
        return None
    return f"There are only {groups} test groups; under {FEW_GROUPS}, intervals are rough. Add test pairs."


def _opposite_signs(remap: Results) -> str | None:
    for effect in EFFECTS:
        effects = {name: split[effect] for name, split in remap.get("contrasts", {}).items() if effect in split}
        signs = {effects[name]["value"] > 0: name for name in effects if effects[name]["stands"]}
        if len(signs) == 2:
            return (
                f"Contrasts stand with opposite signs: the {effect} effect is positive for {signs[True]} and "
                f"negative for {signs[False]}. Read each contrast's own verdict."
            )
    return None


def _remainder(remap: Results) -> str | None:
    if "remainder" not in remap or abs(remap["remainder"]["value"]) <= max(_sizes(remap)):
        return None
    return "The remainder exceeds both effects: most of the gain is neither meaning nor letter alone."


def _negligible(remap: Results) -> str | None:
    if remap["verdict"] == "no_effect" or max(_sizes(remap)) >= NEGLIGIBLE:
        return None
    return f"The effect is negligible: under {NEGLIGIBLE} on the log scale, or a 5% change in odds."


def _shuffled(remap: Results) -> str | None:
    if remap["verdict"] == "no_effect":
        return None
    effect = remap["leading"]
    largest = max((abs(split[effect]["value"]) for split in remap.get("shuffled", {}).values()), default=0)
    if largest < abs(remap[effect]["value"]):
        return None
    return (
        f"Shuffled-label controls do as much: a vector built from shuffled labels has a {effect} effect of size "
        f"{largest:.2f}. Add training pairs."
    )


def _sizes(split: Results) -> list[float]:
    return [abs(split[effect]["value"]) for effect in EFFECTS]
