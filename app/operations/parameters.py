"""Bind the `args` and `kwargs` of a raw call to the parameters of a generic ORM method."""

from typing import Any

import orjson

from app import Json
from app.changes.methods import parse_leading_ids
from app.errors import InvalidInputError, find_close_matches, format_suggestions, truncate_repr
from app.odoo.signatures import get_parameter_names
from app.queries.domain_syntax import OPERATORS, is_condition
from app.values.references import is_id

LEGACY_PARAMETER_NAMES = {"args": "domain", "fields_list": "fields", "values": "vals"}
KEYWORD_ONLY_PARAMETERS = {"search_read": ("load",), "search": ("count",)}
METHODS_WITH_DICT_ARGUMENT = ("create", "write", "copy")


def bind_arguments(method: str, args: list[Any], kwargs: Json) -> Json:
    """Return `args` and `kwargs` by parameter name. Raise `InvalidInputError` if they don't fit the signature."""
    parameters = get_parameter_names(method) or ()
    _reject_misplaced_arguments(method, parameters, args, kwargs)
    if len(args) > len(parameters):
        raise InvalidInputError(f"{method} takes at most {len(parameters)} in `args`: {', '.join(parameters)}.")
    bound = dict(zip(parameters, args, strict=False))
    for keyword, value in kwargs.items():
        name = _resolve_keyword(method, parameters, keyword)
        if name in bound and bound[name] != value:
            raise InvalidInputError(
                f"`{name}` is {truncate_repr(bound[name])} in `args` but {truncate_repr(value)} in `kwargs`. "
                "Give it in one of them."
            )
        bound[name] = value
    if "ids" in parameters:
        bound["ids"] = parse_record_ids(bound.get("ids"), method)
    return bound


def parse_record_ids(value: Any, method: str) -> list[int]:
    """Return `value` as record ids. Raise `InvalidInputError` if it is neither an id nor a list of ids."""
    ids = parse_leading_ids([value])
    if not ids and value != []:
        raise InvalidInputError(
            f'{method} acts on records. Give their ids first: "args": [[7, 8], ...], not {truncate_repr(value)}.'
        )
    return ids


def _resolve_keyword(method: str, parameters: tuple[str, ...], keyword: str) -> str:
    """Return the parameter name for `keyword`, which may also be a key of `LEGACY_PARAMETER_NAMES`."""
    valid_names = (*parameters, *KEYWORD_ONLY_PARAMETERS.get(method, ()))
    name = keyword if keyword in valid_names else LEGACY_PARAMETER_NAMES.get(keyword, keyword)
    if method == "create" and name == "vals":
        name = "vals_list"
    if name not in valid_names:
        suggestions = format_suggestions(find_close_matches(keyword, valid_names) or valid_names)
        raise InvalidInputError(f"{method} has no parameter {truncate_repr(keyword)}.{suggestions}")
    return name


def _reject_misplaced_arguments(method: str, parameters: tuple[str, ...], args: list[Any], kwargs: Json) -> None:
    """Raise `InvalidInputError` with the corrected call if `args` lacks a nesting level or ends in a kwargs dict."""
    last_argument: Any = args[-1] if args else None
    if _is_unnested_list(parameters, args):
        corrected: Json = {"args": [args], "kwargs": kwargs}
    elif method not in METHODS_WITH_DICT_ARGUMENT and _is_kwargs_dict(parameters, last_argument):
        corrected = {"args": args[:-1], "kwargs": last_argument | kwargs}
    else:
        return
    call = orjson.dumps({"method": method} | {key: value for key, value in corrected.items() if value}).decode()
    raise InvalidInputError(f"The arguments of {method} are misplaced. Send: {call[:1000]}")


def _is_unnested_list(parameters: tuple[str, ...], args: list[Any]) -> bool:
    """Return whether `args` is an id list or a domain that should have been passed as `args[0]`."""
    if len(args) <= 1:
        return False
    is_id_list = "ids" in parameters and all(map(is_id, args))
    is_domain = parameters[:1] == ("domain",) and is_condition(args[-1]) and args[-1][1] in OPERATORS
    return is_id_list or is_domain


def _is_kwargs_dict(parameters: tuple[str, ...], value: Any) -> bool:
    return isinstance(value, dict) and not value.keys().isdisjoint(parameters)
