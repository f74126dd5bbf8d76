"""An audit with no data: the vector in free text alone, and its side effects at the dose that was tested."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from steeraudit.core.context import Context, Study
from steeraudit.core.prompter import Prompter
from steeraudit.core.settings import DATA_OPTIONS, Settings
from steeraudit.core.steps import NotApplicable, Step, attempt
from steeraudit.engine.requests import Prompt
from steeraudit.errors import InputError
from steeraudit.freetext.dose_search import question_state_norms
from steeraudit.freetext.prompts import MOST_APART, bundled_questions
from steeraudit.freetext.scorers import chosen_scorers
from steeraudit.methods import chosen_method
from steeraudit.methods.supplied import supplied_vector
from steeraudit.runtime.run_folder import RunFolder
from steeraudit.studies import STUDIES, open_ended
from steeraudit.tasks import Contrast, Dataset, Splits, Task
from steeraudit.tasks.dataset import Reading
from steeraudit.vectors.formats import save_vector
from steeraudit.workflows.planning import check_intervention_names, describe_model
from steeraudit.workflows.stopping import Look, estimated_look

STUDY_NAMES = ("open-ended", "side-effects")
CONTRAST = Contrast("unsteered", "steered")
NO_DATA = Dataset(Task(name="free text"), (), "none", "no data", (), Reading("", {}, 0, (), 0, 0))
NO_PAIRS = Splits((CONTRAST,), (), {(split, CONTRAST): () for split in ("train", "validation", "test")})
NEED_DATA = (
    *DATA_OPTIONS,
    "capability",
    "contrast",
    "method",
    "extracted_under",
    "train_pairs",
    "validation_pairs",
    "test_pairs",
)
TESTED = "vectors/tested.safetensors"


def free_text_studies(settings: Settings) -> dict[str, Study]:
    """Refuses what cannot be done without data."""
    if settings.builds_vector:
        raise InputError("Give DATA, the file to read; or --vector FILE and --scorer, to audit it in free text.")
    if not (settings.scorer or settings.judge):
        raise InputError(
            "Without DATA the replies need a score. Give --scorer classifier:MODEL:LABEL, words:FILE or likelihood, "
            "or --judge. To only read replies, run `steeraudit try`."
        )
    asked = settings.studies if "studies" in settings.model_fields_set else ("all",)
    unusable = [f"--{name.replace('_', '-')}" for name in NEED_DATA if name in settings.model_fields_set]
    unusable += [f"--studies {name}" for name in asked if name not in (*STUDY_NAMES, "all")]
    if unusable:
        raise InputError(f"{unusable[0]} is for an audit on DATA. Give the data file, or leave it out.")
    if settings.doses and (settings.alpha or settings.multipliers):
        raise InputError("--doses gives doses to choose from, but --alpha or --multipliers fixes one. Give only one.")
    return {name: STUDIES[name] for name in STUDY_NAMES if name == "open-ended" or {name, "all"} & set(asked)}


def free_text_plan(model: Any, settings: Settings) -> Context:
    """A plan whose data set has no items."""
    if "controls" not in settings.model_fields_set:
        settings = settings.model_copy(update={"controls": open_ended.CONTROLS})
    check_intervention_names(settings)
    shape, tokenizer = describe_model(model, settings.revision)
    vector, warnings = supplied_vector(settings, shape, model)
    phrasing = NO_DATA.task.phrasing.model_copy(update={"nudge": settings.instruction} if settings.instruction else {})
    chat = tokenizer.has_chat_template if settings.chat is None else settings.chat
    frame = tokenizer.chat_frame() if chat else tokenizer.plain_frame()
    prompter = Prompter(
        phrasing, (), frame, tokenizer.control_strings, chat_frame=tokenizer.chat_frame if chat else None
    )
    plan = Context(settings, NO_DATA, NO_PAIRS, shape, tokenizer, prompter, None, vector, tuple(warnings))
    chosen_method(settings).check(plan)
    if vector and open_ended.lasting(plan, vector.steer).at != vector.steer.at:
        kept_on = (
            f"The vector is for one token (at={vector.steer.at!r}), but was kept on for every token of the reply. "
            'Use it with at="response" to get what is shown here.'
        )
        return replace(plan, warnings=(*plan.warnings, kept_on))
    return plan


def study_free_text(context: Context, studies: Mapping[str, Study]) -> Step[tuple[Context, dict[str, Any]]]:
    """The context with the steer as it was tested, and each study's samples or why it does not apply."""
    context = replace(context, audited=(yield from chosen_method(context.settings).fit(context)))
    try:
        outcomes: dict[str, Any] = {"open-ended": (yield from open_ended.run(context))}
    except NotApplicable as reason:
        raise InputError(f"The audit cannot run, since {reason}.") from None
    if tested := open_ended.tested_steers(context, outcomes["open-ended"]["claim_multiplier"]):
        context = replace(context, audited=replace(context.audited, changes=tested))
    for name in studies.keys() - outcomes.keys():
        outcomes[name] = yield from attempt(studies[name].run(context))
    return context, outcomes


def first_prompt(context: Context) -> Prompt:
    question = open_ended.prompts_for(context, chosen_scorers(context.settings, context.dataset), False).tested[0]
    text, end = context.prompter.wrap([question.text])
    return Prompt(text.removesuffix(" "), end)


def conduct(
    context: Context, studies: Mapping[str, Study], drive: Callable[[Step[Any]], Any], folder: RunFolder
) -> tuple[Look, dict[int, float]]:
    """The results, and the norms of the states that were steered."""
    tested, outcomes = drive(study_free_text(context, studies))
    look = estimated_look(tested, studies, [outcomes[name] for name in studies])
    if "verdict" not in (open_ended_result := look.estimates["open-ended"]):
        raise InputError(" ".join(["Too few replies were scored for a verdict.", *open_ended_result["warnings"]]))
    steers = tested.audited.steers
    if context.vector:
        save_vector(folder.path / TESTED, steers[CONTRAST], context.vector.provenance)
        folder.vector_files[tested.audited.name] = {str(CONTRAST): TESTED}
    return look, drive(question_state_norms(tested, bundled_questions(context.settings)[-MOST_APART:], steers))
