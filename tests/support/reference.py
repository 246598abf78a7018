"""Generate docs/tools.md from the `tools/list` response and the result models."""

import json
from typing import TypeAliasType, get_args, get_type_hints

from app.mcp.registry import get_tool_name
from app.mcp.server import TOOL_FUNCTIONS
from app.results import Result
from tests.support.examples import parse_example

INTRODUCTION = """# Tool reference

<!-- Generated from the tools' definitions: see architecture.md. -->

Every parameter goes inside `arguments`, and `*` marks the required ones. [Using the tools](usage.md) has the rules
that the tools share. These parameters mean the same everywhere:

| Parameter | Taken by | Meaning |
|---|---|---|
| `context` | Every tool | Sets the [language, timezone and companies](usage.md#calling) of this call. |
| `idempotency_key` | Every tool that changes data | Makes it safe to [send the call again](usage.md#retries). |

A result leaves out the parts that don't apply. Besides those listed for each tool, it may have these:

| Result | Meaning |
|---|---|
| `note` | Anything else that the caller should know |
| `mail` | Each message that a change caused: `from`, `to`, `subject`, `attachments` and the delivery `status` |
| `not_stored` | Each given value that [Odoo did not keep](usage.md#what-was-not-stored) |
| `change` | If Odoo was changed, the id to give to `odoo_undo`. [Not every change can be undone](changes.md#undo). |
"""
SHARED_PARAMETERS = ("context", "idempotency_key")
SHARED_RESULT_FIELDS = ("note", "not_stored", "change", "mail")
TOOL_EFFECTS = {
    "odoo_job": "It can cancel a job, and start an approved one.",
    "report_generator": "Odoo may store the PDF as an attachment of the record.",
}

# `tools/list` omits or shortens obvious descriptions to save tokens. docs/tools.md uses these full descriptions.
# A key is a parameter name, or a tool name and a parameter path.
PARAMETER_DESCRIPTIONS = {
    "model": "The technical name of a kind of record, such as `sale.order`",
    "id": "The record's id",
    "ids": "The records' ids",
    "domain": 'Odoo\'s search filter, such as `[["state", "=", "sale"]]`',
    "fields": "The fields to return. Dots read related records, as in `partner_id.email`. Default: the main ones",
    "offset": "How many to skip. To get the next page, give the last result's `next_offset`.",
    "group_by": "The fields to group by. A date can end in `:day`, `:week`, `:month`, `:quarter` or `:year`.",
    "aggregates": "Fields to total, each ending in `:sum`, `:avg`, `:min`, `:max` or `:count_distinct`",
    "dry_run": "Shows what would happen, and changes nothing",
    "format": "The file's format",
    "decimal": "The decimal mark. Give it if an error asks for it.",
    "date_order": "The order of day, month and year. Give it if an error asks for it.",
    "sheet": "The sheet to read, if a workbook has several",
    "encoding": "The file's encoding, such as `cp1250`, if it is not Unicode or Western European",
    "odoo_search_read limit": "How many records to return: 50 by default, and at most 1,000",
    "odoo_search_read order": "How to sort, such as `name asc`. The newest come first by default.",
    "odoo_aggregate limit": "How many groups to return: 200 by default, and at most 1,000",
    "odoo_query tables": "What the SQL can [select from](questions.md#tables)",
    "odoo_query tables.name": "The table's name in the SQL",
    "odoo_query tables.fields": "The fields to fetch. By default, they are those that the SQL uses.",
    "odoo_query tables.data": "A file to read in place of a model, given as for `data_import`",
    "odoo_query sql": "One `SELECT` statement",
    "odoo_query format": "Adds the rows as a file in this format",
    "odoo_query name": "The name of that file",
    "odoo_query chart.type": "The kind of chart",
    "odoo_query chart.x": "The column with the labels",
    "odoo_query chart.y": "The columns with the numbers",
    "odoo_query chart.series": "A column whose values each get their own colour",
    "odoo_query chart.title": "The text above the chart",
    "odoo_write domain": "Changes the records that match this filter, in place of `ids`",
    "odoo_write records": "Records that each have their own `id` and values, in place of `ids` and `values`",
    "odoo_create records": "Several records, in place of `values`. Either all are made, or none.",
    **{f"odoo_{tool} fields": "Fields to read afterwards" for tool in ("create", "write", "call_method")},
    "odoo_call_method wizard.model": "The wizard's model. Give it if an error asks for it.",
    "odoo_execute_kw method": "The name of a public method of the model",
    "odoo_job cancel": "Stops the job",
    "odoo_post_message subject": "The subject of the email",
    "odoo_schedule_activity summary": "What is to be done",
    "data_import add_lines": "Adds lines that have no id to an existing record. Give it if an error asks for it.",
    "data_import mapping": 'The field for each header. `""` drops a column, and the key `*` means all unknown ones.',
    "data_export order": "How to sort. By default, the records come in the order of their ids.",
    "data_export headers": "With `labels`, the sheet is made for people to read, and has no ids.",
    "odoo_attach_file name": "The file's name, with its extension",
    "odoo_attach_file data": "In place of `text`, the content as base64, or the link of a file from this service",
    "odoo_read_file model": "The model of a binary field. Give it with `id` and `field`, in place of `attachment_id`.",
    "odoo_batch steps": "The calls to make, in order",
    "odoo_batch steps.tool": "The name of any other tool",
    "odoo_batch steps.arguments": "That tool's parameters",
    "odoo_batch steps.name": "The name by which later steps [refer to this one](usage.md#several-steps-in-one-call)",
}


