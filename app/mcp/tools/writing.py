"""Tools that create, change and delete records."""

from typing import Self, override

from fastmcp.tools import tool
from pydantic import Field, model_validator

from app import Json
from app.auth.tokens import get_service_credential
from app.changes.intents import RecordValues
from app.changes.methods import parse_leading_ids
from app.errors import InvalidInputError
from app.mcp.annotations import ADDITIVE, DESTRUCTIVE, DESTRUCTIVE_IDEMPOTENT
from app.mcp.arguments import Count, Domain, DryRunArguments, Ids, ReadBackFields
from app.mcp.call import Call
from app.operations import crud
from app.operations.crud import CreateResult, DeleteResult, WriteResult
from app.operations.plan import Plan
from app.operations.undo import UndoResult, plan_undo
from app.schema.fields import load_model

MAX_RECORDS = 1000


class CreateArguments(DryRunArguments):
    """The arguments of `odoo_create`."""

    policy_action = "create"

    model: str
    values: Json = Field({}, description="One record's values by field")
    records: list[Json] = Field(
        [], max_length=MAX_RECORDS, description="Several records, instead; all or none are made"
    )
    fields: ReadBackFields = []

    @model_validator(mode="after")
    def _validate_values_or_records(self) -> Self:
        if bool(self.values) == bool(self.records):
            raise InvalidInputError("Give either `values`, for one record, or `records`, for several.")
        return self


@tool(name="odoo_create", title="Create records", annotations=ADDITIVE)
async def odoo_create(arguments: CreateArguments, call: Call) -> Plan[CreateResult]:
    """Create records, with their lines as a list of objects. A relation takes an id or an exact name or code, so no
    search is needed first. Odoo's form fills in defaults, prices and taxes. Check `not_stored` in the result.
    A datetime needs its offset.
    Example: {"arguments":{"model":"sale.order","values":{"partner_id":"Azure Interior",
    "order_line":[{"product_id":"Office Lamp","product_uom_qty":2}]}}}
    """
    records = arguments.records or [arguments.values]
    model = await load_model(call.ctx, arguments.model)
    return await crud.plan_create(call.write_ctx, model, records, arguments.fields)


class UpdateArguments(DryRunArguments):
    """The arguments of `odoo_write`."""

    policy_action = "write"
    significant_empty_parameters = ("expect",)

    model: str
    ids: Ids = []
    domain: Domain = Field([], description="Instead of ids")
    expect: Count | None = Field(None, description="How many records the domain must match")
    values: Json = Field({}, description="New values by field")
    records: list[Json] = Field([], max_length=MAX_RECORDS, description="Instead: each with its id and values")
    fields: ReadBackFields = []

    @model_validator(mode="after")
    def _validate_target_records(self) -> Self:
        if sum(map(bool, (self.ids, self.domain, self.records))) != 1:
            raise InvalidInputError("Give one of `ids`, `domain` and `records`. An empty one never means all records.")
        if bool(self.values) == bool(self.records):
            raise InvalidInputError("Give `values` with `ids` or `domain`. Each of `records` has its own values.")
        if self.expect and not self.domain:
            raise InvalidInputError("`expect` goes with `domain`.")
        id_lists = [parse_leading_ids([record.get("id")]) for record in self.records]
        if len({ids[0] for ids in id_lists if len(ids) == 1}) < len(id_lists):
            raise InvalidInputError("Each of `records` needs an `id`, and no two the same.")
        return self

    @property
    @override
    def has_explicit_targets(self) -> bool:
        """False if a `domain` selects the records."""
        return not self.domain


@tool(name="odoo_write", title="Change records", annotations=DESTRUCTIVE)
async def odoo_write(arguments: UpdateArguments, call: Call) -> Plan[WriteResult]:
    """Change records by `ids` or `domain`, or each its own way by `records`, and see before and after.
    Values are as in odoo_create. Lines: [{"id":5,...}] changes one,
    [{...}] adds one, [[2,5]] deletes one. Tags: a list of ids or names replaces all; or {"add":[],"remove":[]}.
    A document's state moves only by its buttons: use odoo_call_method.
    Example: {"arguments":{"model":"res.partner","ids":[1],"values":{"website":"https://example.com"}}}
    """
    ctx, model = call.write_ctx, await load_model(call.ctx, arguments.model)
    records = [
        RecordValues(parse_leading_ids([record["id"]]), {name: value for name, value in record.items() if name != "id"})
        for record in arguments.records
    ]
    if not records:
        ids = arguments.ids or await crud.search_and_lock_ids(ctx, model, arguments.domain, arguments.expect)
        records = [RecordValues(list(dict.fromkeys(ids)), arguments.values)]
    return await crud.plan_write(ctx, model, records, arguments.fields)


class UnlinkArguments(DryRunArguments):
    """The arguments of `odoo_unlink`."""

    policy_action = "unlink"

    model: str
    ids: Ids = Field(min_length=1)


@tool(name="odoo_unlink", title="Delete records", annotations=DESTRUCTIVE_IDEMPOTENT)
async def odoo_unlink(arguments: UnlinkArguments, call: Call) -> Plan[DeleteResult]:
    """Delete records for good. To archive instead, write active: false.
    Example: {"arguments":{"model":"crm.lead","ids":[1],"dry_run":true}}
    """
    return await crud.plan_delete(call.write_ctx, await load_model(call.ctx, arguments.model), arguments.ids)


class UndoArguments(DryRunArguments):
    """The arguments of `odoo_undo`."""

    change: str = Field(min_length=1, description="From the result of the call to undo")


@tool(name="odoo_undo", title="Undo a change", annotations=DESTRUCTIVE_IDEMPOTENT)
async def odoo_undo(arguments: UndoArguments, call: Call) -> Plan[UndoResult]:
    """Take back a write, create or import of the last 30 days. Not a deletion, a button or a message.
    Example: {"arguments":{"change":"3f9a1c07be52","dry_run":true}}
    """
    service_credential = get_service_credential(call.service.settings)
    return await plan_undo(call.write_ctx, call.undo_logs, arguments.change, service_credential)
