"""Tests third-party MCP clients and LLM providers' schema converters, in separate environments, with a bearer token."""

import json
import re
from contextlib import closing

import pytest
from jsonschema import Draft202012Validator

from app.mcp.registry import get_tool_name
from app.mcp.server import TOOL_FUNCTIONS
from tests.clients import NEEDS_CLIENTS, PROGRAM_DIRECTORY, run_source
from tests.conftest import FIRST_ODOO
from tests.support.examples import parse_example
from tests.support.odoo import ROOT, make_unique_name
from tests.support.service import AgentClient, expect_error, serve_in_thread

pytestmark = [NEEDS_CLIENTS, FIRST_ODOO]

TOKEN = "the-clients-token"
PORTABLE_PATH = "/mcp?schema=portable"
EXAMPLES = {get_tool_name(function): parse_example(function.__doc__) for function in TOOL_FUNCTIONS}
EMPTY_VALUES = {"string": "", "integer": 0, "boolean": False, "array": []}
# The change id in the example of odoo_undo is a placeholder.
RUNNABLE_EXAMPLES = {name: example for name, example in EXAMPLES.items() if name != "odoo_undo"}
SPECIAL_CHARACTERS = 'Zoë\'s "5%" \\ 東京'

ALL_PROVIDERS = pytest.mark.parametrize("provider", ["openai-strict", "openai-agents", "gemini"])


@pytest.fixture(scope="module")
def url(odoo, tmp_path_factory):
    with serve_in_thread(
        **odoo.get_account_settings(), mcp_token=TOKEN, mcp_data_dir=tmp_path_factory.mktemp("data")
    ) as url:
        yield url


def run_client_program(program, mcp_url, calls=()):
    """Run the client `program` against `mcp_url`, and return its parsed output."""
    path = PROGRAM_DIRECTORY / program
    return json.loads(
        run_source(path.read_text(), path.suffix, mcp_url=mcp_url, mcp_token=TOKEN, calls=json.dumps(calls))
    )


class OrderSearchFixture:
    """Similar orders, of which only `matching_order` satisfies every condition of the scenario's domain."""

    def __init__(self, odoo):
        self.origin, self.partner, self.product = make_unique_name(), odoo.create_partner(), odoo.create_product()
        self.matching_order = odoo.create_order([7], origin=self.origin)
        odoo.create_order([1], origin=self.origin)
        odoo.create_order([7], origin=self.origin, client_order_ref="left out")
        odoo.create_order([7])


@pytest.fixture(scope="module")
def existing_orders(odoo):
    return OrderSearchFixture(odoo)


class CreateAndSearchScenario:
    """Two tool calls: create an order from nested values, and search for it with a nested domain."""

    def __init__(self, odoo, existing_orders):
        self.odoo, self.existing_orders, self.reference = odoo, existing_orders, make_unique_name(SPECIAL_CHARACTERS)
        values = {
            "partner_id": existing_orders.partner,
            "origin": existing_orders.origin,
            "client_order_ref": self.reference,
            "require_signature": False,
            "order_line": [
                {"product_id": existing_orders.product, "product_uom_qty": 2.5, "price_unit": 0},
                {"product_id": existing_orders.product, "product_uom_qty": 3, "price_unit": 19.99},
            ],
        }
        domain = [
            ["origin", "=", existing_orders.origin],
            *("|", ["client_order_ref", "in", [self.reference, "another"]]),
            *("&", ["client_order_ref", "=", False], "!", ["amount_untaxed", "<", 100.5]),
        ]
        self.calls = [
            ("odoo_create", {"arguments": {"model": "sale.order", "values": values}}),
            ("odoo_search_read", {"arguments": {"model": "sale.order", "domain": domain, "fields": ["id"]}}),
        ]

    def assert_results(self, create_result, search_result):
        """Assert that Odoo stored the nested values, and that the search matched exactly two orders."""
        fields = ["client_order_ref", "require_signature"]
        [order] = self.odoo("sale.order", "read", create_result["ids"], fields)
        assert order == {"id": create_result["ids"][0], "client_order_ref": self.reference, "require_signature": False}
        fields = ["product_id", "product_uom_qty", "price_unit"]
        lines = self.odoo("sale.order.line", "search_read", [["order_id", "=", order["id"]]], fields, order="id")
        assert [(line["product_id"][0], line["product_uom_qty"], round(line["price_unit"], 2)) for line in lines] == [
            (self.existing_orders.product, 2.5, 0),
            (self.existing_orders.product, 3, 19.99),
        ]
        assert search_result == {
            "records": [{"id": order["id"]}, {"id": self.existing_orders.matching_order}],
            "total": 2,
        }


