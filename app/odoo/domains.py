"""Builders for Odoo domains, in prefix notation."""

from collections import defaultdict
from itertools import chain, takewhile
from typing import Any

Domain = list[Any]

MAX_PREFIX_TREE_DEPTH = 8


def build_or_domain_from_conditions(conditions: list[Any]) -> Domain:
    """Return a domain that matches any of `conditions`, or no record if `conditions` is empty."""
    return build_or_domain([[condition] for condition in conditions])


def build_or_domain(domains: list[Domain]) -> Domain:
    """Return the disjunction of `domains`. Each domain must be a single expression, with no implicit `&`."""
    if not domains:
        return [["id", "=", 0]]
    return ["|"] * (len(domains) - 1) + list(chain.from_iterable(domains))


def build_and_domain(domains: list[Domain]) -> Domain:
    """Return the conjunction of `domains`. Each domain must be a single expression, with no implicit `&`."""
    return ["&"] * (len(domains) - 1) + list(chain.from_iterable(domains))


def escape_like(text: str) -> str:
    """Escape the wildcards and backslashes in `text` for a LIKE pattern."""
    return text.replace("\\", "\\\\").replace("_", r"\_").replace("%", r"\%")


def build_case_insensitive_domain(field: str, texts: list[str]) -> Domain:
    """Return a domain that matches records whose `field` equals any of `texts`, ignoring case.

    No index supports `=ilike`, and PostgreSQL lowercases a row's value again for each pattern. So the domain is a
    prefix tree, which tests each row against few patterns. The first character is compared with `=like`.
    """
    lowercase_texts = sorted({_lowercase_characters(text) for text in texts if text})
    branches = []
    for group in _group_by_prefix(lowercase_texts, 1):
        initial = group[0][0]
        initial_conditions = [[field, "=like", f"{escape_like(char)}%"] for char in sorted({initial, initial.upper()})]
        prefix_tree = _build_prefix_tree(field, group, MAX_PREFIX_TREE_DEPTH)
        branches.append(["&", *build_or_domain_from_conditions(initial_conditions), *prefix_tree])
    return build_or_domain(branches)


def _lowercase_characters(text: str) -> str:
    """Lowercase each character separately, as PostgreSQL does. `str.lower` expands İ, and maps Σ by its position."""
    return "".join(char.lower() if len(char.lower()) == 1 else char for char in text)


def _build_prefix_tree(field: str, sorted_texts: list[str], max_depth: int) -> Domain:
    if len(sorted_texts) <= 2 or not max_depth:
        return build_or_domain_from_conditions([[field, "=ilike", escape_like(text)] for text in sorted_texts])
    prefix = _get_common_prefix(sorted_texts[0], sorted_texts[-1])
    groups = _group_by_prefix(sorted_texts, len(prefix) + 1)
    branches = [_build_prefix_tree(field, group, max_depth - 1) for group in groups]
    return ["&", [field, "=ilike", f"{escape_like(prefix)}%"], *build_or_domain(branches)]


def _get_common_prefix(first: str, second: str) -> str:
    equal_pairs = takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False))
    return "".join(char for char, _ in equal_pairs)


def _group_by_prefix(texts: list[str], prefix_length: int) -> list[list[str]]:
    groups = defaultdict(list)
    for text in texts:
        groups[text[:prefix_length]].append(text)
    return list(groups.values())
