"""The results of validating the policy file."""

from collections.abc import Iterable
from difflib import SequenceMatcher
from typing import NamedTuple, override

from app.errors import find_close_matches, format_suggestions

MIN_MISSPELLING_SIMILARITY = 0.85


class Problem(NamedTuple):
    """Why an entry has no effect. It is a warning if the entry may be correct, for all that the account can read."""

    message: str
    is_error: bool = True


class Finding(NamedTuple):
    """A problem, with the dotted key of the policy file at which it is."""

    location: str
    problem: Problem

    @override
    def __str__(self) -> str:
        return f"{self.location}: {self.problem.message}"


def suggest_names(name: str, candidates: Iterable[str]) -> str:
    """Return a sentence with the `candidates` that are similar to `name`, or "" if there are none."""
    return format_suggestions(find_close_matches(name, list(dict.fromkeys(candidates))))


def is_misspelling(name: str, candidates: Iterable[str]) -> bool:
    """Return whether `name` nearly equals one of `candidates`. An added prefix, as in "Unlock", is no misspelling."""
    name = name.casefold()
    return any(
        SequenceMatcher(None, name, candidate).ratio() >= MIN_MISSPELLING_SIMILARITY
        and not (name in candidate or candidate in name)
        for candidate in map(str.casefold, candidates)
    )
