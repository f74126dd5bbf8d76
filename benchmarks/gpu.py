"""Check the engine on your GPU and time it, on a random Llama of a real size.

    python benchmarks/gpu.py                # 8B parameters in bfloat16, within 24 GB
    python benchmarks/gpu.py --size 1b
    python benchmarks/gpu.py --size tiny --device cpu

It runs from a checkout, with steeraudit's dependencies alone, and downloads nothing. A check compares the engine with
naive forward passes that share no code with it. In 16 bits the two round differently, so the gap between them need only
be small beside what the steers do. Times are by the clock, and a random model's verdicts mean nothing.
"""

# ruff: noqa: E402

import os
import sys
import tempfile
from pathlib import Path

ROOT, NO_MODELS = Path(__file__).resolve().parents[1], tempfile.TemporaryDirectory()
sys.path[:0] = [str(ROOT / "src"), str(ROOT / "tests")]
os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_CACHE=NO_MODELS.name)  # so that no reader or encoder is loaded either

import argparse
import time
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from typing import Any

import loops
import numpy as np
import tiny
import torch
import transformers
import workload

import steeraudit as sa
from steeraudit.data import DEMO_DATA
from steeraudit.engine.executor import Executor
from steeraudit.engine.model import Model
from steeraudit.engine.requests import Generate, Gradient, Prompt, Score, collect
from steeraudit.freetext.prompts import BUNDLED
from steeraudit.report.sections.generic import estimates_in

FIELDS = ("num_hidden_layers", "hidden_size", "intermediate_size", "num_attention_heads", "num_key_value_heads")
SIZES = {"tiny": (4, 64, 128, 4, 2), "1b": (16, 2048, 8192, 32, 8), "8b": (32, 4096, 14336, 32, 8)}
LARGEST_GAP = 0.2  # as a share of what the steers do. A steer on the wrong token or layer gives about 1.
ROUNDING = 1e-3  # between an estimate in float32 and the same on the CPU
WORDS, HEAD_ROWS = 4096, 128256  # of the tokenizer; and of the model's head, as Llama 3 has
LABELLED = {"data": DEMO_DATA, "task": "sentiment", "contrast": "negative:positive"}

Check = tuple[str, float]  # what was compared, and the gap as such a share


def word_tokenizer() -> Any:
    """Trained on the bundled texts, so that a prompt has about as many tokens as under a real one."""
    files = sorted(path for path in (ROOT / "src").rglob("*") if path.suffix in (".csv", ".txt", ".yaml"))
    return tiny.tiny_tokenizer(corpus=[*tiny.CORPUS * 99, *(path.read_text("utf-8") for path in files)], size=WORDS)


def random_llama(size: str, device: str, dtype: torch.dtype) -> Any:
    shape = dict(zip(FIELDS, SIZES[size], strict=True))
    config = transformers.LlamaConfig(**shape, vocab_size=WORDS if size == "tiny" else HEAD_ROWS, pad_token_id=0)
    # Smaller than usual in a wide model, which would otherwise be chaotic and blow rounding up.
    config.initializer_range = 0.5 / config.hidden_size**0.5
    torch.manual_seed(0)
    with torch.device(device):
        hf = transformers.AutoModelForCausalLM.from_config(config, dtype=dtype).eval()
    hf.lm_head.weight.data[:WORDS] *= 8  # so that it writes tokens that the tokenizer has
    return hf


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


def whole_runs(device: str) -> Iterator[Check]:
    """Whole commands on a tiny model in float32, against the CPU. The gap is the largest in any estimate."""
    data, tokenizer = LABELLED | {"train_pairs": 6, "test_pairs": 4}, tiny.tiny_tokenizer()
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


def timed(work: Callable[..., Any], *args: Any, **options: Any) -> tuple[Any, float]:
    """All of them bring their results to the host, and so wait for the device."""
    started = time.perf_counter()
    return work(*args, **options), time.perf_counter() - started


def least_seconds(work: Callable[..., Any], *args: Any) -> float:
    return min(timed(work, *args)[1] for _ in range(2))


