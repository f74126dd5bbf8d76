"""`steeraudit vector`: look inside a vector file, or write it for another tool."""

import dataclasses
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

app = typer.Typer(help="Show and convert steering vector files.", no_args_is_help=True)

File = Annotated[
    Path,
    typer.Argument(
        metavar="FILE", help="A .safetensors, .gguf, .pt, .npy, .npz or JSON file. FILE#NAME picks one of its arrays."
    ),
]
Layer = Annotated[
    str | None,
    typer.Option(help="From 0, as 17, 10-14, 3,5 or everywhere: places a bare vector or picks layers."),
]
BlocksOption = Annotated[
    int | None, typer.Option(min=1, help="The model's layer count, for negative layers and for matrices.")
]
RowOption = Annotated[
    int | None, typer.Option(min=0, help="The row of a matrix, from 0: an SAE's feature, or a concept.")
]
VectorFormat = Annotated[str | None, typer.Option(help="The tool that made FILE, where FILE does not show it.")]

TOKENS = {
    "answer": "the prompt's last token",
    "response": "the prompt's last token and all later ones",
    "all": "every token",
    "scenario": "the item's last token",
}


@app.command()
def show(
    file: File,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    layer: Layer = None,
    row: RowOption = None,
    blocks: BlocksOption = None,
    vector_format: VectorFormat = None,
) -> None:
    """Print which layers and tokens a vector steers, and its size at each."""
    from steeraudit.vectors.formats import describe_vector

    summary = describe_vector(file, layer=layer, blocks=blocks, format=vector_format, row=row)
    if as_json:
        typer.echo(json.dumps(summary, indent=2))
    else:
        _echo(_summary_lines(summary))


@app.command()
def convert(
    file: File,
    out: Annotated[Path, typer.Argument(metavar="OUT", help="A .safetensors, .gguf, .pt, .npy or .json file.")],
    layer: Layer = None,
    row: RowOption = None,
    alpha: Annotated[float | None, typer.Option(help="The dose. Default: the file's, if it has one.")] = None,
    at: Annotated[str | None, typer.Option(help="The tokens to steer: answer, response or all.")] = None,
    op: Annotated[str | None, typer.Option(help="add, ablate or clamp. Default: the file's, else add.")] = None,
    blocks: BlocksOption = None,
    vector_format: VectorFormat = None,
    to: Annotated[
        str | None, typer.Option(help="vllm for .json; for .pt: plain, lm-eval, caa, easyedit or bipo.")
    ] = None,
    model: Annotated[str | None, typer.Option(help="The model that OUT is for. No weights are loaded.")] = None,
) -> None:
    """Write a vector in the format that OUT's suffix names."""
    from steeraudit.vectors.formats import load_vector, save_vector

    steer = load_vector(
        file, layer=layer, alpha=alpha, at=at, op=op, blocks=blocks, format=vector_format, row=row, quiet=True
    )
    steer = steer.replace(
        provenance=dataclasses.replace(steer.provenance, n_blocks=blocks or steer.provenance.n_blocks)
    )
    notes = [*steer.reading.notes, *save_vector(steer, out, format=to, model=model, quiet=True)]
    _echo([f"Note: {note}" for note in notes], err=True)
    _echo(
        [
            f"Read {file} ({steer.reading.format}): {_blocks(steer.layers, steer.site)}, at {_tokens(steer.at)}, "
            + (f"dose {steer.alpha:g}" if steer.has_dose else "with no dose"),
            f"Wrote {out}",
        ]
    )


def _summary_lines(summary: dict[str, Any]) -> list[str]:
    encoding, layers = summary["extracted_under"], [int(layer) for layer in summary["layers"]]
    facts = {
        "Format": summary["format"],
        "Model": summary["model"],
        "Method": summary["method"],
        "Made from": summary["made_from"],
        "Contrast": summary["contrast"] and " -> ".join(summary["contrast"]),
        "Extracted under": ", ".join(encoding) if isinstance(encoding, tuple) else encoding,
        "Fitted on": summary["fitted_on"] and "texts whose hashes it stores; an audit keeps them out of its test",
        "Hidden size": summary["hidden_size"],
        "Operator": summary["op"],
        "Added to" if summary["op"] == "add" else "Applied to": (
            "a layer that the file does not name" if summary["unplaced"] else _blocks(layers, summary["site"])
        ),
        "Tokens": _tokens(summary["at"]),
        "Dose": f"{summary['alpha']:g}" if summary["has_dose"] else "none recorded",
        "Passed": ", ".join(summary["passed"]),
        "Failed": ", ".join(summary["failed"]),
    }
    lines = [f"{name:<17}{value}" for name, value in facts.items() if value]
    norms = [*summary["layers"].items(), *(("?", vector) for vector in summary["unplaced"])]
    if summary["site"] == "everywhere" and len({vector["norm"] for _, vector in norms}) == 1:
        norms = [("all", norms[0][1])]
    if norms:
        lines += ["", "Layer  Norm", *(f"{layer:>5}  {vector['norm']:.4g}" for layer, vector in norms)]
    remarks = [f"Note: {note}" for note in summary["notes"]] + [f"To use it: {need}" for need in summary["needs"]]
    return [*lines, "", *remarks] if remarks else lines


def _blocks(layers: Iterable[int], site: str) -> str:
    from steeraudit.vectors.formats import format_layers

    if site == "everywhere":
        return "every layer's input, and every attention and MLP output"
    layers = list(layers)
    if not layers:
        return ""
    part = "attention heads" if site == "heads" else "output"
    return f"the {part} of layer{'s' if len(layers) > 1 else ''} {format_layers(layers)}"


def _tokens(at: str | int | None) -> str:
    if at is None:
        return "not recorded"
    return f"{TOKENS[at]} ({at})" if isinstance(at, str) else f"the prompt's token {at}"


def _echo(lines: list[str], err: bool = False) -> None:
    from steeraudit.errors import printable

    for line in lines:
        typer.echo(printable(line), err=err)
