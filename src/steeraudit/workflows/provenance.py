"""What a run's vector files say of themselves: what they were made from, for which model, and what they passed."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from steeraudit.core.plan import Plan
from steeraudit.data import file_name, fitted_keys, shareable_keys
from steeraudit.data.traits import names_trait_file
from steeraudit.errors import InputError
from steeraudit.results.tested import Use, claims_about
from steeraudit.summary.run import Summary
from steeraudit.vectors.formats import is_same_name, without_location
from steeraudit.vectors.steer import Provenance, Steer


def provenance_of(plan: Plan, model: Mapping[str, Any]) -> Provenance:
    """What every vector that this run saves has in common. `model` is the backend's description of it."""
    supplied = plan.vector.provenance if plan.vector else Provenance()
    return Provenance(
        model=model["name"],
        model_type=plan.model_type,
        n_blocks=plan.shape.n_blocks,
        weights=_weights(model),
        made_from=(plan.settings.source == "vector" and supplied.made_from) or _sources(plan),
        extracted_under=plan.extracted_under,
        fitted_on=shareable_keys(plan.held_out, plan.dataset.items),
    )


def as_tested(steer: Steer, plan: Plan, common: Provenance) -> Steer:
    """With the record of a vector that has no other file in the run. A supplied one keeps how it was made."""
    own = steer.provenance
    if plan.builds_vector:
        own = replace(own, method=plan.audited.name, extracted_under=common.extracted_under)
    if plan.builds_vector and plan.is_lettered:
        [contrast], seen = plan.contrasts, plan.pairs_in(["train", "validation"])
        own = replace(own, contrast=(contrast.source, contrast.target), fitted_on=fitted_keys(seen[contrast]))
    how = {"method": own.method, "contrast": own.contrast, "extracted_under": own.extracted_under}
    fitted_on = tuple(sorted({*common.fitted_on, *shareable_keys(own.fitted_on, plan.dataset.items)}))
    return steer.replace(provenance=replace(common, fitted_on=fitted_on, **how))  # type: ignore[arg-type]


def with_results(steer: Steer, plan: Plan, summary: Summary) -> Steer:
    """With what it passed and failed. A run of several contrasts has claims about them all together, and not one."""
    record = replace(steer.provenance, fitted_on=tuple(sorted({*steer.provenance.fitted_on, *plan.audited.fitted_on})))
    if len(plan.contrasts) == 1:
        use = Use(steer.alpha, steer.at)
        passed, failed = (claims_about(summary, use, state) for state in ("supported", "not_supported"))
        record = replace(record, passed=passed, failed=failed, audited_as=steer.effect_digest)
    return steer.replace(provenance=record)


def require_its_model(plan: Plan, model: Mapping[str, Any]) -> None:
    """A vector fits any model of its width, and means nothing in most of them."""
    if not plan.vector or plan.settings.transfer:
        return
    made, weights = plan.vector.provenance, _weights(model)
    if not (made.model and (made.n_blocks or made.fitted_on)) or made.model == made.model_type:
        return  # other tools record only a family, or a name of their own
    has_its_name = is_same_name(made.model, model["name"])
    if made.weights and weights and made.weights.rpartition(":")[0] == model["dtype"]:
        is_its_model = made.weights == weights
    else:
        is_its_model = has_its_name and made.n_blocks in (None, plan.shape.n_blocks)
    if not is_its_model:
        other = "which has changed since" if has_its_name else f"not {without_location(model['name'])}"
        raise InputError(
            f"The vector was made for {made.model}, {other}. Give that --model, or add --transfer if you mean to "
            "test it on this one."
        )


def _weights(model: Mapping[str, Any]) -> str | None:
    """A server's weights cannot be hashed."""
    return (
        None if model["path"] == "served" or "fingerprint" not in model else f"{model['dtype']}:{model['fingerprint']}"
    )


def _sources(plan: Plan) -> str:
    """By name alone, since vector files are passed around."""
    settings = plan.settings
    if settings.source == "vector":
        return plan.vector.file.name if plan.vector and plan.vector.file else "a vector in memory"
    if settings.trait is not None:
        return file_name(settings.trait) if names_trait_file(settings.trait) else f"the trait “{settings.trait}”"
    if settings.source == "imitate":
        return "an instruction"
    if settings.prompts is not None:
        lists = (settings.prompts, settings.against)
        return " against ".join(_named(each) if isinstance(each, Path) else "a list of prompts" for each in lists)
    return f"{plan.dataset.name} (hash {plan.dataset.digest})"


def _named(prompts: Path) -> str:
    return file_name(prompts).partition("#")[0]
