"""Tests the import of Odoo's own templates and exports, which are the most common input files."""

import json
import re
from collections import Counter
from contextlib import suppress

import pytest

from tests.conftest import FIRST_ODOO
from tests.support.odoo import OdooRpcError, make_unique_name
from tests.support.service import ToolCallError, expect_error

# For each model, the action contexts in which `get_import_templates` returns different templates.
TEMPLATE_CONTEXTS = {
    "account.move": [{"default_move_type": move_type} for move_type in ("entry", "out_invoice", "in_invoice")],
    "product.template": [{}, {"purchase_product_template": True}],
    "stock.quant": [{"inventory_mode": True}],
}
ARGUMENTS_BY_HINT = {
    '"*": ""': {"mapping": {"*": ""}},
    'drop it with ""': {"mapping": {"*": ""}},
    '"add_lines": true': {"add_lines": True},
}
KNOWN_DIFFERENCES = (
    "The rounding method must be strictly positive",  # Odoo 19's form rejects the pricelist's rounding of -0.01.
    "'date_order', '2025-06-17 00:00:00'",  # Odoo's importer discards the time component.
)
WIZARD_OPTIONS = {
    "headers": True,
    "has_headers": True,
    "advanced": True,
    "quoting": '"',
    "keep_matches": False,
    "fields": [],
}


def iter_templates(odoo):
    for model in odoo("ir.model", "search_read", [["transient", "=", False]], ["model"], order="model"):
        for context in TEMPLATE_CONTEXTS.get(model["model"], [{}]):
            with suppress(OdooRpcError):  # Abstract models have no `get_import_templates` method.
                for template in odoo(model["model"], "get_import_templates", context=context):
                    yield model["model"], context, template["template"]


def import_with_odoo(odoo, model, context, path, content):
    """Import with Odoo's wizard, accepting all proposed column matches. Return the ids and the imported fields."""
    suffix = ".xlsx" if content.startswith(b"PK") else ".xls"
    wizard = odoo.create("base_import.import", res_model=model)
    form = {"csrf_token": odoo.fetch_csrf_token(), "id": wizard, "import_id": wizard}
    odoo.http.post(
        "/base_import/set_file", data=form, files={odoo.select_by_version(17, "ufile", "file"): (f"a{suffix}", content)}
    )
    preview = odoo("base_import.import", "parse_preview", [wizard], dict(WIZARD_OPTIONS), context=context)
    assert "error" not in preview, (path, preview["error"])
    fields = ["/".join(preview["matches"].get(str(index), ())) or False for index in range(len(preview["headers"]))]
    method = odoo.select_by_version(15, "execute_import", "do")
    result = odoo(
        "base_import.import", method, [wizard], fields, preview["headers"], preview["options"], context=context
    )
    return result.get("ids"), [field for field in fields if field and field != "id"]


class ImportedRecordCleaner:
    """Deletes the records that an import has created, so that the next import starts from the same state."""

    def __init__(self, odoo, model):
        relation_fields = odoo(model, "fields_get", ["seller_ids"], ["relation"]).values()
        self.odoo, self.models = odoo, [*(field["relation"] for field in relation_fields), model]
        self.last_ids = {name: self._search_newer_ids(name, 0, order="id desc", limit=1) or [0] for name in self.models}

    def _search_newer_ids(self, model, last_id, **options):
        return self.odoo.search_ids(model, ["id", ">", last_id], context={"active_test": False}, **options)

    def delete_new_records(self):
        for model in self.models:
            ids = self._search_newer_ids(model, self.last_ids[model][0])
            if model == "purchase.order" and ids:
                self.odoo(model, "button_cancel", ids)
            self.odoo(model, "unlink", ids)


def import_with_service(agent, model, context, content):
    """Import with `data_import`, retrying with each argument that an error message suggests. Return the ids."""
    defaults = {key.removeprefix("default_"): value for key, value in context.items() if key.startswith("default_")}
    arguments = {"model": model, "format": "excel", "data": agent.upload_file(content), "defaults": defaults}
    while True:
        try:
            return agent.data_import(**arguments)["ids"]
        except ToolCallError as failure:
            hinted_arguments = (
                hinted for hint, hinted in ARGUMENTS_BY_HINT.items() if hint in failure.error["message"]
            )
            retry_arguments = arguments | next(hinted_arguments, {})
            if proposed_mapping := failure.error.get("proposed_mapping"):
                retry_arguments["mapping"] = retry_arguments["mapping"] | proposed_mapping
            if retry_arguments == arguments:
                raise
            arguments = retry_arguments


def count_cells(rows, fields):
    """Return a `Counter` of the non-empty cells. One2many cells omit the row index, as the line order is unstable."""
    return Counter(
        (None if "/" in field else row_index, field, re.sub("<.*?>", "", str(cell)).strip())
        for row_index, row in enumerate(rows)
        for field, cell in zip(fields, row, strict=True)
        if cell
    )


@pytest.fixture
def template_customer(odoo):
    """Create the customer "Deco Addict", which the templates reference and Odoo 19's demo data has renamed."""
    created_ids = (
        []
        if odoo.search_ids("res.partner", ["name", "=", "Deco Addict"])
        else [odoo.create_partner(name="Deco Addict")]
    )
    yield
    odoo("res.partner", "unlink", created_ids)


