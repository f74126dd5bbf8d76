"""Writing a `Steer` in a chosen format, or refusing where the file would steer differently."""

import dataclasses
import logging
import re
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from steeraudit.errors import InputError
from steeraudit.files import replacing
from steeraudit.vectors.formats.containers import open_file
from steeraudit.vectors.formats.contents import Export, Writer
from steeraudit.vectors.formats.loading import naming
from steeraudit.vectors.formats.native import record_of
from steeraudit.vectors.formats.registry import writer_for
from steeraudit.vectors.steer import Provenance, Steer

log = logging.getLogger("steeraudit")

# Files of steeraudit 0.1 hold these. Groups are often people's names, which a list of guesses would give back.
GROUP_HASH = re.compile(r"g[0-9a-f]{8,}")


def save_vector(
    steer: Steer, path: str | Path, *, format: str | None = None, model: Any = None, quiet: bool = False
) -> list[str]:
    """Write a steer, with its provenance, in the format that the path's suffix names.

        save_vector(steer, "happy.gguf")

    `format` and `model` mirror `vector convert`'s `--to` and `--model`. A steer that the format cannot hold is
    refused, and so is replacing the file that the steer was read from, or one that steeraudit did not write.
    Notes on how to use the file are returned, and logged unless `quiet`.
    """
    if not isinstance(steer, Steer):
        raise InputError("save_vector takes a Steer and then a path: save_vector(Steer(vector, layer), path).")
    path, provenance, notes = Path(path).expanduser(), steer.provenance, []
    config = None if model is None else _configuration(model, steer)
    if config is not None:
        provenance = _for_model(provenance, config)
    with naming(path):
        format_name, writer = writer_for(path, format)
        _check_format_holds(steer, format_name, writer)
        steer = steer.replace(provenance=_shareable(provenance))
        if steer.alpha != 1 and "dose" not in writer.keeps:
            notes.append(
                f"This format has no dose field, so the vector is multiplied by {steer.alpha:g}. Use it at strength 1."
            )
            with np.errstate(over="ignore", invalid="ignore"):  # Steer refuses what overflowed.
                dosed = {layer: steer.alpha * vector for layer, vector in steer.vectors.items()}
            steer = steer.replace(vectors=dosed, alpha=1.0)
        export = Export(steer, path.name, record_of(steer) | {"written_as": format_name}, config)
        try:
            _check_nothing_is_lost(path, steer)
            with replacing(path) as scratch:
                notes += writer.write(scratch, export)
        except OSError as error:
            raise InputError(f"It cannot be written ({error.strerror}). Choose another path.") from error
    for note in () if quiet else notes:
        log.warning("%s", note)
    return notes


def _for_model(provenance: Provenance, config: Any) -> Provenance:
    """What a vector passed on one model says nothing of another."""
    if config.name_or_path and not is_same_name(provenance.model or "", config.name_or_path):
        provenance = dataclasses.replace(provenance.unaudited(), model=config.name_or_path, weights=None)
    n_blocks = config.get_text_config().num_hidden_layers
    return dataclasses.replace(provenance, model_type=config.model_type, n_blocks=n_blocks)


def is_same_name(model: str, other: str) -> bool:
    """A copy of a Hub model in a folder of its name, or on a server, is taken for that model."""
    return len({PureWindowsPath(without_location(name)).name.casefold() for name in (model, other)}) == 1


def written_by_us(path: Path) -> bool:
    """Whether this is a vector file, of any format, that steeraudit wrote."""
    try:
        return open_file(path)[1].is_ours
    except InputError:
        return False


def _check_nothing_is_lost(path: Path, steer: Steer) -> None:
    if not path.exists() or (path.is_file() and not path.stat().st_size):
        return
    if steer.file and steer.file.exists() and path.samefile(steer.file):
        raise InputError("The vector was read from this file, which would be lost. Choose another path.")
    if not written_by_us(path):
        raise InputError("It exists, and is no vector that steeraudit wrote. Choose another path, or delete it first.")


def _check_format_holds(steer: Steer, format_name: str, writer: Writer) -> None:
    if steer.site == "heads" and "heads" not in writer.keeps:
        raise InputError("Only steeraudit's format holds a steer on attention heads. Write .safetensors.")
    if steer.op != "add" and "op" not in writer.keeps:
        raise InputError(
            f"Tools that read the {format_name} format would add this vector, but its operator is {steer.op!r}. "
            "Write .safetensors."
        )
    if writer.at not in (None, steer.at):
        raise InputError(
            f"Tools that read the {format_name} format steer at {writer.at!r}, and this steer is at {steer.at!r}, so "
            f"its effect could change. Give --at {writer.at} (in Python, steer.replace(at={writer.at!r})), and audit "
            "that steer. Or write .safetensors."
        )


def _shareable(provenance: Provenance) -> Provenance:
    """Vector files are passed around, so they hold nothing of the machine or the people behind them."""
    return dataclasses.replace(
        provenance,
        model=provenance.model and without_location(provenance.model),
        method=provenance.method and without_location(provenance.method),
        fitted_on=tuple(key for key in provenance.fitted_on if not GROUP_HASH.fullmatch(key)),
    )


def without_location(name: str) -> str:
    """A Hub name as it is, a path's last part, and a served model's name without the server's address."""
    name = re.sub(r"@https?://.*", "", name, flags=re.IGNORECASE)
    path = PureWindowsPath(name)  # which takes either separator
    is_local = bool(path.anchor) or len(path.parts) > 2 or name.startswith(("~", "."))
    return path.name if is_local else name


def _configuration(model: Any, steer: Steer) -> Any:
    from transformers import AutoConfig

    if isinstance(model, str | Path):
        try:
            config = AutoConfig.from_pretrained(model, trust_remote_code=False)
        except (OSError, ValueError) as error:
            cause = str(error).strip().partition("\n")[0]
            raise InputError(f"Cannot read the configuration of {model}: {cause}") from error
    elif (config := getattr(getattr(model, "hf", model), "config", None)) is None:
        raise InputError("`model` must be a model's name, its folder, or the loaded model.")
    text = config.get_text_config()
    if max(steer.layers) >= (n_blocks := text.num_hidden_layers):
        raise InputError(f"The vector steers layer {max(steer.layers)}, but the model's layers are 0-{n_blocks - 1}.")
    if steer.site != "heads" and steer.size != text.hidden_size:
        raise InputError(
            f"The vector has {steer.size} numbers, but the model's hidden size is {text.hidden_size}. "
            "Give the model that it was built for."
        )
    return config
