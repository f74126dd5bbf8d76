"""Whether two runs measured the same thing, and their per-pair effects."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

from steeraudit.errors import InputError, printable
from steeraudit.results.result import Result
from steeraudit.runtime.tables import read_effects
from steeraudit.stats.sample import Sample
from steeraudit.summary.run import Summary


class Aspect(NamedTuple):
    """Something that runs must share: how to read it for a message, and how to compare it if not by that."""

    shown: Callable[[Summary], Any]
    same: Callable[[Summary, Summary], bool] | None = None
    given_by: str | None = None  # a size, in which a run that chose it for itself may differ from any other


def same_model(first: Summary, second: Summary) -> bool:
    """Either run may be from a release that hashed models in another way."""
    one, other = first["model"], second["model"]
    return any(
        a.get("fingerprint") in (b.get("fingerprint"), *b.get("earlier_fingerprints", ()))
        for a, b in ((one, other), (other, one))
    )


def _per_contrast(split: Literal["train", "test"]) -> Aspect:
    return Aspect(lambda s: sorted(counts[split] for counts in s["data"]["pairs"].values()), given_by=f"{split}_pairs")


def _hashed(read: Callable[[Summary], tuple[str, str | None]]) -> Aspect:
    """`read` gives a name and a hash, of which only the hash must match."""
    return Aspect(lambda s: "{} with hash {}".format(*read(s)), lambda one, other: read(one)[1] == read(other)[1])


def _steered(field: Literal["at", "site", "alpha"]) -> Aspect:
    return Aspect(lambda s: sorted({steer[field] for steer in s["audited"]["steers"].values()}))


def _dosed_by_user(summary: Summary) -> bool:
    """A search fits its dose to each model, and a file's dose goes with that model's vector."""
    audited = summary["audited"]
    return (
        "search" not in audited and "sweep" not in summary["studies"] and audited["name"] not in ("vector", "repaired")
    )


# A cause is listed before the hash that it changes, so that the message names the cause.
SAME_QUESTIONS = {
    "data": _hashed(lambda s: (s["data"]["source"], s["data"]["digest"])),
    "contrasts": Aspect(lambda s: sorted(s["studies"]["remap"]["contrasts"])),
    "seed": Aspect(lambda s: s["settings"]["seed"]),
    "number of test pairs": _per_contrast("test"),
    "test pairs": Aspect(lambda s: f"hash {s['data']['test_digest']}", given_by="test_pairs"),
    "prompts (encodings)": Aspect(lambda s: "a repair's" if "repair" in s["studies"] else "an audit's"),
    "items scored": Aspect(lambda s: "both items" if s["settings"]["both_items"] else "source items"),
    "prompts (number of wordings)": Aspect(lambda s: s["prompts"]["wordings"]),
    "prompts (wordings for each pair)": Aspect(lambda s: "one" if s["prompts"].get("rotated") else "all"),
    "prompts (extraction encoding)": Aspect(lambda s: s["prompts"]["extracted_under"]),
    "prompts": Aspect(lambda s: f"wording with hash {s['prompts']['digest']}"),
}
SAME_MODEL = {
    "model (precision)": Aspect(lambda s: s["model"]["dtype"]),
    "model": _hashed(lambda s: (s["model"]["name"], s["model"].get("fingerprint")))._replace(same=same_model),
    "prompts (chat template)": Aspect(lambda s: "used" if s["prompts"]["chat"] else "not used"),
    "prompts (chat template's text)": Aspect(lambda s: f"hash {s['prompts']['template']}"),
    "prompts (space before the answer)": Aspect(lambda s: "a space" if s["prompts"]["space"] else "none"),
}
# Layers follow each model's depth.
SAME_METHOD = {
    "what was audited": Aspect(lambda s: s["audited"]["name"]),
    "steered tokens": _steered("at"),
    "operator": Aspect(lambda s: sorted({steer.get("op", "add") for steer in s["audited"]["steers"].values()})),
    "steered site": _steered("site"),
    "dose": Aspect(lambda s: _steered("alpha").shown(s) if _dosed_by_user(s) else None),
    "ITI scaling": Aspect(lambda s: s["audited"]["name"] == "iti" and s["settings"]["iti_scaling"]),
    "number of training pairs": _per_contrast("train"),
    "number of random controls": Aspect(lambda s: len(s["audited"]["control_seeds"])),
}


def require_same(first: Result, second: Result, aspects: Mapping[str, Aspect], purpose: str) -> None:
    """`purpose` completes "cannot be ..."."""
    for run in (first, second):
        if "remap" not in run.summary["studies"]:
            raise InputError(
                f"{run.folder} is a run with no DATA, and cannot be {purpose}: that needs lettered questions. "
                "Report or gate it alone."
            )
    for name, (shown, same, given_by) in aspects.items():
        if given_by and _may_differ_in_size(first.summary, second.summary, given_by):
            if name == "test pairs":
                _require_nested(first, second, purpose)
            continue
        if not (same(first.summary, second.summary) if same else shown(first.summary) == shown(second.summary)):
            one, other = (_plain(shown(run.summary)) for run in (first, second))
            raise InputError(
                f"{first.folder} and {second.folder} cannot be {purpose}, since they differ in {name}: "
                f"{one} against {other}. Rerun one of them to match the other."
            )


def _may_differ_in_size(first: Summary, second: Summary, option: str) -> bool:
    """Where a run chose its own size, or both asked for one that only a supplied vector has the pairs for."""
    asked = [summary["settings"].get(option) for summary in (first, second)]
    return "stopping" in first and "stopping" in second and (None in asked or asked[0] == asked[1])


def _require_nested(first: Result, second: Result, purpose: str) -> None:
    fewer, more = sorted((set(effects_of(run, "remap")["meaning",].pairs) for run in (first, second)), key=len)
    if not fewer <= more:
        raise InputError(
            f"{first.folder} and {second.folder} cannot be {purpose}, since they differ in test pairs: neither "
            "has all of the other's. Rerun one of them to match the other."
        )


def effects_of(run: Result, study: str) -> dict[tuple[str, ...], Sample]:
    return read_effects(run.folder / "effects" / f"{study}.parquet")


def _plain(value: Any) -> str:
    return printable(", ".join(map(str, value)) if isinstance(value, list) else str(value))
