"""From what the user typed to the plan: everything that can be settled, and refused, before any weights load."""

import math
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from steeraudit.core.address import Address
from steeraudit.core.command_settings import SweepSettings, TrySettings
from steeraudit.core.encoding import Encoding
from steeraudit.core.option_values import system_prompt
from steeraudit.core.plan import UNSTEERED, Fixed, Plan, ReplyPlan, Search, Several, named_layers
from steeraudit.core.prompter import Prompter, Template
from steeraudit.core.settings import DATA_OPTIONS, Settings
from steeraudit.core.user_code import load_function, running
from steeraudit.data import (
    Contrast,
    Dataset,
    Item,
    Splits,
    Task,
    held_out_keys,
    load_dataset,
    make_splits,
    read_prompts,
)
from steeraudit.data.dataset import Reading
from steeraudit.data.splits import partition, prompt_key, text_key
from steeraudit.engine.requests import Tap
from steeraudit.engine.shape import Shape
from steeraudit.engine.text import Tokenizer, context_length
from steeraudit.errors import InputError
from steeraudit.inputs import note
from steeraudit.methods import SUPPLIED, chosen_method
from steeraudit.registry import METHODS, STUDIES
from steeraudit.vectors.formats import load_vector
from steeraudit.vectors.steer import Steer
from steeraudit.workflows.studies import chosen_studies

MOST_TRAIN_PAIRS, MOST_TEST_PAIRS = 256, 128  # per contrast, unless the user gives a number
SPELLING_ITEMS = 4
REPLY_TOKENS, WHOLE_REPLY_TOKENS, PUBLISHED_REPLY_TOKENS = 64, 256, 100
# Unless --controls is given, since each one costs a reply to every prompt. The first few are often enough.
REPLY_CONTROLS, FIRST_CONTROLS = 8, 4
PUBLISHED_MULTIPLIERS = (-2.0, 2.0)
CONTROL_PREFIXES = ("random-", "shaped-", "shuffled-", "refit-")
# A run on free text alone has one contrast, with no items and no pairs.
FREE_TEXT = Contrast("unsteered", "steered")
NO_DATA = Dataset(Task(name="free text"), (), "none", "no data", (), Reading("", {}, 0, (), 0, 0))
NO_PAIRS = Splits((FREE_TEXT,), (), {(split, FREE_TEXT): () for split in ("train", "validation", "test")})


class Sources(NamedTuple):
    """The data and the model's description. They are slow to read, and several plans can share them."""

    dataset: Dataset
    model_name: str
    model_type: str
    shape: Shape
    tokenizer: Tokenizer
    fitted_on: tuple[str, ...]  # hashes of the items of --fitted-on


def read_sources(data: Any, model: Any, settings: Settings) -> Sources:
    dataset = NO_DATA
    if data is None:
        _require_free_text(settings)
    else:
        dataset = read_as_data(data, settings)
        dataset.contrasts(settings.contrast)
    fitted_on = _fitted_on(settings, data is not None)
    chosen_method(settings), chosen_studies(settings, data is not None)  # a wrong name should not wait for torch
    from steeraudit.engine.loading import load_description, load_model

    if address := Address.on_server(model):
        from steeraudit.backends.vllm.backend import look_up

        _, config, text = look_up(address, settings)
        name, shape = address.model, Shape.from_config(config)
    elif isinstance(model, str | Path):
        config, tokenizer = load_description(name := str(model), revision=settings.revision)
        shape, text = Shape.from_config(config), Tokenizer(tokenizer, context_length(config))
    else:
        loaded = load_model(model)
        name, config, shape, text = loaded.name, loaded.hf.config, loaded.shape, loaded.text
        note(each for each in loaded.inputs if Path(each.path).exists())  # or else it is only in memory now
    return Sources(dataset, name, config.model_type, shape, text, fitted_on)


