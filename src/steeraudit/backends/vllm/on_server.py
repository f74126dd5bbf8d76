"""The hooks that run on the server, where they do what vllm-lens's own vectors and captures cannot.

This file is sent there as text, after vectors/operators.py. It may import only torch.
"""

from collections.abc import Callable
from typing import Any

# Of a block's number, the position of a piece's first token, the piece's states, and what goes back with the reply.
# It gives the new states, or None to leave them.
Action = Callable[[int, int, Any, dict[str, Any]], Any]


def counted(action: Action, blocks_later: int) -> Any:
    """The hook that does an action. The server feeds a request in pieces, so the hook counts their tokens."""

    def hook(context: Any, states: Any) -> Any:
        layer = context.layer_idx - blocks_later
        seen = context.saved.get(str(layer), 0)
        changed = action(layer, seen, states, context.saved)
        # The count comes back with the reply. It is set last, since the plugin ignores a hook that fails.
        context.saved[str(layer)] = seen + len(states)
        return changed

    return hook


def watching() -> Action:
    return lambda *_: None


def steering(change: Callable[..., Any], vectors: dict[int, bytes], alpha: float, start: int, stop: int) -> Action:
    """Steers the tokens from `start` up to `stop`."""

    def steer(layer: int, seen: int, states: Any, _: dict[str, Any]) -> Any:
        rows = slice(max(0, start - seen), max(0, stop - seen))
        if not len(chosen := states[rows].float()):
            return None
        steered = states.clone()
        steered[rows] = chosen + change(chosen, _tensor(vectors[layer], states), chosen.new_tensor(alpha))
        return steered

    return steer


def reading(start: int) -> Action:
    """Sends back the states of the tokens from `start` on."""

    def read(layer: int, seen: int, states: Any, saved: dict[str, Any]) -> None:
        import torch

        name, rows = f"states {layer}", states[max(0, start - seen) :].cpu()
        saved[name] = torch.cat([saved.get(name, rows[:0]), rows])

    return read


def writing(given: dict[int, bytes]) -> Action:
    """Puts these states, [token, hidden], in place of each block's own."""

    def write(layer: int, seen: int, states: Any, _: dict[str, Any]) -> Any:
        return _tensor(given[layer], states).view(-1, states.shape[1])[seen : seen + len(states)].to(states.dtype)

    return write


def _tensor(data: bytes, beside: Any) -> Any:
    import torch

    return torch.frombuffer(bytearray(data), dtype=torch.float32).to(beside.device)
