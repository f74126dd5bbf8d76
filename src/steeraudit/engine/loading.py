"""Loading a model by name or folder, or adopting one that is already in memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers

from steeraudit.engine.model import Model
from steeraudit.errors import InputError

DTYPES = ("float32", "bfloat16", "float16")


def load_model(model: Any, tokenizer: Any = None, *, device: str | None = None, dtype: str | None = None) -> Model:
    """Load a Hub name or a folder, or adopt a transformers model together with its tokenizer.

    `device` defaults to a GPU if there is one; "auto" spreads the model over all of them. `dtype` defaults to
    float32 on a CPU and the model's own on a GPU. A model that is handed in is neither moved nor converted.
    """
    if not isinstance(model, str | Path):
        if device or dtype:
            raise InputError("A loaded model keeps its device and dtype. Move it with .to(...) instead.")
        return model if isinstance(model, Model) else _adopt(model, tokenizer)
    name = str(model)
    device = _pick_device(device)
    if dtype not in (None, "auto", *DTYPES):
        raise InputError(f"Unknown dtype {dtype!r}. Use {', '.join(DTYPES)} or auto.")
    config, tokenizer = load_description(name, tokenizer)
    causal = type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
    loader = transformers.AutoModelForCausalLM if causal else transformers.AutoModelForImageTextToText
    on_cpu = device == "cpu" or (device == "auto" and not torch.accelerator.is_available())
    dtype = dtype or ("float32" if on_cpu else "auto")
    with _loading(name):
        hf = loader.from_pretrained(name, dtype=dtype, device_map=device)
    return Model(hf, tokenizer, name)


def load_description(name: str, tokenizer: Any = None) -> tuple[Any, Any]:
    """A model's configuration and tokenizer, without its weights."""
    with _loading(name):
        # An adapter's folder names its base model, and often has no tokenizer of its own.
        base = name
        if adapter := transformers.utils.find_adapter_config_file(name):
            base = transformers.PreTrainedConfig._dict_from_json_file(adapter)["base_model_name_or_path"]
        config = transformers.AutoConfig.from_pretrained(base, trust_remote_code=False)
        if tokenizer is None:
            has_tokenizer = not Path(name).is_dir() or (Path(name) / "tokenizer_config.json").exists()
            tokenizer = transformers.AutoTokenizer.from_pretrained(
                name if has_tokenizer else base, trust_remote_code=False
            )
    _require_decoder(config, name)
    return config, tokenizer


def _adopt(hf: Any, tokenizer: Any) -> Model:
    if not (hasattr(hf, "config") and hasattr(hf, "get_output_embeddings")):
        raise InputError(f"{type(hf).__name__} is not a model. Give a name, a folder or a transformers model.")
    if tokenizer is None:
        raise InputError("A loaded model needs its tokenizer: load_model(model, tokenizer).")
    name = hf.config.name_or_path or type(hf).__name__
    _require_decoder(hf.config, name)
    if hf.get_output_embeddings() is None:
        raise InputError(f"{type(hf).__name__} has no output layer. Load it with AutoModelForCausalLM.")
    return Model(hf, getattr(tokenizer, "tokenizer", tokenizer), name)  # a processor holds a tokenizer


def _require_decoder(config: Any, name: str) -> None:
    masked = type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING
    if getattr(config, "is_encoder_decoder", False) or (masked and not getattr(config, "is_decoder", False)):
        raise InputError(f"{name} is not a causal language model. Use a decoder-only model.")


def _pick_device(device: str | None) -> str:
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    if device is None:
        return accelerator.type if accelerator else "cpu"
    if device not in ("auto", "cpu"):
        kind, _, index = device.partition(":")
        if not accelerator or kind != accelerator.type or (index and int(index) >= torch.accelerator.device_count()):
            fix = f"cpu, {accelerator.type} or auto" if accelerator else "cpu"
            raise InputError(f"The device {device!r} is not available here. Use --device {fix}.")
    return device


@contextmanager
def _loading(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0]
        raise InputError(
            f"Cannot load the model {name!r}: {cause}\nGive a Hugging Face name such as "
            "HuggingFaceTB/SmolLM2-135M-Instruct or a model folder; for a gated model, run `hf auth login` first."
        ) from error
