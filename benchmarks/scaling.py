"""How an audit's time and memory grow with its pairs, and how much of its time is spent outside the model.

    python benchmarks/scaling.py

Growth is measured on a tiny random model, where our own costs hide behind nothing.
The share outside the model is measured on the 135M model, with an eighth of the default pairs and all else as default.
"""

import multiprocessing
import resource
import tempfile
import time
from typing import Any

import pandas as pd
import transformers
import workload

import steeraudit as sa
from steeraudit.data import load_task
from steeraudit.engine import readouts
from steeraudit.engine.passes import Instrument


def table(groups: int) -> pd.DataFrame:
    texts, labels = workload.sentences(), ("negative", "neutral", "positive")
    rows = [(f"{g}: {texts[(3 * g + i) % len(texts)]}", labels[i], g) for g in range(groups) for i in range(3)]
    return pd.DataFrame(rows, columns=["text", "label", "group"])


def tiny_model() -> Any:
    """With a small vocabulary, or the output layer would be nearly all of its work."""
    phrasing = load_task("sentiment").phrasing.model_dump_json()
    tokenizer = transformers.AutoTokenizer.from_pretrained(workload.MODEL)
    tokenizer = tokenizer.train_new_from_iterator(
        [
            *workload.sentences(),
            *[f"{phrasing} {tokenizer.chat_template} A B C negative neutral positive"] * 9,
        ],
        vocab_size=1024,
        show_progress=False,
    )
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 4, "num_attention_heads": 2}
    return sa.load_model(transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=1024, **sizes)), tokenizer)


def run(tiny: bool, scale: float) -> tuple[float, float, float]:
    """Seconds in all, seconds in the model, and peak memory in GB."""
    model, inside = tiny_model() if tiny else sa.load_model(workload.MODEL), [0.0]

    def clocked(work: Any) -> Any:
        def timed(*args: Any) -> Any:
            started = time.perf_counter()
            try:
                return work(*args)
            finally:
                inside[0] += time.perf_counter() - started

        return timed

    # The model's work is its forward passes, and the softmax over their logits.
    Instrument.run, readouts._normalisers = clocked(Instrument.run), clocked(readouts._normalisers)
    data, started = table(13_000 if tiny else 1_000), time.perf_counter()
    with tempfile.TemporaryDirectory() as out:
        sizes = {"train_pairs": round(256 * scale), "test_pairs": round(128 * scale)}
        sa.audit(data, task="sentiment", model=model, out=out, **sizes)
    return time.perf_counter() - started, inside[0], resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def main() -> None:
    for tiny, scale in ((True, 1), (True, 10), (False, 1 / 8)):
        with multiprocessing.get_context("spawn").Pool(1) as fresh:  # so that each peak is its own
            seconds, inside, peak = fresh.apply(run, (tiny, scale))
        print(
            f"{'tiny' if tiny else '135M'} model, {scale:g} × the default pairs: {seconds:.1f} s, of which "
            f"{seconds - inside:.1f} s ({1 - inside / seconds:.0%}) outside the model; peak memory {peak:.2f} GB",
            flush=True,
        )


if __name__ == "__main__":
    main()
