"""From a file or an object, and the user's options, to a `Steer`."""

import dataclasses
import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from numbers import Integral
from pathlib import Path
from typing import Any, Literal

import numpy as np

from steeraudit.errors import InputError, printable
from steeraudit.files import split_part
from steeraudit.inputs import note_file
from steeraudit.vectors.formats import native
from steeraudit.vectors.formats.containers import open_file
from steeraudit.vectors.formats.contents import Contents, Format, Source
from steeraudit.vectors.formats.registry import reader_for
from steeraudit.vectors.formats.values import array_listing, format_layers, named_arrays, parse_layers, quoted
from steeraudit.vectors.steer import EVERYWHERE, FileReading, Steer

log = logging.getLogger("steeraudit")

Layers = Sequence[int] | Literal["everywhere"]


class OptionNeeded(InputError):
    """The file is sound, but leaves open something that only the user knows."""


def load_vector(
    source: Any,
    *,
    layer: int | str | Iterable[int] | None = None,
    alpha: float | None = None,
    at: str | None = None,
    op: str | None = None,
    format: str | None = None,
    blocks: int | None = None,
    row: int | None = None,
    quiet: bool = False,
) -> Steer:
    """Read a vector file of ours or another tool's, or a repeng or steering-vectors object.

        steer = load_vector("happy.gguf", layer="10-14", alpha=2)

    The keywords mirror the options `--layer`, `--alpha`, `--at`, `--op`, `--vector-format`, `--blocks` and `--row`.
    The steer keeps what the file says it was fitted on, so auditing it is the same as auditing the file. How the file
    was understood is kept as the steer's `reading`, and logged unless `quiet`.
    """
    layers = as_layers(layer)
    reader, contents = read_contents(source, blocks, format, row)
    with naming(source):
        if contents.row_question:
            raise OptionNeeded(contents.row_question)
        contents, layers = act_everywhere(contents, layers, op)
        vectors, layer_notes = place_layers(contents, layers, blocks)
        tokens, token_notes = choose_tokens(reader, contents, at)
        its_dose = contents.alpha if op in (None, contents.op) else None  # each operator has its own scale
        is_chosen = at is not None or (contents.at is not None and contents.has_tokens)
        steer = Steer(
            vectors,
            alpha=its_dose if alpha is None else alpha,
            at=tokens if is_chosen or tokens != "answer" else None,
            site=contents.site,
            op=op or contents.op,
            provenance=contents.provenance,
            file=_file_of(source),
        )
        steer = steer.on_blocks(blocks) if blocks else steer
    notes = (*contents.notes, *layer_notes, *token_notes)
    if steer.is_idle:
        notes += ("The vector or its dose is zero, so it steers nothing.",)
    for note in () if quiet else notes:
        log.warning("%s", note)
    return steer.replace(reading=FileReading(reader.name, notes, tuple(layer_notes)))


def as_layers(layer: Any) -> Any:
    """One layer, or text as --layer takes it, as the layers that it names. A list or None stays as it is."""
    if isinstance(layer, str):
        return parse_layers(layer)
    return [layer] if isinstance(layer, Integral) else layer


def read_contents(source: Any, n_blocks: int | None, format: str | None, row: int | None) -> tuple[Format, Contents]:
    if file := _file_of(source):
        note_file(file)
    with naming(source):
        kind, opened = _opened(*split_part(source)) if _is_path(source) else ("", Source(source))
        opened = dataclasses.replace(opened, n_blocks=n_blocks, row=row)
        reader = reader_for(kind, opened, format)
        if row is not None and (opened.is_ours or not reader.takes_row):
            raise InputError(f"It is read as {reader.name}, with no rows to choose from. --layer picks its layers.")
        contents = reader.read(opened)
        is_export = opened.is_ours and reader is not native.FORMAT
        return reader, native.with_record(contents, opened.metadata) if is_export else contents


def _opened(path: str, name: str) -> tuple[str, Source]:
    kind, source = open_file(Path(path).expanduser())
    if not name:
        return kind, source
    if name not in (named := named_arrays(source.value)):
        fix = f"It holds {array_listing(named)}. Pick one of those" if named else "Leave out the # and that name"
        raise InputError(f"It has no array called {quoted(name)}. {fix}.")
    if source.is_ours:
        raise InputError(
            "steeraudit wrote it, so it is read whole. Leave out the # and that name; --layer picks layers."
        )
    return kind, Source(named[name], source.path)


def act_everywhere(contents: Contents, layers: Layers | None, op: str | None) -> tuple[Contents, Sequence[int] | None]:
    """Resolve `--layer everywhere`. Returns what the file then holds, and the layers that remain to be picked."""
    if layers is None and op == "ablate" and contents.ablated_everywhere:
        layers = EVERYWHERE
    if not isinstance(layers, str):
        if layers is not None and contents.site == EVERYWHERE:  # the user moves it to these layers' outputs
            return dataclasses.replace(contents, layers={}, rows=_one_direction(contents)[None], site="block"), layers
        return contents, layers
    if contents.site == EVERYWHERE:
        return contents, None
    if contents.site == "heads":
        raise InputError("It steers attention heads, so it cannot act everywhere. Leave out --layer.")
    dose = contents.alpha if contents.op == "ablate" else None
    everywhere = Contents({0: _one_direction(contents)}, at="all", alpha=dose, site=EVERYWHERE, op="ablate")
    return dataclasses.replace(everywhere, provenance=contents.provenance, row_question=contents.row_question), None


