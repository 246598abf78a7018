"""Snapshots of the raw values of records, for change detection and undo."""

from collections.abc import Collection
from typing import Any

from app import Json
from app.context.call_context import CallContext
from app.model_rules.conventions import CHATTER_PREFIXES, PARENT_PATH_FIELD, SYSTEM_FIELDS
from app.odoo.metadata import has_model_access
from app.policy import Policy
from app.rows.row_filter import get_unfiltered_row_reader
from app.schema.fields import X2MANY_TYPES, Field, load_all_fields
from app.schema.properties import get_property_values
from app.utils.concurrency import gather_limited, iter_chunks

SNAPSHOT_BATCH_SIZE = 2000

RecordKey = tuple[str, int]
Snapshot = dict[RecordKey, Json]


async def load_snapshot_fields(ctx: CallContext, model: str) -> list[str]:
    """Return the names of the stored fields that Odoo would not recompute, except one2many and binary fields."""

    async def has_relation_access(field: Field) -> bool:
        return field.type != "many2many" or await has_model_access(ctx.odoo, field.relation, "read")

    async def select_fields() -> list[str]:
        all_fields = await load_all_fields(ctx, model)
        fields = [field for field in all_fields.values() if _is_snapshot_candidate(ctx.policy, field)]
        # Odoo computes fields with the same `depends` as a group, and skips the group if any field in it is written.
        editable_dependencies = {(), *(field.depends for field in fields if not field.readonly)}
        fields = [field for field in fields if field.depends in editable_dependencies or field.name == "state"]
        access_results = await gather_limited(map(has_relation_access, fields))
        return [field.name for field, has_access in zip(fields, access_results, strict=True) if has_access]

    return await ctx.odoo.get_cached_metadata(("snapshot fields", model, ctx.policy), select_fields)


async def take_snapshot(
    ctx: CallContext, model: str, ids: Collection[int], extra_fields: Collection[str] = ()
) -> Snapshot:
    """Return the normalized values of the snapshot fields and `extra_fields`, for the `ids` that exist."""
    if not ids:
        return {}
    fields = await load_all_fields(ctx, model)
    names = list({*await load_snapshot_fields(ctx, model), *(name for name in extra_fields if name in fields)})
    reader = get_unfiltered_row_reader(ctx, model, active_test=False, include_binary_content=True)
    pages = await gather_limited(
        reader.read_without_names(chunk, names) for chunk in iter_chunks(list(ids), SNAPSHOT_BATCH_SIZE)
    )
    return {
        (model, row["id"]): {name: normalize_raw_value(fields[name], row[name]) for name in names}
        for page in pages
        for row in page
    }


def normalize_raw_value(field: Field, value: Any) -> Any:
    """Return a canonical form of the raw `value`, so that equivalent values compare equal."""
    if field.type == "properties":
        return get_property_values(value)
    if field.type == "binary" and isinstance(value, dict):
        return value.get("content", value)
    return sorted(value or ()) if field.type in X2MANY_TYPES else value


def _is_snapshot_candidate(policy: Policy, field: Field) -> bool:
    if field.name in (*SYSTEM_FIELDS, PARENT_PATH_FIELD) or field.name.startswith(CHATTER_PREFIXES):
        return False
    if policy.is_field_secret(field.model, field.name) or not policy.is_field_write_allowed(field.model, field.name):
        return False
    is_stored = field.stored or field.is_company_dependent
    return is_stored and not field.related and field.type not in ("one2many", "binary")
