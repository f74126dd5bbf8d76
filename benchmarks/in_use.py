"""`in-use` and `damage` on a real vector, with what they cost, and how often `damage` accuses a harmless steer.

python benchmarks/in_use.py real --model allenai/OLMo-2-0425-1B-Instruct --dtype bfloat16 --layer 8
python benchmarks/in_use.py harmless
"""

import argparse
import tempfile
from functools import partial
from typing import Any

import numpy as np
from free_text import SCORER, sentiment_vector
from time_to_verdict import timed

import steeraudit as sa
from steeraudit.report.terminal import show
from steeraudit.stats.estimates import estimate_all
from steeraudit.stats.resampling import Resampler
from steeraudit.stats.sample import Sample
from steeraudit.studies import damage

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
RUNS, CHECKS, PROMPTS = 400, 4, 80


def harmless(given: argparse.Namespace) -> None:
    """The steer draws a share of the replies again, at the same pass rate."""
    random, ids = np.random.default_rng(0), np.arange(PROMPTS).astype(str)
    resampler = Resampler(ids, 0)

    def check(redrawn: float) -> dict[str, Sample]:
        before, again, changes = random.random((3, PROMPTS)) < [[0.6], [0.6], [redrawn]]
        after = np.where(changes, again, before)
        shares = {"unsteered": before, "newly_failed": before & ~after, "newly_passed": after & ~before}
        return {name: Sample(np.zeros_like(ids), ids, ids, each * 1.0, kind="share") for name, each in shares.items()}

    for redrawn in (0.02, 0.2, 1.0):
        found = []
        for _ in range(RUNS):
            drawn = {str(n): check(redrawn) for n in range(CHECKS)}
            study: Any = estimate_all({"checks": drawn, "max_loss": 10, "random_directions": 2}, resampler)
            damage.conclude(study)
            found.append(study.get("supported"))
        print(f"{redrawn:.0%} redrawn: {found.count(False) / RUNS:.1%} accused, {found.count(True) / RUNS:.1%} pass")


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
    parts = {"harmless": harmless, "real": real}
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
