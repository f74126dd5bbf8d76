"""The ways to get a steer, by name. A new one is a file and a line here."""

from steeraudit.core.context import Method
from steeraudit.core.settings import Settings
from steeraudit.errors import InputError
from steeraudit.methods import caa, iti, pca, probe, supplied, token_mean

METHODS: dict[str, Method] = {
    "caa": caa.METHOD,
    "iti": iti.METHOD,
    "pca": pca.METHOD,
    "probe": probe.METHOD,
    "token-mean": token_mean.METHOD,
}


def chosen_method(settings: Settings) -> Method:
    if not settings.builds_vector:
        return supplied.ADAPTER if settings.adapter else supplied.METHOD
    if settings.source not in METHODS:
        raise InputError(f"--method cannot be {settings.source!r}. Choose from {', '.join(METHODS)}.")
    return METHODS[settings.source]
