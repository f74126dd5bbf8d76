"""A comparison's rows: what each audit brings, each steer's mean over seeds and cells, and the tests between steers."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple, get_args

import numpy as np
import pyarrow.parquet as pq

from steeraudit.choice import shift
from steeraudit.choice.artefacts import judge
from steeraudit.choice.meaning_rule import tells_apart
from steeraudit.core.significance import ROUNDING
from steeraudit.errors import InputError
from steeraudit.features.compare.summary import ASKING, Difference, Figures, Match, Measure, SteerRow
from steeraudit.features.compare.table import keys_of
from steeraudit.results.comparability import effects_of
from steeraudit.results.result import Result
from steeraudit.stats.averaging import Term, total
from steeraudit.stats.comparisons import shared_pairs
from steeraudit.stats.estimates import estimate
from steeraudit.stats.resampling import Resampler
from steeraudit.stats.sample import Sample
from steeraudit.summary.estimate import is_estimate
from steeraudit.summary.notes import Public
from steeraudit.vectors.formats import load_vector

EffectSamples = Mapping[tuple[str, ...], Sample]


class Member(NamedTuple):
    """An audit, with what the comparison that made it called things."""

    run: Result
    steer: str = ""
    data: str = ""
    model: str = ""
    match: Match = "none"
    asking: bool = True  # whether simply asking gets a row, if the audit measured it
    source: str = ""  # the comparison in which its dose was matched


@dataclass(frozen=True, eq=False)
class SteerResult:
    member: Member
    contrast: str
    row: Figures
    samples: dict[Measure, Sample]
    is_audited: bool = True  # or else it stood beside the audited steer

    @property
    def run(self) -> Result:
        return self.member.run

    @property
    def is_built(self) -> bool:
        """Whether another seed would have given another steer."""
        settings = self.run.summary["settings"]
        is_supplied = settings.get("vector") or settings.get("adapter") or settings.get("interventions")
        return self.row["steer"] != ASKING and not is_supplied

    def term(self, weight: float, measure: Measure, sample: Sample | None = None) -> Term:
        sample = self.samples[measure] if sample is None else sample
        tested = (lambda: self._tested_on) if measure == "meaning" else (lambda: frozenset(sample.groups))
        questions = (self.run.summary["data"]["digest"], self.contrast)
        return Term(weight, sample, questions, self.row["seed"], tested, lambda: self.fitted_on)

    @cached_property
    def _tested_on(self) -> frozenset[str]:
        """The test's groups; or its items where pairs are their own groups, since each seed pairs them anew."""
        sample, data = self.samples["meaning"], self.run.summary["data"]["digest"]
        if (sample.groups != sample.pairs).any():
            return frozenset(data + group for group in sample.groups)
        chosen = [("pair", "in", sample.pairs.tolist())]
        items = pq.read_table(self.run.file("scores/remap.parquet"), columns=["item"], filters=chosen)
        return frozenset(items["item"].unique().to_pylist())

    @cached_property
    def fitted_on(self) -> frozenset[str]:
        file = self.run.summary["audited"]["steers"].get(self.contrast, {}).get("file")
        try:
            return frozenset(
                load_vector(self.run.file(file), quiet=True).provenance.fitted_on if file and self.is_built else ()
            )
        except InputError:  # the user has taken the vector away
            return frozenset()


def contrasts_of(run: Result) -> list[str]:
    """One test group alone gives a contrast no verdict, and so no row."""
    if remap := run.summary["studies"].get("remap"):
        return [contrast for contrast, split in remap["contrasts"].items() if "verdict" in split]
    return list(run.summary["data"]["pairs"])