@pytest.mark.parametrize(
    ("program", "path"),
    [
        ("langchain_adapters.py", "/mcp"),
        ("langchain_adapters.py", "/sse"),
        ("langchain_adapters.js", "/mcp"),
        ("langchain_adapters.js", "/sse"),
        ("official_1.py", "/mcp"),
        ("official_1.js", "/mcp"),
        ("official_1.js", "/sse"),
        ("official_2.js", "/mcp"),
    ],
)
def test_client_preserves_nested_input_and_returns_error_text(odoo, existing_orders, url, program, path):
    scenario = CreateAndSearchScenario(odoo, existing_orders)
    invalid_call = ("odoo_read", {"arguments": {"model": "res.partner", "ids": [1], "fields": ["emial"]}})
    result = run_client_program(program, url + path, [*scenario.calls, invalid_call])
    *responses, error = result["responses"]
    assert result["tools"] == list(EXAMPLES)
    scenario.assert_results(*map(json.loads, responses))
    assert "invalid_input" in error and "Did you mean: email" in error


def test_every_example_passes_langchain_schema_validation(url):
    with_n8n_keys = [(name, example | {"toolCallId": "call_1"}) for name, example in RUNNABLE_EXAMPLES.items()]
    malformed = ("odoo_read", {"arguments": {"model": "res.partner", "ids": "1"}})
    *responses, validation_error = run_client_program(
        "langchain_adapters.js", f"{url}/mcp", [*with_n8n_keys, malformed]
    )["responses"]
    assert [response for response in responses if not response.startswith("{") or "error" in json.loads(response)] == []
    assert "did not match expected schema" in validation_error


@pytest.mark.parametrize(("language", "suffix"), [("python", ".py"), ("js", ".js")])
def test_documented_langchain_programs_run(odoo, url, language, suffix):
    [source] = re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs/clients.md").read_text(), re.DOTALL)
    company = odoo.create_partner(is_company=True)
    odoo.create_partner(is_company=False)
    output = json.loads(run_source(source, suffix, mcp_url=f"{url}/mcp", mcp_token=TOKEN))
    assert output["records"][0] == {"id": company, "name": odoo.read_field("res.partner", company, "name")}


@pytest.fixture(scope="module")
def converted_schemas(url):
    return run_client_program("conversions.py", url + PORTABLE_PATH)


def conform_to_schema(schema, value, strict):
    """Return `value` as an LLM that follows `schema` would send it. With `strict`, every property is present."""
    if "anyOf" in schema:
        return None if value is None else conform_to_schema(schema["anyOf"][0], value, strict)
    if schema["type"] == "object":
        properties = value or {}
        names = [*schema["properties"], *properties] if strict else properties
        return {name: conform_to_schema(schema["properties"][name], properties.get(name), strict) for name in names}
    if value is None:
        return EMPTY_VALUES[schema["type"]]
    return json.dumps(value) if schema["type"] == "string" and not isinstance(value, str) else value


@pytest.fixture
def call_with_converted_schema(url, converted_schemas, provider):
    def call_tool(name, call):
        schema = converted_schemas[name][provider]
        arguments = conform_to_schema(schema, call, strict=provider != "gemini")
        Draft202012Validator(schema).validate(arguments)
        return agent.call_tool(name, arguments)

    agent = AgentClient(url, TOKEN, PORTABLE_PATH)
    with closing(agent.http):
        yield call_tool


@ALL_PROVIDERS
def test_every_example_runs_with_converted_schema(converted_schemas, call_with_converted_schema):
    assert list(converted_schemas) == list(EXAMPLES)
    responses = {name: call_with_converted_schema(name, example) for name, example in RUNNABLE_EXAMPLES.items()}
    assert len(responses["odoo_search_read"]["records"]) == 5
    # An empty `wizard` argument calls no wizard button.
    assert responses["odoo_call_method"]["status"] == "needs_input"


@ALL_PROVIDERS
def test_nested_input_is_preserved_as_json_text(odoo, existing_orders, call_with_converted_schema):
    scenario = CreateAndSearchScenario(odoo, existing_orders)
    scenario.assert_results(*(call_with_converted_schema(*call) for call in scenario.calls))


@ALL_PROVIDERS
def test_export_distinguishes_omitted_ids_from_empty_ids(odoo, call_with_converted_schema):
    export = {"model": "res.country", "format": "csv", "fields": ["code"]}
    assert call_with_converted_schema("data_export", {"arguments": export})["count"] == odoo.count_records(
        "res.country"
    )
    assert call_with_converted_schema("data_export", {"arguments": export | {"ids": [1, 2]}})["count"] == 2
    with expect_error("invalid_input", "never means all"):
        call_with_converted_schema("data_export", {"arguments": export | {"ids": []}})
