"""The one error that means "change your input", as opposed to a fault of ours, and safe text for messages."""


class InputError(ValueError):
    """Bad input. The message names the cause and the fix; the command prints it and exits with status 2."""


def printable(text: str) -> str:
    """Spell out control characters, so that users' text cannot drive a terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
