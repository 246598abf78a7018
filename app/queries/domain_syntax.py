"""Parsing of a domain into a well-formed list in prefix notation. Field names are not validated here."""

import ast
from collections.abc import Sequence
from typing import Any, NamedTuple

import orjson

from app.errors import InvalidInputError, find_close_matches, format_suggestions, truncate_repr

MAX_LITERAL_LENGTH = 1_000_000
MAX_DOMAIN_TERMS = 2000
MAX_DOMAIN_DEPTH = 10

LOGICAL_OPERATOR_ARITY = {"&": 2, "|": 2, "!": 1}
PATTERN_OPERATORS = ("like", "ilike", "=like", "=ilike")
COMPARISON_OPERATORS = ("<", "<=", ">", ">=")
# The positive form of each negated operator.
NEGATED_OPERATORS = {
    "!=": "=",
    "not in": "in",
    "not any": "any",
    **{f"not {operator}": operator for operator in PATTERN_OPERATORS},
}
OPERATORS = (
    "=",
    "=?",
    "in",
    "any",
    "child_of",
    "parent_of",
    *COMPARISON_OPERATORS,
    *PATTERN_OPERATORS,
    *NEGATED_OPERATORS,
)
OPERATOR_ALIASES = {"==": "=", "<>": "!="}
# Odoo's always-true and always-false conditions, with their equivalents on `id`.
CONSTANT_CONDITIONS = {(1, "=", 1): ("id", "!=", 0), (0, "=", 1): ("id", "=", 0)}
SYNTAX_HINT = 'A domain looks like ["|", ["name", "ilike", "acme"], ["id", "in", [1, 2]]].'


class Condition(NamedTuple):
    """A `[path, operator, value]` term of a domain."""

    path: str
    operator: str
    value: Any


Term = str | Condition


def parse_literal(text: str) -> Any:
    """Parse `text` as JSON, or else as a Python literal."""
    if len(text) > MAX_LITERAL_LENGTH:
        raise InvalidInputError(f"A parameter given as text may have at most {MAX_LITERAL_LENGTH:,} characters.")
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        pass
    try:
        return orjson.loads(orjson.dumps(ast.literal_eval(text.strip())))
    except ValueError, SyntaxError, TypeError, MemoryError, RecursionError:
        raise InvalidInputError(f"{truncate_repr(text)} is neither JSON nor a Python literal.") from None


def parse_domain(domain: Any, depth: int = 0) -> list[Term]:
    """Return `domain` as one prefix expression in which every `&` is explicit. An empty domain returns `[]`."""
    if isinstance(domain, str):
        domain = parse_literal(domain)
    if not isinstance(domain, list | tuple):
        raise InvalidInputError(f"{truncate_repr(domain)} is not a domain. {SYNTAX_HINT}")
    if depth > MAX_DOMAIN_DEPTH or len(domain) > MAX_DOMAIN_TERMS:
        raise _build_size_error()
    if is_condition(domain):
        return [_parse_condition(*domain)]
    return _parse_terms(domain, depth)


def is_condition(item: Any) -> bool:
    """Return whether `item` has the form `[path, operator, value]`, as opposed to a domain with three terms."""
    if not isinstance(item, list | tuple) or len(item) != 3 or not isinstance(item[1], str):
        return False
    return not isinstance(item[0], list | tuple | dict) and item[0] not in LOGICAL_OPERATOR_ARITY


def _parse_terms(domain: Sequence[Any], depth: int) -> list[Term]:
    terms: list[Term] = []
    expression_count = missing_operands = 0
    for item in domain:
        if not missing_operands:
            expression_count, missing_operands = expression_count + 1, 1
        if isinstance(item, str) and item in LOGICAL_OPERATOR_ARITY:
            terms.append(item)
            missing_operands += LOGICAL_OPERATOR_ARITY[item] - 1
        elif isinstance(item, list | tuple) and item:
            terms += parse_domain(item, depth + 1)
            missing_operands -= 1
        else:
            raise InvalidInputError(
                f"{truncate_repr(item)} is neither [field, operator, value] nor one of & | !. {SYNTAX_HINT}"
            )
        if len(terms) > MAX_DOMAIN_TERMS:
            raise _build_size_error()
    if missing_operands:
        raise InvalidInputError(
            f"In {truncate_repr(domain)}, an operator lacks a condition: | and & precede two operands. {SYNTAX_HINT}"
        )
    return ["&"] * (expression_count - 1) + terms


def _parse_condition(path: Any, operator: str, value: Any) -> Condition:
    operator = " ".join(operator.lower().split())
    operator = OPERATOR_ALIASES.get(operator, operator)
    if type(path) is int and type(value) is int and (path, operator, value) in CONSTANT_CONDITIONS:
        return Condition(*CONSTANT_CONDITIONS[path, operator, value])
    if operator not in OPERATORS:
        suggestion = format_suggestions(find_close_matches(operator, OPERATORS))
        hint = suggestion or f" The operators are: {', '.join(OPERATORS)}."
        raise InvalidInputError(
            f"Unknown operator {truncate_repr(operator)} in {truncate_repr([path, operator, value])}.{hint}"
        )
    return Condition(path, operator, value)


def _build_size_error() -> InvalidInputError:
    return InvalidInputError(
        f"A domain may have {MAX_DOMAIN_TERMS} terms, nested {MAX_DOMAIN_DEPTH} deep. Use `in` for lists."
    )
