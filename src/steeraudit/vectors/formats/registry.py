"""The known formats, and which of them a source or a file name calls for."""

import shlex
from collections.abc import Mapping
from pathlib import Path

from steeraudit.errors import InputError
from steeraudit.vectors.formats import arrays, control_vector, libraries, lm_eval, matrices, native, vllm
from steeraudit.vectors.formats.containers import kind_of
from steeraudit.vectors.formats.contents import Format, Source, Writer
from steeraudit.vectors.formats.values import array_listing, is_matrix, named_arrays, only_array, quoted

# The first format that recognises a source reads it, so the catch-all comes last.
FORMATS = (
    native.FORMAT,
    control_vector.FORMAT,
    arrays.CAA,
    arrays.EASYEDIT,
    arrays.BIPO,
    arrays.REFUSAL_DIRECTION,
    arrays.PYVENE,
    libraries.LATENTS,
    lm_eval.FORMAT,
    vllm.FORMAT,
    libraries.STEERING_VECTORS,
    libraries.AISTEER360,
    libraries.ACTIVATION_STEERING,
    libraries.REPENG,
    matrices.SAE,
    matrices.AXBENCH,
    matrices.ASSISTANT_AXIS,
    matrices.PERSONA_VECTORS,
    matrices.HIDDEN_DIRECTIONS,
    arrays.PLAIN,
)


def reader_for(kind: str, source: Source, name: str | None) -> Format:
    """The format called `name`, or else the one that we wrote the source in, or the one that recognises it."""
    able = {format.name: format for format in FORMATS if kind in format.suffixes}
    if name is not None:
        return able[_known(name, able, f"read {f'a {kind} file' if kind else 'an object'}", "--vector-format")]
    if source.is_ours and (written_as := str(source.metadata.get("written_as"))) in able:
        return able[written_as]
    for format in able.values():
        if format.recognises(source):
            return format
    if source.row is not None and is_matrix(only_array(source.value)):
        return arrays.PLAIN
    if source.path and (named := named_arrays(source.value)):
        example = shlex.quote(f"{source.path}#{next(iter(named))}")
        raise InputError(f"It holds {array_listing(named)}. Pick one by its name, as in {example}.")
    raise InputError(
        "Its layout does not show which tool made it. Give one tensor or {layer: tensor}, "
        f"or name the tool with --vector-format ({', '.join(able)})."
    )


def writer_for(path: Path, name: str | None) -> tuple[str, Writer]:
    """The format called `name`, or else the one that a file of this name has by default."""
    kind = kind_of(path)
    writers = {format.name: format.writer for format in FORMATS if format.writer}
    able = {key: writer for key, writer in writers.items() if {kind, path.suffix.lower()} & {*writer.suffixes}}
    if not able:
        suffixes = sorted({suffix for writer in writers.values() for suffix in writer.suffixes})
        raise InputError(f"Vectors are written as {', '.join(suffixes)}. Change the suffix.")
    if name is not None:
        name = _known(name, able, f"write a {path.suffix} file", "--to")
    else:
        claims = (key for key, w in able.items() if w.default_for and w.default_for.fullmatch(path.name))
        name = next(claims, next(iter(able)))
    return name, able[name]


def _known(name: str, able: Mapping[str, object], action: str, option: str) -> str:
    key = name.lower().replace("_", "-")
    if key not in able:
        raise InputError(f"No format called {quoted(name)} can {action}. Give {option} one of: {', '.join(able)}.")
    return key
