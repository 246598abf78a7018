"""The effects of Odoo's main buttons, with the other methods and the field values that have the same effect."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any

from app import Json

ANY_MODEL = "*"
TODAY = "today"  # In a condition, this value stands for the current date.
NEGATIVE_OPERATORS = ("!=", "not in")
# A model stores its workflow state in one of these fields, or in a selection field that is shown as a status bar.
STATE_FIELDS = ("state", "x_state")
# A method whose name matches this pattern returns data or a view. A plain `action_open` may be a transition.
READING_METHOD_PATTERN = re.compile(r"((action|button)_)?(view|open|see|show)_\w+|(get|is|has|can)_\w+|\w+_get")


@dataclass(frozen=True, kw_only=True)
class Transition:
    """One effect on the records of `model`, such as posting. Names that an Odoo version lacks are ignored.

    A rule on one of `methods` or `labels` covers `routes`, `values` and `references`.
    """

    model: str
    methods: tuple[str, ...]
    """The methods of `model` whose purpose is this effect."""
    labels: tuple[str, ...]
    """The English labels of the action buttons and menu entries whose purpose is this effect."""
    routes: tuple[str, ...]
    """Globs, as "model:method", of all methods that have this effect, including `methods`."""
    conditions: Mapping[str, list[list[Any]]]
    """By a glob of "model:method" or "model:field", domain conditions, of which the record must match one.

    A new record has no values, so it matches only `NEGATIVE_OPERATORS`.
    """
    values: Mapping[str, list[Any]]
    """By a glob of "model:field", the values that have this effect. An empty list stands for every value."""
    references: Mapping[str, list[Any]]
    """By "model:field" of a many2one, the domain condition of the related records that have this effect."""

    def has_route(self, target: str) -> bool:
        """Return whether the "model:method" `target` can have this effect."""
        return _matches_any(self.routes, target)

    def get_conditions(self, target: str) -> list[list[Any]]:
        """Return the `conditions` of the method or field `target`, or [] if it has this effect on every record."""
        return next((conditions for glob, conditions in self.conditions.items() if fnmatchcase(target, glob)), [])

    def has_field(self, target: str) -> bool:
        """Return whether a value of the "model:field" `target` can have this effect."""
        return _matches_any((*self.values, *self.references), target)

    def has_value(self, target: str, value: Any) -> bool:
        """Return whether `values` lists `value` for the "model:field" `target`."""
        return any(
            fnmatchcase(target, glob) and (not values or value in values) for glob, values in self.values.items()
        )


@lru_cache(maxsize=1024)
def get_transitions(model: str) -> tuple[Transition, ...]:
    """Return the transitions of all listed models, and those that every model has, applied to `model`."""
    return (*_get_listed_transitions(), *(_build_transition(model, entry) for entry in _get_entries()[ANY_MODEL]))


def is_listed_method(model: str, method: str) -> bool:
    """Return whether the table says which transitions `method` performs, if any."""
    routes = (route for transition in get_transitions(model) for route in transition.routes)
    return _matches_any((*routes, *_load_table()["unrelated_methods"]), f"{model}:{method}")


def _matches_any(globs: tuple[str, ...], text: str) -> bool:
    return any(fnmatchcase(text, glob) for glob in globs)


@cache
def _get_listed_transitions() -> list[Transition]:
    entries_by_model = _get_entries().items()
    return [
        _build_transition(model, entry)
        for model, entries in entries_by_model
        if model != ANY_MODEL
        for entry in entries
    ]


def _build_transition(model: str, entry: Json) -> Transition:
    def qualify_name(name: str) -> str:
        return name if ":" in name else f"{model}:{name}"

    def qualify_keys(key: str) -> Json:
        return {qualify_name(name): value for name, value in entry.get(key, {}).items()}

    return Transition(
        model=model,
        methods=tuple(entry["methods"]),
        labels=tuple(entry.get("labels", ())),
        routes=tuple(map(qualify_name, (*entry["methods"], *entry.get("routes", ())))),
        conditions=qualify_keys("conditions"),
        values=qualify_keys("values"),
        references=qualify_keys("references"),
    )


def _get_entries() -> dict[str, list[Json]]:
    entries: dict[str, list[Json]] = _load_table()["transitions"]
    return entries


@cache
def _load_table() -> Json:
    return tomllib.loads(files(__package__).joinpath("transitions.toml").read_text("utf-8"))