def build_tool_reference(tools):
    """Return the Markdown reference for `tools`, the entries of a `tools/list` response."""
    return INTRODUCTION + "".join(map(_build_tool_section, tools))


def _build_tool_section(tool):
    name = tool["name"]
    text = tool["description"].partition(" Example: ")[0].replace("*", r"\*")
    effect = "It only reads." if tool["annotations"]["readOnlyHint"] else TOOL_EFFECTS.get(name, "It changes data.")
    parameters = "".join(_iter_parameter_rows(name, tool["inputSchema"]["properties"]["arguments"]))
    return (
        f"\n## {name}\n\n{text} {effect}\n\n"
        + (f"| Parameter | Type | Meaning |\n|---|---|---|\n{parameters}\n" if parameters else "")
        + f"| Result | Meaning |\n|---|---|\n{''.join(_build_result_rows(name))}\n"
        + f"```json {name}\n{json.dumps(parse_example(tool['description']))}\n```\n"
    )


def _iter_parameter_rows(tool_name, schema, prefix=""):
    for name, node in schema["properties"].items():
        if name in SHARED_PARAMETERS:
            continue
        required_marker = r"\*" if name in schema.get("required", ()) else ""
        description = (
            PARAMETER_DESCRIPTIONS.get(f"{tool_name} {prefix}{name}")
            or PARAMETER_DESCRIPTIONS.get(name)
            or node["description"]
        )
        yield f"| `{prefix}{name}`{required_marker} | {_format_type(node)} | {description} |\n"
        if "properties" in (nested_schema := node.get("items", node)):
            yield from _iter_parameter_rows(tool_name, nested_schema, f"{name}.")


def _format_type(node):
    if item_type := node.get("items", {}).get("type"):
        return f"list of {item_type}s"
    return " or ".join(f"`{choice}`" for choice in node.get("enum", ())) or node["type"].replace("array", "list")


def _build_result_rows(tool_name):
    [function] = [function for function in TOOL_FUNCTIONS if get_tool_name(function) == tool_name]
    descriptions = {}
    for result_class in _iter_result_classes(get_type_hints(function)["return"]):
        # The fields that the class declares come before the inherited ones.
        for name in {**result_class.__annotations__, **result_class.model_fields}:
            field = result_class.model_fields.get(name)
            if field and name not in SHARED_RESULT_FIELDS and not field.exclude:
                descriptions.setdefault(name, field.description)
    assert descriptions and all(descriptions.values()), (tool_name, descriptions)
    return [f"| `{name}` | {description} |\n" for name, description in descriptions.items()]


def _iter_result_classes(annotation):
    """Yield the `Result` subclasses in `annotation` in order, unwrapping unions, generics and type aliases."""
    if isinstance(annotation, type) and issubclass(annotation, Result):
        yield annotation
    elif isinstance(annotation, TypeAliasType):
        yield from _iter_result_classes(annotation.__value__)
    else:
        for argument in get_args(annotation):
            yield from _iter_result_classes(argument)
