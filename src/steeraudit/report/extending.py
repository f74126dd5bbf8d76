"""How a command that is more than an audit takes part in a report."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from steeraudit.registry import SEARCHES
from steeraudit.summary.run import Summary

Advice = tuple[str, str | None]  # a sentence, and the command that it leads to


class Search(NamedTuple):
    """A study that searched for the audited steer. Its section comes first."""

    # What to try when the steer that it found fails: on lettered questions, or in free text.
    after_letters: Callable[[Summary], Advice | None]
    after_replies: Callable[[Summary], Advice | None]
    outcome: Callable[[Summary], str] = lambda summary: ""  # the report's first words, with a space after them
    has_failed: Callable[[Summary], object] = lambda summary: False  # then its vector is not offered
    in_methods: str = ""  # a sentence for the methods paragraph


class Collection(NamedTuple):
    """A run that holds several audits. Each function is given its summary."""

    document: Callable[[Any], Any]
    main_figure: Callable[[Any], Any]
    audits: Callable[[Any], Mapping[str, Mapping[str, str]]]  # by folder, the columns that tell its rows apart


def search_in(summary: Summary) -> Search | None:
    return next((SEARCHES[name] for name in summary["studies"] if name in SEARCHES), None)


def search_outcome(summary: Summary) -> str:
    return search.outcome(summary) if (search := search_in(summary)) else ""
