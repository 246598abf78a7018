"""Tools that describe the current user and the available models."""

from fastmcp.tools import tool
from pydantic import Field

from app.mcp.annotations import READ_ONLY
from app.mcp.arguments import Arguments
from app.mcp.call import Call
from app.queries import discovery
from app.queries.discovery import IdentityResult, ModelDescription, ModelListResult


@tool(name="odoo_whoami", title="Who am I", annotations=READ_ONLY)
async def odoo_whoami(arguments: Arguments, call: Call) -> IdentityResult:
    """The Odoo user, companies, language, timezone, today's date, Odoo's version, and what this caller may do.
    Example: {"arguments":{}}
    """
    return await discovery.describe_identity(call.ctx)


class ListModelsArguments(Arguments):
    """The arguments of odoo_list_models."""

    search: str = Field("", description="Words in a model's name or label")


@tool(name="odoo_list_models", title="List models", annotations=READ_ONLY)
async def odoo_list_models(arguments: ListModelsArguments, call: Call) -> ModelListResult:
    """The models that this user can read: the main business ones, or those that match `search`.
    Example: {"arguments":{"search":"tax"}}
    """
    return await discovery.list_models(call.ctx, arguments.search)


class DescribeModelArguments(Arguments):
    """The arguments of odoo_describe_model."""

    model: str
    search: str = Field("", description="Show the fields whose name or label has any of these words")


@tool(name="odoo_describe_model", title="Describe a model", annotations=READ_ONLY)
async def odoo_describe_model(arguments: DescribeModelArguments, call: Call) -> ModelDescription:
    """A model's main fields with their selections and relations, its buttons and reports, and this user's rights.
    Example: {"arguments":{"model":"sale.order","search":"date"}}
    """
    return await discovery.describe_model(call.ctx, arguments.model, arguments.search)
