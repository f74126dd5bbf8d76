"""A checkpoint's weights: that all of them were loaded, and which Hub commit they are from."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import constants, try_to_load_from_cache
from safetensors import safe_open

from steeraudit.engine.shape import is_for_text
from steeraudit.errors import InputError

NAMES_SHOWN = 3
NUMBERS_COMPARED = 64  # of each weight, to tell one commit from another


def require_whole(hf: Any, report: Mapping[str, Any], name: str) -> None:
    """Refuse a model that is not the one in the checkpoint. `report` is transformers' account of loading it.

    transformers fills whatever it does not find with random numbers, and only logs that it did.
    """
    missing, unused = (_read_on_text(report[kind]) for kind in ("missing_keys", "unexpected_keys"))
    resized = _read_on_text([key for key, *_ in report["mismatched_keys"]])
    if resized:
        fault = f"it has {_listed(resized)} in another size than its configuration says"
    elif missing:
        fault = f"it lacks {_listed(missing)}, which would be left at random"
        fault += f". It also has {_listed(unused)} that the model has no place for" if unused else ""
    elif dropped := [key for key in unused if _changes_a_layer(hf, key)]:
        fault = f"it has {_listed(dropped)} that its configuration leaves out"
    else:
        return
    raise InputError(
        f"Cannot load the model {name!r}: {fault}.\nDownload it again, or save the whole model with save_pretrained, "
        "after taking it out of any wrapper such as torch.compile or DistributedDataParallel."
    )


def never_loaded(hf: Any) -> list[str]:
    """The weights that lack transformers' mark of having been read. Quantising or offloading them removes it."""
    if getattr(hf, "is_quantized", False) or hasattr(hf, "hf_device_map"):
        return []
    return [key for key, weight in hf.named_parameters() if not getattr(weight, "_is_hf_initialized", False)]


def _read_on_text(keys: Collection[str]) -> list[str]:
    return sorted(filter(is_for_text, keys))


def _changes_a_layer(hf: Any, key: str) -> bool:
    """Whether an unused weight belongs to an adapter or a linear layer. A value head or an old mask is harmless."""
    if ".lora_" in key:
        return True
    owner = dict(hf.named_modules()).get(key.rpartition(".")[0])
    return isinstance(owner, torch.nn.Linear) and not getattr(hf, "is_quantized", False)


def _listed(keys: list[str]) -> str:
    names = ", ".join(keys[:NAMES_SHOWN]) + (", …" if len(keys) > NAMES_SHOWN else "")
    return f"{len(keys):,} {'weight' if len(keys) == 1 else 'weights'} ({names})"


def loaded_commit(name: str, revision: str | None) -> str | None:
    """The Hub commit that has just been loaded; None for a folder."""
    for file in () if Path(name).is_dir() else ("config.json", "adapter_config.json"):
        if isinstance(cached := try_to_load_from_cache(name, file, revision=revision), str):
            return Path(cached).parent.name
    return None


def matching_commit(hf: Any) -> str | None:
    """The cached Hub commit whose weights a model has. transformers does not remember which one it loaded."""
    name = hf.config.name_or_path
    if not name or Path(name).exists():
        return None
    repository = Path(constants.HF_HUB_CACHE) / f"models--{name.replace('/', '--')}"
    snapshots = sorted(repository.glob("snapshots/*"))
    weights = {_from_block_on(key): weight for key, weight in hf.named_parameters() if is_for_text(key)}
    matching = [snapshot.name for snapshot in snapshots if _holds(snapshot, weights)]
    if len(matching) > 1 and (main := loaded_commit(name, None)) in matching:
        return main
    return matching[0] if matching else None


def _from_block_on(key: str) -> str:
    """The end of a weight's name, which stays the same inside a multimodal or PEFT wrapper."""
    parts = key.replace(".base_layer", "").split(".")
    return ".".join(parts[next((index for index, part in enumerate(parts) if part.isdigit()), -2) :])


def _holds(snapshot: Path, weights: Mapping[str, torch.Tensor]) -> bool:
    """Whether each weight that the files and the model both have begins with the same numbers."""
    same = []
    for file in snapshot.glob("*.safetensors"):
        with safe_open(file, "pt") as stored:
            for key in filter(is_for_text, stored.keys()):
                ours, theirs = weights.get(_from_block_on(key)), stored.get_slice(key)
                if ours is None or ours.is_meta or not ours.ndim or not ours.is_floating_point():
                    continue
                if list(ours.shape) == theirs.get_shape():
                    first = [each[:1].flatten()[:NUMBERS_COMPARED].to("cpu", ours.dtype) for each in (ours, theirs)]
                    same.append(torch.equal(*first))
    return bool(same) and all(same)
