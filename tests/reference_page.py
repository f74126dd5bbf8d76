"""The tables of options in docs/reference.md, from the flags that the settings generate. `make reference` runs this."""

from pathlib import Path

import typer

from steeraudit.cli import app

PAGE = Path(__file__).parents[1] / "docs/reference.md"
MARK = "<!-- The rest of this page is written by `make reference`. -->\n"
OTHERS = ("build", "sweep", "compare", "repair", "try")


def options(command):
    flags = typer.main.get_command(app).commands[command].params
    return [flag for flag in flags if flag.opts[0].startswith("--") and flag.name != "help_all"]


def row(flag):
    name = "/".join(flag.opts + flag.secondary_opts) + (f" {flag.metavar}" if flag.metavar else "")
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in (f"`{name}`", flag.help)) + " |\n"


def table(title, flags):
    return f"\n| {title} | Meaning |\n|---|---|\n" + "".join(map(row, flags))


def current():
    text, panels = PAGE.read_text("utf-8").partition(MARK)[0] + MARK + "\n### Of audit\n", {}
    for flag in options("audit"):
        panels.setdefault(flag.rich_help_panel or "The run", []).append(flag)
    text += "".join(table(*panel) for panel in panels.items())
    text += (
        "\n### Where other commands differ\n\nEach one's `--help-all` also shows which of audit's options it takes.\n"
    )
    same = {(flag.name, flag.help) for flag in options("audit")}
    for command in OTHERS:
        own = [flag for flag in options(command) if (flag.name, flag.help) not in same and flag.name != "model"]
        text += table(f"`{command}`", own)
    return text


if __name__ == "__main__":
    PAGE.write_text(current(), "utf-8")
