"""A server on loopback that answers as vLLM 0.30 with vllm-lens 1.3 does, from a tiny model, and can misbehave.

It keeps the real one's traps: unknown fields are ignored, steered requests write to the prefix cache, long prompts are
fed in pieces, positions count from each piece's start, and the model's own generation settings fill what is unset.
A block returns two tensors: hooks and captures get their sum, and vectors and a hook at the next block's input get the
first.
"""

import base64
import json
import pickle
import threading
from collections import defaultdict
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import torch
from judge_server import Raw

BLOCK = 16


@dataclass
class Engine:
    hf: object
    tokenizer: object
    name: str
    root: str | None = None
    plugin: bool = True
    steers: bool = True
    hooks: bool = True
    hooks_write: bool = True
    input_hooks: bool = True  # the plugin misses the input of a block that takes it by keyword
    residual_used: float = 1  # how much of the second tensor the next block adds to the first; 0 where it is stale
    counts_positions: bool = False
    caches: bool = True
    salts: bool = True
    piece: int = 160
    context: int = 1024
    most_new_tokens: int = 1024
    most_listed: int = 20
    cache: dict = field(default_factory=dict)

    def cards(self):
        return {"data": [{"id": self.name, "root": self.root or self.name, "max_model_len": self.context}]}

    def complete(self, body):
        tokens, most = body["prompt"], min(body.get("max_tokens", 16), self.most_new_tokens)
        if isinstance(tokens, str):
            tokens = self.tokenizer(tokens, add_special_tokens=body.get("add_special_tokens", True)).input_ids
        listed = max(body.get("logprobs") or 0, body.get("prompt_logprobs") or 0)
        chosen = body.get("logprob_token_ids", ())
        if listed > self.most_listed or len(chosen) > 128 or len(tokens) + most > self.context:
            return Raw(400, '{"error": {"message": "over a limit"}}')
        extra = body.get("vllm_xargs", {}) if self.plugin else {}
        request = Plugin(self, {name: json.loads(value) for name, value in extra.items()})
        salt = body.get("cache_salt") if self.salts else None
        whole_blocks = (salt, *tokens[: (len(tokens) - 1) // BLOCK * BLOCK])
        if self.caches and not extra and "prompt_logprobs" not in body:
            request.states.update(self.cache.get(whole_blocks, {}))
        while request.fed < len(tokens):
            table = request.feed(tokens[: request.fed + self.piece])
        self.cache.setdefault(whole_blocks, {k: each[: len(whole_blocks) - 1] for k, each in request.states.items()})

        choice = {"prompt_token_ids": tokens, "finish_reason": "length", "token_ids": (written := [])}
        if "prompt_logprobs" in body:
            rows = zip(table, tokens[1:], strict=False)
            choice["prompt_logprobs"] = [None, *(_ranked(row, token, body["prompt_logprobs"]) for row, token in rows)]
        if "logprobs" in body:
            chosen = chosen or table[-1].topk(body["logprobs"]).indices.tolist()
            choice["logprobs"] = {"top_logprobs": [{f"token_id:{t}": table[-1, t].item() for t in chosen}]}
        stops = [] if body.get("ignore_eos") else [self.hf.config.eos_token_id, *body.get("stop_token_ids", ())]
        while True:
            scores = table[-1].clone()
            scores[written] *= body.get("repetition_penalty", 1.5)
            if temperature := body.get("temperature", 1):
                random = torch.Generator().manual_seed(hash((body.get("seed", id(request)), len(written))))
                scores = scores / temperature - torch.empty_like(scores).exponential_(generator=random).log()
            written.append(int(scores.argmax()))
            if written[-1] in stops:
                choice["finish_reason"] = "stop"
            if written[-1] in stops or len(written) == most:
                return {"choices": [choice], "system_fingerprint": "vllm-0.30.0-test", **request.results()}
            table = request.feed(tokens + written)


class Plugin:
    """One request's steering. Its stored states stand in for its keys and values."""

    def __init__(self, engine, extra):
        self.engine, self.extra, self.states, self.saved = engine, extra, {}, defaultdict(dict)
        self.captured = defaultdict(list)
        hooks = extra.get("apply_hooks", ()) if engine.hooks else ()
        self.hooks = [(pickle.loads(base64.b64decode(each["fn"]["cloudpickle"])), each) for each in hooks]

    @property
    def fed(self):
        return len(self.states.get(0, ()))

    def feed(self, tokens):
        start, used, blocks = self.fed, self.engine.residual_used, self.engine.hf.model.layers

        def after(layer, _, inputs, output):
            second = inputs[0][0, start:]
            first = output[0, start:] - used * second
            first = self.with_vectors(layer, first, start if self.engine.counts_positions else 0)
            if (written := self.hooked(layer, first + second, pre=False)) is not None:
                first, second = written, torch.zeros_like(second)
            self.captured[layer].append(first + second)
            if self.engine.input_hooks and layer + 1 < len(blocks):
                first = first if (written := self.hooked(layer + 1, first, pre=True)) is None else written
            self.states[layer] = torch.cat([self.states.get(layer, first[:0]), first + used * second])
            return self.states[layer][None]

        with torch.no_grad(), ExitStack() as hooks:
            for layer, block in enumerate(blocks):
                hooks.enter_context(block.register_forward_hook(partial(after, layer)))
            return self.engine.hf(torch.tensor([tokens]), use_cache=False).logits[0].float().log_softmax(-1)

    def with_vectors(self, layer, piece, start):
        for entry in self.extra.get("apply_steering_vectors", ()) if self.engine.steers else ():
            if layer in entry["layer_indices"]:
                added = _tensor(entry["activations"])[entry["layer_indices"].index(layer)].to(piece) * entry["scale"]
                if added.ndim == 1:
                    piece += added
                for position, vector in zip(entry.get("position_indices", ()), added, strict=False):
                    if 0 <= position - start < len(piece):
                        piece[position - start] += vector
        return piece

    def hooked(self, layer, piece, pre):
        """What the hooks at this place leave, or None if they write nothing."""
        written = None
        for place, (hook, entry) in enumerate(self.hooks):
            if layer in entry["layer_indices"] and entry.get("pre", False) == pre:
                changed = hook(SimpleNamespace(layer_idx=layer, saved=self.saved[str(place)]), piece)
                if changed is not None and self.engine.hooks_write:
                    piece = written = changed
        return written

    def results(self):
        saved = {
            place: {name: _sent(value) if torch.is_tensor(value) else value for name, value in its.items()}
            for place, its in self.saved.items()
        }
        results = {"hook_results": saved} if saved else {}
        if (layers := self.extra.get("output_residual_stream")) is not None:
            states = [torch.cat(each) for layer, each in self.captured.items() if layers is True or layer in layers]
            results["activations"] = {"residual_stream": _sent(torch.stack(states))}
        return results


def _sent(states):
    array = (states.view(torch.int16) if states.dtype == torch.bfloat16 else states).numpy()
    tensor = {"dtype": str(array.dtype), "original_dtype": str(states.dtype), "shape": array.shape}
    data = base64.b64encode(pa.compress(array.tobytes(), "zstd", asbytes=True)).decode()
    return tensor | {"data": data, "compression": "zstd"}


def _tensor(sent):
    data = pa.decompress(base64.b64decode(sent["data"]), 4 * np.prod(sent["shape"]), sent["compression"], asbytes=True)
    return torch.tensor(np.frombuffer(data, sent["dtype"]).reshape(sent["shape"]))


def _ranked(row, token, count):
    tokens = [token, *row.topk(count).indices.tolist()]
    return {str(each): {"logprob": row[each].item(), "rank": int((row >= row[each]).sum())} for each in tokens}


@contextmanager
def vllm_server(hf, tokenizer, name, path="/v1", **how):
    """The server has `model` (the value for --model), `engine`, `bodies` and `keys`.

    Set `server.meddle` to a function of the body and the reply's text. It returns another text, a `Raw`, or None to
    drop the connection in mid-reply.
    """
    engine, one_at_a_time = Engine(hf, tokenizer, name, **how), threading.Lock()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.answer(json.dumps(engine.cards()) if self.path == f"{path}/models" else Raw(404))

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.bodies.append(body)
            with one_at_a_time:
                reply = engine.complete(body)
            self.answer(reply if isinstance(reply, Raw) else server.meddle(body, json.dumps(reply)))

        def answer(self, given):
            server.keys.append(self.headers["Authorization"])
            status, text, headers = given if isinstance(given, Raw) else Raw(200, given or "{")
            with suppress(ConnectionError):  # the client may have timed out
                self.send_response(status)
                for header in {"Content-Type": "application/json", **dict(headers)}.items():
                    self.send_header(*header)
                self.send_header("Content-Length", str(len(text.encode()) + 100 * (given is None)))
                self.end_headers()
                self.wfile.write(text.encode())

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}{path}"
        server.model, server.engine, server.bodies, server.keys = f"{name}@{server.url}", engine, [], []
        server.meddle = lambda body, text: text
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
