"""Guards against payments to the wrong bank account, and against bank accounts that an e-invoice adds."""

import asyncio
import io
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

from defusedxml.ElementTree import fromstring
from pypdf import PdfReader

from app import Json
from app.changes.change import RecordChange
from app.changes.guards.contacts import filter_company_contacts
from app.changes.record_input import RecordInput
from app.context.call_context import CallContext
from app.context.unit_of_work import WriteContext
from app.model_rules.account import OUTGOING_PAYMENT_VALUES, PAYEE_FIELDS
from app.model_rules.base import HIERARCHY_FIELDS
from app.odoo.domains import build_or_domain_from_conditions
from app.odoo.metadata import get_attachment_content_field
from app.rows.row_filter import get_unfiltered_row_reader
from app.schema.fields import Field, Model, get_relation_ids
from app.schema.model_traits import is_wizard

BANK_ACCOUNT_MODEL = "res.partner.bank"
PAYMENT_REDIRECTION = RecordChange(
    BANK_ACCOUNT_MODEL, "write", approval_reason="This would send money to an account that isn't the payee's"
)
E_INVOICE_APPROVAL_REASON = "This e-invoice names a bank account, which Odoo may add"
UNREADABLE_FILE_PLACEHOLDER = "(the file could not be read)"
ACCOUNT_TAG_PATTERN = re.compile("iban|bank|account(?!ing)", re.IGNORECASE)
# Byte order marks and whitespace, in UTF-8 and UTF-16.
XML_LEADING_BYTES = b"\xef\xbb\xbf\xff\xfe\0 \t\r\n"


async def guard_payees(ctx: CallContext, model: Model, record_inputs: list[RecordInput]) -> None:
    """Add `PAYMENT_REDIRECTION` to each input whose bank account would not belong to its payee.

    Wizards are skipped: Odoo computes a wizard's payee on save, so `find_wizard_side_effects` checks the saved wizard.
    """
    account_fields = get_bank_account_fields(model.fields)
    if not account_fields or model.name == "res.partner" or await is_wizard(ctx, model.name):
        return
    input_rows = [
        (record_input, row)
        for record_input in record_inputs
        for row in _predict_payee_rows(model, record_input, account_fields)
    ]
    redirections = await detect_redirected_payments(ctx, model, [row for _, row in input_rows])
    for (record_input, _), is_redirected in zip(input_rows, redirections, strict=True):
        if is_redirected:
            record_input.side_effects.append(PAYMENT_REDIRECTION)


def _predict_payee_rows(model: Model, record_input: RecordInput, account_fields: list[str]) -> list[Json]:
    """Return the predicted rows if `record_input` writes a payee field. Fields that Odoo will recompute are False."""
    values = record_input.values
    if not get_payee_fields(model.fields, list(values)):
        return []
    recomputed_fields = model.get_affected_fields(values) - values.keys() - record_input.defaults.keys()
    unknown_values = dict.fromkeys(recomputed_fields & set(account_fields), False)
    if any(record_input.fields[name].rules.moves_bank_account for name in values):
        unknown_values |= dict.fromkeys(PAYEE_FIELDS, False)
    return [row | unknown_values for row in record_input.predict_rows()]


async def guard_contact_hierarchy(ctx: CallContext, model: Model, record_inputs: list[RecordInput]) -> None:
    """Add `PAYMENT_REDIRECTION` to each input that would make one payee the child of another.

    After reparenting, the vendor's bills are paid to the parent's bank account, and the parent's bills may be paid
    to the vendor's bank account.
    """
    moves = list(_iter_parent_changes(record_inputs))
    if not moves:
        return
    parent_ids = {parent_id for *_, parent_id in moves}
    commercial_ids = await _read_many2one_ids(ctx, model.name, parent_ids, "commercial_partner_id")
    contact_ids = [contact_id for _, contact_id, _ in moves]
    payee_ids = await _filter_payees(ctx, model, [*commercial_ids.values(), *contact_ids])
    for record_input, contact_id, parent_id in moves:
        if {contact_id, commercial_ids[parent_id]} <= payee_ids:
            record_input.side_effects.append(PAYMENT_REDIRECTION)


def _iter_parent_changes(record_inputs: list[RecordInput]) -> Iterator[tuple[RecordInput, int, int]]:
    """Yield the input, contact id and parent id for each existing contact whose `HIERARCHY_FIELDS` are written."""
    for record_input in record_inputs:
        if record_input.ids and record_input.values.keys() & set(HIERARCHY_FIELDS):
            rows = record_input.predict_rows()
            yield from ((record_input, row["id"], row["parent_id"]) for row in rows if row.get("parent_id"))


async def _filter_payees(ctx: CallContext, contact_model: Model, contact_ids: list[int]) -> set[int]:
    """Return the `contact_ids` that have a bank account or are vendors."""
    conditions: list[list[Any]] = [["bank_ids", "!=", False]]
    if "supplier_rank" in contact_model.fields:
        conditions.append(["supplier_rank", ">", 0])
    reader = get_unfiltered_row_reader(ctx, contact_model.name, active_test=False)
    return set(await reader.search_ids([["id", "in", contact_ids], *build_or_domain_from_conditions(conditions)]))


