"""The time from command to verdict, as ratios within one run.

    python benchmarks/time_to_verdict.py tweets.csv                 # the default audit
    python benchmarks/time_to_verdict.py tweets.csv --every-token   # of a vector that is added at every token

Times are processor seconds, which other work on the machine hardly moves. Loading the model is left out.
"""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import loops
import torch
import workload

import steeraudit as sa
from steeraudit.core.settings import Settings
from steeraudit.engine.kernels import fast_kernels
from steeraudit.workflows.fitting import fit_steer
from steeraudit.workflows.options import Arguments, plan_for
from steeraudit.workflows.run import start

TIMED_PASSES = 8


def timed(work, *arguments, **options):
    started = time.process_time()
    return work(*arguments, **options), time.process_time() - started


@torch.no_grad()
def tokens_a_second(model):
    """In forward passes, averaged over several, since single ones can differ by half."""
    batch = torch.randint(1000, 2000, (6, 80))
    model.hf(batch[:1])
    seconds = sum(timed(model.hf, batch, logits_to_keep=1)[1] for _ in range(TIMED_PASSES))
    return TIMED_PASSES * batch.numel() / seconds


def describe(summary, seconds):
    remap, pairs = summary["studies"]["remap"], next(iter(summary["data"]["pairs"].values()))
    split = ", ".join(f"{part} {remap[part]['value']:+.2f}" for part in ("gain", "meaning", "identifier"))
    print(f"{summary['verdict']} ({split}) in {seconds:.0f} s; {summary['stopping']}, {pairs['train']} training pairs")


@torch.no_grad()
def default_audit(model, data, out):
    dry = sa.audit(data, task="sentiment", model=model, dry_run=True).summary
    started = time.perf_counter()
    result, seconds = timed(sa.audit, data, task="sentiment", model=model, out=out)
    describe(result.summary, seconds)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"{time.perf_counter() - started:.0f} s by the clock, {peak:.1f} GB")
    print(
        f"The dry run said {dry['arithmetic_seconds']} s of arithmetic, and {dry['weight_bytes']:,.0f} bytes of weights"
    )
    plain = tokens_a_second(model)
    with fast_kernels(model.hf):
        fast = tokens_a_second(model)
    for name, rate in (("plain forward passes", plain), ("those with our kernels", fast)):
        print(f"That is what {name} need for {seconds * rate:,.0f} tokens")
    # The paper's sizes: three contrasts of 2,048 training pairs and 512 test pairs, 6 mappings, 3 wordings, 7 steers.
    context = plan_for(data, model, Settings(task="sentiment"))
    prompts = [
        context.prompter.render(pair.source, context.extraction).prompt.text
        for pair in context.splits.pairs("test")[:4]
    ]
    _, loop = timed(loops.kv_cache_loop, model, prompts, workload.CANDIDATES, workload.steers(model, 7))
    scoring = loop / len(prompts) * 3 * 512 * 2 * 6 * 3
    print(f"A loop with a KV cache would score the paper's test pairs in {scoring / seconds:.0f} times as long")


def every_token(model, data, out):
    """Beside fixed sizes: 128 source items in three wordings, which are timed on two in one wording and scaled."""
    options = {"task": "sentiment", "contrast": "negative:positive"}
    plan = plan_for(data, model, Settings(train_pairs=16, **options))
    with start(Arguments(data, model, out / "fit", plan.settings), plan) as run:
        [steer] = run.drive(fit_steer(run.plan)).audited.steers.values()
    options |= {"model": model, "vector": steer.replace(at="all")}
    # The first call pays for what does not grow with the pairs, which the second then finds stored.
    sa.audit(data, out=out / "few", test_pairs=2, wordings=1, both_items=False, **options)
    _, few = timed(sa.audit, data, out=out / "few", test_pairs=4, wordings=1, both_items=False, **options)
    result, seconds = timed(sa.audit, data, out=out / "default", **options)
    describe(result.summary, seconds)
    print(f"That is {seconds / (few * 64 * 3):.1%} of the time for 128 source items in three wordings")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-1.7B-Instruct")
    parser.add_argument("--dtype")
    parser.add_argument("--every-token", action="store_true")
    parser.add_argument("--out", type=Path, help="A new folder, to keep the runs in.")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as spare:
        benchmark = every_token if given.every_token else default_audit
        benchmark(sa.load_model(given.model, dtype=given.dtype), given.data, given.out or Path(spare))
