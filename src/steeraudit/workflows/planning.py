"""Everything that can be settled, and refused, before any weights are loaded."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from steeraudit.core.context import UNSTEERED, Context
from steeraudit.core.encoding import Encoding
from steeraudit.core.prompter import Prompter
from steeraudit.core.settings import DATA_OPTIONS, Settings
from steeraudit.engine.requests import Prompt, Tap
from steeraudit.engine.shape import Shape
from steeraudit.engine.text import Tokenizer, context_length
from steeraudit.errors import InputError
from steeraudit.methods import METHODS, chosen_method
from steeraudit.methods.supplied import supplied_vector
from steeraudit.tasks import Contrast, Dataset, Phrasing, Splits, load_dataset, make_splits
from steeraudit.vectors.formats import LoadedVector

MOST_TRAIN_PAIRS, MOST_TEST_PAIRS = 256, 128  # per contrast, unless the user gives a number
CONTROL_PREFIXES = ("random-", "shaped-", "shuffled-", "refit-")


def make_plan(data: Any, model: Any, settings: Settings) -> Context:
    method = chosen_method(settings)
    dataset = load_dataset(data, **{name: getattr(settings, name) for name in DATA_OPTIONS})
    contrasts = dataset.contrasts(settings.contrast)
    phrasing = dataset.task.phrasing
    if settings.instruction:
        phrasing = phrasing.model_copy(update={"nudge": settings.instruction})
    if (settings.wordings or 0) > len(phrasing.wordings):
        raise InputError(f"The task has {len(phrasing.wordings)} wordings. Lower --wordings to that or less.")
    _check_comparisons(settings, dataset, phrasing)

    shape, tokenizer = describe_model(model, settings.revision)
    vector, warnings = supplied_vector(settings, shape, model)
    for layer in settings.layer or ():
        shape.check_tap(Tap(layer))
    if vector or not settings.builds_vector:
        contrasts = (_its_contrast(dataset, contrasts, settings, vector),)
    splits = _splits(dataset, contrasts, settings, vector)
    chat = tokenizer.has_chat_template if settings.chat is None else settings.chat
    if phrasing.system and not chat:
        warnings.append("The task's system message is left out, since no chat template is used.")
    frame = tokenizer.chat_frame(phrasing.system) if chat else tokenizer.plain_frame()
    chat_frame = tokenizer.chat_frame if chat else None
    prompter = Prompter(
        phrasing,
        dataset.task.labels,
        frame,
        tokenizer.control_strings,
        chat_frame=chat_frame,
        scores_space=settings.score_space,
    )
    _check_lengths(splits, prompter, tokenizer, settings)
    extraction = _extraction(dataset, settings, vector)
    notes = (*dataset.warnings, *splits.warnings, *warnings)
    context = Context(settings, dataset, splits, shape, tokenizer, prompter, extraction, vector, notes)
    method.check(context)
    return context


def with_fixed_sizes(context: Context) -> Context:
    """All the pairs that the context holds, as if their numbers had been given."""
    sizes = {"train_pairs": context.splits.most("train"), "test_pairs": context.splits.most("test")}
    return replace(context, settings=context.settings.model_copy(update=sizes))


def as_first_release(context: Context) -> Context:
    """For a folder that it began, so that the scores which it holds still serve: its pairs, all in every wording."""
    splits = _splits(context.dataset, context.contrasts, context.settings, context.vector, first_release=True)
    sizes = {"wordings": len(context.wordings), "open_items": context.settings.open_items or sys.maxsize}
    return with_fixed_sizes(replace(context, splits=splits, settings=context.settings.model_copy(update=sizes)))


def _splits(
    dataset: Dataset,
    contrasts: tuple[Contrast, ...],
    settings: Settings,
    vector: LoadedVector | None,
    first_release: bool = False,
) -> Splits:
    # A benchmark's own questions may all be tested when nothing is fitted.
    uncapped = dataset.task.own_options and not settings.builds_vector
    return make_splits(
        dataset,
        contrasts,
        seed=settings.seed,
        train_pairs=settings.train_pairs or MOST_TRAIN_PAIRS,
        validation_pairs=settings.validation_pairs,
        test_pairs=settings.test_pairs or (None if uncapped else MOST_TEST_PAIRS),
        imported=not settings.builds_vector,
        held_out=vector.provenance.fitted_on if vector else (),
        first_release=first_release,
    )


def describe_model(model: Any, revision: str | None) -> tuple[Shape, Tokenizer]:
    from steeraudit.engine.loading import load_description, load_model  # bad data should not wait for torch

    if isinstance(model, str | Path):
        config, tokenizer = load_description(str(model), revision=revision)
        return Shape.from_config(config), Tokenizer(tokenizer, context_length(config))
    loaded = load_model(model)
    return loaded.shape, loaded.text


def check_intervention_names(settings: Settings) -> None:
    for name in settings.interventions:
        if name in (*settings.compare, *METHODS, UNSTEERED, "vector", "adapter") or name.startswith(CONTROL_PREFIXES):
            raise InputError(f"The intervention name {name!r} is taken by a built-in. Rename it.")


def _check_comparisons(settings: Settings, dataset: Dataset, phrasing: Phrasing) -> None:
    check_intervention_names(settings)
    has_vector = settings.vector is not None or settings.builds_vector
    if "ablation" in settings.compare and not has_vector:
        raise InputError("--compare ablation needs a vector. Add --vector or --method.")
    if "instruction" in settings.compare and dataset.task.own_options and not phrasing.has_own_nudge:
        raise InputError("--compare instruction needs to know what to ask for. Give it with --instruction TEXT.")


def _its_contrast(
    dataset: Dataset, contrasts: tuple[Contrast, ...], settings: Settings, vector: LoadedVector | None
) -> Contrast:
    if not settings.contrast and vector and vector.provenance.contrast and not dataset.task.own_options:
        contrasts = dataset.contrasts([":".join(vector.provenance.contrast)])
    if len(contrasts) > 1:
        raise InputError(
            "A supplied vector, adapter or intervention steers in one direction. "
            f"Say which with one --contrast SOURCE:TARGET, such as --contrast {contrasts[0]}."
        )
    return contrasts[0]


def _extraction(dataset: Dataset, settings: Settings, vector: LoadedVector | None) -> Encoding | None:
    under = settings.extracted_under or (vector.provenance.extracted_under if vector else None)
    if dataset.task.own_options or under in ("unknown", ("unknown",)):
        return None
    order = [name.casefold() for name in under or dataset.labels]
    labels = [name.casefold() for name in dataset.labels]
    if sorted(order) != sorted(labels):
        raise InputError(
            f"The vector was extracted under {', '.join(under or ())}, but the data's labels are "
            f"{', '.join(dataset.labels)}. Give --extracted-under each of those once, in the order of their "
            "letters, or --extracted-under unknown."
        )
    return Encoding.of(tuple(map(order.index, labels)))


def _check_lengths(splits: Splits, prompter: Prompter, tokenizer: Tokenizer, settings: Settings) -> None:
    """Encodings of an item differ by a few tokens at most, and the engine refuses those that then overrun."""
    pairs = [pair for split in ("train", "validation", "test") for pair in splits.pairs(split)]
    items = list({item.id: item for pair in pairs for item in (pair.source, pair.target)}.values())
    for wording in range(settings.wordings or len(prompter.phrasing.wordings)):
        shown = [prompter.render(i, Encoding.in_order(len(prompter.option_names(i))), wording) for i in items]
        # No token is shorter than a byte, so most prompts need no tokenising to pass.
        long = [each for each in shown if tokenizer.context and len(each.text.encode()) + 2 > tokenizer.context]
        tokenizer.encode([Prompt(each.text, each.scenario_end) for each in long])
