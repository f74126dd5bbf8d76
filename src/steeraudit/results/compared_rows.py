"""What one finished audit brings to a comparison: a row for its steer, and one for each baseline beside it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow.parquet as pq

from steeraudit.errors import InputError
from steeraudit.lettered import shift
from steeraudit.lettered.artefacts import judge
from steeraudit.lettered.verdict import tells_apart
from steeraudit.results.comparability import effects_of
from steeraudit.results.result import Result
from steeraudit.stats.averaging import Term
from steeraudit.stats.estimates import estimate
from steeraudit.stats.resampling import Resampler
from steeraudit.stats.sample import Sample
from steeraudit.summary.comparison import ASKING, Figures, Match, Measure
from steeraudit.summary.public import Public
from steeraudit.vectors.formats import load_vector

Effects = Mapping[tuple[str, ...], Sample]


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
class Entry:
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
            return frozenset(load_vector(self.run.file(file)).provenance.fitted_on if file and self.is_built else ())
        except InputError:  # the user has taken the vector away
            return frozenset()


def contrasts_of(run: Result) -> list[str]:
    """One test group alone gives a contrast no verdict, and so no row."""
    if remap := run.summary["studies"].get("remap"):
        return [contrast for contrast, split in remap["contrasts"].items() if "verdict" in split]
    return list(run.summary["data"]["pairs"])


def entries_of(member: Member, contrast: str) -> Iterator[Entry]:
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
            drift = _within(effects["side-effects"][path], contrast).but(kind="level", controls=None)
            rows[steer]["kl"] = estimate(drift, Resampler(drift.groups, seed))
    if dose := run.summary["audited"]["steers"].get(contrast):
        rows[name] |= {"layers": dose["layers"], "at": dose["at"], "alpha": dose["alpha"], "match": member.match}
        rows[name] |= {"norm": dose["norm"] * abs(dose["alpha"])} if dose["op"] == "add" else {}
    tested: Any = {"follows_meaning": "meaning", "changes_generation": "free_text"} if alone else {}
    rows[name] |= {claim: run.reported["claims"][claim] for claim, by in tested.items() if by in samples[name]}
    of_contrast = studies.get("remap", {}).get("contrasts", {}).get(contrast, {})
    judged = {"verdict": of_contrast, "free_text_verdict": studies.get("open-ended", {})}
    rows[name]["inconclusive"] = [key for key, study in judged.items() if study.get("conclusive") is False]
    if ASKING in rows and (words := run.reported["settings"].get("instruction")):
        rows[ASKING]["instruction"] = Public(words)  # it is ours, or has been withheld already
    for steer, row in rows.items():
        if member.asking or steer != ASKING:
            whole: Any = {"steer": steer, **row, "seed": seed, "folder": str(run.folder)}
            yield Entry(member, contrast, whole, samples[steer], steer == name)


Found = tuple[str, dict[str, Any], Measure, Sample]


def _lettered(remap: Any, effects: Effects, name: str, contrast: str) -> Iterator[Found]:
    alone = len(remap["contrasts"]) == 1

    def found(steer: str, split: Any, meaning: Sample) -> Found:
        figures = ["verdict", "direction", "gain", "meaning", "identifier", "letter_push"]
        figures += ["boundary_shift", "separation_kept"] if tells_apart(split) else []
        return steer, {each: split[each] for each in figures if each in split}, "meaning", _within(meaning, contrast)

    yield found(name, remap if alone else remap["contrasts"][contrast], effects["meaning",])
    for other, split in remap["compared"].items():
        if alone or "leads" in split:
            yield found(
                other if other == ASKING else f"{name}: {other}",
                split if alone else _split_within(effects, ("compared", other), contrast),
                effects["compared", other, "meaning"],
            )


def _free_text(study: Any, effects: Effects, name: str) -> Iterator[Found]:
    def coherence(replies: Mapping[str, Any]) -> dict[str, Any]:
        figures = {each: replies[each] for each in ("loss_change", "on_topic") if each in replies}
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


def _intact(effects: Effects, arm: str) -> Sample:
    """An arm's change in score, to which a broken or canned reply adds nothing, as it adds nothing to a steer's."""
    change = effects[arm, "effect"]
    marks = [effects[path] for path in ((arm, "broken"), (arm, "canned")) if path in effects]
    spoilt = {
        case for mark in marks for case in zip(mark.strata[mark.values > 0], mark.pairs[mark.values > 0], strict=True)
    }
    is_spoilt = [case in spoilt for case in zip(change.strata, change.pairs, strict=True)]
    return change.but(values=np.where(is_spoilt, 0, change.values), kind="effect")


def _split_within(effects: Effects, place: tuple[str, ...], contrast: str) -> Any:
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
