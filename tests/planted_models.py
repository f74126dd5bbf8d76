"""Several distinct stand-in models, and the command line run in this process."""

import sys
from unittest import mock

from planted import Planted

from steeraudit.__main__ import main


class Named(Planted):
    def __init__(self, model, name, **options):
        super().__init__(model, **options)
        self.fingerprint = name

    def describe(self):
        return super().describe() | {"name": self.fingerprint, "fingerprint": self.fingerprint}


def command(capsys, *arguments):
    """The exit status, stdout and stderr."""
    capsys.readouterr()
    with mock.patch.object(sys, "argv", ["steeraudit", *map(str, arguments)]):
        try:
            main()
        except SystemExit as stop:
            return stop.code, *capsys.readouterr()
    raise AssertionError("The command returned without an exit status.")
