"""The ways to give a reply a number, by name. A new one is a file and a line here."""

from collections.abc import Callable

from steeraudit.core.option_values import function_file
from steeraudit.core.settings import Settings
from steeraudit.data import Dataset
from steeraudit.data.text import quote
from steeraudit.errors import InputError
from steeraudit.freetext.replies import Scorer
from steeraudit.freetext.scorers.classifier import Classifier
from steeraudit.freetext.scorers.judges import judge_panel
from steeraudit.freetext.scorers.length import Length
from steeraudit.freetext.scorers.likelihood import Likelihood
from steeraudit.freetext.scorers.text_scorer import Function
from steeraudit.freetext.scorers.trait import InstructionScorer, TraitScorer
from steeraudit.freetext.scorers.words import Words

# By how `--scorer` is written. Each is given what follows the first colon.
SCORERS: dict[str, Callable[[str, Settings, Dataset], Scorer]] = {
    "classifier:MODEL:LABEL": Classifier,
    "words:FILE": Words,
    "trait:TEXT": TraitScorer,
    "instruction": InstructionScorer,
    "likelihood": Likelihood,
    "length": Length,
}


def chosen_scorers(settings: Settings, dataset: Dataset) -> list[Scorer]:
    """The run's scorers. The first decides the verdict, and that is the panel of judges if there is one."""
    panel = judge_panel(settings, dataset)
    scorers: list[Scorer] = [panel] if panel else []
    for given in settings.scorer:
        scorer = Function(given) if callable(given) or function_file(given) else _named(given, settings, dataset)
        if any(other.name == scorer.name for other in scorers):  # two lambdas have the same name
            scorer.name += f" {len(scorers) + 1}"
        scorers.append(scorer)
    return scorers


def _named(text: str, settings: Settings, dataset: Dataset) -> Scorer:
    kind, _, argument = text.partition(":")
    for form, make in SCORERS.items():
        if kind == form.partition(":")[0] and bool(argument) == (":" in form):
            return make(argument, settings, dataset)
    raise InputError(f"--scorer cannot be {quote(text, 200)}. Write it as one of {', '.join(SCORERS)}, FILE.py:NAME.")
