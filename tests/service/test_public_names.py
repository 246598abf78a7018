"""The tool, prompt and resource names that release 2.0.0 publishes. Renaming a Python function must not change them."""

import pytest

TOOL_NAMES = [
    "odoo_search_read",
    "odoo_read",
    "odoo_aggregate",
    "odoo_query",
    "odoo_find",
    "odoo_changes",
    "odoo_create",
    "odoo_write",
    "odoo_unlink",
    "odoo_undo",
    "odoo_call_method",
    "odoo_execute_kw",
    "odoo_job",
    "odoo_whoami",
    "odoo_list_models",
    "odoo_describe_model",
    "odoo_post_message",
    "odoo_schedule_activity",
    "data_export",
    "data_import",
    "report_generator",
    "odoo_attach_file",
    "odoo_read_file",
    "odoo_batch",
]
# For each prompt, tuples of an argument's name and its `required` flag.
PROMPT_ARGUMENTS = {
    "analyze_record": [("model", True), ("id", True)],
    "create_record": [("model", True), ("details", False)],
    "update_record": [("model", True), ("id", True), ("changes", False)],
    "advanced_search": [("model", True), ("question", False)],
    "call_method": [("model", True), ("id", True), ("goal", False)],
}
RESOURCE_URIS = {"instance_info": "odoo://instance/info", "query_view": "ui://odoo-mcp-service/query"}
TEMPLATE_URIS = {
    "newest_records": "odoo://{model}/list",
    "model_fields": "odoo://{model}/fields",
    "binary_field": "odoo://{model}/binary/{field}/{id}",
    "record": "odoo://{model}/{id}",
}


@pytest.fixture
def agent(start_offline_service):
    return start_offline_service()


@pytest.mark.parametrize("path", ["/mcp", "/mcp?schema=portable"])
def test_tool_names_are_unchanged(agent, connect_agent, path):
    tools = connect_agent(agent.url, path=path).send_request("tools/list")["tools"]
    assert [tool["name"] for tool in tools] == TOOL_NAMES


def test_prompt_names_and_arguments_are_unchanged(agent):
    arguments_by_prompt = {}
    for prompt in agent.send_request("prompts/list")["prompts"]:
        arguments_by_prompt[prompt["name"]] = [(entry["name"], entry["required"]) for entry in prompt["arguments"]]
    assert arguments_by_prompt == PROMPT_ARGUMENTS


def test_resource_names_and_uris_are_unchanged(agent):
    resources = agent.send_request("resources/list")["resources"]
    assert {resource["name"]: resource["uri"] for resource in resources} == RESOURCE_URIS


def test_template_names_and_uris_are_unchanged(agent):
    templates = agent.send_request("resources/templates/list")["resourceTemplates"]
    assert {template["name"]: template["uriTemplate"] for template in templates} == TEMPLATE_URIS
