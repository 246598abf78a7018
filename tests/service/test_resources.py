"""Resources and prompts while Odoo is unreachable."""

import mcp
import pytest
from mcp_types import INTERNAL_ERROR, INVALID_PARAMS

from tests.support.mcp_client import (
    BOTH_PROTOCOL_MODES,
    REQUIRED_PROMPT_ARGUMENTS,
    call_client,
    complete_argument,
    expect_protocol_error,
    get_prompt_text,
    read_resource,
)


def test_resources_and_prompts_are_listed_without_odoo(start_offline_service):
    agent = start_offline_service()
    assert [resource.uri for resource in call_client(agent, "list_resources").resources] == [
        "odoo://instance/info",
        "ui://odoo-mcp-service/query",
    ]
    assert {template.uri_template for template in call_client(agent, "list_resource_templates").resource_templates} == {
        "odoo://{model}/{id}",
        "odoo://{model}/list",
        "odoo://{model}/fields",
        "odoo://{model}/binary/{field}/{id}",
    }
    prompts = call_client(agent, "list_prompts").prompts
    assert {prompt.name for prompt in prompts} == REQUIRED_PROMPT_ARGUMENTS.keys()
    for prompt in prompts:
        assert [argument.name for argument in prompt.arguments if argument.required] == REQUIRED_PROMPT_ARGUMENTS[
            prompt.name
        ]
        assert all(argument.description and "schema" not in argument.description for argument in prompt.arguments)


@BOTH_PROTOCOL_MODES
def test_odoo_outage_is_an_internal_error(start_offline_service, mode):
    agent = start_offline_service(odoo_db="any")
    with expect_protocol_error("odoo_unavailable", "Odoo", INTERNAL_ERROR):
        read_resource(agent, "odoo://instance/info", mode=mode)
    with expect_protocol_error("odoo_unavailable", "Odoo", INTERNAL_ERROR):
        get_prompt_text(agent, "create_record", mode, model="res.partner")
    with expect_protocol_error("odoo_unavailable", "Odoo", INTERNAL_ERROR):
        complete_argument(agent, "res", mode=mode)


def test_missing_prompt_argument_is_named_in_the_error(start_offline_service):
    with pytest.raises(mcp.MCPError, match="'id'") as exception_info:
        get_prompt_text(start_offline_service(), "analyze_record", model="res.partner")
    assert exception_info.value.error.code == INVALID_PARAMS
