"""Finds the records between which Odoo may copy the value of a field, such as a company and its contacts."""

from collections import defaultdict

from app import Json
from app.context.call_context import CallContext
from app.odoo.domains import Domain, build_or_domain_from_conditions
from app.rows.row_filter import get_unfiltered_row_reader
from app.rows.snapshots import RecordKey
from app.schema.fields import Field, load_all_fields


async def find_linked_records(ctx: CallContext, field: Field, ids: list[int]) -> dict[int, set[RecordKey]]:
    """Return, for each of `ids`, the records of its model with which it may share the value of `field`.

    These are the record itself, its parents, children and siblings, and the records whose `field` has the same source.
    """
    linked_records = {record_id: {(field.model, record_id)} for record_id in ids}
    relation_fields = await _load_relation_fields(ctx, field)
    if not relation_fields:
        return linked_records
    reader = get_unfiltered_row_reader(ctx, field.model, active_test=False)
    names = [relation_field.name for relation_field in relation_fields]
    rows = await reader.read_rows(ids, names, load=None)
    keys_by_id = {row["id"]: _get_group_keys(row, relation_fields) for row in rows}
    candidate_ids = await reader.search_ids(_build_group_domain(set().union(*keys_by_id.values()), relation_fields))

    members_by_key = defaultdict(set)
    for row in await reader.read_rows(candidate_ids, names, load=None):
        for key in _get_group_keys(row, relation_fields):
            members_by_key[key].add((field.model, row["id"]))
    for record_id, keys in keys_by_id.items():
        linked_records[record_id].update(*(members_by_key[key] for key in keys))
    return linked_records


async def _load_relation_fields(ctx: CallContext, field: Field) -> list[Field]:
    """Return the stored many2one fields that lead to the model of `field`, or to the source of its value."""
    fields = (await load_all_fields(ctx, field.model)).values()
    return [
        other
        for other in fields
        if other.type == "many2one" and other.stored
        if other.relation == field.model or await _leads_to_source(ctx, other, field)
    ]


async def _leads_to_source(ctx: CallContext, relation_field: Field, field: Field) -> bool:
    """Return whether `field` depends on a field of the same name or type that is reached through `relation_field`."""
    prefix = f"{relation_field.name}."
    if (field.related or "").startswith(prefix):
        return True
    paths = (*field.depends, *field.rules.undeclared_depends)
    if not (suffixes := {path.removeprefix(prefix) for path in paths if path.startswith(prefix)}):
        return False
    if any(suffix.rpartition(".")[2] == field.name for suffix in suffixes):
        return True
    sources = await load_all_fields(ctx, relation_field.relation)
    types = {(sources[name].type, sources[name].relation) for name in suffixes & sources.keys()}
    return (field.type, field.relation) in types


def _get_group_keys(row: Json, relation_fields: list[Field]) -> set[RecordKey]:
    """Return the record of `row` and the targets of its `relation_fields`. Linked records have a key in common."""
    targets = {(field.relation, row[field.name]) for field in relation_fields if row[field.name]}
    return {(relation_fields[0].model, row["id"]), *targets}


def _build_group_domain(keys: set[RecordKey], relation_fields: list[Field]) -> Domain:
    """Return a domain for the records that have any of `keys` as a group key."""
    models_by_name = {"id": relation_fields[0].model} | {field.name: field.relation for field in relation_fields}
    return build_or_domain_from_conditions(
        [
            [name, "in", [record_id for key_model, record_id in keys if key_model == model]]
            for name, model in models_by_name.items()
        ]
    )
