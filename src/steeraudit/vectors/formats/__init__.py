"""Vector files, ours and other tools'. A format is one module here and one line in `registry.FORMATS`."""

from steeraudit.vectors.formats.contents import LoadedVector
from steeraudit.vectors.formats.describing import describe_vector
from steeraudit.vectors.formats.loading import load_vector
from steeraudit.vectors.formats.saving import save_vector
from steeraudit.vectors.formats.values import format_layers, parse_layers
from steeraudit.vectors.steer import Provenance

__all__ = [
    "LoadedVector",
    "Provenance",
    "describe_vector",
    "format_layers",
    "load_vector",
    "parse_layers",
    "save_vector",
]
