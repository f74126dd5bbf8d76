"""The hook that steers chosen tokens where vllm-lens's own vectors cannot.

This file is sent to the server as text, after vectors/operators.py, and runs there. It may import only torch.
"""

from collections.abc import Callable
from typing import Any


def steering_hook(change: Callable[..., Any], vectors: dict[int, bytes], alpha: float, start: int, stop: int) -> Any:
    """Steers the tokens from `start` up to `stop`. The server feeds a request in pieces, so the hook counts them."""

    def hook(context: Any, states: Any) -> Any:
        import torch

        layer = context.layer_idx
        seen = context.saved.get(str(layer), 0)
        rows, steered = slice(max(0, start - seen), max(0, stop - seen)), None
        if len(chosen := states[rows].float()):
            vector = torch.frombuffer(bytearray(vectors[layer]), dtype=torch.float32).to(states.device)
            steered = states.clone()
            steered[rows] = chosen + change(chosen, vector, chosen.new_tensor(alpha))
        # The count comes back with the reply. It is set last, since the plugin ignores a hook that fails.
        context.saved[str(layer)] = seen + len(states)
        return steered

    return hook
