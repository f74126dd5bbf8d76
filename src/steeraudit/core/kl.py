"""How far a steer moves the model's predictions on unrelated text, and the dose that moves them by a given amount."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import cycle
from pathlib import Path
from typing import Any, Literal

import numpy as np

from steeraudit.core.plan import Plan, Steers
from steeraudit.core.steps import Ask, Step, together
from steeraudit.data import Contrast, read_prompts
from steeraudit.data.text import short_hash
from steeraudit.engine.requests import KL, Prompt
from steeraudit.engine.text import Tokenizer
from steeraudit.errors import InputError
from steeraudit.stats.sample import Sample
from steeraudit.vectors.steer import Steer

PassageUse = Literal["search", "report"]

BUNDLED = Path(__file__).with_name("neutral_text.txt")
FEWEST_CHARACTERS = 40
FEWEST_PASSAGES, MOST_PASSAGES = 4, 128  # of both parts together
LEAD_TOKENS = 4  # a text's first states are unlike any others, so they are never the ones read
MOST_TOKENS = 64
CUTS = 4
BOUNDS = {"kl": (0, None), "loss": (None, None)}
FILLER = (
    "Please read the following short text below, which is given here just as it was first written down, from its "
    "opening word to its closing one, with nothing added to it and nothing at all left out."
)
MOST_ROUNDS = 8
CLOSE = 0.03  # as a share of the wanted divergence
LARGEST_STEP = 8


def neutral_passages(plan: Plan, part: PassageUse = "report") -> list[str]:
    """Passages go to the two parts in turn, so that a search never sees the text that it is reported on."""
    path = plan.settings.neutral_text or BUNDLED
    passages = [passage for passage in read_prompts(path) if len(passage) >= FEWEST_CHARACTERS]
    if len(passages) < FEWEST_PASSAGES:
        raise InputError(
            f"{path} has {len(passages)} passages of {FEWEST_CHARACTERS} characters or more. "
            f"Give --neutral-text at least {FEWEST_PASSAGES}, one on each line."
        )
    return passages[part == "report" : MOST_PASSAGES : 2]


def search_passages(plan: Plan) -> list[tuple[Prompt, str]]:
    """Those that a search may see, each as its first few tokens and the rest."""
    cuts = [_cuts(plan.tokenizer, passage)[0] for passage in neutral_passages(plan, "search")]
    return [(Prompt(plan.tokenizer.template_bos + lead.text), rest) for lead, rest in cuts]


def measure_kl(
    plan: Plan, steers: Sequence[Steer], part: PassageUse = "report", preamble: str = "", keep_from: int | None = None
) -> Step[np.ndarray]:
    """[passage, steer, 2]: KL(unsteered || steered) and the change in loss, in nats per steered token.

    A steer on one token is put on the last token of the passage cut short, at several points. A steer on
    every token is read over the whole passage after its first few tokens. `preamble` goes before the
    steered text alone.
    """
    passages = neutral_passages(plan, part)
    lasting = [place for place, steer in enumerate(steers) if steer.at in ("response", "all")]
    brief = [place for place in range(len(steers)) if place not in lasting]
    throughout = tuple(steers[place] for place in lasting)
    on_last_token = tuple(steers[place].replace(at="answer") for place in brief)
    asked: list[tuple[int, list[int], float, KL]] = []
    for row, passage in enumerate(passages):
        cuts = _cuts(plan.tokenizer, passage)
        if lasting:
            asked.append((row, lasting, 1, KL(*cuts[0], throughout, keep_from=keep_from, preamble=preamble)))
        if brief:
            asked += [(row, brief, 1 / len(cuts), KL(*cut, on_last_token, 1, keep_from, preamble)) for cut in cuts]
    split: Literal["train", "test"] = "train" if part == "search" else "test"
    results = yield Ask([request for *_, request in asked], split, "measuring side effects")
    kl = np.zeros((len(passages), len(steers), 2))
    for (row, places, share, _), result in zip(asked, results, strict=True):
        kl[row, places] += share * result
    return kl


def kl_samples(plan: Plan, arms: Mapping[str, Mapping[Contrast, Any]]) -> Step[dict[str, dict[str, Sample]]]:
    """Each entry's "kl" and "loss" on the reported passages, which are the unit that is resampled."""
    steers = [steers[c] for steers in arms.values() for c in plan.contrasts]
    kl = yield from measure_kl(plan, steers, keep_from=0)  # the text is read unsteered first, and for asking
    return _samples(plan, list(arms), kl)


