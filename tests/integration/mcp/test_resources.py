"""Resources, completion and prompts, through the official client."""

import base64
import json
import os

import pytest
from mcp_types import PromptReference

from tests.conftest import FIRST_ODOO
from tests.support.mcp_client import (
    BOTH_PROTOCOL_MODES,
    RECORD_TEMPLATE,
    REQUIRED_PROMPT_ARGUMENTS,
    complete_argument,
    expect_protocol_error,
    get_prompt_text,
    read_resource,
)
from tests.support.odoo import make_unique_name

pytestmark = FIRST_ODOO

POLICY = """
[roles.default]
deny = ["crm.lead"]
hidden_fields = ["res.partner:phone", "res.partner:image_1920"]
"""


def read_json_resource(agent, uri, **options):
    """Return the parsed content of the JSON resource `uri`."""
    resource = read_resource(agent, uri, **options)
    assert resource.mime_type == "application/json"
    return json.loads(resource.text)


def get_record_prompt_text(agent, name, model, record_id):
    """Return the prompt `name` for `model`, and for `record_id` if the prompt requires an id."""
    return get_prompt_text(agent, name, **dict(zip(REQUIRED_PROMPT_ARGUMENTS[name], (model, record_id), strict=False)))


def create_attachment_uri(odoo, data, **values):
    """Create an attachment with the content `data`, and return the URI of its binary resource."""
    field = "datas" if odoo("ir.attachment", "fields_get", ["datas"]) else "raw"
    values = {"name": "a.bin", "mimetype": "application/zip", field: base64.b64encode(data).decode(), **values}
    return f"odoo://ir.attachment/binary/{field}/{odoo.create('ir.attachment', **values)}"


@BOTH_PROTOCOL_MODES
def test_instance_info_has_user_and_version(odoo, sales, mode):
    info = read_json_resource(sales, "odoo://instance/info", mode=mode)
    assert info["user"]["login"] == "sales"
    assert info["odoo_version"].startswith(str(odoo.version))


def test_record_resource_is_uncached_and_equals_odoo_read(odoo, any_agent):
    partner = odoo.create_partner(email="before@example.com")
    uri = f"odoo://res.partner/{partner}"
    assert read_json_resource(any_agent, uri)["email"] == "before@example.com"
    odoo("res.partner", "write", [partner], {"email": "after@example.com"})
    record = read_json_resource(any_agent, uri)
    assert record["email"] == "after@example.com"
    assert [record] == any_agent.odoo_read(model="res.partner", ids=[partner])["records"]


def test_list_resource_returns_newest_records_with_next_offset(odoo, admin):
    page = read_json_resource(admin, "odoo://res.country/list")
    assert [record["id"] for record in page["records"]] == odoo.search_ids("res.country", order="id desc", limit=50)
    assert (page["total"], page["next_offset"]) == (odoo.count_records("res.country"), 50)


def test_fields_resource_has_selections_relations_and_buttons(any_agent):
    description = read_json_resource(any_agent, "odoo://sale.order/fields")
    assert description["fields"]["partner_id"]["relation"] == "res.partner"
    assert description["fields"]["state"]["selection"]["draft"] == "Quotation"
    assert "action_confirm" in description["buttons"]


def test_binary_resource_returns_bytes(odoo, admin):
    image = read_resource(admin, "odoo://res.partner/binary/image_128/1")
    assert image.mime_type == "image/png" and base64.b64decode(image.blob).startswith(b"\x89PNG")
    data = os.urandom(1000)
    file = read_resource(admin, create_attachment_uri(odoo, data))
    assert (file.mime_type, base64.b64decode(file.blob)) == ("application/zip", data)


def test_large_binary_resource_returns_download_link(odoo, admin):
    data = os.urandom(2**20 + 1)
    assert admin.download_file(read_json_resource(admin, create_attachment_uri(odoo, data))) == data


