"""`steeraudit try`."""

from typing import Annotated

import typer

from steeraudit.cli import run_options as run
from steeraudit.cli.run_options import VECTOR, option


def try_vector(
    vector: Annotated[str, typer.Argument(metavar="VECTOR", help="A vector file.", show_default=False)],
    model: Annotated[str, typer.Option(metavar="NAME|FOLDER", help="A Hugging Face name or a model folder.")],
    prompt: Annotated[list[str] | None, typer.Option(metavar="TEXT", help="What to reply to. Repeatable.")] = None,
    doses: Annotated[
        str | None, option(VECTOR, "The alphas to show. Default: four, sized to the model.", "X,Y")
    ] = None,
    alpha: Annotated[float | None, option(VECTOR, "Show this one dose.", "X")] = None,
    layer: Annotated[str | None, option(VECTOR, "Zero-based block, or a range. Default: the file's.", "N|N-M")] = None,
    at: Annotated[str | None, option(VECTOR, "Steered tokens: answer, response or all.", "TOKENS")] = None,
    op: Annotated[
        str | None, option(VECTOR, "How it is applied. Default: add, or the file's.", "add|ablate|clamp")
    ] = None,
    vector_format: Annotated[str | None, option(VECTOR, "The tool that wrote an ambiguous file.", "NAME")] = None,
    max_new_tokens: Annotated[int | None, typer.Option(metavar="N", help="Per reply. Default: 32.")] = None,
    chat: run.Chat = None,
    device: run.Device = None,
    dtype: run.Dtype = None,
    revision: run.Revision = None,
) -> None:
    """Read what a vector makes a model write, at a few doses. It scores nothing and saves nothing."""
    options = dict(locals())
    from steeraudit.report.tried import show_tried
    from steeraudit.workflows import trying

    show_tried(*trying.try_vector(options.pop("model"), options.pop("prompt") or (), **options))
