"""A hook as a request's field, and the count of tokens by which its reply shows that it ran.

vllm-lens takes a block's state to be the sum of the two tensors that it returns, and most of vLLM's blocks mean it so.
Some return the whole state beside a stale residual, which the next block ignores. The plugin's vectors are right
there too, but its captures, and what it gives a hook, are about twice the state. On such a server our hooks go at the
next block's input, where the plugin hands over the first tensor alone.
"""

import base64
import inspect
import json
import pickle
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from steeraudit.backends.vllm import on_server
from steeraudit.vectors import operators
from steeraudit.vectors.formats.vllm import decoded
from steeraudit.vectors.steer import Steer

SOURCE = f"{inspect.getsource(operators)}\n{inspect.getsource(on_server)}"


@dataclass(frozen=True)
class Hook:
    action: str  # an expression over on_server.py and `arguments`
    layers: Sequence[int]
    arguments: tuple[Any, ...] = ()
    needs_state: bool = True  # if not, it stays at its block's output on every server
    needs_positions: bool = True  # if not, the server may feed it a token twice

    def fields(self, stale_residual: bool) -> dict[str, str]:
        blocks_later = int(stale_residual and self.needs_state)
        pickled = pickle.dumps(_Evaluated(f"counted({self.action}, {blocks_later})", self.arguments), protocol=4)
        entry = {
            "fn": {"cloudpickle": base64.b64encode(pickled).decode()},
            "layer_indices": [layer + blocks_later for layer in self.layers],
            "pre": bool(blocks_later),
        }
        return {"apply_hooks": json.dumps([entry])}

    def saw_each_token(self, reply: Mapping[str, Any]) -> bool:
        """A request that the server restarted, or whose tokens it guessed ahead, has been fed some twice."""
        fed = len(reply["prompt_token_ids"]) + len(reply["token_ids"]) - 1
        most = fed + (reply["finish_reason"] == "stop")  # it may feed the token that stops it
        counts = [saved_by_hook(reply).get(str(layer), 0) for layer in self.layers]
        return min(counts) >= fed and (max(counts) <= most or not self.needs_positions)


@dataclass(frozen=True)
class _Evaluated:
    """The plugin takes a hook as a pickle. A pickled function suits one version of Python, so this holds its text."""

    expression: str
    arguments: tuple[Any, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        names = {"__name__": "steeraudit_hook", "source": SOURCE, "arguments": self.arguments}
        return eval, (f"exec(source, globals()) or {self.expression}", names)


def watching(layers: Sequence[int]) -> Hook:
    """Changes nothing. The plugin runs a block's hooks after adding its vectors, and not at all if that fails."""
    return Hook("watching()", layers, needs_state=False, needs_positions=False)


def steering(steer: Steer, positions: range) -> Hook:
    vectors = {layer: vector.tobytes() for layer, vector in steer.vectors.items()}
    arguments = (vectors, steer.alpha, positions.start, positions.stop)
    return Hook(f"steering(OPERATORS[{steer.op!r}].change, *arguments)", steer.layers, arguments)


def reading(layers: Sequence[int], start: int = 0) -> Hook:
    return Hook("reading(*arguments)", layers, (start,))


def writing(states: Mapping[int, np.ndarray]) -> Hook:
    """Has each block return these states, and zeros as its residual."""
    given = {layer: each.tobytes() for layer, each in states.items()}
    return Hook("writing(*arguments)", list(states), (given,), needs_state=False)


def saved_by_hook(reply: Mapping[str, Any]) -> dict[str, Any]:
    return (reply.get("hook_results") or {}).get("0") or {}


def states_read(reply: Mapping[str, Any], layer: int) -> np.ndarray:
    """[token, hidden], from the reply to `reading`."""
    return decoded(saved_by_hook(reply)[f"states {layer}"])
