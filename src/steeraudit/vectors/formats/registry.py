"""The known formats, and which of them a source or a file name calls for."""

from collections.abc import Mapping
from pathlib import Path

from steeraudit.errors import InputError
from steeraudit.vectors.formats import (
    activation_steering,
    aisteer360,
    bipo,
    caa,
    control_vector,
    easyedit,
    hidden_directions,
    latents,
    lm_eval,
    native,
    persona_vectors,
    plain,
    refusal_direction,
    repeng,
    steering_vectors,
)
from steeraudit.vectors.formats.containers import kind_of
from steeraudit.vectors.formats.contents import Format, Source, Writer
from steeraudit.vectors.formats.values import quoted

# The first format that recognises a source reads it, so the catch-all comes last.
FORMATS = (
    native.FORMAT,
    control_vector.FORMAT,
    caa.FORMAT,
    easyedit.FORMAT,
    bipo.FORMAT,
    refusal_direction.FORMAT,
    latents.FORMAT,
    lm_eval.FORMAT,
    steering_vectors.FORMAT,
    aisteer360.FORMAT,
    activation_steering.FORMAT,
    repeng.FORMAT,
    persona_vectors.FORMAT,
    hidden_directions.FORMAT,
    plain.FORMAT,
)


def reader_for(kind: str, source: Source, name: str | None) -> Format:
    """The format called `name`, or else the one that recognises the source."""
    able = {format.name: format for format in FORMATS if kind in format.suffixes}
    if name is not None:
        return able[_known(name, able, f"read {f'a {kind} file' if kind else 'an object'}", "--vector-format")]
    for format in able.values():
        if format.recognises(source):
            return format
    raise InputError(
        "Its layout does not show which tool made it. Give one tensor or {layer: tensor}, "
        f"or name the tool with --vector-format ({', '.join(able)})."
    )


def writer_for(path: Path, name: str | None) -> tuple[str, Writer]:
    """The format called `name`, or else the one that a file of this name has by default."""
    kind = kind_of(path)
    writers = {format.name: format.writer for format in FORMATS if format.writer}
    able = {key: writer for key, writer in writers.items() if kind in writer.suffixes}
    if not able:
        suffixes = sorted({suffix for writer in writers.values() for suffix in writer.suffixes})
        raise InputError(f"Vectors are written as {', '.join(suffixes)}. Change the suffix.")
    if name is not None:
        name = _known(name, able, f"write a {kind} file", "--to")
    else:
        claims = (key for key, w in able.items() if w.default_for and w.default_for.fullmatch(path.name))
        name = next(claims, next(iter(able)))
    return name, able[name]


def _known(name: str, able: Mapping[str, object], action: str, option: str) -> str:
    key = name.lower().replace("_", "-")
    if key not in able:
        raise InputError(f"No format called {quoted(name)} can {action}. Give {option} one of: {', '.join(able)}.")
    return key
