"""What summary.json says besides the studies: what was audited, on what, and how to repeat it."""

import hashlib
import platform
import shlex
from collections import namedtuple
from collections.abc import Collection, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from steeraudit.core.context import Context
from steeraudit.core.settings import DATA_OPTIONS, Settings, recorded
from steeraudit.studies import STUDIES
from steeraudit.vectors.building import control_seeds
from steeraudit.vectors.formats import Provenance, format_layers

RULE = "both items"  # studies that were judged by another rule are not carried into a later summary
# Where a run happens, not what it measures. The folder itself holds it to one model.
PLACEMENT = {"device", "dtype", "revision", "workers", "gpus_per_worker", "ray", "dry_run"}
SHARED_WITH_REPAIR = {*DATA_OPTIONS, "seed", "chat", "space", "device", "dtype", "revision"}
# The first release did not hash these.
LATER_PHRASING = {"inverted_question", "wording_for", "comprehension_key", "before_identifier"}
REPEATED = {"contrast", "judge", "scorer"}


def digest(*parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def design_digest(context: Context) -> str | None:
    """A hash of what every study depends on. Runs that share it may share a summary."""
    if context.settings.interventions or context.settings.adapter:
        return None
    apart = {"studies", *PLACEMENT, *(option for study in STUDIES.values() for option in study.options)}
    vector = context.vector and (context.vector.steer.digest, _provenance_key(context.vector.provenance))
    # Leaving defaults out keeps the hash the same when a later release adds an option.
    settings = context.settings.model_dump(mode="json", exclude=apart, exclude_defaults=True)
    return digest(
        RULE,
        type(context.settings).__name__,
        sorted(settings.items()),
        vector,
        prompts_digest(context),
        context.prompter.frame,
    )


def _provenance_key(provenance: Provenance) -> tuple[Any, ...]:
    """The fields of format 1, whatever the class gains or is called later."""
    names = ("model", "method", "contrast", "extracted_under", "fitted_on")
    return namedtuple("Provenance", names)(*(getattr(provenance, name) for name in names))


def prompts_digest(context: Context) -> str:
    """The task's wording, before any model's chat template."""
    labels = [(label.name, label.description) for label in context.prompter.labels]
    phrasing = context.prompter.phrasing.model_dump(mode="json")
    for key in LATER_PHRASING - context.prompter.phrasing.model_fields_set:
        del phrasing[key]
    return digest(phrasing, labels, context.settings.wordings or len(phrasing["wordings"]), context.extracted_under)


def describe_data(context: Context) -> dict[str, Any]:
    dataset, splits = context.dataset, context.splits
    test = splits.pairs("test")
    return {
        "source": dataset.source,
        "digest": dataset.digest,
        "task": dataset.task.name,
        "labels": list(dataset.labels),
        "items": len(dataset.items),
        "own_options": dataset.task.own_options,
        "pairs": {
            str(contrast): {split: len(splits.pairs(split, contrast)) for split in ("train", "validation", "test")}
            for contrast in splits.contrasts
        },
        "test_groups": len({pair.group for pair in test}),
        "test_digest": digest(sorted(pair.id for pair in test)),
    }


def describe_prompts(context: Context) -> dict[str, Any]:
    return {
        "digest": prompts_digest(context),
        "chat": context.uses_chat,
        "template": digest(context.prompter.frame),
        "space": context.prompter.space,
        "wordings": len(context.wordings),
        "rotated": not context.settings.wordings and len(context.wordings) > 1,
        "extracted_under": context.extracted_under,
    }


def describe_audited(context: Context, state_norms: Mapping[int, float], files: Mapping[str, str]) -> dict[str, Any]:
    audited = context.audited
    steers = {
        str(contrast): {
            "layers": list(steer.layers),
            "site": steer.site,
            "at": steer.at,
            "alpha": steer.alpha,
            "op": steer.op,
            "norm": steer.norm,
            "state_norm": float(np.linalg.norm([state_norms[layer] for layer in steer.layers])),
            "file": files.get(str(contrast)),
        }
        for contrast, steer in audited.steers.items()
    }
    return {
        "name": audited.name,
        "steers": steers,
        "control_seeds": control_seeds(context.settings.controls if steers else 0),
        "notes": list(context.vector.notes) if context.vector else [],
        **audited.details,
    }


def versions() -> dict[str, str]:
    packages = ("steeraudit", "torch", "transformers", "numpy", "scipy")
    return {"python": platform.python_version(), **{name: version(name) for name in packages}}


def carried_over(earlier: Mapping[str, Any], settings: Settings, ran: Collection[str]) -> dict[str, Any]:
    """The earlier studies that can stay in the summary: one command must be able to give them all."""
    now = describe_settings(settings)
    shared = {option for name in ran if name in STUDIES for option in STUDIES[name].options}
    changed = {option for option in shared if earlier and earlier["settings"].get(option) != now[option]}
    studies = earlier.get("studies", {})
    return {
        name: study
        for name, study in studies.items()
        if name not in STUDIES or changed.isdisjoint(STUDIES[name].options)
    }


def cumulative_settings(settings: Settings, earlier: Mapping[str, Any], ran: Collection[str]) -> Settings:
    """With the studies that an earlier command left in the summary, and those studies' own options."""
    kept = [name for name in carried_over(earlier, settings, ran) if name not in ran and name in STUDIES]
    if not kept:
        return settings
    options = {option: getattr(settings, option) for option in settings.model_fields_set}
    options |= {option: earlier["settings"].get(option) for name in kept for option in STUDIES[name].options}
    options |= {option: getattr(settings, option) for name in ran for option in STUDIES[name].options}
    return type(settings).from_options(options | {"studies": [*kept, *ran]})


def describe_settings(settings: Settings) -> dict[str, Any]:
    named = recorded(settings.vector)
    return settings.model_dump(mode="json") | {"vector": named, "interventions": list(settings.interventions)}


def command_for(name: str, data: str | None, model: str, out: Path, settings: Settings) -> str:
    """The command line that gives these settings."""
    words = ["steeraudit", name, *([data] if data else []), "--model", model, "--out", str(out)]
    basis = {option: getattr(settings, option) for option in ("preset", "task", "method")}
    implied = describe_settings(type(settings).from_options(basis)) | dict.fromkeys(basis)
    for option, value in describe_settings(settings).items():
        flag = "--" + option.removesuffix("_tool").replace("_", "-")
        # Free text has fewer controls unless their number is given, so then even the default must be said.
        said = option == "controls" and option in settings.model_fields_set and not settings.preset
        if (value == implied[option] and not said) or option == "interventions":
            continue
        if isinstance(value, bool):
            words.append(flag if value else flag.replace("--", "--no-", 1))
        elif option in REPEATED:
            words += [word for each in value for word in (flag, each)]
        elif option == "layer":
            words += [flag, format_layers(value)]
        else:
            words += [flag, ",".join(map(str, value)) if isinstance(value, list) else str(value)]
    return shlex.join(words)


def repair_command(context: Context, model: str, out: Path) -> str:
    """The command that searches for a better vector on the same data, model and contrasts."""
    shared = context.settings.model_dump(include=SHARED_WITH_REPAIR)
    settings = Settings.from_options(shared | {"contrast": context.splits.contrasts})
    return command_for("repair", context.dataset.source, model, Path(f"{out}-repair"), settings)
