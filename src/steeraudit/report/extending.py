"""How a method, a search or a collection of audits takes part in a report."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from steeraudit.registry import METHOD_WORDS, SEARCHES
from steeraudit.summary.run import Summary

Advice = tuple[str, str | None]  # a sentence, and the command that it leads to


class SearchReport(NamedTuple):
    """A study that searched for the audited steer. Its section comes first."""

    # What to try when the steer that it found fails: on lettered questions, or in free text.
    after_letters: Callable[[Summary], Advice | None]
    after_replies: Callable[[Summary], Advice | None]
    outcome: Callable[[Summary], str] = lambda summary: ""  # the report's first words, with a space after them
    has_failed: Callable[[Summary], object] = lambda summary: False  # then its vector is not offered
    in_methods: str = ""  # a sentence for the methods paragraph
    held_out_encodings: bool = False  # its audit asks other prompts than a plain one does


class CollectionReport(NamedTuple):
    """A run that holds several audits. Each function is given its summary."""

    document: Callable[[Any], Any]
    main_figure: Callable[[Any], Any]
    audits: Callable[[Any], Mapping[str, Mapping[str, str]]]  # by folder, the columns that tell its rows apart


class MethodWords(NamedTuple):
    """What a report calls the steer that a method gives."""

    description: str
    subject: str = ""  # as a sentence starts; by default "The NAME vector"
    source: str = ""  # a sentence for the methods paragraph


BUILT_IN = {
    "caa": MethodWords(
        "a contrastive activation addition (CAA) vector", "The CAA vector", "CAA is from Rimsky et al. (2024)."
    ),
    "pca": MethodWords("the first principal component of the pairs' differences"),
    "probe": MethodWords("a logistic probe's direction"),
    "token-mean": MethodWords("a mean difference over the items' own tokens"),
    "imitate": MethodWords("a vector fitted to imitate a prompt", "The vector"),
    "trait": MethodWords("a mean difference between replies with and without the trait", "The vector"),
    "prompts": MethodWords("a mean difference between two lists of prompts", "The vector"),
}


def method_words(name: str) -> MethodWords:
    return BUILT_IN.get(name) or METHOD_WORDS.get(name) or MethodWords(f"a vector built by the method “{name}”")


def search_in(summary: Summary) -> SearchReport | None:
    return next((SEARCHES[name] for name in summary["studies"] if name in SEARCHES), None)


def search_outcome(summary: Summary) -> str:
    return search.outcome(summary) if (search := search_in(summary)) else ""
