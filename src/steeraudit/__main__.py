"""The command's entry point."""

import sys

from steeraudit.runs.attempts import mark_command


def main() -> None:
    mark_command(sys.argv[1:])  # before any slow import, during which the process could be killed
    from steeraudit import cli

    cli.main()


if __name__ == "__main__":
    main()
