"""What the factorial's balanced subset costs in interval width, and saves in work.

    python benchmarks/subset_cost.py RUN

RUN is a folder made with `--studies factorial --encodings all`. The subset's estimates are recomputed from
its stored scores. The data and the tokenizer are read again to count tokens; no weights are loaded.
"""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from steeraudit.core.context import Context
from steeraudit.core.settings import Settings
from steeraudit.engine.requests import Prompt
from steeraudit.engine.trie import shared_length
from steeraudit.errors import InputError
from steeraudit.lettered.calibration import spelled
from steeraudit.lettered.factorial_design import Effects, all_encodings, subset_encodings
from steeraudit.lettered.score_table import ScoreTable, Trial
from steeraudit.lettered.scoring import trials_for
from steeraudit.results.result import load_run
from steeraudit.stats.estimates import estimate_all
from steeraudit.stats.resampling import Resampler
from steeraudit.workflows.planning import make_plan


def rebuild_context(summary: dict[str, Any], data: str | None, model: str | None) -> Context:
    if summary["studies"].get("factorial", {}).get("design", {}).get("encodings") != "all":
        raise InputError("This run has no full factorial. Rerun it with --studies factorial --encodings all.")
    settings = Settings.from_options(summary["settings"] | {"interventions": None})
    context = make_plan(data or summary["data"]["source"], model or summary["model"]["name"], settings)
    return replace(context, prompter=spelled(context, summary["prompts"]["space"]))


def stored_grid(context: Context, folder: Path, steer: str) -> ScoreTable:
    size, steers = len(context.dataset.labels), ("unsteered", steer)
    trials = trials_for(context, context.splits.pairs("test"), lambda *_: all_encodings(size))
    rows = pd.read_parquet(folder / "scores" / "factorial.parquet", filters=[("steer", "in", list(steers))])
    stored = rows[["pair", "side", "encoding", "wording"]].iloc[:: len(steers) * size].itertuples(index=False)
    if list(stored) != [(t.pair.id, t.side, str(t.encoding), t.wording) for t in trials]:
        raise InputError("The data no longer gives this run's pairs. Give the original file with --data.")
    means, totals = (rows[name].to_numpy().reshape(-1, 2, size) for name in ("score", "log_probability"))
    return ScoreTable(context, tuple(trials), steers, means, totals)


def work(context: Context, trials: Sequence[Trial]) -> tuple[int, int]:
    """Distinct prompts, and their tokens when each common prefix is counted once."""
    texts = {context.prompter.render(trial.item, trial.encoding, trial.wording).text for trial in trials}
    ordered = sorted(text.tokens for text in context.tokenizer.encode([Prompt(text) for text in texts]))
    return len(texts), sum(len(b) - shared_length(a, b) for a, b in zip([(), *ordered], ordered, strict=False))


def compare(folder: Path, data: str | None = None, model: str | None = None) -> dict[str, dict[str, Any]]:
    """For "all" and "balanced": the ungated estimates, and the prompts and trie tokens."""
    summary = load_run(folder).summary
    context, steer = rebuild_context(summary, data, model), summary["audited"]["name"]
    full, pairs = stored_grid(context, folder, steer), context.splits.pairs("test")
    size = len(context.dataset.labels)
    subset = set(trials_for(context, pairs, lambda _, turn: subset_encodings(size, turn)))
    resampler = Resampler((pair.group for pair in pairs), context.settings.seed)
    designs = {}
    for design, grid in {"all": full, "balanced": full.where(subset.__contains__)}.items():
        prompts, tokens = work(context, grid.trials)
        estimates = estimate_all(Effects(grid, steer).samples(), resampler)
        designs[design] = {"estimates": estimates, "prompts": prompts, "trie tokens": tokens}
    return designs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run", type=Path)
    parser.add_argument("--data", help="where the run's data is now, if it has moved")
    parser.add_argument("--model", help="where the run's model is now, if it has moved")
    options = parser.parse_args()
    try:
        full, subset = compare(options.run, options.data, options.model).values()
    except InputError as error:
        parser.error(str(error))
    print(f"{'':22}{'all':>10}{'width':>10}{'subset':>10}{'width':>10}{'ratio':>8}")
    for name in full["estimates"]:
        both = [design["estimates"][name] for design in (full, subset)]
        widths = [each["high"] - each["low"] for each in both]
        cells = "".join(f"{each['value']:+10.4f}{width:10.4f}" for each, width in zip(both, widths, strict=True))
        print(f"{name:22}{cells}{widths[1] / widths[0]:8.2f}" if widths[0] else f"{name:22}{cells}")
    for name in ("prompts", "trie tokens"):
        print(f"{name:22}{full[name]:10,}{'':10}{subset[name]:10,}{'':10}{subset[name] / full[name]:8.2f}")


if __name__ == "__main__":
    main()
