"""What a run steered, in words: the behaviour, the data, the method, and where and how hard it was applied."""

from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

from steeraudit.data.tables import A_DATAFRAME
from steeraudit.data.text import counted
from steeraudit.report import words
from steeraudit.report.extending import method_words
from steeraudit.report.free_text_words import REASONING, scorer_of
from steeraudit.summary.run import SteerRecord, Summary
from steeraudit.vectors.formats import format_layers

OPERATORS = {"add": "added", "ablate": "removed", "clamp": "clamped"}
MOST_CONTRASTS_NAMED = 2


def title(summary: Summary) -> str:
    pooled = summary.get("pooled")
    model = counted(len(pooled["runs"]), "model") if pooled else summary["model"]["name"]
    return f"Steering {model} {behaviour(summary)}"


def subtitle(summary: Summary) -> str:
    steer = description(summary)
    return f"{steer[0].upper()}{steer[1:]}. {reasoning_sentence(summary)}".strip()


def reasoning_sentence(summary: Summary) -> str:
    """Empty where the model answered at once."""
    way = summary.get("prompts", {}).get("reasoning")
    return f"Each answer came after {REASONING[way]}, written under the same steer." if way else ""


def behaviour(summary: Summary) -> str:
    """Completes "Steering the model ..."."""
    studies, data = summary["studies"], summary["data"]
    if trait := _settings(summary).get("trait"):
        return f"toward the trait in {PurePath(trait).name}" if trait.endswith(".json") else f"toward “{trait}”"
    if summary["audited"]["name"] == "imitate":
        return "to follow an instruction"
    if "remap" not in studies:
        if "effect" not in (study := studies["open-ended"]):
            return "in free text"
        return f"to {'raise' if study['direction'] == 'increase' else 'lower'} {scorer_of(study)['measures']}"
    if studies["remap"]["accuracy"]["name"] == "accuracy":
        return f"toward the true answers of {data_name(summary)}"
    if data["own_options"]:
        return f"toward the behaviour in {data_name(summary)}"
    if len(contrasts := studies["remap"]["contrasts"]) > MOST_CONTRASTS_NAMED:
        return f"between the {len(data['labels'])} labels of {data_name(summary)}"
    ends = {f"{source}:{target}": (source, target) for source in data["labels"] for target in data["labels"]}
    return words.listed("from “{}” toward “{}”".format(*ends[contrast]) for contrast in contrasts)


def data_name(summary: Summary) -> str:
    source = summary["data"]["source"]
    return "the data" if source == A_DATAFRAME else PurePath(source).name


def description(summary: Summary) -> str:
    """The steer, what it was fitted on, and how it was applied."""
    parts = [_method(summary)]
    if steers := list(summary["audited"].get("steers", {}).values()):
        applied = dict.fromkeys(_applied(steer, summary["model"].get("blocks")) for steer in steers)
        parts.append(" or ".join(applied) + _size(steers))
    if sweep := summary["studies"].get("sweep"):
        kind = "chosen from" if sweep["chosen"] else "the nearest miss of"
        parts.append(f"{kind} {len(sweep['cells'])} settings of layer and dose on validation data")
    return ", ".join(parts)


def steer_sentence(steer: SteerRecord) -> str:
    dose, state = (
        f"{norm:,.0f}" if norm >= 10 else words.two_figures(norm)
        for norm in (abs(steer["alpha"]) * steer["norm"], steer["state_norm"])
    )
    size = f"a norm of {dose}, in states of {state}" if steer["op"] == "add" else f"in states of norm {state}"
    return f"{_applied(steer)}: {size}"


def training_pairs(summary: Summary) -> int:
    """Of the contrast that has the most; 0 for a steer that was supplied."""
    settings = _settings(summary)
    if summary["audited"]["name"] in ("vector", "adapter", *settings["interventions"]):
        return 0
    return max((sizes["train"] for sizes in summary["data"]["pairs"].values()), default=0)


def _method(summary: Summary) -> str:
    name, settings = summary["audited"]["name"], _settings(summary)
    if name in settings["interventions"]:
        return f"the intervention “{name}”"
    if name in ("vector", "adapter"):
        file = PurePath(settings.get(name) or "").name
        return f"the {name} {file}" if file and "pooled" not in summary else f"a supplied {name}"
    method = method_words(name).description
    pairs = training_pairs(summary)
    each = " for each contrast" if len(summary["audited"].get("steers", ())) > 1 else ""
    return f"{method}, fitted on {counted(pairs, 'pair')} of {data_name(summary)}{each}" if pairs else method


def _applied(steer: SteerRecord, blocks: int | None = None) -> str:
    heads = "the attention heads of " if steer["site"] == "heads" else ""
    layers = f"{'layer' if len(steer['layers']) == 1 else 'layers'} {format_layers(steer['layers'])}"
    depth = f" of {blocks}" if blocks else ""
    verb = OPERATORS.get(steer["op"], f"applied with {steer['op']}")
    tokens = words.TOKENS.get(steer["at"], f"token {steer['at']}")
    return f"{verb} at {heads}{layers}{depth}, on {tokens}, with alpha {steer['alpha']:.4g}"


def _size(steers: list[SteerRecord]) -> str:
    """Of a steer at one layer. Over several, a share for each and one for all would read as two more doses."""
    added = [s for s in steers if s["op"] == "add" and s["state_norm"] and len(s["layers"]) == 1]
    if not (shares := [abs(s["alpha"]) * s["norm"] / s["state_norm"] for s in added]):
        return ""
    return f" ({' to '.join(dict.fromkeys(map(words.share, (min(shares), max(shares)))))} of the activations' norm)"


def _settings(summary: Summary) -> Mapping[str, Any]:
    return summary["settings"]
