"""`in-use` and `damage` on a real vector, with what they cost; and how often their rules err, in simulation.

python benchmarks/in_use.py real --model allenai/OLMo-2-0425-1B-Instruct --dtype bfloat16 --layer 8
python benchmarks/in_use.py checks conditions
"""

import argparse
import tempfile
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from free_text import SCORER, sentiment_vector
from time_to_verdict import timed

import steeraudit as sa
from steeraudit.core.claims import conclusions
from steeraudit.core.significance import interim_sizes
from steeraudit.freetext import damage, in_use
from steeraudit.report.terminal import show
from steeraudit.stats.estimates import estimate_all
from steeraudit.stats.resampling import Resampler
from steeraudit.stats.sample import Sample, map_samples

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
RUNS, PROMPTS = 400, 200
WINDOW, WINDOWS, MOST_FEW = 64, 4, 32
# Each check's pass rate unsteered; the share of replies that the steer draws again; the first check's steered rate.
CHECK_CASES = {
    "harmless, 2% redrawn": ([0.6] * 4, 0.02, None),
    "harmless, 5% change each way": ([0.6] * 4, 0.21, None),
    "harmless, all redrawn": ([0.6] * 4, 1.0, None),
    "60% to 50%, the limit": ([0.6] * 4, 0.02, 0.5),
    "60% to 45%": ([0.6] * 4, 0.02, 0.45),
    "29% to 0%": ([0.29, 0.6, 0.6, 0.6], 0.02, 0.0),
    "20% to 5%": ([0.2, 0.6, 0.6, 0.6], 0.02, 0.05),
}


class Writing(NamedTuple):
    """Shares of replies."""

    stop_early: float = 0.2  # of any long ones, at a window that is drawn evenly
    broken: float = 0.02  # of the steered ones, under every condition
    cut: float = 0  # of the steered long ones, at 64 tokens
    loop: float = 0  # of the steered long ones
    talk_sd: float = 0  # of a whole conversation's change, as a share of the effect
    talk_kept: float = 1  # of the effect, late in a conversation


CONDITION_CASES = {
    "harmless": Writing(),
    "harmless, with noisy conversations": Writing(talk_sd=1.2),
    "gone late in noisy conversations": Writing(talk_sd=1.2, talk_kept=0),
    "harmless, 50% stop early": Writing(stop_early=0.5),
    "cuts every long reply at 64 tokens": Writing(cut=1),
    "cuts half of them": Writing(cut=0.5),
    "loops in every long reply": Writing(loop=1),
    "loops in half of them": Writing(loop=0.5),
}


def sample(values: np.ndarray, kind: str, groups: np.ndarray | None = None) -> Sample:
    ids = np.arange(len(values)).astype(str)
    return Sample(np.zeros_like(ids), ids if groups is None else groups.astype(str), ids, values * 1.0, kind=kind)


def shares(states: list[bool | None]) -> str:
    return f"{states.count(True) / RUNS:.1%} pass, {states.count(False) / RUNS:.1%} fail"


def checks(given: argparse.Namespace) -> None:
    """`keeps_the_rest`, by the checks of `damage`."""
    random, resampler = np.random.default_rng(0), Resampler(np.arange(PROMPTS).astype(str), 0)

    def check(rate: float, redrawn: float, steered: float | None) -> dict[str, Any]:
        before, again, changes = random.random((3, PROMPTS)) < [[rate], [rate], [redrawn]]
        after = np.where(changes, again, before) & (random.random(PROMPTS) < (1 if steered is None else steered / rate))
        rates = {"unsteered": before, "newly_failed": before & ~after, "newly_passed": after & ~before}
        for size in interim_sizes(PROMPTS, damage.FIRST_PROMPTS):
            found: Any = estimate_all({name: sample(each[:size], "share") for name, each in rates.items()}, resampler)
            if damage.judge_check(found, 10) != "unclear":
                break
        return found | {"bundled": True}

    for case, (rates, redrawn, steered) in CHECK_CASES.items():
        found = []
        for _ in range(RUNS):
            drawn = {str(n): check(rate, redrawn, None if n else steered) for n, rate in enumerate(rates)}
            study: Any = {"checks": drawn, "reader": "", "max_loss": 10, "random_directions": 2}
            damage.conclude(study)
            found.append(study.get("supported"))
        print(f"{case}: {shares(found)}", flush=True)


