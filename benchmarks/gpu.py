"""Check the engine on your GPU and time it, on a random Llama of a real size. Nothing is downloaded.

    make gpu                                # 8B parameters in bfloat16, for a GPU with 24 GB
    make gpu ARGS="--size 1b"
    make gpu ARGS="--size tiny --device cpu"

A check compares the engine with naive forward passes that share no code with it. In 16 bits the two round
differently, so the gap between them need only be small beside what the steers do.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import loops
import numpy as np
import torch
import transformers
import workload

import steeraudit as sa
from steeraudit.data import DEMO_DATA
from steeraudit.engine.executor import Executor
from steeraudit.engine.model import Model
from steeraudit.engine.requests import Generate, Gradient, Prompt, Score, collect
from steeraudit.report.sections.generic import estimates_in

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import tiny

FIELDS = ("num_hidden_layers", "hidden_size", "intermediate_size", "num_attention_heads", "num_key_value_heads")
SIZES = {"tiny": (4, 64, 128, 4, 2), "1b": (16, 2048, 8192, 32, 8), "8b": (32, 4096, 14336, 32, 8)}
LARGEST_GAP = 0.2  # as a share of what the steers do. A steer on the wrong token or layer gives about 1.
ROUNDING = 1e-3  # between an estimate in float32 and the same on the CPU

Check = tuple[str, float]  # what was compared, and the gap as such a share


def random_llama(size: str, device: str, dtype: torch.dtype) -> Any:
    vocabulary = tiny.VOCABULARY if size == "tiny" else 128256
    config = transformers.LlamaConfig(**dict(zip(FIELDS, SIZES[size], strict=True)), vocab_size=vocabulary)
    # Smaller than usual in a wide model, which would otherwise be chaotic and blow rounding up.
    config.initializer_range = 0.5 / config.hidden_size**0.5
    torch.manual_seed(0)
    with torch.device(device):
        return transformers.AutoModelForCausalLM.from_config(config, dtype=dtype).eval()


def prompts_for(model: Model, items: int) -> list[str]:
    """Without the template's BOS, which the naive passes would double."""
    return [text.removeprefix("<s>") for text in workload.prompts(model, items, workload.MAPPINGS[:2])]


def steers_for(model: Model) -> list[sa.Steer | None]:
    hidden, layer = model.shape.hidden_size, model.shape.layer_at(0.5)
    vectors = [tiny.random_vector(seed, hidden) for seed in range(4)]
    return [
        None,
        sa.Steer(vectors[0], layer),
        sa.Steer({0: vectors[1], layer: vectors[2]}, alpha=0.5, at="all"),
        sa.Steer(vectors[3], layer, alpha=hidden**0.5, at="response", op="clamp"),
    ]


def gap(ours: np.ndarray, naive: np.ndarray) -> float:
    """Of scores [prompt, steer, candidate], whose first steer is none."""
    return float(np.sqrt(np.mean((ours - naive) ** 2) / np.mean((naive[:, 1:] - naive[:, :1]) ** 2)))


def checks(model: Model) -> Iterator[Check]:
    prompts, steers = prompts_for(model, 2), steers_for(model)
    candidates = (*workload.CANDIDATES, " maybe so")
    naive = tiny.naive_scores(model.hf, model.tokenizer, prompts, candidates, steers)
    for name, plain in (("scores, shared-work path", False), ("scores, plain path", True)):
        requests = [Score(Prompt(text), candidates, tuple(steers), plain=plain) for text in prompts]
        yield name, gap(np.stack(collect(Executor(model), requests))[:, :, 0], naive)

    [[row]] = collect(Executor(model), [Gradient(Prompt(prompts[0]), (" A",), steers[1], ((1.0,),))])
    slope = naive_gradient(model, prompts[0], steers[1])
    yield "gradient", float(np.linalg.norm(row[1:] - slope) / np.linalg.norm(slope))

    # A random model's likeliest tokens are nearly tied, so each reply is steered to a token of its own.
    letters, last = "ABC", model.shape.n_blocks - 1
    tokens = [model.tokenizer(letter).input_ids[-1] for letter in letters]
    pushes = tuple(sa.Steer(model.unembedding(token), last, alpha=1e4, at="response") for token in tokens)
    replies = collect(Executor(model), [Generate(Prompt(text), pushes, 4) for text in prompts])
    yield "generation", float(np.mean(np.array(replies) != [letter * 4 for letter in letters]))


def naive_gradient(model: Model, prompt: str, steer: Any) -> np.ndarray:
    tokens = torch.tensor([model.tokenizer(prompt + " A").input_ids], device=model.hf.device)
    added = torch.tensor(steer.vectors[steer.layers[0]], requires_grad=True)

    def add(_block: Any, _inputs: Any, state: torch.Tensor) -> torch.Tensor:
        return torch.cat([state[:, :-1], state[:, -1:] + added.to(state)], dim=1)

    with model.anatomy.blocks[steer.layers[0]].register_forward_hook(add):
        logits = model.hf(tokens[:, :-1], use_cache=False).logits
    return torch.autograd.grad(logits[0, -1].float().log_softmax(-1)[tokens[0, -1]], added)[0].numpy()