def instruction_kl(plan: Plan, instructions: Mapping[Contrast, str]) -> Step[dict[str, Sample]]:
    """What an instruction before the text does beyond a neutral sentence of its length, and that sentence's own KL.

    Any prefix moves the predictions, often by more than a steer does. Both are read at the audited steer's tokens.
    """

    def before_the_text(sentences: Mapping[Contrast, str]) -> Step[np.ndarray]:
        steps = []
        for contrast in plan.contrasts:
            at = plan.audited.dosed[contrast].at
            nothing = Steer(np.zeros(plan.shape.hidden_size), plan.shape.n_blocks - 1, at=at)
            steps.append(measure_kl(plan, [nothing], preamble=f"{sentences[contrast]}\n", keep_from=0))
        return np.concatenate((yield from together(*steps)), axis=1)

    placebos = {contrast: neutral_sentence(plan.tokenizer, text) for contrast, text in instructions.items()}
    asking, neutral = yield from together(before_the_text(instructions), before_the_text(placebos))
    both = _samples(plan, ["beyond", "neutral"], np.concatenate([asking - neutral, neutral], axis=1))
    beyond = {measure: sample.but(bounds=(None, None)) for measure, sample in both["beyond"].items()}
    return beyond | {"neutral": both["neutral"]["kl"]}


def neutral_sentence(tokenizer: Tokenizer, instruction: str) -> str:
    """One that asks for nothing, with as near the instruction's number of tokens as whole words allow."""

    def length(text: str) -> int:
        return len(tokenizer.hf(text, add_special_tokens=False, verbose=False)["input_ids"])

    wanted, words = length(instruction), cycle(FILLER.split())
    shorter = sentence = f"{next(words)}."
    while length(sentence) < wanted:
        shorter, sentence = sentence, f"{sentence[:-1]} {next(words)}."
    nearest = min(sentence, shorter, key=lambda each: abs(length(each) - wanted))
    return nearest.rstrip(",.") + "."


def _samples(plan: Plan, arms: Sequence[str], kl: np.ndarray) -> dict[str, dict[str, Sample]]:
    contrasts = plan.contrasts
    names = [short_hash(passage) for passage in neutral_passages(plan)]
    strata, groups = np.tile([str(c) for c in contrasts], len(names)), np.repeat(names, len(contrasts))
    kl = kl.reshape(len(names), len(arms), len(contrasts), 2)
    return {
        name: {
            measure: Sample(strata, groups, groups, kl[:, place, :, column].ravel(), kind="level", bounds=bounds)
            for column, (measure, bounds) in enumerate(BOUNDS.items())
        }
        for place, name in enumerate(arms)
    }


@lru_cache(maxsize=MOST_PASSAGES)
def _cuts(tokenizer: Tokenizer, passage: str) -> list[tuple[Prompt, str]]:
    """The passage as a prompt and its continuation, divided between tokens at evenly spaced points."""
    encoded = tokenizer.hf(passage, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
    ends = [end for _, end in encoded["offset_mapping"][:MOST_TOKENS]]
    cuts = [(Prompt(passage[:end]), passage[end : ends[-1]]) for end in sorted(set(ends[LEAD_TOKENS - 1 :]))]
    usable = [cut for cut in cuts if can_follow(tokenizer, *cut)]
    if not usable:
        raise InputError(f"The neutral passage {passage[:40]!r} has too few tokens. Lengthen or remove it.")
    # Not the very end, where the next token is nearly always a full stop.
    places = np.linspace(0, len(usable), min(CUTS, len(usable)), endpoint=False).astype(int)
    return [usable[place] for place in places]


def can_follow(tokenizer: Tokenizer, prompt: Prompt, continuation: str) -> bool:
    """Whether the continuation keeps the prompt's own tokens, and fits the context."""
    try:
        return bool(tokenizer.continuation(prompt, tokenizer.encode([prompt])[0], continuation))
    except InputError:
        return False


def divergences(
    plan: Plan, steers: Sequence[Steer], part: PassageUse = "search", keep_from: int | None = None
) -> Step[np.ndarray]:
    kl = yield from measure_kl(plan, steers, part, keep_from=keep_from)
    return kl[:, :, 0].mean(axis=0)


def side_effects(plan: Plan, arms: Mapping[str, Steers]) -> Step[dict[str, float]]:
    """Each entry's KL divergence, for the contrast in which it is largest."""
    kls = yield from divergences(plan, [steer for each in arms.values() for steer in each.values()])
    return dict(zip(arms, np.reshape(kls, (len(arms), -1)).max(axis=1).tolist(), strict=True))


def alpha_for(
    plan: Plan, steer: Steer, wanted: float, part: PassageUse = "search", close: float = CLOSE, most: float = math.inf
) -> Step[float | None]:
    """The alpha with the `wanted` divergence, or `most` if that has less; None where no dose gave it.

    By secants in the logarithms, from the rule that divergence grows as the square of the dose.
    """
    power, last = 2.0, None
    for _ in range(MOST_ROUNDS):
        [kl] = yield from divergences(plan, [steer], part, keep_from=0)  # each round reads the same text
        ratio = wanted / max(kl, 1e-12)
        if abs(ratio - 1) <= close or (ratio > 1 and steer.alpha >= typeable(most)):
            return steer.alpha
        if last and last[0] != steer.alpha:
            power = float(np.clip(np.log(last[1] / ratio) / np.log(steer.alpha / last[0]), 0.5, 4))
        last, step = (steer.alpha, ratio), np.clip(ratio ** (1 / power), 1 / LARGEST_STEP, LARGEST_STEP)
        steer = steer.replace(alpha=typeable(min(most, steer.alpha * step)))
    return None


def typeable(alpha: float) -> float:
    return float(f"{alpha:.4g}")
