"""GPUs for a machine that has none: CPU tensors that say they lie on one, and refuse operands from elsewhere."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

CPU = torch.device("cpu")
INDEXING = (Tensor.__getitem__, Tensor.__setitem__)
# These take only a shape or a type from their other operand.
ANY_OPERANDS = (Tensor.copy_, Tensor.expand_as, Tensor.view_as, torch._has_compatible_shallow_copy_type)


class Attended(NamedTuple):
    queries: torch.Size
    keys: torch.Size
    may_use_cudnn: bool


def place_of(tensor):
    return getattr(tensor, "place", CPU)


class SimulatedGpus(TorchFunctionMode):
    """Inside it, "cuda:N" is a device. It counts the copies and bytes that leave the host, and attention's shapes."""

    def __init__(self):
        super().__init__()
        self.uploads, self.uploaded, self.attended = 0, 0, []

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        attribute = getattr(getattr(func, "__self__", None), "__name__", None)
        if attribute == "device":
            return place_of(args[0])
        if attribute == "is_cpu":
            return place_of(args[0]) == CPU
        if func is Tensor.cpu:
            return self._moved(args[0], CPU)
        if func is Tensor.to:
            return self._to(*args, **kwargs)
        if func in (Tensor.numpy, Tensor.__array__) and place_of(args[0]) != CPU:
            raise TypeError("can't convert a cuda tensor to numpy")
        if func is torch.nn.functional.scaled_dot_product_attention:
            self.attended.append(Attended(args[0].shape, args[1].shape, torch.backends.cuda.cudnn_sdp_enabled()))
        if kwargs.get("device") is not None:
            place, kwargs["device"] = torch.device(kwargs["device"]), CPU
        else:
            place = self._common_place(func, args, kwargs)
        if func is torch.histc:  # which counts integers on a GPU alone
            args = (args[0].float(), *args[1:])
        result = func(*args, **kwargs)
        for tensor in tree_leaves(result) if place != CPU else ():
            if isinstance(tensor, Tensor):
                tensor.place = place
        return result

    def _common_place(self, func, args, kwargs):
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
        if func is torch.autograd.grad:  # each gradient lies where its leaf does
            return CPU
        if func in ANY_OPERANDS:
            return place_of(args[0])
        if func in INDEXING:  # indices may stay on the host
            on_host = [id(index) for index in tree_leaves(args[1]) if place_of(index) == CPU]
            tensors = [tensor for tensor in tensors if id(tensor) not in on_host]
        places = {place_of(tensor) for tensor in tensors if tensor.ndim or place_of(tensor) != CPU}
        if len(places) > 1:
            raise RuntimeError(f"{func.__name__} expected all tensors to be on the same device, but got {places}")
        return places.pop() if places else CPU

    def _to(self, tensor, *args, device=None, dtype=None, **_):
        for given in args:
            if isinstance(given, Tensor):
                device, dtype = place_of(given), given.dtype
            elif isinstance(given, torch.dtype):
                dtype = given
            elif isinstance(given, str | torch.device):
                device = given
        place = place_of(tensor) if device is None else torch.device(device)
        converted = tensor.to(dtype or tensor.dtype)
        converted.place = place_of(tensor)
        return self._moved(converted, place)

    def _moved(self, tensor, place):
        if place == place_of(tensor):
            return tensor
        if place_of(tensor) == CPU:
            self.uploads += 1
            self.uploaded += tensor.nbytes
        copy = tensor.clone()
        copy.place = place
        return copy


def spread(hf, gpus):
    """As `device_map="auto"` does: the later half on the last GPU, with accelerate's hooks to carry tensors across."""
    from accelerate.hooks import AlignDevicesHook, add_hook_to_module

    first, last = torch.device("cuda:0"), torch.device("cuda", gpus - 1)
    blocks = hf.model.layers
    later = [*blocks[len(blocks) // 2 :], hf.lm_head]
    later += [module for name, module in hf.model.named_children() if name.endswith("norm")]
    for module in (hf, *later):
        for tensor in (*module.parameters(), *module.buffers()):
            tensor.place = first if module is hf else last
    for module in (hf, *later) if gpus > 1 else ():
        hook = AlignDevicesHook(io_same_device=module is hf)
        add_hook_to_module(module, hook)
        hook.execution_device = first if module is hf else last
    return hf