def timings(model: Model, items: int) -> Iterator[str]:
    for count in (7, 40):
        prompts, steers = workload.prompts(model, items, workload.MAPPINGS), workload.steers(model, count)
        ours, sample = least_seconds(sa.score, model, prompts, workload.CANDIDATES, steers), prompts[: loops.BATCH]
        loop = least_seconds(loops.hook_loop, model, sample, workload.CANDIDATES, steers) * len(prompts) / len(sample)
        yield f"{len(prompts)} prompts × {count} steers: {ours:.2f} s; a batched hook loop takes {loop / ours:.1f}×"

    every_token = workload.steers(model, 2)[1].replace(at="all", alpha=1)
    for name, options in {"A default audit": {}, "One of a vector on every token": {"vector": every_token}}.items():
        result, seconds = timed(sa.audit, model=model, **LABELLED, **options)
        yield f"{name}: {seconds:.1f} s, for {result.summary['stopping']['pairs']} test pairs"

    # A random model's replies degrade, which would end a build that was free to stop.
    seconds = timed(sa.build, trait="cheerful", model=model, doses=[1], open_items=items)[1]
    yield f"A build, tested on {items} prompts with no reader: {seconds:.1f} s"

    before, after = model.text.chat_frame()
    prompts = [before + text + after for text in BUNDLED.read_text("utf-8").splitlines()[:items]]
    steers, tokens = [steer and steer.replace(at="response") for steer in workload.steers(model, 10)], 2 * items
    requests = [Generate(Prompt(text), tuple(steers), tokens) for text in prompts]
    ours = least_seconds(lambda: collect(Executor(model), requests))
    loop = least_seconds(loops.generate_loop, model, [text.removeprefix("<s>") for text in prompts], steers, tokens)
    count = len(prompts) * len(steers)
    yield f"{count} replies of {tokens} tokens: {ours:.1f} s; batched generate with a hook takes {loop / ours:.1f}×"


def report(name: str, gap: float, limit: float) -> bool:
    print(f"{'ok  ' if gap <= limit else 'FAIL'}  {name:<28}gap {gap:.2g}", flush=True)
    return gap <= limit


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--size", choices=SIZES, default="8b")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--dtype", choices=("bfloat16", "float16", "float32"), default="bfloat16")
    parser.add_argument("--memory", type=float, default=24, help="GB of a CUDA GPU to leave free for the run.")
    options = parser.parse_args()
    on_cuda, is_tiny = options.device.startswith("cuda"), options.size == "tiny"
    if on_cuda and not torch.cuda.is_available():
        raise SystemExit("torch sees no GPU. To try this script without one, add --size tiny --device cpu.")
    started, tokenizer = time.perf_counter(), word_tokenizer()
    hardware = torch.cuda.get_device_name(options.device) if on_cuda else options.device
    print(f"{hardware}, torch {torch.__version__}, transformers {transformers.__version__}", flush=True)
    # The rest is filled, not capped, so that the engine's budgets see what they would on a card of that size.
    spare = torch.cuda.mem_get_info(options.device)[0] - options.memory * 1e9 if on_cuda else 0
    ballast = torch.empty(max(0, int(spare)), dtype=torch.uint8, device=options.device)

    loaded = loading_checks("tiny" if is_tiny else "1b", options.device, tokenizer)
    passed = [report(name, share, LARGEST_GAP) for name, share in loaded]
    model = sa.load_model(random_llama(options.size, options.device, getattr(torch, options.dtype)), tokenizer)
    print(f"{model!r}, {model.hf.num_parameters():,} parameters")
    passed += [report(name, share, LARGEST_GAP) for name, share in checks(model)]
    passed += [report(name, gap, ROUNDING) for name, gap in whole_runs(options.device)]
    for line in timings(model, items=4 if is_tiny else 32):
        if on_cuda:
            line += f" (peak {(torch.cuda.max_memory_allocated(options.device) - ballast.nbytes) / 1e9:.1f} GB)"
            torch.cuda.reset_peak_memory_stats(options.device)
        print(line, flush=True)
    print(f"Done in {time.perf_counter() - started:.0f} s")
    if fallen := model.fallback or model.reply_fallback:
        raise SystemExit(f"The model took a slower path, since {fallen}. Please report all of this output.")
    if not all(passed):
        raise SystemExit("A check failed. Please report all of this output.")


if __name__ == "__main__":
    main()