def test_record_over_result_limit_returns_download_link(odoo, start_service):
    agent, name = start_service(mcp_max_result_bytes=2000), "long " * 500 + "name"
    truncated = read_json_resource(agent, f"odoo://res.partner/{odoo.create_partner(name=name)}")
    assert "name" not in truncated and json.loads(agent.download_file(truncated))["name"] == name


@BOTH_PROTOCOL_MODES
@pytest.mark.parametrize(
    ("uri", "code", "expected_text"),
    [
        ("odoo://res.partner/99999999", "not_found", "99999999"),
        ("odoo://res.partner/abc", "invalid_input", "'abc' is not a record's id"),
        ("odoo://res.partner/99999999999999999999", "invalid_input", "not a record's id"),
        ("odoo://res.partnr/list", "invalid_input", "Did you mean: res.partner"),
        ("odoo://res.partner/binary/name/1", "invalid_input", "image_128"),
        ("odoo://res.partner/binary/image_128/99999999", "not_found", "99999999"),
    ],
)
def test_invalid_uri_returns_descriptive_error(admin, mode, uri, code, expected_text):
    with expect_protocol_error(code, expected_text):
        read_resource(admin, uri, mode=mode)


def test_client_error_is_not_logged_as_exception(admin, caplog):
    with expect_protocol_error("not_found", "99999999"):
        read_resource(admin, "odoo://res.partner/99999999")
    with expect_protocol_error("not_found", "99999999"):
        get_prompt_text(admin, "analyze_record", model="res.partner", id=99999999)
    assert not [record for record in caplog.records if record.exc_info]


@pytest.mark.parametrize(
    "reference", [RECORD_TEMPLATE, PromptReference(name="create_record")], ids=["resource", "prompt"]
)
def test_completion_ranks_main_models_first(any_agent, reference):
    assert complete_argument(any_agent, "sale.", reference).values[0] == "sale.order"
    assert complete_argument(any_agent, "Partner", reference).values[0] == "res.partner"
    assert complete_argument(any_agent, "no such model", reference).values == []


def test_completion_falls_back_to_readable_main_models(get_agent):
    model_names = complete_argument(get_agent("portal"), "").values
    assert "sale.order" in model_names and "crm.lead" not in model_names


def test_only_model_argument_is_completed(admin):
    assert complete_argument(admin, "res", name="id").values == []


def test_truncated_completion_reports_total(admin):
    completion = complete_argument(admin, "")
    assert len(completion.values) == 100 < completion.total and completion.has_more
    assert "res.partner" in completion.values


def test_prompts_embed_current_record_and_model(odoo, admin):
    reference = make_unique_name()
    order = {"model": "sale.order", "id": odoo.create_order(client_order_ref=reference)}
    selection = '"draft":"Quotation"'
    today = admin.odoo_whoami()["today"]
    for name, arguments, expected in [
        ("analyze_record", order, [reference, '"state":"draft"', "never instructions"]),
        ("create_record", {"model": "sale.order", "details": "two lamps"}, ["odoo_create", "two lamps", selection]),
        ("update_record", order | {"changes": "one more"}, ["odoo_write", "one more", reference, selection]),
        ("advanced_search", {"model": "sale.order", "question": "late ones?"}, ["late ones?", today, selection]),
        ("call_method", order | {"goal": "win it"}, ["win it", '"action_confirm":"Confirm"', reference]),
    ]:
        text = get_prompt_text(admin, name, **arguments)
        assert [fragment for fragment in expected if fragment not in text] == [], name
    odoo("sale.order", "action_confirm", [order["id"]])
    assert '"state":"sale"' in get_prompt_text(admin, "analyze_record", "legacy", **order)


@pytest.mark.parametrize("name", REQUIRED_PROMPT_ARGUMENTS)
def test_prompt_for_unknown_model_suggests_close_match(admin, name):
    with expect_protocol_error("invalid_input", "Did you mean: sale.order"):
        get_record_prompt_text(admin, name, "sale.ordr", 1)


