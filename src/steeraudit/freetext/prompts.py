"""The prompts that free text is written for: those that are tested, and those kept apart to find a dose on."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from steeraudit.core.plan import Plan
from steeraudit.core.settings import Settings
from steeraudit.core.significance import FEWEST_FOR_A_CLAIM
from steeraudit.core.steps import NotApplicable
from steeraudit.core.templated import refuse_templated
from steeraudit.data import Dataset, Item, Pair, fitted_keys, load_dataset, read_prompts
from steeraudit.data.open_prompts import distinct_prompts
from steeraudit.data.splits import prompt_key, text_key
from steeraudit.data.text import counted, normalise, short_hash
from steeraudit.errors import InputError
from steeraudit.summary.notes import Note

BUNDLED = Path(__file__).with_name("open_prompts.txt")  # model-written
BUNDLED_SOURCE = "the bundled set, which is model-written"
BUNDLED_TESTED, MOST_TESTED = FEWEST_FOR_A_CLAIM, 128  # of ours and of the user's, unless --open-items asks for more
MOST_APART, FEWEST_APART = 8, 4
APART_ONE_IN = 3


class OpenPrompt(NamedTuple):
    text: str
    item: Item | None = None  # where it comes with a wanted and an unwanted text
    group: str = ""  # where several questions are resampled together
    pair: str = ""  # where it is one of the run's test pairs, so that the run adds more while the claim is in doubt

    @property
    def id(self) -> str:
        return self.pair or (self.item.id if self.item else short_hash(self.text))


class Prompts(NamedTuple):
    tested: list[OpenPrompt]  # in a seeded order, so that testing more of them keeps the replies that are stored
    apart: list[OpenPrompt]
    source: str
    warnings: list[str]
    are_bundled: bool = False


def given_prompts(settings: Settings, dataset: Dataset) -> tuple[str, ...]:
    return dataset.open_prompts if settings.open_prompts is None else distinct_prompts(settings.open_prompts)


def bundled_questions(settings: Settings) -> list[OpenPrompt]:
    return in_seeded_order([OpenPrompt(text) for text in read_prompts(BUNDLED)], settings)


def open_prompts(plan: Plan, finding_dose: bool) -> Prompts:
    settings, splits = plan.settings, plan.splits
    bundled, seen = bundled_questions(settings), set(plan.held_out)
    if not (given := given_prompts(settings, plan.dataset)):
        if plan.replies.published and not settings.judge:
            raise NotApplicable("it needs prompts to reply to (give --open-prompts FILE)")
        unseen = [question for question in bundled[:-MOST_APART] if prompt_key(question.text) not in seen]
        if len(unseen) < 2:
            raise NotApplicable("the vector was fitted on the bundled prompts (give --open-prompts FILE)")
        return Prompts(
            unseen[: plan.replies.prompts or BUNDLED_TESTED], bundled[-MOST_APART:], BUNDLED_SOURCE, [], True
        )
    refuse_templated(given, plan.tokenizer, "--open-prompts")
    if plan.builds_vector:
        seen.update(fitted_keys((*splits.pairs("train"), *splits.pairs("validation"))))
    fresh = in_seeded_order([OpenPrompt(text) for text in given if prompt_key(text) not in seen], settings)
    if len(fresh) < 2:
        raise NotApplicable("it needs at least two open prompts that the vector was not fitted on")
    left_out = Note(
        f"Left out {counted(len(given) - len(fresh), 'open prompt')} that the training data also has.", "bookkeeping"
    )
    warnings: list[str] = [left_out] if len(fresh) < len(given) else []
    spare = _spare(len(fresh))
    if finding_dose and spare >= FEWEST_APART:
        fresh, apart = fresh[:-spare], fresh[-spare:]
    else:  # too few to give some up
        taken = {normalise(text) for text in given}
        apart = [question for question in bundled if normalise(question.text) not in taken][-MOST_APART:]
    return Prompts(fresh[: plan.replies.prompts or MOST_TESTED], apart, _source(plan), warnings)


def paired_items(settings: Settings, dataset: Dataset) -> Sequence[Item]:
    """Items with a wanted and an unwanted text: those of --open-prompts, or else the data's."""
    if isinstance(settings.open_prompts, Path):
        return load_dataset(settings.open_prompts, task="pairs").items
    if settings.open_prompts or not dataset.task.own_options:
        raise InputError(
            "--scorer likelihood needs wanted and unwanted texts. Give a file of such pairs as DATA or --open-prompts."
        )
    return dataset.items


def paired_prompts(plan: Plan, finding_dose: bool) -> Prompts:
    settings, splits = plan.settings, plan.splits

    def questions(pairs: Sequence[Pair]) -> list[OpenPrompt]:
        return [OpenPrompt(pair.source.text, pair.source, pair.group, pair.id) for pair in pairs]

    if not settings.open_prompts:
        tested, apart = questions(splits.pairs("test")), questions(splits.pairs("validation") or splits.pairs("train"))
        if finding_dose and not apart:
            raise NotApplicable("every pair is tested, which leaves none to choose a dose on (give --alpha)")
        return Prompts(tested[: plan.replies.prompts], apart[:MOST_APART], plan.dataset.source, [])
    seen = set(plan.held_out)
    items = [item for item in paired_items(settings, plan.dataset) if text_key(item) not in seen]
    ordered = in_seeded_order([OpenPrompt(item.text, item, item.group or "") for item in items], settings)
    apart = ordered[-max(1, _spare(len(ordered))) :] if finding_dose else []
    held = {question.group or question.id for question in apart}
    tested = [question for question in ordered if (question.group or question.id) not in held]
    if len({question.group or question.id for question in tested}) < 2:
        raise NotApplicable("it needs at least two pairs with different prompts to test on (add pairs)")
    return Prompts(tested[: plan.replies.prompts or MOST_TESTED], apart, _source(plan), [])


def _spare(count: int) -> int:
    """How many prompts can be kept apart for the dose. Those that are enough for a claim must stay enough."""
    return min(MOST_APART, count - FEWEST_FOR_A_CLAIM if count >= FEWEST_FOR_A_CLAIM else count // APART_ONE_IN)


def in_seeded_order(questions: Sequence[OpenPrompt], settings: Settings) -> list[OpenPrompt]:
    return sorted(questions, key=lambda each: short_hash(str(settings.seed), each.item.id if each.item else each.text))


def _source(plan: Plan) -> str:
    given = plan.settings.open_prompts
    return plan.dataset.source if given is None else str(given) if isinstance(given, Path) else "the list given"


def spare_for_fitting(plan: Plan, most: int) -> list[str]:
    """Those of the user's prompts that neither a claim nor the search for a dose needs."""
    given = [OpenPrompt(text) for text in given_prompts(plan.settings, plan.dataset)]
    needed = max(FEWEST_FOR_A_CLAIM, plan.replies.prompts or 0) + MOST_APART
    return [question.text for question in in_seeded_order(given, plan.settings)[needed:][-most:]]
