"""Checks a real summary against its declared type: no key undeclared, and no value of another type."""

from functools import cache

from pydantic import TypeAdapter
from runs.children import leaves

from steeraudit.core.command_settings import RepairSettings, SweepSettings
from steeraudit.core.option_values import WITHHELD
from steeraudit.summary.run import SettingsRecord, Summary

UNDECLARED_SETTINGS = {
    *RepairSettings.model_fields,
    *SweepSettings.model_fields,
} - SettingsRecord.__annotations__.keys()
USERS_TEXT = {"instruction", "system", "question", "opposite", "text", "ray"}
adapter = cache(TypeAdapter)


def validate(summary, declared=Summary):
    adapter(declared).validate_python(_with_declared_settings(summary), strict=True, extra="forbid")
    withheld = {place[-1] for place, leaf in leaves(summary).items() if WITHHELD.fullmatch(str(leaf))}
    assert withheld <= USERS_TEXT, "if this text is ours, add its key to PUBLIC_KEYS"


def _with_declared_settings(node):
    if not isinstance(node, dict):
        return node
    copied = {key: _with_declared_settings(child) for key, child in node.items()}
    if "settings" in copied:
        copied["settings"] = {key: value for key, value in node["settings"].items() if key not in UNDECLARED_SETTINGS}
    return copied
