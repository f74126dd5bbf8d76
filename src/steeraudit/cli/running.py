"""The commands that run a model: those of `registry.COMMANDS`, try and demo."""

import sys
from collections.abc import Callable, Mapping
from contextlib import redirect_stderr
from datetime import datetime
from io import StringIO
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import steeraudit
from steeraudit.cli.flags import with_flags
from steeraudit.cli.gate import show_gate
from steeraudit.core.command_settings import TrySettings
from steeraudit.core.config import with_config
from steeraudit.core.settings import Settings
from steeraudit.errors import GateFailed, InputError

if TYPE_CHECKING:
    from steeraudit.results.result import Result

DEMO_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
MODEL = typer.Option(
    metavar="NAME|FOLDER", help="A Hugging Face name, a model folder, or NAME@URL on a vLLM server.", show_default=False
)
MODELS = typer.Option(metavar="NAME|FOLDER", help="A Hugging Face name or a folder. Repeatable.", show_default=False)
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="The run folder. Rerun a command to resume it.")]
Config = Annotated[Path | None, typer.Option(metavar="FILE", help="A YAML file of options; flags win over it.")]


def command_for(kind: type[Settings]) -> Callable[..., None]:
    """The command that calls the public function of this name, with a flag for each of its keywords."""
    # Text and not a Path, which would fold the double slash in hf://.
    given: Any = list[str] if kind.TAKES_SEVERAL else str
    metavar, help = kind.ARGUMENT
    data_type: Any = Annotated[given | None, typer.Argument(metavar=metavar, help=help, show_default=False)]
    model_type: Any = Annotated[given | None, MODELS if kind.TAKES_SEVERAL else MODEL]

    @with_flags(kind)
    def command(
        data: data_type = None, model: model_type = None, out: Out = None, config: Config = None, **options: Any
    ) -> None:
        run_and_show(kind.COMMAND, {"data": data, "model": model, "out": out, "config": config, **options})

    command.__doc__ = kind.ABOUT
    return command


@with_flags(TrySettings)
def try_vector(
    vector: Annotated[str, typer.Argument(metavar="VECTOR", help="A vector file.", show_default=False)],
    model: Annotated[str, MODEL],
    prompt: Annotated[list[str] | None, typer.Option(metavar="TEXT", help="What to reply to. Repeatable.")] = None,
    **options: Any,
) -> None:
    """Read what a vector makes a model write, at a few doses. It scores nothing and saves nothing."""
    from steeraudit.report.previews import show_tried
    from steeraudit.workflows import generate

    show_tried(*generate.try_vector(model, prompt or (), vector=vector, **options))


@with_flags(Settings, only=("device", "dtype"))
def demo(
    model: Annotated[str, typer.Option(metavar="NAME|FOLDER", help="The model to audit.")] = DEMO_MODEL,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Default: a new folder under runs/.")] = None,
    **options: Any,
) -> None:
    """Build a negative-to-positive sentiment vector on bundled sentences, and audit it."""
    from steeraudit.data import DEMO_DATA

    print(f"Auditing a negative-to-positive vector on {model}. {_download_note(model)}", file=sys.stderr)
    out = out or Path("runs", f"demo-{datetime.now():%Y%m%d-%H%M%S}")
    task = {"data": DEMO_DATA, "task": "sentiment", "contrast": "negative:positive"}
    # The training pairs are given, which saves finding out how many are needed.
    run_and_show("audit", {**task, "model": model, "out": out, "train_pairs": 12, "wordings": 1, **options})


def run_and_show(name: str, options: Mapping[str, Any]) -> None:
    """Call the public function of this name, and print its result."""
    given = with_config({option: value for option, value in options.items() if value != []})
    if "out" not in given and not given.get("dry_run"):
        raise InputError("Give --out DIR, the folder for the results.")
    command: Callable[..., Result] = getattr(steeraudit, name)
    try:
        result = command(**given)
    except GateFailed as failed:
        result = failed.result
    except KeyboardInterrupt as interrupt:
        for result_so_far in getattr(interrupt, "__notes__", ()):
            print(result_so_far, flush=True)
        raise
    if given.get("dry_run"):
        from steeraudit.report.previews import show_dry_run

        show_dry_run(result.summary)
        return
    from steeraudit.report.terminal import show

    show(result.local, result.folder)
    if given.get("require"):
        show_gate(steeraudit.gate(result, given["require"]))


def _download_note(model: str) -> str:
    from huggingface_hub import snapshot_download

    if Path(model).is_dir():
        return "Nothing to download."
    try:
        with redirect_stderr(StringIO()):  # its progress bar would look like a download
            files = snapshot_download(model, allow_patterns="model*.safetensors", dry_run=True)
    except Exception:  # offline or unknown; loading the model will say which
        files = []
    if not files:
        return "Its weights will be downloaded if they are not cached; their size could not be looked up."
    size = sum(file.file_size or 0 for file in files if file.will_download)
    return f"This downloads {size / 1e9:.1f} GB, once." if size else "It is cached: nothing to download."
