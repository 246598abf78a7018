"""Guards for the contacts (`res.partner`) that belong to a user or to a company."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from app import Json
from app.changes.change import FieldRestriction, RecordChange
from app.changes.record_input import RecordInput
from app.context.call_context import CallContext
from app.model_rules.base import (
    ADDRESS_FIELDS,
    CONTACT_DETAIL_FIELDS,
    HIERARCHY_FIELDS,
    TAX_ID_FIELD,
    UNGUARDED_CONTACT_FIELDS,
)
from app.rows.row_filter import get_row_reader, get_unfiltered_row_reader
from app.schema.fields import X2MANY_TYPES, Field, Model, get_relation_ids, load_all_fields, resolve_unchecked_path

USER_EMAIL_RESTRICTION = FieldRestriction(
    "res.partner", "email", "users: this would change the email of a user's contact"
)
COMPANY_CHANGE = RecordChange("res.company", "write", approval_reason="This would change a company's own contact")


class _AffectedRecord(NamedTuple):
    """A record that `record_input` writes to, directly or through a relation."""

    record_id: int
    record_input: RecordInput


async def guard_contact_details(ctx: CallContext, field: Field, record_inputs: list[RecordInput]) -> None:
    """Flag the inputs whose `field` changes a user's email, or a company's email or phone number.

    Changing the email of a user's contact allows a password reset for that user. All `record_inputs` write `field`.
    """
    if str(field) == "res.partner.email":
        contacts = [
            _AffectedRecord(contact_id, record_input)
            for record_input in record_inputs
            for contact_id in record_input.ids
        ]
        await _check_detail_change(ctx, field, "email", contacts)
    for path, detail_field in get_mirrored_contact_fields(field).items():
        steps = await resolve_unchecked_path(ctx, field.model, path) or []
        if steps and steps[-1].relation in ("res.partner", "res.users"):
            contacts = await _find_related_contacts(ctx, steps, record_inputs)
            await _check_detail_change(ctx, field, detail_field, contacts)


async def _check_detail_change(
    ctx: CallContext, field: Field, detail_field: str, contacts: list[_AffectedRecord]
) -> None:
    """Flag the inputs whose value for `field` changes `detail_field` on a user's or a company's contact."""
    changed_contacts = await _filter_changed_contacts(ctx, field, detail_field, contacts)
    contact_ids = [contact.record_id for contact in changed_contacts]
    user_contact_ids = await filter_user_contacts(ctx, contact_ids) if detail_field == "email" else set()
    # `guard_company_contacts` covers direct writes to a contact.
    company_contact_ids = await filter_company_contacts(ctx, contact_ids) if field.model != "res.partner" else set()
    for contact_id, record_input in changed_contacts:
        if contact_id in user_contact_ids:
            record_input.restrictions.append(USER_EMAIL_RESTRICTION)
        if contact_id in company_contact_ids:
            record_input.side_effects.append(COMPANY_CHANGE)


async def _filter_changed_contacts(
    ctx: CallContext, field: Field, detail_field: str, contacts: list[_AffectedRecord]
) -> list[_AffectedRecord]:
    """Return the `contacts` whose stored `detail_field` differs from their input's value for `field`."""
    if not contacts:
        return []
    domain = [["id", "in", [contact.record_id for contact in contacts]]]
    reader = get_unfiltered_row_reader(_build_all_companies_context(ctx), "res.partner")
    rows = await reader.search_read(domain, [detail_field])
    stored_values = {row["id"]: row[detail_field] for row in rows}
    return [
        contact
        for contact in contacts
        if stored_values.get(contact.record_id) != contact.record_input.values[field.name]
    ]


async def _find_related_contacts(
    ctx: CallContext, steps: list[Field], record_inputs: list[RecordInput]
) -> list[_AffectedRecord]:
    """Return the contacts at the end of the field path `steps`. A path to `res.users` is extended by `partner_id`."""
    records = [
        _AffectedRecord(related_id, record_input)
        for record_input in record_inputs
        for related_id in _iter_related_ids(record_input, steps[0])
    ]
    remaining_steps = steps[1:]
    if steps[-1].relation == "res.users":
        remaining_steps += await resolve_unchecked_path(ctx, "res.users", "partner_id") or []
    for step in remaining_steps:
        records = await _read_related_records(ctx, step, records) if records else []
    return records


def _iter_related_ids(record_input: RecordInput, field: Field) -> Iterator[int]:
    """Yield the ids that the relation `field` will hold after the write."""
    yield from record_input.parent_ids.get(field.name, ())
    if field.type == "many2one" and field.name in record_input.values:
        yield from get_relation_ids(record_input.serialize_value(field.name), field)
    elif record_input.ids:
        for row in record_input.stored_rows:
            yield from get_relation_ids(row.get(field.name), field)
    else:
        yield from get_relation_ids(record_input.defaults.get(field.name), field)


async def _read_related_records(
    ctx: CallContext, field: Field, records: list[_AffectedRecord]
) -> list[_AffectedRecord]:
    rows = await get_row_reader(ctx, field.model).read_rows(
        list({record.record_id for record in records}), [field.name]
    )
    related_ids = {row["id"]: get_relation_ids(row[field.name], field) for row in rows}
    return [
        _AffectedRecord(related_id, record_input)
        for record_id, record_input in records
        for related_id in related_ids.get(record_id, ())
    ]


