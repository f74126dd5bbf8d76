"""Loading a model by name or folder, or adopting one that is already in memory."""

import copy
import gc
import json
import pickle
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import SafetensorError

from steeraudit.engine import checkpoint
from steeraudit.engine.budget import LESS_MEMORY, is_out_of_memory
from steeraudit.engine.footprint import Footprint, loader_for
from steeraudit.engine.model import Model
from steeraudit.engine.widening import keeping_narrow
from steeraudit.errors import InputError
from steeraudit.inputs import note_model

DTYPES = ("float32", "bfloat16", "float16", "8bit", "4bit")
# torch and transformers report a damaged checkpoint with a bare RuntimeError or OSError.
DAMAGED_WEIGHTS = ("PytorchStreamReader", "conversion of the weights", "loading state_dict", "mmap can", "[Errno 22]")


def load_model(
    model: Any,
    tokenizer: Any = None,
    *,
    device: str | None = None,
    dtype: str | None = None,
    revision: str | None = None,
) -> Model:
    """Load a Hub name or a folder, or adopt a transformers model together with its tokenizer.

        model = load_model("HuggingFaceTB/SmolLM2-135M-Instruct", dtype="bfloat16")

    `device` defaults to a GPU if there is one; "auto" spreads the model over all of them. `dtype` defaults to
    float32 on a CPU and the model's own on a GPU; "8bit" and "4bit" quantise it with bitsandbytes. `revision` is a
    Hub model's branch, tag or commit. A model that is handed in is neither moved nor converted.
    """
    if not isinstance(model, str | Path):
        if device or dtype or revision:
            raise InputError("A loaded model keeps its device, dtype and revision. Move it with .to(...) instead.")
        return model if isinstance(model, Model) else _adopt(model, tokenizer)
    name = str(model)
    device, dtype = _placement(device, dtype)
    config, tokenizer = load_description(name, tokenizer, revision)
    precision = _precision(dtype, config, name)
    gc.collect()  # an earlier run's model lives on in cycles, and would leave this one no memory for its batches
    try:
        with _loading(name, revision):
            size = Footprint.of(config, device, dtype)
            if device != "auto" and (shortage := size.shortage()):  # auto can use the disk
                raise InputError(shortage)
            with keeping_narrow() if size.stays_narrow else nullcontext():
                hf = _load_weights(config, name, revision, device_map=device, **precision)
        return Model(hf, tokenizer, name, checkpoint.loaded_commit(name, revision))
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
    raise InputError(f"{name} does not fit in the memory of {device}. {LESS_MEMORY}.")  # with no hold on its tensors


def _load_weights(config: Any, name: str, revision: str | None, **options: Any) -> Any:
    """An adapter is loaded after its base model, since transformers would report on the adapter's weights alone."""
    base, base_revision = _base_of(name, revision)
    hf, report = loader_for(config).from_pretrained(
        base, revision=base_revision, output_loading_info=True, ignore_mismatched_sizes=True, **options
    )
    checkpoint.require_whole(hf, report, base)
    if base == name and hasattr(hf, "peft_config"):  # the adapter lies beside its base, and the report was on it alone
        checkpoint.require_whole(hf, report | {"missing_keys": checkpoint.never_loaded(hf)}, name)
    elif base != name:
        report = hf.load_adapter(name, adapter_kwargs={"revision": revision}, ignore_mismatched_sizes=True)
        checkpoint.require_whole(hf, report.to_dict(), name)
    return hf


def _base_of(name: str, revision: str | None) -> tuple[str, str | None]:
    """Where the configuration and weights are: an adapter names its base model, unless it is saved beside it."""
    adapter = transformers.utils.find_adapter_config_file(name, revision=revision)
    if not adapter or (Path(name) / "config.json").exists():
        return name, revision
    return json.loads(Path(adapter).read_bytes())["base_model_name_or_path"], None


def footprint(model: Any, device: str | None, dtype: str | None, revision: str | None) -> Footprint:
    """The memory and work that the model would take, found without loading its weights."""
    if isinstance(model, str | Path):
        return Footprint.of(load_description(str(model), revision=revision)[0], *_placement(device, dtype))
    hf = load_model(model).hf
    return Footprint.of(hf.config, str(hf.device), str(hf.dtype).removeprefix("torch."))


def _placement(device: str | None, dtype: str | None) -> tuple[str, str]:
    device = _pick_device(device)
    if dtype not in (None, "auto", *DTYPES):
        raise InputError(f"Unknown dtype {dtype!r}. Use {', '.join(DTYPES)} or auto.")
    on_cpu = device == "cpu" or (device == "auto" and not torch.accelerator.is_available())
    return device, dtype or ("float32" if on_cpu else "auto")


def load_description(name: str, tokenizer: Any = None, revision: str | None = None) -> tuple[Any, Any]:
    """A model's configuration and tokenizer, without its weights."""
    if revision and Path(name).is_dir():
        raise InputError(f"{name} is a folder, and only a Hub model has revisions. Leave out --revision.")
    with _loading(name, revision):
        base = _base_of(name, revision)
        note_model(name)
        note_model(base[0])
        config = transformers.AutoConfig.from_pretrained(base[0], revision=base[1], trust_remote_code=False)
        if tokenizer is None:  # an adapter's folder often has none of its own
            has_tokenizer = not Path(name).is_dir() or (Path(name) / "tokenizer_config.json").exists()
            tokenizer = _load_tokenizer(*((name, revision) if has_tokenizer else base))
    _require_decoder(config, name)
    return config, _text_tokenizer(tokenizer)


