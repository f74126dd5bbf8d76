"""The errors that a user is meant to see, as opposed to faults of ours, and safe text for messages."""

from typing import Any


class InputError(ValueError):
    """Bad input. The message names the cause and the fix; the command prints it and exits with status 2."""


class GateFailed(Exception):
    """A run finished, and does not support a claim of `require`. The command exits with status 3."""

    def __init__(self, gate: Any, result: Any) -> None:
        super().__init__(str(gate))
        self.gate, self.result = gate, result


def printable(text: str) -> str:
    """Spell out control characters, so that users' text cannot drive a terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