def entries_of(member: Member, contrast: str) -> Iterator[SteerResult]:
    """The audited steer, and then whatever its audit set beside it."""
    run, name = member.run, member.steer
    studies: Any = run.reported["studies"]
    effects = {study: effects_of(run, study) for study in ("remap", "open-ended", "side-effects") if study in studies}
    alone = len(run.summary["data"]["pairs"]) == 1
    rows: dict[str, Any] = {name: {}}
    samples: dict[str, dict[Measure, Sample]] = {name: {}}
    found = [*_lettered(studies["remap"], effects["remap"], name, contrast)] if "remap" in studies else []
    if alone and "verdict" in studies.get("open-ended", ()):
        found += _free_text(studies["open-ended"], effects["open-ended"], name)
    for steer, figures, measure, sample in found:
        rows[steer] = {"pairs": len(sample)} | figures | rows.get(steer, {})
        samples.setdefault(steer, {})[measure] = sample
    seed = run.summary["settings"]["seed"]
    for steer, path in ((name, ("kl",)), (ASKING, ("asking", "kl"))):
        # Asking's KL means something only beyond a neutral sentence's, which some runs did not measure.
        if (
            steer in rows
            and {path, path if steer == name else ("asking", "neutral")} <= effects.get("side-effects", {}).keys()
        ):
            kl = _within(effects["side-effects"][path], contrast).but(kind="level", controls=None)
            rows[steer]["kl"] = estimate(kl, Resampler(kl.groups, seed))
    if dose := run.summary["audited"]["steers"].get(contrast):
        rows[name] |= {"layers": dose["layers"], "at": dose["at"], "alpha": dose["alpha"], "match": member.match}
        rows[name] |= {"norm": dose["norm"] * abs(dose["alpha"])} if dose["op"] == "add" else {}
    tested: Any = {"follows_meaning": "meaning", "changes_generation": "free_text"} if alone else {}
    rows[name] |= {claim: run.reported["claims"][claim] for claim, by in tested.items() if by in samples[name]}
    of_contrast = studies.get("remap", {}).get("contrasts", {}).get(contrast, {})
    judged = {"verdict": of_contrast, "free_text_verdict": studies.get("open-ended", {})}
    rows[name]["inconclusive"] = [key for key, study in judged.items() if study.get("conclusive") is False]
    if ASKING in rows:
        is_conclusive = studies.get("remap", {}).get("compared", {}).get(ASKING, {}).get("conclusive", True)
        rows[ASKING]["inconclusive"] = [] if is_conclusive else ["verdict"]
    if ASKING in rows and (words := run.reported["settings"].get("instruction")):
        rows[ASKING]["instruction"] = Public(words)  # it is ours, or has been withheld already
    for steer, row in rows.items():
        if member.asking or steer != ASKING:
            whole: Any = {"steer": steer, **row, "seed": seed, "folder": str(run.folder)}
            yield SteerResult(member, contrast, whole, samples[steer], steer == name)


Contender = tuple[str, dict[str, Any], Measure, Sample]


def _lettered(remap: Any, effects: EffectSamples, name: str, contrast: str) -> Iterator[Contender]:
    alone = len(remap["contrasts"]) == 1

    def found(steer: str, split: Any, meaning: Sample) -> Contender:
        invalid = () if tells_apart(split) else ("boundary_shift", "separation_kept")
        figures = [key for key in (*keys_of("letters"), "direction", "letter_push") if key not in invalid]
        return steer, {each: split[each] for each in figures if each in split}, "meaning", _within(meaning, contrast)

    yield found(name, remap if alone else remap["contrasts"][contrast], effects["meaning",])
    for other, split in remap["compared"].items():
        if alone or "leads" in split:
            yield found(
                other if other == ASKING else f"{name}: {other}",
                split if alone else _split_within(effects, ("compared", other), contrast),
                effects["compared", other, "meaning"],
            )


def _free_text(study: Any, effects: EffectSamples, name: str) -> Iterator[Contender]:
    def coherence(replies: Mapping[str, Any]) -> dict[str, Any]:
        figures = {each: replies[each] for each in ("loss_change", *keys_of("free_text")) if each in replies}
        if broken := replies.get("broken"):
            figures["coherent"] = {"value": 1 - broken["value"], "low": 1 - broken["high"], "high": 1 - broken["low"]}
        return figures

    if "intact" in study:
        claimed = study["multipliers"][f"{study['claim_multiplier']:g}"]
        figures = {"free_text": study["intact"], "free_text_verdict": study["verdict"]}
        yield name, figures | coherence(claimed), "free_text", effects["intact",]
    if "effect" in study.get("asking", ()):
        sample = _intact(effects, "asking") * (1 if study["direction"] == "increase" else -1)
        figures = {"free_text": estimate(sample, Resampler(sample.groups, 0))}
        yield ASKING, figures | coherence(study["asking"]), "free_text", sample


def _intact(effects: EffectSamples, arm: str) -> Sample:
    """An arm's change in score, to which a broken or canned reply adds nothing, as it adds nothing to a steer's."""
    change = effects[arm, "effect"]
    marks = [effects[path] for path in ((arm, "broken"), (arm, "canned")) if path in effects]
    spoilt = {
        case for mark in marks for case in zip(mark.strata[mark.values > 0], mark.pairs[mark.values > 0], strict=True)
    }
    is_spoilt = [case in spoilt for case in zip(change.strata, change.pairs, strict=True)]
    return change.but(values=np.where(is_spoilt, 0, change.values), kind="effect")


def _split_within(effects: EffectSamples, place: tuple[str, ...], contrast: str) -> Any:
    """A summary has what stood beside the audited steer only over all contrasts."""
    samples: dict[str, Any] = {}
    for path, sample in effects.items():
        if path[: len(place)] == place and path[len(place)] not in ("mappings", "accuracy", "difference"):
            *parents, name = path[len(place) :]
            node = samples
            for parent in parents:
                node = node.setdefault(parent, {})
            node[name] = _within(sample, contrast)
    judge(split := shift.estimated(samples))
    return split


def _within(sample: Sample, contrast: str) -> Sample:
    return sample.where(sample.strata == contrast)


FAMILY_ERROR = 0.05
SeedsBySteer = dict[str, list[SteerResult]]  # by steer, an entry for each seed
CLAIMS = ("follows_meaning", "changes_generation")


class Test(NamedTuple):
    cells: Sequence[SeedsBySteer]
    steer: str
    less: str
    measure: Measure


