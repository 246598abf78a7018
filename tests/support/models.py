"""A call context with a few synthetic models, for logic that sends no request to Odoo."""

import asyncio
from zoneinfo import ZoneInfo

from app.caller import Caller, Credential
from app.context.approval_gate import ApprovalGate
from app.context.call_context import User
from app.context.journal import ChangeJournal
from app.context.unit_of_work import UnitOfWork, WriteContext
from app.odoo import OdooInstance
from app.policy import Policy
from app.schema.fields import build_field
from app.settings import Settings
from app.storage import LockSet, Scope
from app.utils.admission import AdmissionQueue, MemoryReservation
from app.utils.units import GIB

MODELS = {
    "shop.order": {
        "name": {"type": "char", "size": 10},
        "note": {"type": "html"},
        "urgent": {"type": "boolean"},
        "copies": {"type": "integer"},
        "amount": {"type": "float"},
        "total": {"type": "float", "readonly": True, "depends": ["line_ids"]},
        "kind": {"type": "selection", "selection": [["in", "Purchase"], ["out", "Sale"]]},
        "day": {"type": "date"},
        "moment": {"type": "datetime"},
        "access_token": {"type": "char"},
        "setup_id": {"type": "many2one", "relation": "ir.shop.setup"},
        "setup_code": {"type": "char", "related": "setup_id.code", "store": False},
        "line_ids": {"type": "one2many", "relation": "shop.line", "relation_field": "order_id"},
    },
    "shop.line": {"order_id": {"type": "many2one", "relation": "shop.order"}, "quantity": {"type": "float"}},
    "ir.shop.setup": {"code": {"type": "char"}},
}
FIELDS = {
    model: {
        name: build_field(model, name, attributes) for name, attributes in {"id": {"type": "integer"}, **fields}.items()
    }
    for model, fields in MODELS.items()
}


def build_context(zone="Europe/Rome", **rules):
    """Return a `WriteContext` with the timezone `zone`, a policy with `rules`, and an unreachable Odoo URL."""
    credential = Credential("ann", "secret")
    odoo = OdooInstance(Settings(_env_file=None, odoo_url="http://127.0.0.1:9", odoo_password="secret"))
    user = User(7, "Ann", "ann", contact_id=8, has_email=True, lang="en_US", tz=zone, company_ids=[1])
    locks = LockSet(None, Scope("offline").with_database("offline"))
    return WriteContext(
        odoo.create_connection(credential),
        Caller("ann", credential, Policy(**rules)),
        user,
        ZoneInfo(zone),
        MemoryReservation(AdmissionQueue(GIB)),
        work=UnitOfWork(locks, ChangeJournal(), ApprovalGate(), job=None),
        hourly_totals=None,
        mail_history=None,
        fetch_undo_quota_usage=lambda: asyncio.sleep(0, 0),
    )


def run_with_models(work, **rules):
    """Return the result of `work(ctx)`, with `FIELDS` already in the metadata cache."""

    async def run_work():
        ctx = build_context(**rules)
        for model, fields in FIELDS.items():
            await ctx.odoo.get_cached_metadata(("fields", model), lambda fields=fields: asyncio.sleep(0, fields))
        return await work(ctx)

    return asyncio.run(run_work())