def _one_direction(contents: Contents) -> np.ndarray:
    rows = np.stack(list(contents.layers.values())) if contents.rows is None else contents.rows
    if (rows != rows[0]).any():
        raise InputError(
            f"It holds {len(rows)} directions, and an ablation everywhere removes one. "
            "Pick a matrix's with --row N, or save one layer's alone: steeraudit vector convert FILE OUT --layer N."
        )
    return rows[0]


@contextmanager
def naming(source: Any) -> Iterator[None]:
    """Start input errors with the file that they are about."""
    try:
        yield
    except InputError as error:
        subject = os.fspath(source) if _is_path(source) else "The vector"
        raise type(error)(printable(f"{subject}: {error}")) from error.__cause__


def place_layers(
    contents: Contents, wanted: Sequence[int] | None, n_blocks: int | None
) -> tuple[dict[int, np.ndarray], list[str]]:
    """The vectors by layer, and notes on how they got there."""
    chosen = None if wanted is None else sorted({_from_start(layer, n_blocks) for layer in wanted})
    if chosen == []:
        raise InputError("No layers were chosen. Give --layer at least one, or leave it out.")
    if contents.rows is not None:
        vectors, notes = _place_rows(contents.rows, chosen)
    elif contents.movable and chosen not in (None, list(contents.layers)):
        vectors, notes = _place_rows(np.stack(list(contents.layers.values())), chosen)
        notes.append(f"Its name or metadata says layer {format_layers(contents.layers)}; --layer puts it elsewhere.")
    else:
        vectors, notes = _pick_layers(contents, chosen, n_blocks)
    if n_blocks is not None and max(vectors) >= n_blocks:
        raise InputError(
            f"It steers layer {max(vectors)}, but the model's layers are 0-{n_blocks - 1}. Check the model and --layer."
        )
    return vectors, notes


def choose_tokens(format: Format, contents: Contents, at: str | None) -> tuple[str | int, list[str]]:
    """The tokens to steer, and a note where they are not the file's."""
    if at is not None:
        if contents.at in (None, at):
            return at, []
        return at, [f"Steering at {at!r} as asked; the {format.name} format would steer at {contents.at!r}."]
    if contents.at is not None:
        return contents.at, []
    if format.default_at is None:
        raise OptionNeeded(
            "It does not say which tokens to steer; its tool leaves that to the caller. "
            "Give --at answer, response or all."
        )
    return format.default_at, [
        f"The vector does not say which tokens to steer, so the default holds: --at {format.default_at}."
    ]


def layers_from_start(contents: Contents, n_blocks: int | None) -> dict[int, np.ndarray]:
    vectors = {_from_start(layer, n_blocks): vector for layer, vector in contents.layers.items()}
    if len(vectors) < len(contents.layers):
        raise InputError("A negative and a positive number name the same layer. Keep one of them.")
    return dict(sorted(vectors.items()))


def _pick_layers(
    contents: Contents, chosen: list[int] | None, n_blocks: int | None
) -> tuple[dict[int, np.ndarray], list[str]]:
    vectors = layers_from_start(contents, n_blocks)
    if chosen is not None:
        if missing := set(chosen) - set(vectors):
            raise InputError(
                f"It has no vector for layer {format_layers(missing)}. Choose --layer from {format_layers(vectors)}."
            )
        return {layer: vectors[layer] for layer in chosen}, []
    if len(vectors) == 1 or contents.is_whole:
        return vectors, []
    if contents.choose_layer:
        raise OptionNeeded(
            f"It holds {len(vectors)} layers, and its tool steers one at a time. "
            f"Choose --layer from {format_layers(vectors)}."
        )
    return vectors, [f"All {len(vectors)} layers are steered at once. --layer picks some of them."]


def _place_rows(rows: np.ndarray, chosen: list[int] | None) -> tuple[dict[int, np.ndarray], list[str]]:
    if len(rows) == 1:
        if chosen is None:
            raise OptionNeeded(
                "It does not say which layer it belongs to. "
                "Give --layer N, the zero-based layer to whose output it is added."
            )
        notes = [f"The same vector acts at each of layers {format_layers(chosen)}."]
        return dict.fromkeys(chosen, rows[0]), notes if len(chosen) > 1 else []
    if chosen is None or len(chosen) != len(rows):
        raise OptionNeeded(
            f"It does not say which layers its {len(rows)} rows belong to. Give --vector-format "
            "hidden-directions if row k is for layer k's output, or persona-vectors if it is for layer k's "
            "input. Or give --blocks N, the model's layer count, or --layer with one layer for each row. If the rows "
            "are features or concepts, pick one with --row N."
        )
    return dict(zip(chosen, rows, strict=True)), [f"Its rows go to layers {format_layers(chosen)}, in order."]


def _from_start(layer: int, n_blocks: int | None) -> int:
    if layer >= 0:
        return layer
    if n_blocks is None:
        raise OptionNeeded(f"Layer {layer} counts from the model's last layer. Give the layer count, --blocks N.")
    if layer < -n_blocks:
        raise InputError(f"Layer {layer} lies outside a model of {n_blocks} layers. Check the model.")
    return layer + n_blocks


def _file_of(source: Any) -> Path | None:
    if isinstance(source, Steer):
        return source.file
    return Path(split_part(source)[0]).expanduser().absolute() if _is_path(source) else None


def _is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)
