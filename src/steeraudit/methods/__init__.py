"""The ways to get a steer. A new one is a file here, and a line in `registry.METHODS`."""

from steeraudit.core.option_values import function_file
from steeraudit.core.plan import Method
from steeraudit.core.settings import Settings
from steeraudit.errors import InputError
from steeraudit.methods import own, supplied
from steeraudit.registry import METHODS

SUPPLIED = {"vector": supplied.VECTOR, "adapter": supplied.ADAPTER, "intervention": supplied.INTERVENTION}


def chosen_method(settings: Settings) -> Method:
    if settings.method is None and settings.source in SUPPLIED:
        return SUPPLIED[settings.source]
    if callable(settings.method) or function_file(settings.method):
        return own.method_for(settings, [*METHODS, *SUPPLIED])
    if settings.source not in METHODS:
        raise InputError(f"--method cannot be {settings.source!r}. Choose from {', '.join(METHODS)}, or FILE.py:NAME.")
    return METHODS[settings.source]
