"""The tools that can be a step of a batch, in the order of `tools/list`."""

from typing import Any

from fastmcp.decorators import get_fastmcp_meta

from app.mcp.call import ToolFunction
from app.mcp.tools import discovery, files, jobs, messages, methods, queries, reading, writing

STEP_FUNCTIONS: list[ToolFunction] = [
    reading.odoo_search_read,
    reading.odoo_read,
    reading.odoo_aggregate,
    queries.odoo_query,
    reading.odoo_find,
    queries.odoo_changes,
    writing.odoo_create,
    writing.odoo_write,
    writing.odoo_unlink,
    writing.odoo_undo,
    methods.odoo_call_method,
    methods.odoo_execute_kw,
    jobs.odoo_job,
    discovery.odoo_whoami,
    discovery.odoo_list_models,
    discovery.odoo_describe_model,
    messages.odoo_post_message,
    messages.odoo_schedule_activity,
    files.data_export,
    files.data_import,
    files.report_generator,
    files.odoo_attach_file,
    files.odoo_read_file,
]


def get_tool_name(function: ToolFunction) -> str:
    """Return the public name that the `@tool` decorator of `function` declares."""
    meta: Any = get_fastmcp_meta(function)
    return str(meta.name)
