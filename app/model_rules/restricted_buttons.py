"""The form buttons of Odoo's own addons that only some groups see.

Odoo removes such a button from another user's view, but lets that user call its method.
`scripts/list_restricted_buttons.py` generates the data.
"""

import tomllib
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from app import Json


class RestrictedButton(NamedTuple):
    """A method, the English labels of its buttons, and the field values with which one of them can be visible."""

    method: str
    labels: list[str]
    required_values: dict[str, list[str | bool]]  # By field name. A boolean stands for whether the field is set.
    excluded_values: dict[str, list[str]]


def get_restricted_buttons(model: str, version: int) -> list[RestrictedButton]:
    """Return the buttons of `model` that only some groups see, with their field values in Odoo `version`."""
    return [
        RestrictedButton(
            method,
            attributes["labels"],
            _select_version(attributes.get("requires", {}), version),
            _select_version(attributes.get("excludes", {}), version),
        )
        for method, attributes in _load_tables().get(model, {}).items()
    ]


def _select_version(values_by_first_version: dict[str, Json], version: int) -> Json:
    first_versions = [key for key in values_by_first_version if int(key) <= version]
    return values_by_first_version[max(first_versions, key=int)] if first_versions else {}


@cache
def _load_tables() -> Json:
    return tomllib.loads(files(__package__).joinpath("restricted_buttons.toml").read_text("utf-8"))
