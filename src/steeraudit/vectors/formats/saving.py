"""Writing a `Steer` in a chosen format, and saying what that format loses."""

from pathlib import Path

import numpy as np

from steeraudit.errors import InputError
from steeraudit.files import replacing
from steeraudit.vectors.formats.loading import naming
from steeraudit.vectors.formats.registry import writer_for
from steeraudit.vectors.steer import Provenance, Steer


def save_vector(
    path: Path | str, steer: Steer, provenance: Provenance | None = None, *, format: str | None = None
) -> list[str]:
    """Write the whole file or nothing, in the format of its suffix, and return warnings for the user.

    `format` chooses among the formats that share a suffix, such as "lm-eval" for .pt.
    """
    path, provenance = Path(path), provenance or steer.provenance
    warnings = []
    with naming(path):
        format_name, writer = writer_for(path, format)
        if steer.site == "heads" and "heads" not in writer.keeps:
            raise InputError("Only steeraudit's format holds a steer on attention heads. Write .safetensors.")
        if steer.op != "add" and "op" not in writer.keeps:
            raise InputError(
                f"Tools that read the {format_name} format would add this vector, but its operator is {steer.op!r}. "
                "Write .safetensors."
            )
        if writer.at not in (None, steer.at):
            warnings.append(
                f"This vector is for at={steer.at!r}, but tools that read the {format_name} format steer at "
                f"{writer.at!r}: other tokens than the audited ones. Audit it with --at {writer.at} first."
            )
        if steer.alpha != 1 and "dose" not in writer.keeps:
            warnings.append(
                f"This format has no dose field, so the vector is multiplied by {steer.alpha:g}. Use it at strength 1."
            )
            with np.errstate(over="ignore", invalid="ignore"):  # Steer refuses what overflowed.
                dosed = {layer: steer.alpha * vector for layer, vector in steer.vectors.items()}
            steer = steer.replace(vectors=dosed, alpha=1.0)
        known = provenance.contrast or provenance.extracted_under or provenance.fitted_on
        if known and "provenance" not in writer.keeps:
            warnings.append(
                "This format does not record the contrast, the extraction encoding or the groups that the "
                "vector was fitted on. Keep a .safetensors copy for audits."
            )
        try:
            with replacing(path) as scratch:
                scratch.touch()  # torch would report an unwritable folder as a RuntimeError.
                return warnings + writer.write(scratch, path.name, steer, provenance)
        except OSError as error:
            raise InputError(f"It cannot be written ({error.strerror}). Choose another path.") from error