def _load_tokenizer(name: str, revision: str | None) -> Any:
    fix = "Download it again, or save its tokenizer beside the weights with tokenizer.save_pretrained."
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, revision=revision, trust_remote_code=False)
    except (OSError, ImportError):
        raise
    except Exception as error:  # the tokenizers library raises a bare Exception
        raise InputError(f"Cannot load the tokenizer of {name!r}: {_cause(error)}\n{fix}") from error
    tokenizer.clean_up_tokenization_spaces = False  # replies are read and scored as they were written
    if not tokenizer.decode(tokenizer.encode("a b"), skip_special_tokens=True).strip():
        # With no files to read, transformers makes a tokenizer that knows only its special tokens.
        raise InputError(f"Cannot load the tokenizer of {name!r}: its files are missing.\n{fix}")
    if getattr(tokenizer, "is_fast", False) and not tokenizer.chat_template:
        # Some multimodal models keep their template with the processor's files alone.
        settings, _ = transformers.ProcessorMixin.get_processor_dict(name, revision=revision)
        tokenizer.chat_template = settings.get("chat_template")
    return tokenizer


def _text_tokenizer(given: Any) -> Any:
    """An ordinary tokenizer, from one that may be a processor or Mistral's own kind."""
    tokenizer = given if hasattr(given, "get_vocab") else given.tokenizer  # a processor holds one
    if type(tokenizer).__module__.endswith("mistral_common"):  # it has no text template and no offsets
        with tempfile.TemporaryDirectory(prefix="steeraudit-") as folder:
            try:
                tokenizer.save_pretrained(folder, save_format="hf")
            except ValueError as error:
                raise InputError(
                    f"Cannot convert Mistral's own tokenizer: {_cause(error)}\n"
                    "That takes transformers 5.15 or later. Or uninstall mistral-common, to use the model's other one."
                ) from error
            return transformers.AutoTokenizer.from_pretrained(folder)
    if tokenizer is not given and not tokenizer.chat_template:
        tokenizer = copy.copy(tokenizer)
        tokenizer.chat_template = given.chat_template
    return tokenizer


def _precision(dtype: str, config: Any, name: str) -> dict[str, Any]:
    if not dtype.endswith("bit"):
        return {"dtype": dtype}
    if getattr(config, "quantization_config", None):
        raise InputError(f"{name} is already quantised. Leave out --dtype {dtype}.")
    if find_spec("bitsandbytes") is None:
        raise InputError(f"--dtype {dtype} needs bitsandbytes. Run `pip install bitsandbytes`.")
    arithmetic = torch.float16 if config.dtype == torch.float16 else torch.bfloat16
    in_4_bits = {"load_in_4bit": True, "bnb_4bit_quant_type": "nf4", "bnb_4bit_compute_dtype": arithmetic}
    options = in_4_bits if dtype == "4bit" else {"load_in_8bit": True}
    return {"dtype": arithmetic, "quantization_config": transformers.BitsAndBytesConfig(**options)}


def _adopt(hf: Any, tokenizer: Any) -> Model:
    if not (hasattr(hf, "config") and hasattr(hf, "get_output_embeddings")):
        raise InputError(f"{type(hf).__name__} is not a model. Give a name, a folder or a transformers model.")
    if tokenizer is None:
        raise InputError("A loaded model needs its tokenizer: load_model(model, tokenizer).")
    name = hf.config.name_or_path or type(hf).__name__
    _require_decoder(hf.config, name)
    if hf.get_output_embeddings() is None:
        raise InputError(f"{type(hf).__name__} has no output layer. Load it with AutoModelForCausalLM.")
    return Model(hf, _text_tokenizer(tokenizer), name, checkpoint.matching_commit(hf))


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
def _loading(name: str, revision: str | None) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        if (fix := _fix_for(error)) is None:
            raise
        at = f" at revision {revision!r}" if revision else ""
        raise InputError(f"Cannot load the model {name!r}{at}: {_cause(error)}\n{fix}") from error


def _fix_for(error: Exception) -> str | None:
    """What the user can do about an error in loading; None where it is not about the model's files."""
    said = str(error)
    damaged = isinstance(error, SafetensorError | pickle.UnpicklingError | EOFError)
    if damaged or any(words in said for words in DAMAGED_WEIGHTS):
        return "Its weights are cut short or damaged. Download or save them again."
    if isinstance(error, ImportError):  # a quantised model names the library that it needs
        return "Install the missing package."
    if not isinstance(error, OSError | ValueError):
        return None
    if "dispatched on the CPU" in said or "offload" in _cause(error):
        return f"It does not fit in the GPUs' memory. {LESS_MEMORY}."
    access = "run `hf auth login`, or set HF_HUB_OFFLINE=1 to use a copy that is already downloaded"
    if "gated repo" in said:
        return f"Accept its licence on huggingface.co and {access}."
    return (
        "Give a Hugging Face name such as HuggingFaceTB/SmolLM2-135M-Instruct or a model folder. "
        f"For a gated model, {access}."
    )


def _cause(error: Exception) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[0]
