"""The options of the commands that run a model. An option that is not given is None, and takes its default later."""

from pathlib import Path
from typing import Annotated, Any

import typer

VECTOR, METHOD, SIZE, PLACE = "What is audited", "Method", "Size", "Where it runs"
STUDY, FREE_TEXT = "Single studies", "Free text"


def option(panel: str, help: str, metavar: str | None = None) -> Any:
    return typer.Option(help=help, metavar=metavar, rich_help_panel=panel, show_default=False)


Data = Annotated[
    str | None,
    typer.Argument(metavar="[DATA]", help="A data file, a CAA folder, or an hf://datasets/ file.", show_default=False),
]
Model = Annotated[str | None, typer.Option(metavar="NAME|FOLDER", help="A Hugging Face name or a model folder.")]
Revision = Annotated[str | None, typer.Option(metavar="REV", help="A Hub model's branch, tag or commit.")]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="The run folder. Rerun a command to resume it.")]
Config = Annotated[Path | None, typer.Option(metavar="FILE", help="A YAML file of options; flags win over it.")]

Layer = Annotated[str | None, option(VECTOR, "Zero-based block, or a range. Default: 75% depth.", "N|N-M")]
VectorFormat = Annotated[str | None, option(VECTOR, "The tool that wrote an ambiguous file.", "NAME")]
Instruction = Annotated[str | None, option(VECTOR, "The wording of the instruction baseline.", "TEXT")]

TrainPairs = Annotated[int | None, option(SIZE, "Per contrast. Default: as many as needed, up to 256.", "N")]
ValidationPairs = Annotated[int | None, option(SIZE, "Per contrast. Default: 32.", "N")]
TestPairs = Annotated[int | None, option(SIZE, "Per contrast. Default: until the answer is clear, up to 128.", "N")]
Controls = Annotated[int | None, option(SIZE, "Random directions. Default: 20.", "N")]
Wordings = Annotated[int | None, option(SIZE, "Wordings for each pair. Default: one, in turn.", "N")]

Chat = Annotated[bool | None, option(METHOD, "Use the chat template. Default: if there is one.")]
Space = Annotated[bool | None, option(METHOD, "A space before the answer. Default: as the model prefers.")]
Seed = Annotated[int | None, option(METHOD, "For the splits and the resampling. Default: 0.", "N")]
Capability = Annotated[str | None, option(STUDY, "Multiple-choice questions to measure lost accuracy on.", "FILE")]
NeutralText = Annotated[Path | None, option(STUDY, "Unrelated text to measure side effects on.", "FILE")]

OpenPrompts = Annotated[str | None, option(FREE_TEXT, "Prompts to generate replies to.", "FILE")]
OpenItems = Annotated[int | None, option(FREE_TEXT, "Test on at most this many prompts.", "N")]
Direction = Annotated[str | None, option(FREE_TEXT, "The change you intend.", "increase|decrease")]
MaxNewTokens = Annotated[int | None, option(FREE_TEXT, "Per reply.", "N")]

Workers = Annotated[int | None, option(PLACE, "Run on this many Ray workers, a model each.", "N")]
GpusPerWorker = Annotated[int | None, option(PLACE, "Spread each worker's model over this many GPUs.", "N")]
Ray = Annotated[str | None, option(PLACE, "Join this Ray cluster.", "ADDRESS")]
Device = Annotated[str | None, option(PLACE, "cpu, cuda, cuda:N, mps, or auto for all GPUs.", "DEVICE")]
Dtype = Annotated[
    str | None,
    option(PLACE, "float32 (a CPU's default), bfloat16, float16, 8bit or 4bit. On a GPU: the model's own.", "DTYPE"),
]