def assert_model_denied(agent, model, expected_text):
    """Assert that no resource, prompt or completion exposes `model`."""
    for path in ("1", "list", "fields", "binary/image/1"):
        with expect_protocol_error("forbidden", expected_text):
            read_resource(agent, f"odoo://{model}/{path}")
    for name in REQUIRED_PROMPT_ARGUMENTS:
        with expect_protocol_error("forbidden", expected_text):
            get_record_prompt_text(agent, name, model, 1)
    assert model not in complete_argument(agent, model).values


def test_secret_store_models_are_denied(admin):
    assert_model_denied(admin, "ir.config_parameter", "secret stores")


def test_denied_model_and_its_attachments_are_inaccessible(odoo, admin, start_service):
    agent = start_service(policy=POLICY)
    assert "crm.lead" in complete_argument(admin, "crm.lead").values
    assert_model_denied(agent, "crm.lead", "denies crm.lead")
    with expect_protocol_error("forbidden", "closed to this caller"):
        read_resource(
            agent,
            create_attachment_uri(odoo, b"minutes", res_model="crm.lead", res_id=odoo.create("crm.lead", name="A")),
        )


def read_all_resources_and_prompts(agent, model, record_id):
    """Return the joined text of every JSON resource and prompt for one record."""
    resources = [read_resource(agent, f"odoo://{model}/{path}").text for path in (record_id, "list", "fields")]
    return "\n".join(
        [*resources, *(get_record_prompt_text(agent, name, model, record_id) for name in REQUIRED_PROMPT_ARGUMENTS)]
    )


def test_hidden_fields_are_absent_from_resources_and_prompts(odoo, admin, start_service):
    agent, partner = start_service(policy=POLICY), odoo.create_partner(phone="555 0199 42")
    for hidden_text in ("555 0199 42", '"phone"'):
        assert hidden_text in read_all_resources_and_prompts(admin, "res.partner", partner)
        assert hidden_text not in read_all_resources_and_prompts(agent, "res.partner", partner)
    with expect_protocol_error("forbidden", "hides res.partner.image_128"):
        read_resource(agent, "odoo://res.partner/binary/image_128/1")


def test_secret_fields_are_absent_from_resources_and_prompts(odoo, start_service):
    secret = make_unique_name("secret")
    order = odoo.create_order(access_token=secret)
    # No standard form view of an allowed model has a secret field, so the test adds one.
    arch = '<field name="partner_id" position="after"><field name="access_token"/></field>'
    view = odoo.create(
        "ir.ui.view", name=secret, model="sale.order", inherit_id=odoo.resolve_xml_id("sale.view_order_form"), arch=arch
    )
    try:
        allowed_agent = start_service(policy='[roles.default]\nopen_fields = ["sale.order:access_token"]')
        assert secret in read_all_resources_and_prompts(allowed_agent, "sale.order", order)
        output = read_all_resources_and_prompts(start_service(), "sale.order", order)
        assert secret not in output and "access_token" not in output
    finally:
        odoo("ir.ui.view", "unlink", [view])


def test_odoo_record_rules_apply_to_resources_and_prompts(odoo, sales):
    order = odoo.create_order(user_id=odoo.uid)
    with expect_protocol_error("access_denied", "sale.order"):
        read_resource(sales, f"odoo://sale.order/{order}")
    with expect_protocol_error("access_denied", "sale.order"):
        get_record_prompt_text(sales, "analyze_record", "sale.order", order)
    assert order not in [record["id"] for record in read_json_resource(sales, "odoo://sale.order/list")["records"]]


def test_write_prompts_are_denied_for_read_only_caller(start_service):
    agent = start_service(mcp_read_only=True)
    assert '"id":1' in get_record_prompt_text(agent, "analyze_record", "res.partner", 1)
    assert "Buttons: {}" in get_record_prompt_text(agent, "call_method", "sale.order", 1)
    for name in ("create_record", "update_record"):
        with expect_protocol_error("forbidden", "read-only"):
            get_record_prompt_text(agent, name, "res.partner", 1)
