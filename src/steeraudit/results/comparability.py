"""Whether two runs measured the same thing, and their per-pair effects."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

from steeraudit.errors import InputError, printable
from steeraudit.report.extending import search_in
from steeraudit.results.result import Result
from steeraudit.runs.tables import read_effects
from steeraudit.stats.sample import Sample
from steeraudit.summary.run import Summary


class Aspect(NamedTuple):
    """Something that runs must share: how to read it for a message, and how to compare it if not by that."""

    shown: Callable[[Summary], Any]
    same: Callable[[Summary, Summary], bool] | None = None
    given_by: str | None = None  # a size, in which a run that chose it for itself may differ from any other
    flags: Callable[[Summary], str] | None = None  # what would give another run this one's value
    follows_from: tuple[str, ...] = ()  # of a hash: it is not named where one of these, which change it, differs


def same_model(first: Summary, second: Summary) -> bool:
    """Either run may be from a release that hashed models in another way."""
    one, other = first["model"], second["model"]
    return any(
        a.get("fingerprint") in (b.get("fingerprint"), *b.get("earlier_fingerprints", ()))
        for a, b in ((one, other), (other, one))
    )


def _per_contrast(split: Literal["train", "test"]) -> Aspect:
    def flags(summary: Summary) -> str:
        return f"--{split}-pairs {max(counts[split] for counts in summary['data']['pairs'].values())}"

    return Aspect(
        lambda s: sorted(counts[split] for counts in s["data"]["pairs"].values()),
        given_by=f"{split}_pairs",
        flags=flags,
    )


def _hashed(read: Callable[[Summary], tuple[str, str | None]]) -> Aspect:
    """`read` gives a name and a hash, of which only the hash must match."""
    return Aspect(lambda s: "{} with hash {}".format(*read(s)), lambda one, other: read(one)[1] == read(other)[1])


def _steered(field: Literal["at", "site", "alpha"]) -> Aspect:
    return Aspect(lambda s: sorted({steer[field] for steer in s["audited"]["steers"].values()}))


def _flagged(flag: str, shown: Callable[[Summary], Any], between: str = ",") -> Aspect:
    return Aspect(shown, flags=lambda summary: f"{flag} {_plain(shown(summary), between)}")


def _switch(name: str, is_on: Callable[[Summary], bool], on: str, off: str) -> Aspect:
    return Aspect(lambda s: on if is_on(s) else off, flags=lambda s: f"--{name}" if is_on(s) else f"--no-{name}")


def _wordings(summary: Summary) -> str:
    return "no --wordings" if summary["prompts"]["rotated"] else f"--wordings {summary['prompts']['wordings']}"


def _dosed_by_user(summary: Summary) -> bool:
    """A search fits its dose to each model, and a file's dose goes with that model's vector."""
    audited = summary["audited"]
    return "search" not in audited and not search_in(summary) and audited["name"] != "vector"


def _encodings(summary: Summary) -> str:
    return "a search's held-out ones" if (search := search_in(summary)) and search.held_out_encodings else "an audit's"


SAME_QUESTIONS = {
    "data": _hashed(lambda s: (s["data"]["source"], s["data"]["digest"])),
    "contrasts": _flagged("--contrast", lambda s: sorted(s["studies"]["remap"]["contrasts"]), " --contrast "),
    "seed": _flagged("--seed", lambda s: s["settings"]["seed"]),
    "number of test pairs": _per_contrast("test"),
    "test pairs": Aspect(
        lambda s: f"hash {s['data']['test_digest']}",
        given_by="test_pairs",
        follows_from=("data", "contrasts", "seed", "number of test pairs"),
    ),
    "prompts (encodings)": Aspect(_encodings),
    "items scored": _switch("both-items", lambda s: s["settings"]["both_items"], "both items", "source items"),
    "prompts (number of wordings)": Aspect(lambda s: s["prompts"]["wordings"], flags=_wordings),
    "prompts (wordings for each pair)": Aspect(lambda s: "one" if s["prompts"]["rotated"] else "all", flags=_wordings),
    "prompts (extraction encoding)": _flagged("--extracted-under", lambda s: s["prompts"]["extracted_under"]),
    "prompts": Aspect(
        lambda s: f"wording with hash {s['prompts']['digest']}",
        follows_from=("prompts (number of wordings)", "prompts (extraction encoding)"),
    ),
}
SAME_MODEL = {
    "model (precision)": _flagged("--dtype", lambda s: s["model"]["dtype"]),
    "model": _hashed(lambda s: (s["model"]["name"], s["model"].get("fingerprint")))._replace(
        same=same_model, follows_from=("model (precision)",)
    ),
    "prompts (chat template)": _switch("chat", lambda s: s["prompts"]["chat"], "used", "not used"),
    "prompts (chat template's text)": Aspect(
        lambda s: f"hash {s['prompts']['template']}", follows_from=("model", "prompts (chat template)")
    ),
    "prompts (space before the answer)": _switch("space", lambda s: s["prompts"]["space"], "a space", "none"),
}
SAME_REPLIES = {
    "scorer": Aspect(lambda s: s["studies"]["open-ended"]["scorer"]["name"]),
    "prompts to reply to": Aspect(lambda s: s["studies"]["open-ended"].get("prompts_from")),
    "length of replies": _flagged("--max-new-tokens", lambda s: s["studies"]["open-ended"].get("reply_tokens")),
    "intended direction": _flagged("--direction", lambda s: s["studies"]["open-ended"]["direction"]),
    "prompts (chat template)": SAME_MODEL["prompts (chat template)"],
}
SAME_WRITING = {
    "temperature": _flagged("--temperature", lambda s: s["studies"]["open-ended"].get("temperature", 0)),
    "prompts (system prompt, or thinking)": Aspect(lambda s: f"hash {s['prompts']['digest']}"),
}
# Layers follow each model's depth.
SAME_METHOD = {
    "what was audited": Aspect(lambda s: s["audited"]["name"]),
    "steered tokens": _flagged("--at", _steered("at").shown),
    "operator": _flagged("--op", lambda s: sorted({steer["op"] for steer in s["audited"]["steers"].values()})),
    "steered site": _steered("site"),
    "dose": Aspect(lambda s: _steered("alpha").shown(s) if _dosed_by_user(s) else None),
    "ITI scaling": Aspect(lambda s: s["audited"]["name"] == "iti" and s["settings"]["iti_scaling"]),
    "number of training pairs": _per_contrast("train"),
    "number of random controls": _flagged("--controls", lambda s: len(s["audited"]["control_seeds"])),
}


def require_same(
    first: Result, second: Result, aspects: Mapping[str, Aspect], purpose: str, lettered: bool = True
) -> None:
    """`purpose` completes "cannot be ..."."""
    for run in (first, second):
        if lettered and "remap" not in run.summary["studies"]:
            raise InputError(
                f"{run.folder} is a run with no DATA, and cannot be {purpose}: that needs lettered questions. "
                "Report or gate it alone."
            )
    one, other, differing = first.summary, second.summary, dict[str, Aspect]()
    for name, aspect in aspects.items():
        if aspect.given_by and _may_differ_in_size(one, other, aspect.given_by):
            is_same = name != "test pairs" or _are_nested(first, second)
        else:
            is_same = aspect.same(one, other) if aspect.same else aspect.shown(one) == aspect.shown(other)
        if not is_same and differing.keys().isdisjoint(aspect.follows_from):
            differing[name] = aspect
    if not differing:
        return
    listed = [
        f"{name}: {_plain(each.shown(one))} against {_plain(each.shown(other))}" for name, each in differing.items()
    ]
    flags = " ".join(dict.fromkeys(each.flags(one) for each in differing.values() if each.flags))
    fix = f"To match the first, rerun the second with {flags}." if flags else "Rerun one of them to match the other."
    runs = f"{first.folder} and {second.folder}"
    raise InputError(f"{runs} cannot be {purpose}, since they differ in {'; and in '.join(listed)}. {fix}")


def _may_differ_in_size(first: Summary, second: Summary, option: str) -> bool:
    """Where a run chose its own size, or both asked for one that only a supplied vector has the pairs for."""
    asked = [summary["settings"].get(option) for summary in (first, second)]
    return "stopping" in first and "stopping" in second and (None in asked or asked[0] == asked[1])


def _are_nested(first: Result, second: Result) -> bool:
    fewer, more = sorted((set(effects_of(run, "remap")["meaning",].pairs) for run in (first, second)), key=len)
    return fewer <= more


def effects_of(run: Result, study: str) -> dict[tuple[str, ...], Sample]:
    return read_effects(run.file(f"effects/{study}.parquet"))


def _plain(value: Any, between: str = ", ") -> str:
    return printable(between.join(map(str, value)) if isinstance(value, list) else str(value))
