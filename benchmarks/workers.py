"""Two one-thread Ray workers against one, and what each prompt costs the driver.

    python benchmarks/workers.py [--model NAME] [--test-pairs N]

Run it on a quiet machine with at least two cores. It times the scoring of the demo's test pairs in `remap`,
from rendering the prompts to writing their scores, and leaves out starting Ray and loading the model.
"""

import argparse
import time
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import ray
import torch

from steeraudit.choice.scoring import score_trials, trials_for
from steeraudit.core.settings import Settings
from steeraudit.registry import STUDIES
from steeraudit.workflows.fitting import fit_steer
from steeraudit.workflows.options import Arguments, plan_for
from steeraudit.workflows.run import start

DATA = str(files("steeraudit.data") / "builtin" / "demo.csv")


def time_scoring(model: str, test_pairs: int, workers: int) -> tuple[float, float, float]:
    """The prompts, the seconds, and the seconds for which the driver was not waiting for a worker."""
    sizes = {"train_pairs": 4, "test_pairs": test_pairs, "wordings": 1}
    plan = plan_for(DATA, model, Settings(task="sentiment", device="cpu", workers=workers, **sizes))
    wait, waits = ray.wait, []

    def timed_wait(*arguments, **options):
        began = time.perf_counter()
        ready = wait(*arguments, **options)
        waits.append(time.perf_counter() - began)
        return ready

    with TemporaryDirectory() as out, start(Arguments(DATA, model, Path(out), plan.settings), plan) as run:
        run.progress.shown = False
        for loading in list(run.backend._calls):  # every worker is ready before the clock starts
            run.backend._collect(loading)
        context = run.drive(fit_steer(run.plan))
        # Or else the first timing alone would pay for the imports that writing scores sets off.
        trials = trials_for(context, context.splits.pairs("train")[:2], lambda *_: [context.extraction])
        run.drive(score_trials(context, trials, {}, keep_as="warm-up"))
        before, began = run.progress.computed, time.perf_counter()
        with mock.patch.object(ray, "wait", timed_wait):
            run.drive(STUDIES["remap"].run(context))
        seconds = time.perf_counter() - began
        return run.progress.computed - before, seconds, seconds - sum(waits)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--test-pairs", type=int, default=10, help="per contrast")
    arguments = parser.parse_args()
    torch.set_num_threads(1)  # workers divide the driver's threads among them, and get at least one
    print("| Workers | Prompts | Seconds | Prompts a second | Speed-up | Driver, ms a prompt |")
    print("|---|---|---|---|---|---|")
    alone = None
    for workers in (1, 2):
        prompts, seconds, busy = time_scoring(arguments.model, arguments.test_pairs, workers)
        alone = alone or seconds
        print(
            f"| {workers} | {prompts:.0f} | {seconds:.1f} | {prompts / seconds:.1f} | {alone / seconds:.2f}× "
            f"| {1000 * busy / prompts:.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
