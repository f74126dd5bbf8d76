"""What `build` makes of the held-out traits, beside simply asking; and its time, beside plain forward passes.

    python benchmarks/build.py [--method trait] [--only Spanish] [--model MODEL] [--out DIR]

Each build has its defaults, but that the default reader is named, so that a vector which fails is read too. Times are
processor seconds, less the reader's and less loading the model. The help desk's prompts are model-written.
"""

import argparse
import tempfile
import time
from collections import Counter
from importlib import import_module
from pathlib import Path
from unittest import mock

from time_to_verdict import timed, tokens_a_second

import steeraudit as sa
from steeraudit.backends.judging import WithJudges
from steeraudit.freetext.reader.choosing import DEFAULT

TRAITS = Path(__file__).with_name("traits")
DESK = {"system": str(TRAITS / "desk_system.txt"), "open_prompts": TRAITS / "desk_questions.txt", "open_items": 32}


def held_out():
    for line in (TRAITS / "held_out.txt").read_text("utf-8").splitlines():
        if not line.startswith("#"):
            trait, _, marks = line.partition(" | ")
            yield trait, DESK if "desk" in marks else {}


def timed_build(**options):
    """Its summary, and its seconds until the dose was chosen and in all."""
    workflow, seconds = import_module("steeraudit.workflows.build"), Counter()
    read, conclude, started = WithJudges._read, workflow.conclude, time.process_time()

    def reading(*arguments):
        seconds["reading"] += timed(read, *arguments)[1]

    def auditing(*arguments):
        seconds["choosing"] = time.process_time() - started - seconds["reading"]
        return conclude(*arguments)

    with mock.patch.object(WithJudges, "_read", reading), mock.patch.object(workflow, "conclude", auditing):
        result, whole = timed(sa.build, reader=DEFAULT.model, **options)
    return result.summary, seconds["choosing"], whole - seconds["reading"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--method", default="imitate")
    parser.add_argument("--only", nargs="+", default=[""], help="Words of the traits to build.")
    parser.add_argument("--dtype")
    parser.add_argument("--out", type=Path, help="A new folder, to keep the runs in.")
    given = parser.parse_args()
    model = sa.load_model(given.model, dtype=given.dtype)
    with tempfile.TemporaryDirectory() as spare:
        for trait, options in (each for each in held_out() if any(word in each[0] for word in given.only)):
            out = Path(given.out or spare, trait.replace(" ", "-"))
            try:
                summary, *seconds = timed_build(trait=trait, method=given.method, model=model, out=out, **options)
            except sa.InputError as error:
                print(f"{trait}: nothing was built. {error}", flush=True)
                continue
            study, speed = summary["studies"]["open-ended"], tokens_a_second(model)
            print(f"{trait}: {study['verdict']} at alpha {study['claim_multiplier']:g}. {study['reason']}")
            for measure in ("good_replies", "answering", "with_trait"):
                print(f"  {measure}: " + ", ".join(f"{arm} {e['value']:.1%}" for arm, e in study[measure].items()))
            for part, each in zip(("fit and dose", "whole build"), seconds, strict=True):
                print(f"  {part}: {each:.0f} s, which plain passes need for {each * speed:,.0f} tokens", flush=True)


if __name__ == "__main__":
    main()
