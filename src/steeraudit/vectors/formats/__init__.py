"""Vector files, ours and other tools'. A new format is one `Format` and one line in `registry.FORMATS`."""

from steeraudit.vectors.formats.describing import describe_vector
from steeraudit.vectors.formats.loading import load_vector
from steeraudit.vectors.formats.saving import is_same_name, save_vector, without_location, written_by_us
from steeraudit.vectors.formats.values import format_layers, parse_layers
from steeraudit.vectors.steer import Provenance

__all__ = [
    "Provenance",
    "describe_vector",
    "format_layers",
    "is_same_name",
    "load_vector",
    "parse_layers",
    "save_vector",
    "without_location",
    "written_by_us",
]