async def guard_company_contacts(ctx: CallContext, model: Model, record_inputs: list[RecordInput]) -> None:
    """Add `COMPANY_CHANGE` to each input that changes a company's contact, directly or through a child contact.

    A company's name, address and tax id are stored on its contact.
    """
    contacts: list[_AffectedRecord] = []
    for record_input in filter(_writes_guarded_field, record_inputs):
        contacts += [_AffectedRecord(contact_id, record_input) for contact_id in record_input.ids]
    contacts += await _find_changed_ancestors(ctx, model, record_inputs)
    company_contact_ids = await filter_company_contacts(ctx, [contact.record_id for contact in contacts])
    for record_input in {contact.record_input for contact in contacts if contact.record_id in company_contact_ids}:
        record_input.side_effects.append(COMPANY_CHANGE)


def _writes_guarded_field(record_input: RecordInput) -> bool:
    return any(
        name not in UNGUARDED_CONTACT_FIELDS and record_input.fields[name].type not in X2MANY_TYPES
        for name in record_input.values
    )


async def _find_changed_ancestors(
    ctx: CallContext, model: Model, record_inputs: list[RecordInput]
) -> list[_AffectedRecord]:
    """Return the parents and commercial partners to which Odoo would propagate a new address or tax id."""
    propagations = [
        (_AffectedRecord(parent_id, record_input), values)
        for record_input in record_inputs
        for parent_id, values in _iter_propagated_values(model, record_input)
    ]
    if not propagations:
        return []
    parent_ids = list({parent.record_id for parent, _ in propagations})
    field_names = ["commercial_partner_id", TAX_ID_FIELD, *ADDRESS_FIELDS]
    rows = await get_unfiltered_row_reader(_build_all_companies_context(ctx), model.name).read_rows(
        parent_ids, field_names, load=None
    )
    rows_by_id = {row["id"]: row for row in rows}
    ancestors = []
    for parent, values in propagations:
        parent_row = rows_by_id[parent.record_id]
        if not values.items() <= parent_row.items():
            ancestors += [parent, _AffectedRecord(parent_row["commercial_partner_id"], parent.record_input)]
    return ancestors


def _iter_propagated_values(model: Model, record_input: RecordInput) -> Iterator[tuple[int, Json]]:
    """Yield (parent id, values) for each parent contact to which Odoo propagates values of `record_input`."""
    if not get_parent_sync_fields(model, list(record_input.values)):
        return
    for row in record_input.predict_rows():
        if row.get("parent_id") and (names := _get_propagated_fields(row, record_input.values)):
            yield row["parent_id"], {name: row[name] for name in names}


def _get_propagated_fields(row: Json, written_values: Json) -> list[str]:
    shares_address = row.get("type", "contact") == "contact"
    names = [name for name in ADDRESS_FIELDS if shares_address and name in written_values]
    if TAX_ID_FIELD in written_values or ("parent_id" in written_values and row.get(TAX_ID_FIELD)):
        names.append(TAX_ID_FIELD)
    return names


async def filter_company_contacts(ctx: CallContext, contact_ids: list[int]) -> set[int]:
    """Return the `contact_ids` that are the contact of a `res.company`."""
    if not contact_ids:
        return set()
    if "ref_company_ids" in await load_all_fields(ctx, "res.partner"):
        # A search on `ref_company_ids` also matches companies that the user can't read.
        domain = [["id", "in", contact_ids], ["ref_company_ids", "!=", False]]
        return set(await get_unfiltered_row_reader(_build_all_companies_context(ctx), "res.partner").search_ids(domain))
    reader = get_unfiltered_row_reader(_build_all_companies_context(ctx), "res.company")
    rows = await reader.search_read([["partner_id", "in", contact_ids]], ["partner_id"])
    return {row["partner_id"][0] for row in rows}


async def filter_user_contacts(ctx: CallContext, contact_ids: list[int]) -> set[int]:
    """Return the `contact_ids` that are the contact of a user."""
    if not contact_ids:
        return set()
    domain = [["id", "in", contact_ids], "|", ["user_ids", "!=", False], ["partner_share", "=", False]]
    return set(await get_unfiltered_row_reader(_build_all_companies_context(ctx), "res.partner").search_ids(domain))


def get_mirrored_contact_fields(field: Field | None) -> dict[str, str]:
    """Return {relation path: contact field name} for each contact field that Odoo may update from `field`.

    For example, Odoo copies a lead's `email_from` to the `email` of the lead's `partner_id`.
    """
    depends = (*field.depends, *field.rules.undeclared_depends) if field and field.type == "char" else ()
    split_paths = (dependency.rpartition(".") for dependency in depends)
    return {path: name for path, _, name in split_paths if path and name in CONTACT_DETAIL_FIELDS}


def get_parent_sync_fields(model: Model, written_names: list[str]) -> list[str]:
    """Return the fields that control propagation to a parent contact, or [] if `written_names` can't trigger it."""
    trigger_fields = {TAX_ID_FIELD, *HIERARCHY_FIELDS, *ADDRESS_FIELDS}
    may_propagate = model.name == "res.partner" and not trigger_fields.isdisjoint(written_names)
    return ["parent_id", "type", TAX_ID_FIELD] if may_propagate else []


def _build_all_companies_context(ctx: CallContext) -> CallContext:
    """Return a context whose reads include archived records, in all of the user's companies.

    `ctx.with_odoo_context` would restrict `allowed_company_ids` to the companies of the caller's role.
    """
    return replace(ctx, odoo=ctx.odoo.with_context(active_test=False, allowed_company_ids=ctx.user.company_ids))
