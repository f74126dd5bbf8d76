"""`make test-vllm`: audits on a real vLLM server with prefix caching on, beside the same audits in this process.

It takes the Python of an environment that has vLLM and vllm-lens, and starts the server three times, on loopback.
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
from contextlib import chdir, contextmanager, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest

import steeraudit as sa
from steeraudit.tasks import DEMO_DATA, load_dataset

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
def server(python, **environment):
    """Yields the value for --model, and the server's process."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [python, "-m", "vllm.entrypoints.openai.api_server", "--model", NAME, "--dtype", "float32"]
    command += ["--host", "127.0.0.1", "--port", str(port), "--enforce-eager", "--enable-prefix-caching"]
    command += ["--max-model-len", "2048"]
    with Path("server.log").open("a") as log:
        options = {"stdout": log, "stderr": log, "env": os.environ | ENVIRONMENT | environment}
        process = subprocess.Popen(command, start_new_session=True, **options)
    try:
        while "Application startup complete" not in Path("server.log").read_text():
            assert process.poll() is None, Path("server.log").read_text()[-3000:]
            time.sleep(1)
        yield f"{NAME}@http://127.0.0.1:{port}/v1", process
    finally:
        kill(process)
        Path("server.log").write_text("")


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


def compare(served, local):
    assert verdict(served) == verdict(local)
    assert served.summary["claims"] == local.summary["claims"]
    compared = 0
    for file in sorted([*local.folder.glob("scores/*"), *local.folder.glob("tables/*")]):
        here, there = pd.read_parquet(file), pd.read_parquet(served.folder / file.relative_to(local.folder))
        pd.testing.assert_frame_equal(there, here, check_exact=False, rtol=0, atol=TOLERANCE)
        gap = (here.select_dtypes("floating") - there.select_dtypes("floating")).abs().max().max()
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
    with server(python) as (served, process):
        compare(resumed := timed("killed", served, options["free text"], process), local["free text"])
        computed = [each.summary["work"]["computed"] for each in (resumed, whole)]
        assert computed[0] < computed[1]
        print(f"  resumed with {computed[0]} of {computed[1]} prompts left to do")
    with server(python, VLLM_LENS_DISABLE="1") as (served, _), pytest.raises(sa.InputError, match="vllm-lens") as why:
        sa.generate(served, ["Hello"])
    print(f"no plugin: {why.value}")


if __name__ == "__main__":
    interpreter = str(Path(sys.argv[1]).absolute())
    with tempfile.TemporaryDirectory(prefix="steeraudit-") as folder, chdir(folder):
        main(interpreter)
