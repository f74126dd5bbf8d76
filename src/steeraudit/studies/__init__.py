"""The studies, by name. A new one is a file and a line here."""

from collections.abc import Collection

from steeraudit.core.plan import Study
from steeraudit.core.settings import Settings
from steeraudit.errors import InputError
from steeraudit.studies import (
    balanced,
    baselines,
    capability,
    completions,
    damage,
    depth,
    dose,
    factorial,
    in_use,
    inverted,
    open_ended,
    position,
    remap,
    selectivity,
    side_effects,
    subspace,
    yes_no,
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
    "yes-no": yes_no.STUDY,
    "inverted": inverted.STUDY,
    "open-ended": open_ended.STUDY,
    "in-use": in_use.STUDY,
    "damage": damage.STUDY,
    "dose": dose.STUDY,
    "side-effects": side_effects.STUDY,
    "capability": capability.STUDY,
}
# The options that only some studies read. All others decide the steer or the questions, which every study shares.
OF_SINGLE_STUDIES = {name for study in STUDIES.values() for name in study.options} - {*remap.OPTIONS, "depth_by"}


def chosen_studies(settings: Settings, lettered: bool, more: Collection[str] = ()) -> dict[str, Study]:
    """The studies that were asked for, by name or through an option, and the one that gives the verdict."""
    asked = settings.studies if lettered or "studies" in settings.typed else ("side-effects",)
    if unknown := [name for name in asked if name not in (*STUDIES, "all")]:
        raise InputError(f"Unknown study {unknown[0]!r}. Choose from {', '.join(STUDIES)}, or all.")
    usable = {name: study for name, study in STUDIES.items() if lettered or not study.lettered}
    if unusable := [name for name in asked if name not in (*usable, "all")]:
        raise InputError(f"--studies {unusable[0]} is for an audit on DATA. Give the data file, or leave it out.")
    wanted = {"remap" if lettered else "open-ended", *asked, *more}
    return {
        name: study
        for name, study in usable.items()
        if {name, "all"} & wanted or settings.typed.keys() & study.implied_by
    }
