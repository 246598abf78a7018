"""The calls under test. Each function creates its records in `database`, and returns a `KeyedCall`."""

from dataclasses import dataclass, replace

from tests.support.fake_odoo.schema import BANK_ACCOUNT, CONTACT, ORDER, TAG

CALLS = {}
KEY = "key-1"


@dataclass(frozen=True)
class KeyedCall:
    """A tool call, which the client sends with an idempotency key."""

    tool: str
    arguments: dict
    is_reversible: bool = False
    # The arguments of a call that does the same work from the start, if those differ from `arguments`.
    restart_arguments: dict | None = None
    is_idempotent: bool = False  # Whether a new call skips the work that an earlier call has committed.
    other_replica: str = "second"
    write_latency_seconds: int = 0
    rejected_method: str = ""  # Odoo rejects the first request for this method.


def register_call(name):
    return lambda function: CALLS.setdefault(name, function)


def build_create_step(name):
    return {"tool": "odoo_create", "arguments": {"model": CONTACT, "values": {"name": name}}}


def build_payment_arguments(database, **wizard):
    order_id = database.create(ORDER, name="S1", partner_id=database.create(CONTACT, name="Customer"))
    wizard = {"values": {"name": "Payment"}, "button": "Create Payment", **wizard}
    return {"model": ORDER, "ids": [order_id], "method": "Pay", "wizard": wizard}


@register_call("create")
def build_create(_database, _call_tool):
    return KeyedCall(**build_create_step("Ada"), is_reversible=True)


@register_call("create_via_alias")
def build_create_via_alias(_database, _call_tool):
    return KeyedCall(**build_create_step("Ada"), is_reversible=True, other_replica="aliased")


@register_call("write")
def build_write(database, _call_tool):
    ids = [database.create(CONTACT, name=name, function="Clerk") for name in ("Ada", "Bob")]
    return KeyedCall("odoo_write", {"model": CONTACT, "ids": ids, "values": {"function": "Buyer"}}, is_reversible=True)


@register_call("delete")
def build_delete(database, _call_tool):
    return KeyedCall("odoo_unlink", {"model": TAG, "ids": [database.create(TAG, name="Obsolete")]})


@register_call("wizard")
def build_wizard(database, _call_tool):
    return KeyedCall("odoo_call_method", build_payment_arguments(database))


@register_call("wizard_token")
def build_wizard_token(database, call_tool):
    arguments = build_payment_arguments(database)
    token = call_tool("odoo_call_method", {name: arguments[name] for name in ("model", "ids", "method")})["wizard"][
        "token"
    ]
    answer = arguments | {"wizard": arguments["wizard"] | {"token": token}}
    return KeyedCall("odoo_call_method", answer, restart_arguments=arguments)


@register_call("message")
def build_message(database, _call_tool):
    [order_id] = build_payment_arguments(database)["ids"]
    return KeyedCall("odoo_post_message", {"model": ORDER, "id": order_id, "body": "Called the customer."})


@register_call("batch")
def build_batch(database, _call_tool):
    contact_id = database.create(CONTACT, name="Cy", function="Clerk")
    write = {
        "tool": "odoo_write",
        "arguments": {"model": CONTACT, "ids": [contact_id], "values": {"function": "Buyer"}},
    }
    steps = [build_create_step("Ada"), write, build_create_step("Bob")]
    return KeyedCall("odoo_batch", {"steps": steps}, is_reversible=True)


@register_call("slow_batch")
def build_slow_batch(database, call_tool):
    """Return a batch that runs long enough for heartbeats, lease renewals and an early response."""
    return replace(build_batch(database, call_tool), write_latency_seconds=7)


@register_call("resumed_batch")
def build_resumed_batch(database, call_tool):
    """Return a batch whose second step fails once, so that faults also occur in the second attempt."""
    return replace(build_batch(database, call_tool), rejected_method="write")


@register_call("batch_with_job_step")
def build_batch_with_job_step(_database, _call_tool):
    steps = [build_create_step("Ada"), {"tool": "odoo_job", "arguments": {}}, build_create_step("Bob")]
    return KeyedCall("odoo_batch", {"steps": steps}, is_reversible=True)


@register_call("import")
def build_import(_database, _call_tool):
    data = "name,parent_id\nRoot,\nBranch,Root\nLeaf,Branch\n"  # Each level of the hierarchy is one transaction.
    return KeyedCall("data_import", {"model": TAG, "format": "csv", "data": data}, is_reversible=True)


@register_call("import_by_key")
def build_import_by_key(database, _call_tool):
    database.create(CONTACT, name="Ada", ref="A", function="Clerk")
    data = "ref,name,function\nA,Ada,Buyer\nB,Bob,Buyer\n"
    arguments = {"model": CONTACT, "format": "csv", "data": data, "key": ["ref"]}
    return KeyedCall("data_import", arguments, is_reversible=True)


@register_call("approved")
def build_approved(database, _call_tool):
    values = {"acc_number": "DE89370400440532013000", "partner_id": database.create(CONTACT, name="Vendor")}
    return KeyedCall("odoo_create", {"model": BANK_ACCOUNT, "values": values})


@register_call("approved_batch")
def build_approved_batch(database, call_tool):
    account = build_approved(database, call_tool)
    steps = [build_create_step("Ada"), {"tool": account.tool, "arguments": account.arguments}, build_create_step("Bob")]
    return KeyedCall("odoo_batch", {"steps": steps})


@register_call("undo")
def build_undo(database, call_tool):
    batch = build_batch(database, call_tool)
    return KeyedCall("odoo_undo", {"change": call_tool(batch.tool, batch.arguments)["change"]}, is_idempotent=True)
