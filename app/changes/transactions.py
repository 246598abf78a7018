"""Groups record changes into transactions, and builds the RPC request for each transaction."""

from collections import defaultdict
from collections.abc import Hashable

import orjson

from app import Json
from app.changes.change import Change, ChangeKind, RecordChange
from app.context.call_context import CallContext
from app.model_rules.conventions import IMPORT_CONTEXT
from app.odoo.channels import RpcRequest
from app.odoo.saving import build_load_request, can_write_many, format_load_cell
from app.schema.fields import Field, load_all_fields


async def get_transaction_key(ctx: CallContext, record_change: RecordChange) -> Hashable:
    """Return a key that is equal for record changes that one request can save."""
    if not record_change.ids and not record_change.external_id:
        return "create"
    if record_change.ids and await can_write_many(ctx.odoo, record_change.model):
        return "write"
    return get_load_key(await load_all_fields(ctx, record_change.model), record_change)


def get_load_key(fields: dict[str, Field], record_change: RecordChange) -> Hashable:
    """Return a key that is equal for record changes that one `load` request can save.

    `load` writes every column of every row, so the record changes must set the same fields.
    """
    values = record_change.values
    if all(format_load_cell(fields[name].type, value) is not None for name, value in values.items()):
        return bool(record_change.ids), frozenset(values)
    return orjson.dumps(values, option=orjson.OPT_SORT_KEYS) if record_change.ids else object()


async def split_into_transactions(ctx: CallContext, change: Change) -> list[Change]:
    """Split the write `change` into one `Change` per RPC request. Record changes with an empty `after` are omitted.

    Before Odoo 19, records with different values share a request only if `load` can represent those values.
    """
    record_changes = [record_change for record_change in change.record_changes if record_change.after]
    if not record_changes:
        return []
    if _has_identical_values(record_changes):
        return [change.build_transaction(record_changes)]
    groups: dict[Hashable, list[RecordChange]] = defaultdict(list)
    for record_change in record_changes:
        groups[await get_transaction_key(ctx, record_change)].append(record_change)
    return [change.build_transaction(group) for group in groups.values()]


async def build_request(ctx: CallContext, change: Change) -> tuple[RpcRequest, Json]:
    """Return the request that applies `change`, and the Odoo context to send with it."""
    if change.request:
        return change.request, change.context
    is_imported_create = change.kind is ChangeKind.IMPORT and not change.record_changes[0].ids
    context = change.context | IMPORT_CONTEXT if is_imported_create else change.context
    if change.kind is not ChangeKind.DIAGNOSTIC and (request := await _build_direct_request(ctx, change)):
        return request, context
    request, load_context = _build_load_call(await load_all_fields(ctx, change.model), change)
    return request, context | load_context


def _has_identical_values(record_changes: list[RecordChange]) -> bool:
    first_values = record_changes[0].values
    return all(record_change.values == first_values for record_change in record_changes)


async def _build_direct_request(ctx: CallContext, change: Change) -> RpcRequest | None:
    """Return a `create`, `write` or `web_save_multi` request, or None if only `load` can save `change`."""
    record_changes, first_change = change.record_changes, change.record_changes[0]
    all_values = [record_change.values for record_change in record_changes]
    if not first_change.ids:
        return None if first_change.external_id else RpcRequest(change.model, "create", [all_values], {})
    if _has_identical_values(record_changes):
        ids = [record_id for record_change in record_changes for record_id in record_change.ids]
        return RpcRequest(change.model, "write", [ids, first_change.values], {})
    if await can_write_many(ctx.odoo, change.model):
        ids = [record_change.ids[0] for record_change in record_changes]
        return RpcRequest(change.model, "web_save_multi", [ids, all_values, {}], {})
    return None


def _build_load_call(fields: dict[str, Field], change: Change) -> tuple[RpcRequest, Json]:
    """Return a `load` request and its context.

    `load` is the only method that sets external ids for any user and writes per-record values on every Odoo version.
    """
    first_change = change.record_changes[0]
    column_fields, defaults = [], {}
    for name, value in first_change.values.items():
        if format_load_cell(fields[name].type, value) is not None:
            column_fields.append(fields[name])
        else:  # A value that `load` can't encode, such as lines, is sent as a `default_*` key for a single new record.
            defaults[f"default_{name}"] = value
    columns = [".id" if first_change.ids else "id"]
    columns += [f"{field.name}/.id" if field.relation else field.name for field in column_fields]
    rows = [_build_load_row(record_change, column_fields) for record_change in change.record_changes]
    request = build_load_request(change.model, columns, rows, must_fail=change.kind is ChangeKind.DIAGNOSTIC)
    return request, defaults | {"tz": "UTC", "active_test": not first_change.ids}


def _build_load_row(record_change: RecordChange, column_fields: list[Field]) -> list[str]:
    values = record_change.values
    id_cell = str(record_change.ids[0]) if record_change.ids else record_change.external_id or ""
    return [id_cell, *(format_load_cell(field.type, values[field.name]) or "" for field in column_fields)]
