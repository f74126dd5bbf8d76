"""A loaded model, with what the engine has learned about it."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from steeraudit.engine import exactness, precision
from steeraudit.engine.anatomy import Anatomy, find_anatomy
from steeraudit.engine.budget import default_budget, reuse_freed_memory
from steeraudit.engine.cached import CachedPath
from steeraudit.engine.fingerprint import Fingerprint, fingerprint, weights_at_hand
from steeraudit.engine.generation import BATCHINGS, Batching
from steeraudit.engine.kernels import fast_kernels
from steeraudit.engine.passes import Instrument
from steeraudit.engine.patching import evaluating, foreign_hooks, frozen, text_config
from steeraudit.engine.plain import PlainPath
from steeraudit.engine.shape import Shape, longrope_switch
from steeraudit.engine.shared import SharedPath
from steeraudit.engine.text import Tokenizer, context_length
from steeraudit.engine.widening import values_of
from steeraudit.inputs import model_inputs

log = logging.getLogger("steeraudit")


class Route(NamedTuple):
    """A way to score texts. `make(instrument, budget)` gives the path that does it."""

    name: str
    make: Callable[..., PlainPath | SharedPath]


SHARED, PLAIN = Route("shared", SharedPath), Route("plain", PlainPath)
CACHED = [
    Route("cached", partial(CachedPath, skips_blocks=skips_blocks, one_token=one_token))
    for one_token in (False, True)
    for skips_blocks in (True, False)
]
ROUTES = (SHARED, *CACHED, PLAIN)


class Model:
    """A causal language model and its tokenizer, from `load_model`.

        model = load_model("HuggingFaceTB/SmolLM2-135M-Instruct")
        print(model.path, model.hf.dtype)

    `hf` is the transformers model, which is changed only while a call runs. `path` is the fastest way to score it that
    is exact: "shared", "cached" or "plain". `fallback` says why it is not "shared", and is None where it is.
    `reply_fallback` says the same of the shortcuts for replies, once some have been written.
    """

    def __init__(self, hf: Any, tokenizer: Any, name: str, revision: str | None = None) -> None:
        self.hf = hf
        self.revision = revision  # the Hub commit, where it is known
        self.name = name
        # As they are now: the folder may be written again while this copy stays in memory.
        self.inputs = [each for folder in {name, hf.config.name_or_path} for each in model_inputs(folder)]
        self.tokenizer = tokenizer
        self.text = Tokenizer(tokenizer, context_length(hf.config))
        with evaluating(hf), precision.unrounded_activations(hf):
            self.anatomy = find_anatomy(hf)
        self.instrument = Instrument(hf, self.anatomy)
        self.budget = default_budget(hf, self.shape, self.anatomy.vocabulary_size, self.anatomy.device)
        if self.anatomy.device.type == "cpu":
            reuse_freed_memory()
        self._longrope_switch = longrope_switch(hf.config)
        self._routes = exactness.Ways(ROUTES, self._scoring_fault, hf.config)
        self.batchings = exactness.Ways(BATCHINGS, self._writing_fault, hf.config)
        with self.running():
            if not foreign_hooks(hf):  # a user's hook is free to look at the whole text
                exactness.require_causal(self.instrument, self.budget, name)
            self.route(1)

    @property
    def shape(self) -> Shape:
        return shape_of(self.hf, self.anatomy)

    @property
    def path(self) -> str:
        return self._routes.left[0].name

    @property
    def fallback(self) -> str | None:
        faults = self._routes.faults
        if self.path == "plain":
            return f"{faults[0]}, and {faults[-1]}"
        return faults[0] if faults else None

    @property
    def reply_fallback(self) -> str | None:
        return "; ".join(dict.fromkeys(self.batchings.faults)) or None

    @property
    def dtype(self) -> str:
        return precision.describe(self.hf)

    @property
    def device(self) -> str:
        """Such as "cuda:0", or "cuda:0, cuda:1, offloaded"."""
        places = ("offloaded" if weight.is_meta else str(weight.device) for weight in self.hf.parameters())
        return ", ".join(sorted(set(places)))

    @contextmanager
    def running(self) -> Iterator[None]:
        with (
            evaluating(self.hf),
            frozen(self.hf),
            fast_kernels(self.hf),
            precision.unrounded_activations(self.hf),
            self.instrument.attached(),
            torch.no_grad(),
        ):
            yield

    def route(self, length: int) -> Route:
        """The fastest way to score texts of this length that is exact. Call it while `running`."""
        if self._longrope_switch is not None and length > self._longrope_switch:
            return PLAIN
        before, route = self.path, self._routes.best(length)
        if route.name != before and route is PLAIN:
            log.warning("%s takes the plain path, exact but slower: %s.", self.name, self.fallback)
        return route

    def batching(self, length: int) -> Batching:
        """The same for writing replies."""
        before, batching = self.batchings.left[0], self.batchings.best(length)
        if batching != before and not batching.padded:
            log.warning("%s writes its replies in a way that is exact but slower: %s.", self.name, self.reply_fallback)
        return batching

    def _scoring_fault(self, route: Route, length: int) -> str | None:
        return exactness.scoring_fault(route.make(self.instrument, self.budget), length)

    def _writing_fault(self, batching: Batching, length: int) -> str | None:
        if batching.on_trie and self.path != "shared":
            return "its prompts cannot be computed on a trie"
        if batching.shares_prompts and text_config(self.hf) is not self.hf.config:
            return "a multimodal wrapper keeps positions for each row, which would not follow the cache's rows"
        return exactness.writing_fault(self.instrument, self.budget, batching, length)

    def unembedding(self, token: int) -> np.ndarray:
        head = self.hf.get_output_embeddings()
        with weights_at_hand(getattr(head, "base_layer", head)):
            return values_of(head.weight, token).float().cpu().numpy()

    def fingerprints(self) -> Fingerprint:
        return fingerprint(self.hf, self.tokenizer, self.anatomy)

    def fingerprint(self) -> str:
        """A hash of what decides the scores: the weights and hooks as they are now, configuration, and vocabulary."""
        return self.fingerprints().current

    def __repr__(self) -> str:
        return f"Model({self.name!r}, {self.dtype}, {self.path} path)"


def shape_of(hf: Any, anatomy: Anatomy) -> Shape:
    rounds = precision.arithmetic(hf).itemsize < 4
    return Shape.of(anatomy.hidden_size, anatomy.heads)._replace(low_precision=rounds, has_streams=anatomy.has_streams)
