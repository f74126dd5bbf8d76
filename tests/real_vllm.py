"""`make test-vllm`: audits on a real vLLM server with prefix caching on, beside the same audits in this process.

It takes the Python of an environment that has vLLM and vllm-lens, and starts the server four times, on loopback.
"""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, chdir, contextmanager, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pyarrow.parquet as pq
import pytest
import torch
import transformers

import steeraudit as sa
from steeraudit.backends.backend import open_given
from steeraudit.backends.in_process import InProcess
from steeraudit.data import DEMO_DATA, load_dataset
from steeraudit.engine.requests import Capture, Generate, Prompt, Tap, collect

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
MANUAL = Path(__file__).resolve().parents[1] / "docs/running.md"
WORDS = ("happy", "wonderful", "joy", "delightful", "love", "great")
TOLERANCE = 1e-3
ENVIRONMENT = {
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "VLLM_NO_USAGE_STATS": "1",
    "HF_HUB_OFFLINE": "1",  # the local runs have downloaded the model
    "VLLM_CPU_KVCACHE_SPACE": "1",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    "TORCHDYNAMO_DISABLE": "1",
}


@contextmanager
def server(python, name=NAME, port=None, **environment):
    """Yields the value for --model, and the server's process."""
    port = port or free_port()
    command = [python, "-m", "vllm.entrypoints.openai.api_server", "--model", name, "--dtype", "float32"]
    command += ["--host", "127.0.0.1", "--port", str(port), "--enforce-eager", "--enable-prefix-caching"]
    command += ["--max-model-len", "2048"]
    with Path("server.log").open("a") as log:
        options = {"stdout": log, "stderr": log, "env": os.environ | ENVIRONMENT | environment}
        process = subprocess.Popen(command, start_new_session=True, **options)
    try:
        while "Application startup complete" not in Path("server.log").read_text():
            assert process.poll() is None, Path("server.log").read_text()[-3000:]
            time.sleep(1)
        yield f"{name}@http://127.0.0.1:{port}/v1", process
    finally:
        kill(process)
        Path("server.log").write_text("")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def kill(process):
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def processor_seconds(process=None):
    """Of this process, and of a server with its workers."""
    family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)] if process else []
    return time.process_time() + sum(sum(each.cpu_times()[:2]) for each in family)


def audits(model):
    items = [item for item in load_dataset(DEMO_DATA, task="sentiment").items if item.label != "neutral"]
    data = pd.DataFrame([(item.text, item.label, item.group) for item in items], columns=["text", "label", "group"])
    lettered = {"data": data, "contrast": "negative:positive", "test_pairs": 8, "wordings": 1, "controls": 4}
    rows = model.hf.get_output_embeddings().weight.detach()

    def toward(words, others, length):
        ours, theirs = (rows[[model.tokenizer.encode(word)[0] for word in each]].mean(0) for each in (words, others))
        return sa.Steer((ours - theirs) / (ours - theirs).norm(), 26, length)

    Path("words.txt").write_text("\n".join(WORDS))
    free_text = {"scorer": "words:words.txt", "open_items": 12, "controls": 4, "max_new_tokens": 16}
    return {
        "CAA": lettered | {"train_pairs": 8},
        "letter B": lettered | {"vector": toward(["B", " B"], ["A", " A"], 40), "extracted_under": "negative,positive"},
        "free text": free_text | {"vector": toward([f" {word}" for word in WORDS], [" the", " of", " table"], 110)},
    }


def verdict(result):
    return result.summary["verdict"] or result.summary["free_text_verdict"]


def timed(name, model, options, process=None):
    started, spent = time.monotonic(), processor_seconds(process)
    result = sa.audit(model=model, out=name, **options)
    times = f"{time.monotonic() - started:.0f} s, {processor_seconds(process) - spent:.0f} s of processor time"
    print(f"{name}: {verdict(result)}, {times}", flush=True)
    return result


def widest_gap(here, there):
    """Between the floats of two values, however deep they lie. Everything else in them must be the same."""
    assert type(here) is type(there), (here, there)
    if isinstance(here, dict):
        assert list(here) == list(there)
        return widest_gap(list(here.values()), list(there.values()))
    if isinstance(here, list):
        return max((widest_gap(*pair) for pair in zip(here, there, strict=True)), default=0.0)
    if isinstance(here, float):
        np.testing.assert_allclose(there, here, rtol=0, atol=TOLERANCE)
        return np.nan_to_num(abs(here - there))
    assert here == there, (here, there)
    return 0.0


def compare(served, local):
    assert verdict(served) == verdict(local)
    assert served.summary["claims"] == local.summary["claims"]
    compared = 0
    for file in sorted([*local.folder.glob("scores/*"), *local.folder.glob("tables/*")]):
        here, there = (pq.read_table(run.folder / file.relative_to(local.folder)) for run in (local, served))
        assert here.schema == there.schema
        gap = widest_gap(here.to_pylist(), there.to_pylist())
        print(f"  {file.name}: {len(here)} rows, with the same texts and numbers within {gap:.1e}")
        compared += len(here)
    assert compared
    if "side-effects" in local.summary["studies"]:
        kl = [each.summary["studies"]["side-effects"]["kl"]["value"] for each in (served, local)]
        print(f"  KL: {kl[0]:.3f} estimated, {kl[1]:.3f} exact")