def measures_of(cells: Sequence[SeedsBySteer], steer: str) -> list[Measure]:
    """Those that the steer has in every cell, under every seed. The first is the one that its row is about."""
    entries = [entry for cell in cells for entry in cell.get(steer, ())]
    everywhere = all(steer in cell for cell in cells)
    return [each for each in get_args(Measure) if everywhere and all(each in entry.samples for entry in entries)]


def mean_row(cells: Sequence[SeedsBySteer], steer: str) -> SteerRow:
    """Seeds weigh equally within a cell, and cells weigh equally."""
    weighted = [(1 / len(cells) / len(cell[steer]), entry) for cell in cells for entry in cell[steer]]
    rows: list[Any] = [entry.row for _, entry in weighted]
    measures = measures_of(cells, steer)
    lacks = {"lacks_training_noise": any(_lacks_training_noise(cell[steer], measures[0]) for cell in cells)}
    if len(rows) == 1:
        return rows[0] | lacks
    mean: Any = {"steer": steer, "pairs": sum(row["pairs"] for row in rows), **lacks}
    for key in (key for key in rows[0] if key not in mean and all(key in row for row in rows)):
        if is_estimate(rows[0][key]):  # the mean of the limits is as wide as if the runs shared all their noise
            ends = {end: [row[key][end] for row in rows] for end in ("value", "low", "high")}
            mean[key] = {end: float(np.dot([weight for weight, _ in weighted], each)) for end, each in ends.items()}
        elif all(row[key] == rows[0][key] for row in rows):
            mean[key] = rows[0][key]
        elif key == "inconclusive":
            mean[key] = sorted({verdict for row in rows for verdict in row[key]})
        elif key in CLAIMS:
            mean[key] = "not_supported" if any(row[key] == "not_supported" for row in rows) else "not_tested"
    for measure in measures:
        terms = [entry.term(weight, measure) for weight, entry in weighted]
        value, margin, _ = total(terms, 0.95, _needs_seeds([entry for _, entry in weighted], measure))
        mean[measure] = {"value": value, "low": value - margin, "high": value + margin}
    if len(cells) == 1:
        mean |= {"folder": rows[0]["folder"], "seeds": rows}
    return mean


def tests_among(cells: Sequence[SeedsBySteer], focus: str | None) -> Iterator[Test]:
    """The focus against each other steer; or with none, every two."""
    steers = list(cells[0])
    pairs = [(focus, other) for other in steers if other != focus] if focus else list(combinations(steers, 2))
    for measure in get_args(Measure):
        for steer, less in pairs:
            if measure in measures_of(cells, steer) and measure in measures_of(cells, less):
                yield Test(cells, steer, less, measure)


def difference(test: Test, count: int) -> Difference:
    """Bonferroni-corrected for `count` tests, so that the interval, the p-value and `stands` always agree."""
    cells, steer, less, measure = test
    terms: list[Term] = []
    entries: list[SteerResult] = []
    lacks = False
    for cell in cells:
        paired = [(one, other) for one in cell[steer] for other in cell[less] if one.row["seed"] == other.row["seed"]]
        if not paired:
            one, other = cell[steer][0], cell[less][0]
            raise InputError(
                f"{one.run.folder} and {other.run.folder} cannot be compared, since they differ in seed, and so in "
                f"their test pairs. To match the first, rerun the second with --seed {one.row['seed']}."
            )
        for one, other in paired:
            left, right = shared_pairs(one.samples[measure], other.samples[measure])
            if len(set(left.groups)) < 2:
                raise InputError(
                    f"{one.run.folder} and {other.run.folder} share too few test pairs to be compared. "
                    "Rerun both into new folders, with the same --seed and --fitted-on."
                )
            weight = 1 / len(cells) / len(paired)
            terms += [one.term(weight, measure, left), other.term(-weight, measure, right)]
            entries += [one, other]
        lacks |= any(_lacks_training_noise(side, measure) for side in zip(*paired, strict=True))
    value, margin, p = total(terms, 1 - FAMILY_ERROR / count, _needs_seeds(entries, measure))
    p = p if abs(value) > ROUNDING else 1.0
    return {
        "steer": steer,
        "less": less,
        "measure": measure,
        "value": value,
        "low": value - margin,
        "high": value + margin,
        "p": p,
        "p_corrected": min(1.0, p * count),
        "stands": p * count < FAMILY_ERROR,
        "pairs": sum(len(term.sample) for term in terms) // 2,
        "lacks_training_noise": lacks,
    }


def _needs_seeds(entries: Sequence[SteerResult], measure: Measure) -> bool:
    """Free text has no jackknife, and none repeats a sweep's choice of layer and dose."""
    return any(
        entry.is_built and (entry.samples[measure].jackknife is None or entry.member.match == "best")
        for entry in entries
    )


def _lacks_training_noise(seeds: Sequence[SteerResult], measure: Measure) -> bool:
    first = seeds[0]
    measured = first.samples[measure].jackknife is not None or len({entry.fitted_on for entry in seeds}) > 1
    return first.row["steer"] != ASKING and not measured
