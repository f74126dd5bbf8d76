"""What the studies `in-use` and `damage` cost, how often `damage` accuses a harmless steer, and both on a real vector.

python benchmarks/in_use.py cost harmless
python benchmarks/in_use.py real --alpha 2.9 --prompts 8 --controls 2 --checks 20
"""

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from free_text import SCORER, sentiment_vector
from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM

import steeraudit as sa
from steeraudit.engine.patching import wrapped
from steeraudit.freetext import checks
from steeraudit.report.terminal import show
from steeraudit.stats.estimates import estimate_all
from steeraudit.stats.resampling import Resampler
from steeraudit.stats.sample import Sample
from steeraudit.studies import damage

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
RUNS, CHECKS, PROMPTS = 400, 4, 80


def cost(given: argparse.Namespace) -> None:
    """Tokens fed to a small random model. It never ends a reply early, and --open-items leaves no work out."""
    torch.manual_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(SMALL)
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    hf = LlamaForCausalLM(LlamaConfig(vocab_size=len(tokenizer), initializer_range=0.2, **sizes))
    model, fed = sa.load_model(hf, tokenizer), []
    steer = sa.Steer(np.random.default_rng(0).normal(size=16), 0, at="response")
    options: dict[str, Any] = {"vector": steer, "model": model, "scorer": "words:refusals", "open_items": 32}
    with tempfile.TemporaryDirectory() as out:
        for study in ("side-effects", "in-use", "damage"):  # the first is the default audit, to which the others add
            with wrapped(hf.get_input_embeddings(), lambda embed, tokens: fed.append(tokens.numel()) or embed(tokens)):
                sa.audit(out=out, studies=study, **options)
            print(f"{'The audit' if study == 'side-effects' else study}: {sum(fed):,} tokens", flush=True)
            fed.clear()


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


def sample(name: str, count: int) -> Path:
    """A file with about so many of a bundled set's prompts, evenly spaced."""
    first, *lines = Path(checks.__file__).with_name(name).read_text().splitlines()
    path = Path(tempfile.mkdtemp(), name)
    path.write_text("\n".join([first, *(lines[n * len(lines) // count] for n in range(count))]))
    return path


def real(given: argparse.Namespace) -> None:
    model = sa.load_model(given.model)
    steer = sa.Steer(sentiment_vector(model, given.layer), given.layer, given.alpha, at="response")
    options: dict[str, Any] = {"vector": steer, "model": model, "scorer": SCORER, "out": given.out}
    if given.checks:
        options["check_set"] = [
            f"{name}:{sample(check.bundled, given.checks)}" for name, check in checks.CHECKS.items()
        ]
    started = time.process_time()
    result = sa.audit(studies="in-use,damage", open_items=given.prompts, controls=given.controls, **options)
    show(result.local, result.folder)
    print(f"{time.process_time() - started:.0f} CPU s")


def main() -> None:
    parts = {"cost": cost, "harmless": harmless, "real": real}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--model", default=SMALL)
    parser.add_argument("--out")
    parser.add_argument("--alpha", type=float)
    parser.add_argument("--layer", type=int, default=15)
    parser.add_argument("--prompts", type=int)
    parser.add_argument("--controls", type=int)
    parser.add_argument("--checks", type=int, help="Prompts for each check. Default: all.")
    given = parser.parse_args()
    for name in given.parts:
        parts[name](given)


if __name__ == "__main__":
    main()
