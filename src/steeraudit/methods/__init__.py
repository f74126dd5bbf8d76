"""The ways to get a steer, by name. A new one is a file and a line here."""

from steeraudit.core.option_values import method_file
from steeraudit.core.plan import Method
from steeraudit.core.settings import Settings
from steeraudit.errors import InputError
from steeraudit.methods import caa, iti, own, pca, probe, prompt_lists, supplied, token_mean, trait

METHODS: dict[str, Method] = {
    "caa": caa.METHOD,
    "iti": iti.METHOD,
    "pca": pca.METHOD,
    "probe": probe.METHOD,
    "token-mean": token_mean.METHOD,
    "trait": trait.METHOD,
    "prompts": prompt_lists.METHOD,
}
SUPPLIED = {"vector": supplied.VECTOR, "adapter": supplied.ADAPTER, "intervention": supplied.INTERVENTION}


def chosen_method(settings: Settings) -> Method:
    if settings.method is None and settings.source in SUPPLIED:
        return SUPPLIED[settings.source]
    if callable(settings.method) or method_file(settings.method):
        return own.method_for(settings, METHODS | SUPPLIED)
    if settings.source not in METHODS:
        raise InputError(f"--method cannot be {settings.source!r}. Choose from {', '.join(METHODS)}, or FILE.py:NAME.")
    return METHODS[settings.source]