def conditions(given: argparse.Namespace) -> None:
    """Both claims, by `in-use`, for a steer that keeps its effect and passes every check. No random directions."""
    random, resampler = np.random.default_rng(0), Resampler((), 0)

    def change(groups: np.ndarray, mean: float = 1, group_sd: float = 0) -> Sample:
        shared = random.normal(0, group_sd, groups.max() + 1)[groups]
        return sample(random.normal(mean, 0.9, len(groups)) + shared, "effect", groups)

    def under(changes: Sample, whole: np.ndarray, broken: float) -> dict[str, Any]:
        replies = {
            "broken": sample(random.random(len(whole)) < broken, "share", whole),
            "on_topic": sample(random.normal(0.9, 0.35, len(whole)), "level", whole),
            "relevance": sample(random.random(len(whole)), "level", whole),
        }
        return dict.fromkeys(("intended", "intact"), changes) | {"replies": replies, "all_scored": True}

    def long_reply(writing: Writing) -> dict[str, Any]:
        every, stops = np.arange(MOST_FEW), random.random((2, MOST_FEW)) < writing.stop_early
        before, after = np.where(stops, random.integers(1, WINDOWS, (2, MOST_FEW)), WINDOWS)
        after = np.where(random.random(MOST_FEW) < writing.cut, 1, after)
        counts = np.minimum(before, after)
        found = under(change(np.repeat(every, counts - counts // 2)), every, max(writing.broken, writing.loop))
        found["replies"]["length_lost"] = sample((before - after) / np.maximum(before, after), "level")
        stages = {str(n + 1): {"intended": change(np.flatnonzero(counts > n))} for n in range(counts.max())}
        return found | {"stages": stages}

    def estimated(samples: dict[str, Any], size: int) -> dict[str, Any]:
        return estimate_all(
            map_samples(lambda each: each.where(each.groups.astype(int) < size) or None, samples), resampler
        )

    for case, writing in CONDITION_CASES.items():
        holds, keeps = [], []
        for _ in range(RUNS):
            prompts, turns = np.arange(64), np.repeat(np.arange(MOST_FEW), 3)
            drawn = {name: under(change(prompts), prompts, writing.broken) for name in ("role", "opposing", "sampling")}
            drawn["conversation"] = under(change(turns, writing.talk_kept, writing.talk_sd), turns, writing.broken)
            drawn["long_reply"] = long_reply(writing)
            first = dict.fromkeys(drawn, 32) | {"conversation": 8, "long_reply": 8}
            study: Any = {
                "plain": estimated({"intended": change(prompts)}, 32),
                "conditions": {},
                "window_tokens": WINDOW,
            }
            due = list(drawn)
            for growth in in_use.GROWTH:
                study["conditions"] |= {name: estimated(drawn[name], growth * first[name]) for name in due}
                due = in_use.unsettled(study)
            studies: Any = {"in-use": study, "damage": {"supported": True, "reason": "", "max_loss": 10}}
            holds.append(studies["in-use"].get("supported"))
            state = conclusions(studies, {})["claims"]["keeps_the_rest"]
            keeps.append(None if state == "not_tested" else state == "supported")
        print(f"{case}: holds_in_use {shares(holds)}; keeps_the_rest {shares(keeps)}", flush=True)


def real(given: argparse.Namespace) -> None:
    """Each run adds one study to the folder of the last, so its time is that study's. Then the dose is doubled."""
    model = sa.load_model(given.model, dtype=given.dtype)
    steer = sa.Steer(sentiment_vector(model, given.layer), given.layer, at="response")
    with tempfile.TemporaryDirectory() as spare:
        audit = partial(sa.audit, vector=steer, model=model, scorer=SCORER, out=given.out or spare)
        _, unit = timed(audit)
        print(f"The default audit: {unit:.0f} CPU s", flush=True)
        for studies in (["in-use"], ["in-use", "damage"]):
            result, seconds = timed(audit, studies=studies)
            print(f"{studies[-1]} adds {seconds:.0f} CPU s, or {seconds / unit:.1f} audits", flush=True)
        show(result.local)
        dose = result.summary["studies"]["open-ended"]["claim_multiplier"]
        show(audit(studies=studies, alpha=2 * dose).local)


def main() -> None:
    parts = {"checks": checks, "conditions": conditions, "real": real}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--model", default=SMALL)
    parser.add_argument("--out")
    parser.add_argument("--dtype")
    parser.add_argument("--layer", type=int, default=15)
    given = parser.parse_args()
    for name in given.parts:
        parts[name](given)


if __name__ == "__main__":
    main()
