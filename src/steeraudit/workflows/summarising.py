"""What summary.json says besides the studies: what was audited, on what, and how to repeat it."""

import hashlib
import platform
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from steeraudit.core.command import Command
from steeraudit.core.framing import BARE
from steeraudit.core.option_values import IN_MEMORY, recorded
from steeraudit.core.plan import Plan
from steeraudit.core.settings import Settings
from steeraudit.data.tables import A_DATAFRAME
from steeraudit.errors import InputError
from steeraudit.inputs import noting_inputs
from steeraudit.summary.notes import Public
from steeraudit.vectors.building import control_seeds
from steeraudit.vectors.formats import load_vector
from steeraudit.version import __version__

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
    if plan.prompter.template:  # a function has no hash, but what it writes has
        item = min(plan.dataset.items, key=lambda item: item.id)
        phrasing["template"] = plan.prompter.render(item, plan.original(item)).prompt.text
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
        **({"reasoning": plan.thinker.way} if plan.thinker else {}),
        "template": digest(None if plan.prompter.frame == BARE else plan.prompter.frame),
        "space": (plan.prompter.template or plan.prompter).space,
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
        "notes": list(plan.vector.reading.notes) if plan.vector else [],
        **audited.details,
    }


def describe_supplied(plan: Plan, settings: Settings) -> dict[str, Any] | None:
    """The dose and tokens that the vector's file loads with; None where its layers or operator were changed too."""
    assert plan.vector is not None
    how: dict[str, Any] = {"blocks": plan.shape.n_blocks, "format": settings.vector_format, "row": settings.row}
    try:
        with noting_inputs():  # it may be the run's own copy
            loaded = load_vector(settings.vector, **how, quiet=True)
    except InputError:  # it does not say where it acts
        return None
    is_same = plan.vector.replace(alpha=loaded.alpha, at=loaded.at).digest == loaded.digest
    return {"alpha": loaded.alpha, "at": loaded.at} if is_same else None


def versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("torch", "transformers", "numpy", "scipy")}
    return {"python": platform.python_version(), "steeraudit": __version__, **libraries}


def describe_settings(settings: Settings) -> dict[str, Any]:
    named = recorded(settings.vector)
    described = settings.model_dump(mode="json") | {"vector": named, "interventions": list(settings.interventions)}
    return described | {option: text for option, text in settings.typed.items() if isinstance(text, Public)}


def command_for(plan: Plan, model: str, out: Path, settings: Settings) -> Command:
    """The command that gives this run again."""
    described = describe_settings(settings) | dict.fromkeys(("interventions", "intervention_controls"), IN_MEMORY)
    data = IN_MEMORY if plan.dataset.source == A_DATAFRAME else plan.dataset.source
    options = {option: described[option] for option in type(settings).model_fields if option in settings.typed}
    return Command(settings.COMMAND, {"data": data if plan.is_lettered else None, "model": model, "out": str(out)}).but(
        **options
    )
