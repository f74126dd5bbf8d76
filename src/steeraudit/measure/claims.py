"""The four claims that a steering result can make, and whether the studies that ran support them."""

from collections.abc import Mapping

from steeraudit.measure.context import Results


def claims(studies: Mapping[str, Results]) -> dict[str, str]:
    remap = studies["remap"]
    held = {
        "moves_score": stands_positive(remap["gain"]),
        "follows_meaning": (remap["verdict"], remap.get("direction")) == ("meaning", "toward")
        and not _row_is_larger(studies.get("factorial")),
        "selective": studies.get("selectivity", {}).get("supported"),
        "changes_generation": studies.get("open-ended", {}).get("supported"),
    }
    words = {True: "supported", False: "not_supported", None: "not_tested"}
    return {claim: words[outcome] for claim, outcome in held.items()}


def stands_positive(estimate: Results) -> bool:
    return bool(estimate["stands"] and estimate.get("adjusted", estimate)["value"] > 0)


def _row_is_larger(factorial: Results | None) -> bool:
    return factorial is not None and abs(factorial["row"]["value"]) > abs(factorial["meaning"]["value"])
