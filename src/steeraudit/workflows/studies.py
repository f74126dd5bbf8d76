"""Which studies a command asks for."""

from collections.abc import Collection

from steeraudit.core.plan import Study
from steeraudit.core.settings import Settings
from steeraudit.errors import InputError
from steeraudit.registry import STUDIES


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