def loading_checks(size: str, device: str, tokenizer: Any) -> Iterator[Check]:
    """Ways of loading a saved model, each against naive passes of what was loaded."""
    ways = {f"{bits}-bit weights": (device, f"{bits}bit") for bits in (8, 4) if find_spec("bitsandbytes")}
    if not ways:
        print("Not checked: 4-bit and 8-bit weights, which need `pip install bitsandbytes`.")
    if torch.cuda.device_count() > 1:
        ways["spread over all GPUs"] = ("auto", "bfloat16")
    else:
        print("Not checked: one model over several GPUs.")
    with tempfile.TemporaryDirectory() as folder:
        if ways:
            random_llama(size, device, torch.bfloat16).save_pretrained(folder)
        for name, (place, dtype) in ways.items():
            model = sa.load_model(folder, tokenizer, device=place, dtype=dtype)
            prompts, steers = prompts_for(model, 1), steers_for(model)
            naive = tiny.naive_scores(model.hf, tokenizer, prompts, workload.CANDIDATES, steers)
            scores = sa.score(model, prompts, workload.CANDIDATES, steers)
            yield name, np.inf if model.fallback else gap(scores, naive)


def whole_runs(device: str, tokenizer: Any) -> Iterator[Check]:
    """Whole commands on a tiny model in float32, against the CPU. The gap is the largest in any estimate."""
    data = {"data": DEMO_DATA, "task": "sentiment", "contrast": "negative:positive", "train_pairs": 6, "test_pairs": 4}
    text = {"vector": sa.Steer(tiny.random_vector(0), 1, 2, "all"), "scorer": "trait:merry", "open_items": 4}
    commands = {
        "an audit with its studies": (sa.audit, data | {"studies": "factorial,depth,subspace,yes-no,side-effects"}),
        "an audit in free text": (sa.audit, text | {"max_new_tokens": 8}),
        "a repair": (sa.repair, data | {"steps": 2, "validation_pairs": 3}),
    }
    for name, (command, options) in commands.items():
        models = (sa.load_model(tiny.tiny_model().to(place), tokenizer) for place in (device, "cpu"))
        ours, plain = (dict(estimates_in(command(model=m, controls=3, **options).summary["studies"])) for m in models)
        yield name, max(abs(ours[place]["value"] - estimate["value"]) for place, estimate in plain.items())


def seconds_for(work: Callable[..., Any], *args: Any, **options: Any) -> float:
    """All of them bring their results to the host, and so wait for the device."""
    started = time.perf_counter()
    work(*args, **options)
    return time.perf_counter() - started


def benchmark(model: Model, items: int) -> None:
    for count in (7, 40):
        prompts, steers = workload.prompts(model, items, workload.MAPPINGS), workload.steers(model, count)
        ours = min(seconds_for(sa.score, model, prompts, workload.CANDIDATES, steers) for _ in range(2))
        sample = prompts[: loops.BATCH]
        loop = min(seconds_for(loops.hook_loop, model, sample, workload.CANDIDATES, steers) for _ in range(2))
        ratio = loop * len(prompts) / len(sample) / ours
        print(f"{len(prompts)} prompts × {count} steers: {ours:.2f} s; a batched hook loop takes {ratio:.1f}× that")
    sizes = {"train_pairs": items, "test_pairs": items, "wordings": 1}
    with tempfile.TemporaryDirectory() as out:
        taken = seconds_for(
            sa.audit, DEMO_DATA, task="sentiment", contrast="negative:positive", model=model, out=out, **sizes
        )
    print(f"A whole audit of {items} test pairs: {taken:.1f} s")


def report(name: str, gap: float, limit: float) -> bool:
    print(f"{'ok  ' if gap <= limit else 'FAIL'}  {name:<28}gap {gap:.2g}", flush=True)
    return gap <= limit


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--size", choices=SIZES, default="8b")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--dtype", choices=("bfloat16", "float16", "float32"), default="bfloat16")
    options = parser.parse_args()
    on_gpu = options.device.startswith("cuda")
    if on_gpu and not torch.cuda.is_available():
        raise SystemExit('torch sees no GPU. To try this script without one: ARGS="--size tiny --device cpu".')
    started, tokenizer = time.perf_counter(), tiny.tiny_tokenizer()
    hardware = torch.cuda.get_device_name(options.device) if on_gpu else options.device
    print(f"{hardware}, torch {torch.__version__}, transformers {transformers.__version__}")
    results = list(loading_checks("tiny" if options.size == "tiny" else "1b", options.device, tokenizer))
    model = sa.load_model(random_llama(options.size, options.device, getattr(torch, options.dtype)), tokenizer)
    print(f"{model!r}, {model.hf.num_parameters():,} parameters")
    results += checks(model)
    passed = [report(name, share, LARGEST_GAP) for name, share in results]
    passed += [report(name, gap, ROUNDING) for name, gap in whole_runs(options.device, tokenizer)]
    benchmark(model, items=4 if options.size == "tiny" else 32)
    if on_gpu:
        print(f"Peak GPU memory: {torch.cuda.max_memory_allocated(options.device) / 1e9:.1f} GB")
    print(f"Done in {time.perf_counter() - started:.0f} s")
    if model.fallback or not all(passed):
        raise SystemExit("A check failed. Please report all of this output.")


if __name__ == "__main__":
    main()
