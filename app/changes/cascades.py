"""Finds the records that Odoo deletes, archives or updates together with other records."""

from collections.abc import Collection

from app.changes.change import RecordChange
from app.changes.record_input import RecordInput, collect_ids
from app.context.call_context import CallContext
from app.model_rules import NON_CASCADING_RELATIONS, get_model_rules
from app.model_rules.base import ADDRESS_FIELDS
from app.policy.rules import matches_any_glob
from app.rows.by_id import fetch_unfiltered_related_ids
from app.rows.row_filter import get_unfiltered_row_reader
from app.schema.fields import Field, Model, load_all_fields
from app.schema.model_traits import load_document_relations


async def find_cascaded_deletions(ctx: CallContext, model: Model, ids: list[int]) -> list[RecordChange]:
    """Return the deletions that deleting the records `ids` may cause.

    Odoo's metadata doesn't say which one2many fields cascade, so every one2many to a document model is included.
    """
    ctx = ctx.with_odoo_context({"active_test": False})
    cascading_fields = await _load_cascading_fields(ctx, model)
    recursive_fields = [field for field in cascading_fields if field.relation == model.name]
    ids_by_model = await fetch_unfiltered_related_ids(ctx, model, ids, cascading_fields)
    child_ids = ids_by_model[model.name] - set(ids)
    while child_ids and len(ids_by_model[model.name]) <= ctx.policy.max_records_with_approval:
        next_level = await fetch_unfiltered_related_ids(ctx, model, list(child_ids), recursive_fields)
        child_ids = next_level[model.name] - ids_by_model[model.name] - set(ids)
        ids_by_model[model.name] |= child_ids
    return [
        RecordChange(related_model, "unlink", sorted(related_ids))
        for related_model, related_ids in ids_by_model.items()
        if _has_additional_records(related_model, related_ids, ids)
    ]


async def find_cascaded_archives(ctx: CallContext, model: str, ids: list[int]) -> list[RecordChange]:
    """Return the writes on the records that Odoo archives or unarchives with the records `ids`."""
    if not (cascade := get_model_rules(model).archive_cascade):
        return []
    relation, inverse = cascade
    related_ids = await get_unfiltered_row_reader(ctx, relation, active_test=False).search_ids([[inverse, "in", ids]])
    return [RecordChange(relation, "write", related_ids)] if _has_additional_records(relation, related_ids, ids) else []


async def find_cascaded_address_changes(ctx: CallContext, ids: list[int]) -> list[RecordChange]:
    """Return the writes on the child contacts to which Odoo copies the address of the contacts `ids`."""
    domain = [["parent_id", "in", ids], ["type", "=", "contact"]]
    child_ids = await get_unfiltered_row_reader(ctx, "res.partner").search_ids(domain)
    return [RecordChange("res.partner", "write", child_ids)] if child_ids else []


async def add_cascaded_changes(ctx: CallContext, model: Model, inputs: list[RecordInput]) -> None:
    """Add cascaded writes to the `side_effects` of `inputs`, which must be for existing records of `model`."""
    if archive_inputs := [record_input for record_input in inputs if "active" in record_input.values]:
        archive_inputs[0].side_effects += await find_cascaded_archives(ctx, model.name, collect_ids(archive_inputs))
    if model.name == "product.product":
        await _add_sibling_variant_changes(ctx, inputs)
    if model.name == "res.partner":
        await _add_child_address_changes(ctx, inputs)


async def _load_cascading_fields(ctx: CallContext, model: Model) -> list[Field]:
    dependent_fields = [
        field
        for field in (await load_all_fields(ctx, model.name)).values()
        if field.relation == model.name or get_model_rules(field.relation).is_deleted_with_parent
    ]
    return [
        field
        for field in (*await load_document_relations(ctx, model.name), *dependent_fields)
        if field.type == "one2many"
        and field.stored
        and not matches_any_glob(NON_CASCADING_RELATIONS, f"{model.name}:{field.relation}")
    ]


def _has_additional_records(related_model: str, related_ids: Collection[int], ids: list[int]) -> bool:
    """Return whether `related_ids` is non-empty or, if `related_model` is `product.product`, longer than `ids`."""
    return len(related_ids) > (len(ids) if related_model == "product.product" else 0)


async def _add_child_address_changes(ctx: CallContext, inputs: list[RecordInput]) -> None:
    if address_inputs := [record_input for record_input in inputs if record_input.values.keys() & set(ADDRESS_FIELDS)]:
        address_inputs[0].side_effects += await find_cascaded_address_changes(ctx, collect_ids(address_inputs))


async def _add_sibling_variant_changes(ctx: CallContext, inputs: list[RecordInput]) -> None:
    """Add a write on the other variants of each template, if `inputs` write a field that the template stores."""
    ids = collect_ids(filter(_has_template_value, inputs))
    domain = [["product_tmpl_id.product_variant_ids", "in", ids], ["id", "not in", ids]]
    if ids and (sibling_ids := await get_unfiltered_row_reader(ctx, "product.product").search_ids(domain)):
        inputs[0].side_effects.append(RecordChange("product.product", "write", sibling_ids))


def _has_template_value(variant_input: RecordInput) -> bool:
    fields = (variant_input.fields[name] for name in variant_input.values)
    return any(field.rules.is_shared_by_variants or field.related.startswith("product_tmpl_id.") for field in fields)
