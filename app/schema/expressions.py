"""Partial evaluation of the Python expressions in Odoo's views and field domains."""

import ast
from collections.abc import Callable
from functools import lru_cache
from typing import Any, override

from simpleeval import EvalWithCompoundTypes

from app import Json

TRUE_CONDITION = [1, "=", 1]


class _UnknownValue:
    """The sentinel for an unbound variable. A truth test or an equality comparison raises `LookupError`."""

    def __bool__(self) -> bool:
        raise LookupError

    @override
    def __eq__(self, other: object) -> bool:
        raise LookupError

    @override
    def __hash__(self) -> int:
        return 0


UNKNOWN = _UnknownValue()


@lru_cache(maxsize=4096)
def parse_variable_names(expression: str) -> frozenset[str]:
    """Return the names of the variables in `expression`, or an empty set if its syntax is invalid."""
    try:
        tree = ast.parse(expression.strip(), mode="eval")
    except SyntaxError:
        return frozenset()
    return frozenset(node.id for node in ast.walk(tree) if isinstance(node, ast.Name))


def split_disjunction(condition: str) -> list[str]:
    """Return the operands of the top-level `or` in `condition`, or `[condition]` if there is no `or`."""
    try:
        node = ast.parse(condition.strip(), mode="eval").body
    except SyntaxError:
        return [condition]
    if isinstance(node, ast.BoolOp) and isinstance(node.op, ast.Or):
        return [operand for child in node.values for operand in split_disjunction(ast.unparse(child))]
    return [condition]


def evaluate_expression(expression: str, variables: Json) -> Any:
    """Return the value of `expression`, or `UNKNOWN` if it can't be evaluated from `variables`."""
    namespace = dict.fromkeys(parse_variable_names(expression), UNKNOWN) | {"true": True, "false": False} | variables
    try:
        return EvalWithCompoundTypes(names=namespace, functions={}).eval(expression.strip())
    except Exception:  # A view may use any Python syntax, and Odoo's helper functions.
        return UNKNOWN


def is_condition_true(expression: str, variables: Json) -> bool:
    """Return whether `expression` is true. An unknown result counts as false."""
    value = evaluate_expression(expression, variables)
    return value is not UNKNOWN and bool(value)


def evaluate_context(context: Json | str | None, variables: Json) -> Json:
    """Return the context of a button, field or action, without the keys whose values are unknown."""
    if isinstance(context, str):
        context = {key: evaluate_expression(expression, variables) for key, expression in _parse_dict_items(context)}
    return {key: value for key, value in (context or {}).items() if _is_known_value(value)}


def evaluate_domain(domain: list[Any] | str, variables: Json) -> list[Any]:
    """Return a field's domain, without the conditions whose values are unknown."""
    terms = evaluate_expression(domain, variables) if isinstance(domain, str) else domain
    return widen_domain(terms, lambda term: not _is_known_value(term)) if isinstance(terms, list) else []


def widen_domain(terms: list[Any], should_drop: Callable[[Any], bool]) -> list[Any]:
    """Return a domain that matches a superset of `terms`, without the conditions that `should_drop` selects."""
    widened_terms = [TRUE_CONDITION if should_drop(term) else term for term in terms]
    return [] if "!" in widened_terms and any(map(should_drop, terms)) else widened_terms


@lru_cache(maxsize=4096)
def _parse_dict_items(source: str) -> list[tuple[str, str]]:
    """Return each key of a dict literal with its value's source, so that the values can be evaluated separately."""
    try:
        node = ast.parse(source.strip(), mode="eval").body
    except SyntaxError:
        return []
    items = zip(node.keys, node.values, strict=True) if isinstance(node, ast.Dict) else ()
    return [(str(key.value), ast.unparse(value)) for key, value in items if isinstance(key, ast.Constant)]


def _is_known_value(value: Any) -> bool:
    if isinstance(value, dict):
        value = list(value.values())
    return all(map(_is_known_value, value)) if isinstance(value, list | tuple) else value is not UNKNOWN
