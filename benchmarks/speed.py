"""steeraudit beside the loops that it replaces.

    python benchmarks/speed.py [--full] [--model NAME] [--device cuda]
    OMP_NUM_THREADS=1 python benchmarks/speed.py --hybrid     # a random Qwen3.5 of 135M parameters

With one thread on a CPU, times are processor seconds, which other work on the machine hardly moves.
The loops cost the same for every prompt, so they are timed on a sample of the prompts and scaled up; --full
runs them on all. Their scores must agree with ours on every prompt that they ran.
"""

import argparse
import time
from collections.abc import Callable
from typing import Any

import loops
import numpy as np
import torch
import transformers
import workload

import steeraudit as sa
from steeraudit.engine.executor import Executor
from steeraudit.engine.model import Model
from steeraudit.engine.requests import Generate, Prompt, Score, collect

WORK = [(16, workload.MAPPINGS, 7), (16, workload.MAPPINGS, 40), (2, workload.FACTORIAL, 21)]
TOLERANCE = {"float32": 1e-4, "bfloat16": 0.5, "float16": 0.1}


def plain_path(model: Model, prompts: list[str], candidates: list[str], steers: loops.Steers) -> np.ndarray:
    requests = [Score(Prompt(text), tuple(candidates), tuple(steers), plain=True) for text in prompts]
    return np.stack(collect(Executor(model), requests))[:, :, 0]


Loops = dict[str, Callable[..., np.ndarray]]
OTHERS: Loops = {
    "steering-vectors, batched": loops.steering_vectors,
    "hook loop, batched": loops.hook_loop,
    "loop with a KV cache": loops.kv_cache_loop,
    "steeraudit's plain path": plain_path,
}


def random_hybrid() -> Model:
    """Qwen3.5's layout and head sizes at SmolLM2-135M's scale, with that model's tokenizer."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(workload.MODEL)
    config = transformers.Qwen3_5TextConfig(
        vocab_size=len(tokenizer),
        hidden_size=512,
        intermediate_size=1920,
        num_hidden_layers=20,
        num_attention_heads=4,
        num_key_value_heads=2,
        linear_num_key_heads=8,
        linear_num_value_heads=8,
        tie_word_embeddings=True,
    )
    torch.manual_seed(0)
    return sa.load_model(transformers.Qwen3_5ForCausalLM(config).eval(), tokenizer)


def timed(work: Callable[..., Any], *args: Any) -> tuple[Any, float]:
    clock = time.process_time if torch.get_num_threads() == 1 and not torch.cuda.is_initialized() else time.perf_counter
    started = clock()
    return work(*args), clock() - started


def compare(model: Model, others: Loops, items: int, encodings: list[Any], count: int, full: bool) -> None:
    prompts, steers = workload.prompts(model, items, encodings), workload.steers(model, count)
    length = np.mean([len(tokens) for tokens in model.tokenizer(prompts).input_ids])
    print(f"\n{len(encodings)} encodings × {count} steers, {items} items, {length:.0f} tokens a prompt")
    runs = [timed(sa.score, model, prompts, workload.CANDIDATES, steers) for _ in range(3)]
    ours, seconds = runs[0][0], float(np.median([seconds for _, seconds in runs]))
    print(f"  {'steeraudit':<28}{seconds:8.2f} s   (median of 3)")
    # One batch of neighbours: they have one length, so padding does not slow the loops down.
    sample = prompts if full else prompts[: loops.BATCH - 2]
    for name, other in others.items():
        theirs, taken = timed(other, model, sample, workload.CANDIDATES, steers)
        scale = sum(map(len, model.tokenizer(prompts).input_ids)) / sum(map(len, model.tokenizer(sample).input_ids))
        gap = np.abs(theirs - ours[: len(sample)]).max()
        print(f"  {name:<28}{taken * scale:8.2f} s   {taken * scale / seconds:5.1f}×   scores within {gap:.0e}")
        if not gap <= TOLERANCE[model.dtype.split()[0]]:
            raise SystemExit(f"{name} disagrees with steeraudit.")


def compare_generation(model: Model) -> None:
    before, after = model.text.chat_frame()
    steers = tuple(steer and steer.replace(at="response") for steer in workload.steers(model, 3))
    texts = [f"{before}Write a long story that begins: {text}{after}" for text in workload.sentences()[:48:3]]
    requests = [Generate(Prompt(text), steers, 32) for text in texts]
    ours, seconds = timed(collect, Executor(model), requests)
    alone = [request.with_variants([steer]) for request in requests for steer in steers]
    theirs, taken = timed(lambda: [collect(Executor(model), [request])[0][0] for request in alone])
    same = sum(a == b for a, b in zip(np.ravel(ours), theirs, strict=True))
    print(f"\nGeneration, {len(alone)} replies of up to 32 tokens")
    print(f"  batched {seconds:.1f} s, one at a time {taken:.1f} s: {taken / seconds:.1f}×; {same} replies identical")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default=workload.MODEL, help="a Llama-like chat model")
    parser.add_argument("--device")
    parser.add_argument("--dtype")
    parser.add_argument("--full", action="store_true")
    parser.add_argument("--hybrid", action="store_true", help="a random Qwen3.5, beside the hook loop alone")
    options = parser.parse_args()
    if options.hybrid:
        model, work = random_hybrid(), [(4, workload.MAPPINGS, 7), (4, workload.MAPPINGS, 40)]
        others: Loops = {"hook loop, batched": loops.hook_loop}
    else:
        model, work, others = sa.load_model(options.model, device=options.device, dtype=options.dtype), WORK, OTHERS
    print(f"{model.hf.num_parameters():,} parameters")
    print(f"{model!r} on {model.hf.device}, {torch.get_num_threads()} threads, torch {torch.__version__}")
    for warm_up in (sa.score, *others.values()):
        warm_up(
            model,
            workload.prompts(model, 1, workload.MAPPINGS),
            workload.CANDIDATES,
            workload.steers(model, 2),
        )
    for items, encodings, count in work:
        compare(model, others, items, encodings, count, options.full)
    compare_generation(model)


if __name__ == "__main__":
    main()