def make_plan(sources: Sources, settings: Settings, more_studies: Collection[str] = ()) -> Plan:
    dataset, _, model_type, shape, tokenizer, fitted_on = sources
    method, lettered = chosen_method(settings), bool(dataset.items)
    _check_intervention_names(settings)
    blocks = named_layers(settings, shape)
    at = settings.steered_tokens
    vector, warnings = _supplied_vector(sources, settings, at), []
    for layer in blocks or ():
        shape.check_tap(Tap(layer))
    phrasing = dataset.task.phrasing
    if settings.instruction:
        phrasing = phrasing.model_copy(update={"nudge": settings.instruction})
    if system := system_prompt(settings.system):
        phrasing = phrasing.model_copy(update={"system": system})
    template = None
    if settings.template and lettered:
        template = Template(load_function(settings.template, "--template"), bool(settings.space))
        phrasing = phrasing.model_copy(update={"wordings": phrasing.wordings[:1]})
    prompter = Prompter.for_model(tokenizer, phrasing, dataset.task.labels, settings.chat)
    studies = {} if isinstance(settings, TrySettings) else chosen_studies(settings, lettered, more_studies)
    on_verdict = {
        name: study.on_verdict
        for name, study in STUDIES.items()
        if study.on_verdict and lettered and name not in studies and not settings.preset
    }
    held_out = (*fitted_on, *(vector.provenance.fitted_on if vector else ()))
    if lettered and fitted_on and set(fitted_on).isdisjoint(held_out_keys(dataset.items)):
        warnings.append("No item of --fitted-on is in DATA, so none has left its test.")
    splits = _splits(dataset, _contrasts(dataset, settings, vector), settings, held_out) if lettered else NO_PAIRS
    replies = _replies(settings, vector, lettered)
    return Plan(
        settings=settings,
        method=method,
        studies={name: study for name, study in STUDIES.items() if name in (*studies, *on_verdict)},
        on_verdict=on_verdict,
        dataset=dataset,
        splits=splits,
        shape=shape,
        model_type=model_type,
        tokenizer=tokenizer,
        prompter=replace(prompter, scores_space=settings.score_space, template=template),
        extraction=_extraction(dataset, settings, vector) if lettered else None,
        replies=replies,
        layers=blocks if settings.LAYER_IS_THE_METHODS else None,
        alpha=settings.alpha,
        at=at,
        controls=settings.controls if lettered else replies.controls,
        shuffled_controls=settings.shuffled_controls,
        wordings_per_pair=settings.wordings,
        both_items=settings.both_items,
        grows_training=method.grows and settings.train_pairs is None,
        stops_early=settings.test_pairs is None,
        space=True if template else settings.space,  # the template has its own, and ours seldom asks anything
        spelling_items=_spelling_items(dataset, settings.seed) if lettered else (),
        vector=vector,
        thinking=settings.thinking,
        held_out=held_out,
        warnings=(*dataset.warnings, *splits.warnings, *warnings),
    )


def check_plan(plan: Plan) -> None:
    """Let the method and each study refuse what they cannot do."""
    for part in (plan.method, *plan.studies.values()):
        part.check(plan)
    if plan.thinking and (direct := [name for name, study in plan.studies.items() if study.reads_one_token]):
        raise InputError(f"The study {direct[0]} is of answers with no reasoning. Leave it or --thinking out.")
    _check_template(plan)
    _check_lengths(plan)


def with_fixed_sizes(plan: Plan) -> Plan:
    return replace(plan, grows_training=False, stops_early=False)


def read_as_data(given: Any, settings: Settings) -> Dataset:
    options = {name: getattr(settings, name) for name in DATA_OPTIONS}
    return load_dataset(given, **options, bare=bool(settings.template))


def _fitted_on(settings: Settings, lettered: bool) -> tuple[str, ...]:
    """A file is read in each way that the run reads what it tests. A vector file of ours holds the hashes itself."""
    readers: dict[str, Callable[[Any], Iterable[str]]] = {}
    if lettered:
        readers["DATA"] = lambda given: held_out_keys(read_as_data(given, settings).items)
    if settings.capability:
        readers["--capability"] = lambda given: map(text_key, load_dataset(given, task="choices").items)
    if settings.scorer or settings.judge or not lettered:
        readers["--open-prompts"] = _prompt_keys
    keys: set[str] = set()
    for given in settings.fitted_on:
        if isinstance(given, str | Path) and Path(given).suffix == ".safetensors":
            if not (stored := load_vector(given, quiet=True).provenance.fitted_on):
                raise InputError(f"--fitted-on {given} does not say what it was fitted on. Give the data itself.")
            keys.update(stored)
            continue
        refusals = []
        for kind, read in readers.items():
            try:
                keys.update(read(given))
            except InputError as error:
                refusals.append(f"--fitted-on is read as {kind} is, and cannot be: {error}")
        if len(refusals) == len(readers):
            raise InputError(refusals[0])
    return tuple(sorted(keys))


