"""The time of `build` with its defaults, beside plain forward passes in the same run, and what each build finds.

    python benchmarks/build.py "speaks like a pirate" "gloomy and pessimistic"

Times are processor seconds, which other work on the machine hardly moves. Loading the model is left out.
"""

import argparse
import tempfile
from pathlib import Path

from time_to_verdict import timed, tokens_a_second

import steeraudit as sa


def outcome(trait, model, out):
    try:
        summary = sa.build(trait=trait, model=model, out=out).summary
    except sa.InputError as error:
        return f"no vector. {error}"
    study, cell = summary["studies"]["open-ended"], summary["studies"]["sweep"]["audited"]
    figures = [
        f"{name} {study[name]['value']:.2f} ({study[name]['low']:.2f} to {study[name]['high']:.2f})"
        for name in ("intended", "beyond_random", "beyond_asking", "on_topic")
        if name in study
    ]
    return f"{study['verdict']} at --layer {cell['layer']} --alpha {cell['alpha']:g}; {', '.join(figures)}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("traits", nargs="+")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--dtype")
    parser.add_argument("--out", type=Path, help="A new folder, to keep the runs in.")
    given = parser.parse_args()
    model = sa.load_model(given.model, dtype=given.dtype)
    with tempfile.TemporaryDirectory() as spare:
        for number, trait in enumerate(given.traits, 1):
            found, seconds = timed(outcome, trait, model, Path(given.out or spare, str(number)))
            tokens = seconds * tokens_a_second(model)
            print(
                f"{trait}: {found}\n  {seconds:.0f} s, which plain forward passes need for {tokens:,.0f} tokens",
                flush=True,
            )


if __name__ == "__main__":
    main()