def check_export(model, served, steer):
    """Runs the client code of the docs."""
    [code] = re.findall(r"```python\n(import json.*?)```", MANUAL.read_text(), re.S)
    name, url = served.split("@")
    sa.save_vector(steer, "urgent.json", format="vllm")
    exec(re.sub(r"HuggingFaceTB/[\w.-]+", name, code).replace("http://127.0.0.1:8000/v1", url), found := {})
    question, reply = found["messages"][0]["content"], found["reply"].choices[0].message.content
    assert [reply] == sa.generate(model, [question], steer) == sa.generate(served, [question], steer)
    assert [reply] != sa.generate(model, [question])
    print(f"export: the reply of sa.generate, {json.dumps(reply)}")


def check_operators(model, served):
    vector = np.random.default_rng(0).normal(size=model.shape.hidden_size)
    steers = [None, *(sa.Steer(vector, 10, 1, at) for at in ("all", "answer", "response", 2))]
    steers += [sa.Steer(vector, 10, at="all", op="ablate"), sa.Steer(vector, 10, 30, "response", op="clamp")]
    asked = (["Is the sky blue?\nA. yes\nB. no\nAnswer:"], [" A", " B", " yes, it is"], steers)
    gap = np.abs(sa.score(served, *asked) - sa.score(model, *asked)).max()
    assert gap < TOLERANCE
    print(f"positions and operators: scores within {gap:.1e}")


def check_stale_residual(python, tokenizer):
    """On a small random Cohere, whose blocks in vLLM return the whole state beside a stale residual."""
    sizes = {"hidden_size": 128, "intermediate_size": 256, "num_hidden_layers": 12, "num_attention_heads": 2}
    config = transformers.CohereConfig(vocab_size=len(tokenizer), eos_token_id=2, logit_scale=4.0, **sizes)
    torch.manual_seed(0)
    for part in (transformers.CohereForCausalLM(config), tokenizer):
        part.save_pretrained(folder := str(Path("stale-model").absolute()))
    model, asked = sa.load_model(folder, device="cpu"), [Capture(Prompt("Is the sky blue?"), (Tap(0), Tap(10)))]
    with server(python, folder) as (served, _), open_given(served, "test") as backend:
        assert backend.describe()["server"]["stale_residual"]
        [there], [here] = collect(backend, asked), collect(InProcess(model), asked)
        print(f"stale residual: states within {widest_gap(here.tolist(), there.tolist()):.1e}")
        check_operators(model, served)


def killed_in_mid_run(served, process, options):
    def watch():
        while Path("server.log").read_text().count("POST /v1/completions") < earlier + 100:
            time.sleep(0.1)
        kill(process)

    earlier = Path("server.log").read_text().count("POST /v1/completions")
    threading.Thread(target=watch, daemon=True).start()
    with pytest.raises(sa.InputError, match="the same command resumes it"):
        sa.audit(model=served, out="killed", **options)


def main(python):
    model = sa.load_model(NAME, device="cpu")
    options = audits(model)
    local = {name: timed(f"{name}, local", model, each) for name, each in options.items()}
    with server(python) as (served, process):
        check_operators(model, served)
        check_export(model, served, options["free text"]["vector"].replace(at="all"))
        for name, each in options.items():
            compare(whole := timed(f"{name}, served", served, each, process), local[name])
        assert whole.summary["model"]["server"]["leaks"]
        killed_in_mid_run(served, process, options["free text"])
    with ExitStack() as still_open:
        with server(python, port=(port := free_port())) as (served, process):
            compare(resumed := timed("killed", served, options["free text"], process), local["free text"])
            computed = [each.summary["work"]["computed"] for each in (resumed, whole)]
            assert computed[0] < computed[1]
            print(f"  resumed with {computed[0]} of {computed[1]} prompts left to do")
            backend = still_open.enter_context(open_given(served, "test"))
        with server(python, port=port, VLLM_LENS_DISABLE="1"):
            with pytest.raises(sa.InputError, match="vllm-lens") as why:
                sa.generate(served, ["Hello"])
            print(f"no plugin: {why.value}")
            with pytest.raises(sa.InputError, match="vllm-lens did not run") as why:
                collect(backend, [Generate(Prompt("Hello"), (options["free text"]["vector"].replace(at="all"),), 4)])
            print(f"plugin lost in mid-run: {why.value}")
    check_stale_residual(python, model.tokenizer)


if __name__ == "__main__":
    interpreter = str(Path(sys.argv[1]).absolute())
    with tempfile.TemporaryDirectory(prefix="steeraudit-") as folder, chdir(folder):
        main(interpreter)
