"""Guards for contact and lead merges. A merge requires approval, and is denied if it allows an account takeover."""

from app import Json
from app.changes.change import RecordChange
from app.changes.guards.contacts import filter_user_contacts
from app.context.call_context import CallContext
from app.errors import ForbiddenError
from app.policy.defaults import CONTACT_MERGE_WIZARD, SAFE_OPEN_RULES
from app.rows.row_filter import get_unfiltered_row_reader
from app.schema.fields import Model

LEAD_MODEL = "crm.lead"
LEAD_MERGE_METHOD = "merge_opportunity"
USER_CONTACT_DENIAL = (
    "is closed by the rule on users: this would change a user's contact. A person can merge them in Odoo itself."
)


async def guard_contact_merge_wizard(ctx: CallContext, model: Model, ids: list[int]) -> list[RecordChange]:
    """Return the merges that the contact merge wizards `ids` would perform."""
    rows = await _read_rows(ctx, model, ids, ["partner_ids"])
    return [await _plan_contact_merge(ctx, row["partner_ids"]) for row in rows]


async def guard_lead_merge(ctx: CallContext, model: Model, ids: list[int]) -> list[RecordChange]:
    """Return the merge of the leads `ids`."""
    return [await _plan_lead_merge(ctx, ids)]


async def guard_lead_merge_wizard(ctx: CallContext, model: Model, ids: list[int]) -> list[RecordChange]:
    """Return the merges that the lead merge wizards `ids` would perform."""
    rows = await _read_rows(ctx, model, ids, ["opportunity_ids"])
    return [await _plan_lead_merge(ctx, row["opportunity_ids"]) for row in rows]


async def guard_lead_conversion_wizard(ctx: CallContext, model: Model, ids: list[int]) -> list[RecordChange]:
    """Return the merges that the lead conversion wizards `ids` would perform."""
    rows = await _read_rows(ctx, model, ids, ["name", "lead_id", "duplicated_lead_ids", "partner_id"])
    return [
        await _plan_lead_merge(ctx, [row["lead_id"], *row["duplicated_lead_ids"]], row["partner_id"])
        for row in rows
        if row["name"] == "merge"
    ]


async def guard_lead_mass_conversion_wizard(ctx: CallContext, model: Model, ids: list[int]) -> list[RecordChange]:
    """Reject the mass conversion wizards `ids` if they would merge leads and `open` doesn't list lead merges."""
    rows = await _read_rows(ctx, model, ids, ["deduplicate", "name"])
    merges_leads = any(row["deduplicate"] or row["name"] == "merge" for row in rows)
    if merges_leads and not ctx.policy.has_open_rule(LEAD_MODEL, LEAD_MERGE_METHOD):
        open_rule = SAFE_OPEN_RULES[f"{LEAD_MODEL}:{LEAD_MERGE_METHOD}"]
        hint = ctx.policy.format_resolution_hint(f'add "{open_rule}" to `open`')
        raise ForbiddenError(
            "This wizard selects the leads to merge at run time, so the merge can't be approved. Pass the "
            f'`values` {{"deduplicate": false}}. {hint}'
        )
    return []


async def _read_rows(ctx: CallContext, model: Model, ids: list[int], field_names: list[str]) -> list[Json]:
    return await get_unfiltered_row_reader(ctx, model.name, active_test=False).read_rows(ids, field_names, load=None)


async def _plan_contact_merge(ctx: CallContext, ids: list[int]) -> RecordChange:
    """Return the merge of the contacts `ids`, or raise `ForbiddenError` if any contact belongs to a user."""
    ctx.policy.check_action("res.partner", "unlink")
    if not ctx.policy.has_exact_model_open_rule(CONTACT_MERGE_WIZARD, "action_merge") and await filter_user_contacts(
        ctx, ids
    ):
        raise ForbiddenError(f"Merging these contacts {USER_CONTACT_DENIAL}")
    contact_write = RecordChange("res.partner", "write", sorted(ids))
    return RecordChange(
        CONTACT_MERGE_WIZARD,
        "action_merge",
        side_effects=(contact_write,),
        approval_reason="This would merge contacts, for good",
    )


async def _plan_lead_merge(ctx: CallContext, ids: list[int], contact_id: int = 0) -> RecordChange:
    """Return the change that merges the leads `ids`, optionally under the contact `contact_id`."""
    ids = sorted(set(ids))
    await _check_user_emails(ctx, ids, contact_id)
    return RecordChange(
        LEAD_MODEL,
        LEAD_MERGE_METHOD,
        side_effects=(RecordChange(LEAD_MODEL, "write", ids),),
        approval_reason="This would merge leads, for good",
    )


async def _check_user_emails(ctx: CallContext, lead_ids: list[int], contact_id: int) -> None:
    """Raise `ForbiddenError` if merging the leads could change the email of a user's contact.

    Odoo writes one lead's email to another lead's contact, and that email's owner can reset the user's password.
    """
    leads = await get_unfiltered_row_reader(ctx, LEAD_MODEL).read_rows(
        lead_ids, ["partner_id", "email_from"], load=None
    )
    contact_ids = [contact_id, *(lead["partner_id"] for lead in leads)]
    user_contact_ids = await filter_user_contacts(ctx, list(filter(None, contact_ids)))
    if not user_contact_ids or ctx.policy.has_exact_model_open_rule(LEAD_MODEL, LEAD_MERGE_METHOD):
        return
    lead_emails = {lead["email_from"] for lead in leads if lead["email_from"]}
    contacts = await get_unfiltered_row_reader(ctx, "res.partner").read_rows(list(user_contact_ids), ["email"])
    if any(lead_emails - {contact["email"]} for contact in contacts):
        raise ForbiddenError(f"Merging these leads {USER_CONTACT_DENIAL}")
