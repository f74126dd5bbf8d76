"""What summary.json says besides the studies: what was audited, on what, and how to repeat it."""

import hashlib
import platform
import shlex
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from steeraudit.core.address import ON_SERVER
from steeraudit.core.command_settings import RepairSettings
from steeraudit.core.option_values import IN_MEMORY, recorded
from steeraudit.core.plan import Plan
from steeraudit.core.settings import DATA_OPTIONS, REPEATED, Settings, flag
from steeraudit.report.commands import A_DATAFRAME
from steeraudit.vectors.building import control_seeds
from steeraudit.vectors.formats import format_layers

SHARED_WITH_REPAIR = {*DATA_OPTIONS, "seed", "chat", "system", "space", "device", "dtype", "revision"}
# These are hashed only where a task sets them, which keeps stored hashes valid.
LATER_PHRASING = {
    "inverted_question",
    "wording_for",
    "comprehension_key",
    "before_identifier",
    "yes_no",
    "yes_no_fitting",
    "yes_and_no",
}


def digest(*parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def prompts_digest(plan: Plan) -> str:
    """The task's wording, before any model's chat template, and without the instruction that a baseline adds."""
    labels = [(label.name, label.description) for label in plan.prompter.labels]
    phrasing = plan.dataset.task.phrasing.model_dump(mode="json")
    for key in LATER_PHRASING - plan.dataset.task.phrasing.model_fields_set:
        del phrasing[key]
    phrasing |= {"system": plan.prompter.phrasing.system, **({"thinking": True} if plan.thinking else {})}
    return digest(phrasing, labels, len(plan.wordings), plan.extracted_under)


def describe_data(plan: Plan) -> dict[str, Any]:
    dataset, splits = plan.dataset, plan.splits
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


def describe_items(plan: Plan) -> list[dict[str, Any]]:
    """The test items' text, for tables/items.parquet."""
    items = {item.id: item for pair in plan.splits.pairs("test") for item in (pair.source, pair.target)}
    return [
        {
            "item": item.id,
            "text": item.text,
            "options": list(item.options),
            "sources": [item.options[place] for place in item.others],
            "targets": [item.options[place] for place in item.targets],
        }
        for item in items.values()
    ]


def describe_prompts(plan: Plan) -> dict[str, Any]:
    return {
        "digest": prompts_digest(plan),
        "chat": plan.uses_chat,
        "template": digest(plan.prompter.frame),
        "space": plan.prompter.space,
        "wordings": len(plan.wordings),
        "rotated": not plan.wordings_per_pair and len(plan.wordings) > 1,
        "extracted_under": plan.extracted_under,
    }


def describe_audited(plan: Plan, state_norms: Mapping[int, float], files: Mapping[str, str]) -> dict[str, Any]:
    audited = plan.audited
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
        "control_seeds": control_seeds(plan.controls if steers else 0),
        "notes": list(plan.vector.notes) if plan.vector else [],
        **audited.details,
    }


def versions() -> dict[str, str]:
    packages = ("steeraudit", "torch", "transformers", "numpy", "scipy")
    return {"python": platform.python_version(), **{name: version(name) for name in packages}}


def describe_settings(settings: Settings) -> dict[str, Any]:
    named = recorded(settings.vector)
    return settings.model_dump(mode="json") | {"vector": named, "interventions": list(settings.interventions)}


def typed_options(plan: Plan, model: str, settings: Settings) -> dict[str, Any]:
    """The keywords that give this run again, as `config=FOLDER` reads them."""
    described = describe_settings(settings) | dict.fromkeys(("interventions", "intervention_controls"), IN_MEMORY)
    data = plan.dataset.source if plan.is_lettered else None
    options = {option: described[option] for option in settings.typed}
    return {"data": IN_MEMORY if data == A_DATAFRAME else data, "model": model, **options}


def command_for(data: str | None, model: str, out: Path, settings: Settings) -> str:
    """The command line that gives these settings."""
    words = ["steeraudit", settings.COMMAND, *([data] if data else []), "--model", model, "--out", str(out)]
    basis = {option: getattr(settings, option) for option in ("preset", "task", "method")}
    implied = describe_settings(type(settings).from_options(basis)) | dict.fromkeys(basis)
    for option, value in describe_settings(settings).items():
        name = flag(option)
        # Free text has fewer controls unless their number is given, so then even the default must be said.
        said = option == "controls" and option in settings.typed and not settings.preset
        if value is None or (value == implied[option] and not said) or option == "interventions":
            continue
        if isinstance(value, bool):
            words.append(name if value else name.replace("--", "--no-", 1))
        elif option in REPEATED:
            words += [word for each in value for word in (name, each)]
        elif option == "layer":
            words += [name, format_layers(value)]
        else:
            words += [name, ",".join(map(str, value)) if isinstance(value, list) else str(value)]
    return shlex.join(words)


def repair_command(plan: Plan, model: str, out: Path) -> str | None:
    """The command that searches for a better vector on the same data, model and contrasts."""
    if not plan.is_lettered or plan.settings.COMMAND != "audit":
        return None
    shared = plan.settings.model_dump(include=SHARED_WITH_REPAIR)
    named = {} if plan.dataset.task.own_options else {"contrast": plan.contrasts}  # those have one, with no real name
    settings = RepairSettings.from_options(shared | named)
    model = served["model"] if (served := ON_SERVER.fullmatch(model)) else model  # a repair needs the weights
    return command_for(plan.dataset.source, model, Path(f"{out}-repair"), settings)
