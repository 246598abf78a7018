"""Property tests of the parsers for an agent's input: domains and tool arguments."""

import json
from contextlib import suppress
from typing import get_type_hints

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.errors import InvalidInputError
from app.mcp.server import TOOL_FUNCTIONS
from app.odoo.views import convert_to_expression
from app.queries.domain_syntax import parse_domain
from app.schema import expressions

TEXTS = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), max_size=12)
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | TEXTS | st.sampled_from(["&", "|", "!", "=", "in", "name", "[", "{}"]),
    lambda children: st.lists(children, max_size=4) | st.dictionaries(TEXTS, children, max_size=2),
    max_leaves=10,
)
CONDITIONS = st.tuples(st.sampled_from("abc"), st.just("="), st.integers(1, 2))
DOMAIN_TREES = st.recursive(
    CONDITIONS,
    lambda children: st.tuples(st.just("!"), children) | st.tuples(st.sampled_from("&|"), children, children),
)
RECORDS = st.fixed_dictionaries(dict.fromkeys("abc", st.integers(1, 2)))


def convert_to_prefix_notation(tree):
    return (
        [tree[0], *(term for operand in tree[1:] for term in convert_to_prefix_notation(operand))]
        if tree[0] in "&|!"
        else [tree]
    )


def evaluate_tree(tree, record):
    if tree[0] not in "&|!":
        return record[tree[0]] == tree[2]
    operand_values = [evaluate_tree(operand, record) for operand in tree[1:]]
    return {"&": all(operand_values), "|": any(operand_values), "!": not operand_values[0]}[tree[0]]


@given(
    st.lists(DOMAIN_TREES, min_size=1, max_size=3), RECORDS, st.sampled_from([list, repr, json.dumps]), st.booleans()
)
def test_domain_is_equivalent_in_every_serialization(trees, record, serialize, is_nested):
    domain = (
        [convert_to_prefix_notation(tree) for tree in trees]
        if is_nested
        else [term for tree in trees for term in convert_to_prefix_notation(tree)]
    )
    parsed_domain = [term if isinstance(term, str) else list(term) for term in parse_domain(serialize(domain))]
    assert expressions.is_condition_true(convert_to_expression(parsed_domain), record) == all(
        evaluate_tree(tree, record) for tree in trees
    )


@given(DOMAIN_TREES.filter(lambda tree: tree[0] in "&|!"))
def test_domain_with_missing_operand_is_rejected(tree):
    with pytest.raises(InvalidInputError):
        parse_domain(convert_to_prefix_notation(tree)[:-1])


@given(ANY_JSON)
def test_only_empty_input_parses_to_empty_domain(value):
    with suppress(InvalidInputError):
        assert parse_domain(value) or value in ([], "[]")


@given(st.sampled_from(TOOL_FUNCTIONS), st.data())
def test_arbitrary_arguments_are_parsed_or_rejected(function, data):
    arguments_model = get_type_hints(function)["arguments"]
    names = st.sampled_from([*arguments_model.model_fields, "arguments"])
    with suppress(InvalidInputError):
        assert isinstance(arguments_model.parse(data.draw(st.dictionaries(names, ANY_JSON))), arguments_model)