def get_bank_account_fields(fields: dict[str, Field]) -> list[str]:
    """Return the names of the `fields` through which a record selects a bank account."""
    relations = (
        field for field in fields.values() if field.relation == BANK_ACCOUNT_MODEL and field.type != "one2many"
    )
    return [field.name for field in relations if field.stored or (field.related and not field.readonly)]


def get_payee_fields(fields: dict[str, Field], written_names: list[str]) -> list[str]:
    """Return the names of all `fields` that determine the payee, or [] if `written_names` contains no such field."""
    account_fields = get_bank_account_fields(fields)
    moving_fields = [name for name in written_names if name in fields and fields[name].rules.moves_bank_account]
    candidates = (*account_fields, *PAYEE_FIELDS, *OUTGOING_PAYMENT_VALUES, *moving_fields)
    payee_fields = [name for name in candidates if name in fields]
    return payee_fields if account_fields and set(written_names) & set(payee_fields) else []


async def detect_redirected_payments(ctx: CallContext, model: Model, rows: list[Json]) -> list[bool]:
    """Return, for each of `rows`, whether the row refers to a bank account of an unexpected account holder.

    The expected holder is the payee. For an incoming payment, any company in the database is also accepted.
    """
    account_fields = [model.fields[name] for name in get_bank_account_fields(model.fields)]
    account_ids_by_row = [_get_account_ids(row, account_fields) for row in rows]
    if not any(account_ids_by_row):
        return [False] * len(rows)
    payee_field = next(iter(model.filter_existing_fields(*PAYEE_FIELDS)), "")
    holder_ids = await _read_many2one_ids(ctx, BANK_ACCOUNT_MODEL, set(chain(*account_ids_by_row)), "partner_id")
    contact_ids = {row[payee_field] for row in rows if row.get(payee_field)} | set(holder_ids.values())
    commercial_ids = await _read_many2one_ids(ctx, "res.partner", contact_ids, "commercial_partner_id")
    company_contact_ids = await filter_company_contacts(ctx, list(holder_ids.values()))

    def is_redirected(row: Json, account_ids: list[int]) -> bool:
        expected_ids = {commercial_ids[row[payee_field]]} if row.get(payee_field) else set()
        if not _is_outgoing_payment(row):
            expected_ids |= company_contact_ids
        return any(commercial_ids[holder_ids[account_id]] not in expected_ids for account_id in account_ids)

    return list(map(is_redirected, rows, account_ids_by_row, strict=True))


def _get_account_ids(row: Json, account_fields: list[Field]) -> list[int]:
    return [account_id for field in account_fields for account_id in get_relation_ids(row.get(field.name), field)]


def _is_outgoing_payment(row: Json) -> bool:
    return any(row.get(name) in values for name, values in OUTGOING_PAYMENT_VALUES.items())


async def _read_many2one_ids(ctx: CallContext, model_name: str, ids: set[int], field_name: str) -> dict[int, int]:
    """Return the id in `field_name` for each of the records `ids`."""
    rows = await get_unfiltered_row_reader(ctx, model_name).read_rows(list(ids), [field_name], load=None) if ids else []
    return {row["id"]: row[field_name] for row in rows}


async def find_e_invoice_side_effects(ctx: WriteContext, attachment_ids: list[int]) -> list[RecordChange]:
    """Return the bank accounts that Odoo may create when it parses the attachments as e-invoices."""
    # The locks prevent another call from replacing a file between this check and the write.
    await ctx.work.lock_records(("ir.attachment", attachment_id) for attachment_id in attachment_ids)
    content_field = await get_attachment_content_field(ctx.odoo)
    reader = get_unfiltered_row_reader(ctx, "ir.attachment")
    side_effects = []
    for attachment_id in attachment_ids:
        content = await reader.read_file_content(attachment_id, content_field)
        if accounts := await asyncio.to_thread(extract_bank_accounts, content or b""):
            values = {"acc_number": ", ".join(dict.fromkeys(accounts))}
            side_effects.append(
                RecordChange(BANK_ACCOUNT_MODEL, "create", after=values, approval_reason=E_INVOICE_APPROVAL_REASON)
            )
    return side_effects


def extract_bank_accounts(content: bytes) -> list[str]:
    """Return the bank account details in an XML file, or in the XML files that a PDF embeds.

    A file that fails to parse may still contain an account, so the result is `[UNREADABLE_FILE_PLACEHOLDER]`.
    """
    try:
        if b"%PDF" in content[:1024]:
            embedded_files = chain(*PdfReader(io.BytesIO(content)).attachments.values())
            return [account for file in embedded_files for account in extract_bank_accounts(file)]
        if content.lstrip(XML_LEADING_BYTES).startswith(b"<"):
            return _extract_xml_accounts(content)
    except Exception:
        may_contain_xml = not content.startswith(b"%PDF") or b"EmbeddedFile" in content
        return [UNREADABLE_FILE_PLACEHOLDER] if may_contain_xml else []
    return []


def _extract_xml_accounts(content: bytes) -> list[str]:
    accounts = []
    for element in fromstring(content).iter():
        if ACCOUNT_TAG_PATTERN.search(element.tag.rpartition("}")[2]):
            text = " ".join([*element.itertext(), *element.attrib.values()])
            accounts.append(" ".join(text.split()))
    return accounts
