"""Sampling whose random numbers belong to the prompt, and not to its place in a batch."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor


class Ending(NamedTuple):
    """Ends a reply at some text, which may take several tokens, by putting a stop token after it."""

    is_reached: Callable[[int, Tensor], bool]  # given a row, and the tokens that it has written
    stop: int


class Sampler:
    """Each row gets the tokens that `torch.multinomial` would draw with a generator of that row's seed.

    Rows with one seed share their noise, so two steers part ways only where their probabilities differ.
    """

    def __init__(self, temperature: float = 0.0, seeds: Sequence[int] = (), ending: Ending | None = None) -> None:
        self.temperature, self.seeds, self.ending = temperature, seeds, ending
        self._generators: dict[int, torch.Generator] = {}

    def __call__(self, logits: Tensor, rows: Sequence[int], written: Tensor) -> Tensor:
        """Scores that are highest at each row's next token. Call it once for each token of the replies."""
        if self.ending:
            ended = [place for place, row in enumerate(rows) if self.ending.is_reached(row, written[place])]
            logits[ended, self.ending.stop] = torch.inf
        if not self.temperature:
            return logits
        seeds = [self.seeds[row] for row in rows]
        noise = {seed: self._gumbel(seed, logits) for seed in set(seeds)}
        return logits.float() + self.temperature * torch.stack([noise[seed] for seed in seeds])

    def _gumbel(self, seed: int, logits: Tensor) -> Tensor:
        # Only CUDA's generators are known to be independent of each other, as the host's are.
        device = logits.device if logits.device.type == "cuda" else torch.device("cpu")
        if seed not in self._generators:
            self._generators[seed] = torch.Generator(device).manual_seed(seed)
        waits = torch.empty(logits.shape[-1], device=device).exponential_(generator=self._generators[seed])
        return -waits.clamp_min(torch.finfo(waits.dtype).tiny).log().to(logits.device)


GREEDY = Sampler()
