"""Checks a real summary against its declared type: no key undeclared, and no value of another type."""

from functools import cache
from typing import get_type_hints

from pydantic import TypeAdapter
from runs.children import leaves

from steeraudit.core.option_values import WITHHELD
from steeraudit.registry import COMMANDS, SECTIONS, STUDIES
from steeraudit.summary.run import SettingsRecord, Studies, Summary

OPTIONS = {name for kind in COMMANDS.values() for name in kind.model_fields}
UNDECLARED_SETTINGS = OPTIONS - SettingsRecord.__annotations__.keys()
USERS_TEXT = {"instruction", "system", "question", "opposite", "text", "ray"}
adapter = cache(TypeAdapter)


def validate(summary, declared=Summary):
    adapter(declared).validate_python(_known_to_the_core(summary), strict=True, extra="forbid")
    withheld = {place[-1] for place, leaf in leaves(summary).items() if WITHHELD.fullmatch(str(leaf))}
    assert withheld <= USERS_TEXT, "if this text is ours, add its key to PUBLIC_KEYS"


def _known_to_the_core(node):
    """Without the options and studies of features. Those studies are checked against their own types."""
    if not isinstance(node, dict):
        return node
    copied = {key: _known_to_the_core(child) for key, child in node.items()}
    if "settings" in copied:
        copied["settings"] = {key: value for key, value in node["settings"].items() if key not in UNDECLARED_SETTINGS}
    if isinstance(studies := copied.get("studies"), dict):
        for name in studies.keys() - Studies.__annotations__.keys():
            validate(
                studies.pop(name), STUDIES[name].result if name in STUDIES else get_type_hints(SECTIONS[name])["study"]
            )
    return copied
