"""The commands that run a model: audit, build, sweep, compare, repair, try and demo."""

import sys
from collections.abc import Callable, Mapping
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import steeraudit
from steeraudit.cli.flags import with_flags
from steeraudit.cli.gate import show_gate
from steeraudit.core.command_settings import BuildSettings, CompareSettings, RepairSettings, SweepSettings, TrySettings
from steeraudit.core.config import with_config
from steeraudit.core.settings import Settings
from steeraudit.errors import GateFailed, InputError

if TYPE_CHECKING:
    from steeraudit.results.result import Result

DEMO_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
MODEL = typer.Option(
    metavar="NAME|FOLDER", help="A Hugging Face name, a model folder, or NAME@URL on a vLLM server.", show_default=False
)
Data = Annotated[
    str | None,  # not a Path, which would fold the double slash in hf://
    typer.Argument(metavar="[DATA]", help="A data file, a CAA folder, or an hf://datasets/ file.", show_default=False),
]
Model = Annotated[str | None, MODEL]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="The run folder. Rerun a command to resume it.")]
Config = Annotated[Path | None, typer.Option(metavar="FILE", help="A YAML file of options; flags win over it.")]


@with_flags(Settings)
def audit(data: Data = None, model: Model = None, out: Out = None, config: Config = None, **options: Any) -> None:
    """Split a steering gain into what follows the answer's meaning and what follows its letter.

    With no DATA, audit a --vector in free text: whether it works, at what dose, and what it breaks.
    """
    run_and_show("audit", {"data": data, "model": model, "out": out, "config": config, **options})


@with_flags(BuildSettings)
def build(
    data: Annotated[
        str | None, typer.Argument(metavar="[FILE]", help="A trait file, or a file of pairs.", show_default=False)
    ] = None,
    model: Model = None,
    out: Out = None,
    config: Config = None,
    **options: Any,
) -> None:
    """Go from a description, a file or two lists of prompts to a vector that is tested in free text."""
    run_and_show("build", {"data": data, "model": model, "out": out, "config": config, **options})


@with_flags(SweepSettings)
def sweep(data: Data = None, model: Model = None, out: Out = None, config: Config = None, **options: Any) -> None:
    """Choose a layer and a dose on validation pairs, and audit only that choice on test pairs."""
    run_and_show("sweep", {"data": data, "model": model, "out": out, "config": config, **options})


@with_flags(RepairSettings)
def repair(data: Data = None, model: Model = None, out: Out = None, config: Config = None, **options: Any) -> None:
    """Search for a vector that follows meaning, and audit it under encodings that the search never saw."""
    run_and_show("repair", {"data": data, "model": model, "out": out, "config": config, **options})


@with_flags(CompareSettings, repeated=("method", "vector", "adapter"))
def compare(
    data: Annotated[
        list[str] | None,
        typer.Argument(metavar="DATA...|DIR...", help="Data files; or, with no --model, finished runs."),
    ] = None,
    model: Annotated[
        list[str] | None, typer.Option(metavar="NAME|FOLDER", help="A Hugging Face name or a folder. Repeatable.")
    ] = None,
    out: Out = None,
    config: Config = None,
    **options: Any,
) -> None:
    """Set methods, vector files and simply asking side by side, on the same test pairs."""
    run_and_show("compare", {"data": data, "model": model, "out": out, "config": config, **options})


@with_flags(TrySettings)
def try_vector(
    vector: Annotated[str, typer.Argument(metavar="VECTOR", help="A vector file.", show_default=False)],
    model: Annotated[str, MODEL],
    prompt: Annotated[list[str] | None, typer.Option(metavar="TEXT", help="What to reply to. Repeatable.")] = None,
    **options: Any,
) -> None:
    """Read what a vector makes a model write, at a few doses. It scores nothing and saves nothing."""
    from steeraudit.report.previews import show_tried
    from steeraudit.workflows import trying

    show_tried(*trying.try_vector(model, prompt or (), vector=vector, **options))


@with_flags(Settings, only=("device", "dtype"))
def demo(
    model: Annotated[str, typer.Option(metavar="NAME|FOLDER", help="The model to audit.")] = DEMO_MODEL,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Default: a new folder under runs/.")] = None,
    **options: Any,
) -> None:
    """Build a negative-to-positive sentiment vector on bundled sentences, and audit it."""
    from steeraudit.tasks import DEMO_DATA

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
    from huggingface_hub.utils import disable_progress_bars

    if Path(model).is_dir():
        return "Nothing to download."
    try:
        with disable_progress_bars():
            files = snapshot_download(model, allow_patterns="model*.safetensors", dry_run=True)
    except Exception:  # offline or unknown; loading the model will say which
        files = []
    if not files:
        return "Its weights will be downloaded if they are not cached; their size could not be looked up."
    size = sum(file.file_size or 0 for file in files if file.will_download)
    return f"This downloads {size / 1e9:.1f} GB, once." if size else "It is cached: nothing to download."
