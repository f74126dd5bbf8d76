"""The studies, by name. A new one is a file and a line here."""

from collections.abc import Sequence

from steeraudit.core.context import Study
from steeraudit.errors import InputError
from steeraudit.studies import (
    balanced,
    baselines,
    capability,
    completions,
    depth,
    dose,
    factorial,
    inverted,
    open_ended,
    position,
    remap,
    selectivity,
    side_effects,
    subspace,
)

STUDIES: dict[str, Study] = {
    "remap": remap.STUDY,
    "factorial": factorial.STUDY,
    "depth": depth.STUDY,
    "position": position.STUDY,
    "subspace": subspace.STUDY,
    "baselines": baselines.STUDY,
    "balanced": balanced.STUDY,
    "completions": completions.STUDY,
    "selectivity": selectivity.STUDY,
    "inverted": inverted.STUDY,
    "open-ended": open_ended.STUDY,
    "dose": dose.STUDY,
    "side-effects": side_effects.STUDY,
    "capability": capability.STUDY,
}


def chosen_studies(names: Sequence[str]) -> dict[str, Study]:
    """`remap` gives the verdict, so it always runs."""
    if unknown := [name for name in names if name not in (*STUDIES, "all")]:
        raise InputError(f"Unknown study {unknown[0]!r}. Choose from {', '.join(STUDIES)}, or all.")
    return {name: study for name, study in STUDIES.items() if name == "remap" or {name, "all"} & set(names)}