def _prompt_keys(given: Any) -> Iterable[str]:
    if not isinstance(given, str | Path):
        raise InputError("It is no file. Save the prompts, and give the path.")
    return map(prompt_key, read_prompts(given))


def _require_free_text(settings: Settings) -> None:
    if settings.source not in SUPPLIED and chosen_method(settings).needs_data:
        raise InputError(
            "Give DATA, the file to read; or --vector FILE and --scorer, to audit it in free text; or a --trait."
        )
    # These two check the replies of a given steer for themselves.
    is_checked = settings.source in SUPPLIED and {"capability", "damage"} & chosen_studies(settings, False).keys()
    if not (settings.scorer or settings.judge or isinstance(settings, TrySettings) or is_checked):
        raise InputError(
            "Without DATA the replies need a score. Give --scorer classifier:MODEL:LABEL, words:FILE "
            "(words:refusals is bundled), trait:TEXT or likelihood, or --judge. "
            "To only read replies, run `steeraudit try`."
        )


def _supplied_vector(sources: Sources, settings: Settings, at: str | None) -> Steer | None:
    if settings.vector is None:
        return None
    how: dict[str, Any] = {"alpha": settings.alpha, "at": at, "op": settings.op, "row": settings.row}
    how |= {"blocks": sources.shape.n_blocks, "format": settings.vector_format, "quiet": True}
    vector = None
    # A search takes --layer as the layers to try. It places or picks from the vector only where the file needs that.
    if settings.SEARCHES_LAYERS:
        with suppress(InputError):
            vector = load_vector(settings.vector, **how)
    if not vector or (isinstance(settings, SweepSettings) and len(vector.layers) > 1):
        vector = load_vector(settings.vector, layer=named_layers(settings, sources.shape) or settings.layer, **how)
    sources.shape.check_steer(vector)
    if vector.is_idle:
        raise InputError("The vector or its dose is zero, so it would change no score. Give another.")
    if settings.thinking and vector.has_tokens and vector.at not in ("response", "all"):
        raise InputError(
            f"The vector steers one token (at={vector.at!r}), which reaches none of the reasoning. "
            "Give --at response to keep it on, or leave out --thinking."
        )
    return vector


def _replies(settings: Settings, vector: Steer | None, lettered: bool) -> ReplyPlan:
    published = lettered and not settings.scorer and not isinstance(settings, SweepSettings)
    all_controls = "controls" in settings.model_fields_set
    controls = len(settings.intervention_controls) or (settings.controls if all_controls else REPLY_CONTROLS)
    alpha = vector.alpha if vector and vector.has_dose else settings.alpha
    return ReplyPlan(
        tokens=settings.max_new_tokens or (PUBLISHED_REPLY_TOKENS if published else REPLY_TOKENS),
        whole_tokens=None if settings.max_new_tokens or published else WHOLE_REPLY_TOKENS,
        prompts=settings.open_items,
        # An intervention's replies are never stored, so each interim analysis would write the earlier ones again.
        stops_early=not (settings.open_items or settings.preset or settings.interventions),
        controls=controls,
        first_controls=controls if "controls" in settings.typed else FIRST_CONTROLS,
        published=published,
        kept_on=not (settings.at or (vector and vector.has_tokens)),
        temperature=settings.temperature or 0.0,
        toward=math.copysign(1, alpha or 1),
        dose=_dose(settings, vector, alpha, lettered, published),
    )


def _dose(
    settings: Settings, vector: Steer | None, alpha: float | None, lettered: bool, published: bool
) -> Fixed | Several | Search:
    """A dose that the user or the file gives is the one that is tested. One is sought only where there is none."""
    if settings.source in ("adapter", "intervention"):
        return Fixed()
    if settings.multipliers:
        return Several(tuple(sorted(set(settings.multipliers) - {0})))
    if (vector.op if vector else settings.op or "add") != "add":  # only an addition can be scaled at will
        return Fixed()
    if published and (alpha is None or settings.preset):
        return Several(PUBLISHED_MULTIPLIERS)
    if not (settings.scorer or settings.judge or lettered):  # with no score to choose a dose by, it is used as it is
        alpha = alpha or 1
    if alpha is not None and (published or settings.alpha is not None or not settings.doses):
        return Fixed(abs(alpha))
    return Search(among=tuple(set(settings.doses or ()) - {0}))


