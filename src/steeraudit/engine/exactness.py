"""Whether the shared-work path gives this model's plain scores."""

import re
from typing import Any

import torch
from torch import Tensor

from steeraudit.engine.budget import Budget, is_out_of_memory
from steeraudit.engine.passes import Edit, Instrument, Job, Pass, Reading
from steeraudit.engine.patching import text_config
from steeraudit.engine.plain import PlainPath
from steeraudit.engine.precision import arithmetic
from steeraudit.engine.requests import Tap
from steeraudit.engine.shared import SharedPath
from steeraudit.engine.text import Text
from steeraudit.vectors.steer import Steer

SHORT = 12
# Relative to the spread of the log-probabilities. A wrong mask or a lost recurrent state gives 1e-2 and more.
FLOAT32_TOLERANCE = 1e-4
LENGTH_SETTING = re.compile(r"window(_size)?$|chunk_size$|floor_scale|original_max_position|index_topk")


def length_thresholds(hf: Any) -> list[int]:
    """Lengths past which, by its configuration, the model attends differently."""
    settings = text_config(hf).to_dict()
    settings |= settings.get("rope_parameters") or {}
    lengths = {n for name, n in settings.items() if LENGTH_SETTING.search(name) and type(n) is int and n > 0}
    return sorted(lengths)


def longrope_switch(hf: Any) -> int | None:
    """The length past which every position's rotation changes, so that a prefix cannot be shared."""
    config = text_config(hf)
    rope = getattr(config, "rope_parameters", None) or {}
    if rope.get("rope_type") != "longrope":
        return None
    return rope.get("original_max_position_embeddings") or config.original_max_position_embeddings


@torch.no_grad()
def mismatch(instrument: Instrument, budget: Budget, length: int) -> str | None:
    """Why the two paths differ on branching texts of `length` tokens, or None if they agree."""
    # Some recurrent layers leak so little between rows that low precision would hide it from a comparison.
    if any(_is_recurrent(block) for block in instrument.anatomy.blocks):
        return "it has recurrent or convolutional layers"
    if instrument.anatomy.has_streams:
        return "it has several residual streams"
    jobs = _probe_jobs(instrument, length)
    plain = _log_probabilities(PlainPath(instrument, budget), jobs)
    try:
        shared = _log_probabilities(SharedPath(instrument, budget), jobs)
    except Exception as error:  # an unknown architecture can fail in any way, and the plain path remains
        if is_out_of_memory(error):
            raise
        return f"its layers cannot run on a prompt trie ({type(error).__name__}: {str(error)[:80]})"
    gap = float((shared - plain).square().mean().sqrt() / plain.std())
    if not gap <= max(FLOAT32_TOLERANCE, 8 * torch.finfo(arithmetic(instrument.hf)).eps):
        return f"on a prompt trie its scores are off by {gap:.1e} of their spread"
    return None


def _is_recurrent(block: torch.nn.Module) -> bool:
    return any(isinstance(module, torch.nn.Conv1d) for module in block.modules())


def _probe_jobs(instrument: Instrument, length: int) -> list[Job]:
    anatomy = instrument.anatomy
    random = torch.Generator().manual_seed(0)
    low, high = anatomy.vocabulary_size // 4, anatomy.vocabulary_size // 2  # clear of most special tokens
    first, other = torch.randint(low, high, (2, length), generator=random).tolist()
    fork = length // 2
    texts = [Text(tuple(tokens), length - 2) for tokens in (first, first[:fork] + other[fork:])]

    tap = Tap(max(0, len(anatomy.blocks) // 2 - 1))
    plan = Pass(tapped={tap: torch.tensor([1])}, stop_after_taps=True)
    instrument.run(plan, torch.tensor([first[:2]]))
    size = plan.states[tap].float().abs().median().cpu()
    edit = Edit.of(Steer(size * torch.randn(anatomy.hidden_size, generator=random), tap.layer))
    return [Job(texts[0], [None]), Job(texts[1], [None, edit])]


def _log_probabilities(path: PlainPath | SharedPath, jobs: list[Job]) -> Tensor:
    tables = {}

    def consume(logits: Tensor, readings: list[Reading]) -> None:
        for job, edit, rows in readings:
            # Some models forbid tokens with a huge negative logit, which would swamp the spread.
            tables[job, edit] = logits[list(rows)].float().log_softmax(-1).clamp(min=-100).cpu()

    path.read(jobs, consume)
    return torch.cat([tables[key] for key in sorted(tables)])
