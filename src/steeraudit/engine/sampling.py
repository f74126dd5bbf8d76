"""Sampling whose random numbers belong to the prompt, and not to its place in a batch."""

from collections.abc import Sequence

import torch
from torch import Tensor


class Sampler:
    """Each row gets the tokens that `torch.multinomial` would draw with a generator of that row's seed.

    Rows with one seed share their noise, so two steers part ways only where their probabilities differ.
    """

    def __init__(self, temperature: float = 0.0, seeds: Sequence[int] = ()) -> None:
        self.temperature, self.seeds = temperature, seeds
        self._generators: dict[int, torch.Generator] = {}

    def __call__(self, logits: Tensor, rows: Sequence[int]) -> Tensor:
        """Scores that are highest at each row's next token. Call it once for each token of the replies."""
        if not self.temperature:
            return logits
        seeds = [self.seeds[row] for row in rows]
        noise = {seed: self._gumbel(seed, logits) for seed in set(seeds)}
        return logits.float() + self.temperature * torch.stack([noise[seed] for seed in seeds])

    def _gumbel(self, seed: int, logits: Tensor) -> Tensor:
        if seed not in self._generators:
            self._generators[seed] = torch.Generator(logits.device).manual_seed(seed)
        waits = torch.empty(logits.shape[-1], device=logits.device).exponential_(generator=self._generators[seed])
        return -waits.clamp_min(torch.finfo(waits.dtype).tiny).log()


GREEDY = Sampler()