def _contrasts(dataset: Dataset, settings: Settings, vector: Steer | None) -> tuple[Contrast, ...]:
    contrasts = dataset.contrasts(settings.contrast)
    if not (vector or settings.source in SUPPLIED) and chosen_method(settings).needs_data:
        return contrasts
    if not settings.contrast and vector and vector.provenance.contrast and not dataset.task.own_options:
        contrasts = dataset.contrasts([":".join(vector.provenance.contrast)])
    if len(contrasts) > 1:
        raise InputError(
            "A steer that is not built from the data steers in one direction. "
            f"Say which with one --contrast SOURCE:TARGET, such as --contrast {contrasts[0]}."
        )
    return contrasts


def _splits(
    dataset: Dataset,
    contrasts: tuple[Contrast, ...],
    settings: Settings,
    held_out: Collection[str],
) -> Splits:
    supplied = settings.source in SUPPLIED
    every_row = settings.test_pairs == "all"
    # With nothing to fit, all of a benchmark's questions may be tested.
    most = None if dataset.task.own_options and supplied else MOST_TEST_PAIRS
    return make_splits(
        dataset,
        contrasts,
        seed=settings.seed,
        train_pairs=settings.train_pairs or MOST_TRAIN_PAIRS,
        validation_pairs=settings.validation_pairs,
        test_pairs=None if settings.test_pairs == "all" else settings.test_pairs or most,
        imported=supplied,
        held_out=held_out,
        every_row=every_row and supplied and not settings.SEARCHES_LAYERS,  # a search needs pairs of its own
    )


def _spelling_items(dataset: Dataset, seed: int) -> tuple[Item, ...]:
    """Items chosen by the data and seed alone, so that runs with other steers or contrasts spell answers alike."""
    dealt = partition(dataset, seed).items
    items = dealt["validation"] or dealt["train"] or dealt["test"]
    return tuple(sorted(items, key=lambda item: (len(item.text), item.id))[:SPELLING_ITEMS])


def _check_intervention_names(settings: Settings) -> None:
    for name in settings.interventions:
        if name in (*settings.compare, *METHODS, UNSTEERED, "vector", "adapter") or name.startswith(CONTROL_PREFIXES):
            raise InputError(f"The intervention name {name!r} is taken by a built-in. Rename it.")


def _extraction(dataset: Dataset, settings: Settings, vector: Steer | None) -> Encoding | None:
    under = settings.extracted_under or (vector.provenance.extracted_under if vector else None)
    if not (under or chosen_method(settings).needs_data):  # it was built under no lettering at all
        return None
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


def _check_template(plan: Plan) -> None:
    """One that writes its options itself would ask the same question under every lettering."""
    if not plan.prompter.template:
        return
    item = plan.spelling_items[0]
    with running(plan.settings.template, "The template"):
        first, other = (
            plan.prompter.render(item, each) for each in (plan.original(item), plan.original(item).reversed())
        )
    if first.prompt == other.prompt:
        raise InputError(
            "The template gives the same prompt when the options change letters. Write the options from its second "
            "argument, which is {letter: text} in the order shown."
        )


def _check_lengths(plan: Plan) -> None:
    """Encodings of an item differ by a few tokens at most, and the engine refuses those that then overrun."""
    prompter, tokenizer = plan.prompter, plan.tokenizer
    pairs = [pair for split in ("train", "validation", "test") for pair in plan.splits.pairs(split)]
    items = list({item.id: item for pair in pairs for item in (pair.source, pair.target)}.values())
    for wording in plan.wordings:
        shown = [prompter.render(i, Encoding.in_order(len(prompter.option_names(i))), wording).prompt for i in items]
        # No token is shorter than a byte, so most prompts need no tokenising to pass.
        long = [each for each in shown if tokenizer.context and len(each.text.encode()) + 2 > tokenizer.context]
        tokenizer.encode(long)