@FIRST_ODOO
def test_odoo_template_imports_the_same_records_as_odoo(odoo, admin, template_customer):
    compared_paths, differences = [], []
    for model, context, path in iter_templates(odoo):
        content, cleanup = odoo.http.get(path).raise_for_status().content, ImportedRecordCleaner(odoo, model)
        ids, fields = import_with_odoo(odoo, model, context, path, content)
        if not ids:
            continue
        expected = odoo(model, "export_data", ids, fields)["datas"]
        cleanup.delete_new_records()
        try:
            actual = odoo(model, "export_data", import_with_service(admin, model, context, content), fields)["datas"]
        except ToolCallError as failure:
            differences.append((path, failure.error["message"]))
            continue
        finally:
            cleanup.delete_new_records()
        compared_paths.append(path)
        assert len(actual) == len(expected), path
        differences += [(path, *cell) for cell in count_cells(expected, fields) - count_cells(actual, fields)]
    print("Compared:", *compared_paths)
    assert [text for text in map(str, differences) if not any(known in text for known in KNOWN_DIFFERENCES)] == []
    assert len(compared_paths) >= 4


def export_with_odoo(odoo, model, ids, paths, format_name, lang, import_compatible, group_by):
    """Return the file that Odoo's Export dialog downloads, with the dialog's labels as headers."""
    odoo("res.users", "write", [odoo.uid], {"lang": lang})
    odoo.sign_in()
    try:
        lines = [[0, 0, {"name": path}] for path in paths]
        fields = odoo.call_route(
            "/web/export/namelist", model=model, export_id=odoo.create("ir.exports", export_fields=lines)
        )
        fields = [
            {"name": path, "label": field.get("label") or field["string"], "type": field.get("field_type", "char")}
            for path, field in zip(paths, fields, strict=True)
        ]
        parameters = {"model": model, "ids": ids, "domain": [], "fields": fields, "import_compat": import_compatible}
        data = json.dumps(parameters | {"groupby": group_by, "context": {"lang": lang}})
        response = odoo.http.post(
            f"/web/export/{format_name}", data={"data": data, "token": "x", "csrf_token": odoo.fetch_csrf_token()}
        )
        return response.raise_for_status().content
    finally:
        odoo("res.users", "write", [odoo.uid], {"lang": "en_US"})
        odoo.sign_in()


def create_leads(odoo):
    tags = [odoo.create("crm.tag", name=make_unique_name()) for _ in range(2)]
    values = [
        {
            "priority": "3",
            "expected_revenue": 1234.5,
            "tag_ids": [[6, 0, tags]],
            "country_id": odoo.resolve_xml_id("base.es"),
        },
        {"priority": "3", "date_deadline": "2027-02-03", "name": "+Chairs (2)", "zip": "01067"},
        {"priority": "1", "expected_revenue": 7, "tag_ids": [[6, 0, tags[:1]]]},
    ]
    ids = odoo("crm.lead", "create", [{"name": make_unique_name(), "type": "opportunity"} | lead for lead in values])
    paths = ["id", "name", "priority", "expected_revenue", "tag_ids", "country_id", "date_deadline", "zip"]
    return "crm.lead", ids, paths, ["priority", "country_id"]


def create_orders(odoo):
    ids = [odoo.create_order(quantities, date_order="2027-02-03 10:20:30") for quantities in ((2, 3), (4,))]
    lines = [f"order_line/{name}" for name in ("product_id", "product_uom_qty", "price_unit")]
    return "sale.order", ids, ["name", "partner_id", "date_order", *lines], ["partner_id"]


@pytest.mark.parametrize(("create_records", "lang"), [(create_leads, "en_US"), (create_orders, "it_IT")])
def test_odoo_export_file_restores_the_records(odoo, admin, create_records, lang):
    model, ids, paths, group_by = create_records(odoo)

    value_paths = [path for path in paths if path != "id"]

    def read_values(ids):
        return sorted(str(odoo(model, "export_data", [record_id], value_paths)) for record_id in ids)

    expected = read_values(ids)
    export_variants = [
        (format_name, import_compatible, []) for format_name in ("csv", "xlsx") for import_compatible in (True, False)
    ]
    export_variants.append(("xlsx", False, group_by))
    files = [
        (format_name, export_with_odoo(odoo, model, ids, paths, format_name, lang, *options))
        for format_name, *options in export_variants
    ]
    for format_name, content in files:
        odoo(model, "unlink", ids)
        url = admin.upload_file(content)
        ids = admin.data_import(model=model, format=format_name, data=url, context={"lang": lang})["ids"]
        assert read_values(ids) == expected, content


def test_uncalculated_formula_in_odoo_export_is_rejected(odoo, admin):
    lead = odoo.create("crm.lead", name="=Chairs")
    content = export_with_odoo(odoo, "crm.lead", [lead], ["name"], "xlsx", "en_US", True, [])
    with expect_error("invalid_input", "formula has no result"):
        admin.data_import(model="crm.lead", format="excel", data=admin.upload_file(content))
