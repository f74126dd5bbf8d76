"""`steeraudit demo`."""

import sys
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from steeraudit.cli import run_options as run
from steeraudit.cli.audit import audit_and_show

DEMO_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"


def demo(
    model: Annotated[str, typer.Option(metavar="NAME|FOLDER", help="The model to audit.")] = DEMO_MODEL,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Default: a new folder under runs/.")] = None,
    device: run.Device = None,
    dtype: run.Dtype = None,
) -> None:
    """Build a negative-to-positive sentiment vector on bundled sentences, and audit it."""
    from steeraudit.tasks import DEMO_DATA

    print(f"Auditing a negative-to-positive vector on {model}. {_download_note(model)}", file=sys.stderr)
    audit_and_show(
        data=DEMO_DATA,
        task="sentiment",
        contrast="negative:positive",
        model=model,
        out=out or Path("runs", f"demo-{datetime.now():%Y%m%d-%H%M%S}"),
        train_pairs=12,  # given, which saves finding out how many are needed
        wordings=1,
        device=device,
        dtype=dtype,
    )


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
