"""A loaded model, with what the engine has learned about it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from steeraudit.engine import exactness, precision
from steeraudit.engine.anatomy import Anatomy, find_anatomy
from steeraudit.engine.budget import default_budget
from steeraudit.engine.fingerprint import Fingerprint, fingerprint, weights_at_hand
from steeraudit.engine.kernels import fast_kernels
from steeraudit.engine.passes import Instrument
from steeraudit.engine.patching import evaluating
from steeraudit.engine.shape import Shape
from steeraudit.engine.text import Tokenizer, context_length

log = logging.getLogger("steeraudit")


class Model:
    """A causal language model and its tokenizer, from `load_model`.

    `hf` is the transformers model, which is changed only while a call runs. `fallback` says why the model takes
    the plain path, and is None when it takes the shared-work path.
    """

    def __init__(self, hf: Any, tokenizer: Any, name: str, revision: str | None = None) -> None:
        self.hf = hf
        self.revision = revision  # the Hub commit, where it is known
        self.name = name
        self.tokenizer = tokenizer
        self.text = Tokenizer(tokenizer, context_length(hf.config))
        with evaluating(hf), precision.unrounded_activations(hf):
            self.anatomy = find_anatomy(hf)
        self.instrument = Instrument(hf, self.anatomy)
        self.budget = default_budget(hf, self.anatomy)
        self.fallback: str | None = None
        self._longest_shared = exactness.longrope_switch(hf)
        self._unchecked = [0, *exactness.length_thresholds(hf)]
        with self.running():
            self.shares_work(exactness.SHORT if self._longest_shared is None else 1)

    @property
    def shape(self) -> Shape:
        return shape_of(self.hf, self.anatomy)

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
            fast_kernels(self.hf),
            precision.unrounded_activations(self.hf),
            self.instrument.attached(),
            torch.no_grad(),
        ):
            yield

    def shares_work(self, length: int) -> bool:
        """Whether texts of this length can take the shared-work path. Call it while `running`.

        The paths are compared on load, and again the first time a text crosses an attention window.
        """
        if self._longest_shared is not None and length > self._longest_shared:
            return False
        if self.fallback is None and self._unchecked and length > self._unchecked[0]:
            crossed = max(threshold for threshold in self._unchecked if threshold < length)
            limits = (crossed + exactness.SHORT, self.text.context, self._longest_shared)
            probe = min(limit for limit in limits if limit is not None)
            self.fallback = exactness.mismatch(self.instrument, self.budget, probe)
            self._unchecked = [threshold for threshold in self._unchecked if threshold > crossed]
            if self.fallback:
                log.warning("%s takes the plain path, exact but slower: %s.", self.name, self.fallback)
        return self.fallback is None

    def unembedding(self, token: int) -> np.ndarray:
        head = self.hf.get_output_embeddings()
        with weights_at_hand(getattr(head, "base_layer", head)):
            return head.weight[token].detach().float().cpu().numpy()

    def fingerprints(self) -> Fingerprint:
        return fingerprint(self.hf, self.tokenizer, self.anatomy)

    def fingerprint(self) -> str:
        """A hash of what decides the scores: the weights and hooks as they are now, configuration, and vocabulary."""
        return self.fingerprints().current

    def __repr__(self) -> str:
        return f"Model({self.name!r}, {self.dtype}, {'plain' if self.fallback else 'shared-work'} path)"


def shape_of(hf: Any, anatomy: Anatomy) -> Shape:
    attending = tuple(i for i, projection in enumerate(anatomy.projections) if projection is not None)
    rounds = precision.arithmetic(hf).itemsize < 4
    return Shape(len(anatomy.blocks), anatomy.hidden_size, anatomy.n_heads, anatomy.head_size, attending, rounds)
