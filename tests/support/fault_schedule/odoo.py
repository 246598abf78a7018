"""The fake Odoo with messages, a payment wizard and a log of its commits.

Importing this module extends the fake's schema, so only the simulation's own process may import it.
"""

import json
from dataclasses import dataclass

import httpx

from tests.support.fake_odoo import FakeOdoo
from tests.support.fake_odoo.schema import BUTTONS, FIELDS, FORM_FIELDS, ORDER, TAG
from tests.support.fault_schedule.clock import SteppedEventLoop

MESSAGE = "mail.message"
PAYMENT_WIZARD = "sale.deposit.wizard"
OPEN_WIZARD = "action_register_payment"
PAY = "action_create_payments"
ACTIONS_BY_METHOD = {"create": "create", "write": "write", "web_save_multi": "write", "unlink": "unlink"}
BUTTON_METHODS = ("action_confirm", "message_post", OPEN_WIZARD, PAY)


def _extend_schema():
    text, many2one = FIELDS[TAG]["name"] | {"required": False}, FIELDS[ORDER]["partner_id"] | {"required": False}
    FIELDS[TAG]["parent_id"] = many2one | {"string": "Parent", "relation": TAG}
    FORM_FIELDS[TAG].append("parent_id")
    FIELDS[MESSAGE]["body"] = text | {"string": "Contents", "type": "html"}
    FIELDS[MESSAGE]["attachment_ids"] = many2one | {"type": "many2many", "relation": "ir.attachment"}
    FIELDS[MESSAGE]["create_uid"] = many2one | {"string": "Created by", "relation": "res.users"}
    FIELDS[MESSAGE]["create_date"] = FIELDS[MESSAGE]["write_date"]
    FIELDS[ORDER]["message_ids"] = many2one | {"string": "Messages", "type": "many2many", "relation": MESSAGE}
    common_fields = {name: FIELDS[TAG][name] for name in ("id", "display_name", "write_date")}
    FIELDS.setdefault("mail.notification", common_fields)
    FIELDS[PAYMENT_WIZARD] = common_fields | {"name": text}
    BUTTONS[ORDER][OPEN_WIZARD] = ("Pay", {})
    BUTTONS[PAYMENT_WIZARD] = {PAY: ("Create Payment", {})}


_extend_schema()


@dataclass(frozen=True)
class Commit:
    """A transaction that Odoo committed."""

    model: str
    method: str
    ids: list[int]
    effects: list[str]  # One description for each record, which is equal if the same write is repeated.
    exchange: object  # The client request that caused the commit.

    @property
    def action(self):
        """The name of the action in the service's errors and audit lines."""
        return ACTIONS_BY_METHOD.get(self.method, self.method)


def is_write_request(request):
    """Return whether `request` changes persistent data."""
    model, method = request.url.path.split("/")[-2:]
    if (model, method) == (PAYMENT_WIZARD, "create"):
        return False
    return method in (*ACTIONS_BY_METHOD, *BUTTON_METHODS) and json.loads(request.content).get("ids") != []


class RecordingOdoo:
    """Executes requests synchronously on a `FakeOdoo`, and appends each persistent write to `commits`."""

    def __init__(self):
        self.fake = FakeOdoo()
        self.database = self.fake.database
        self.commits = []
        self._loop = SteppedEventLoop()

    def handle_request(self, request, exchange):
        """Return the response to `request`, which the service sent for the client request `exchange`."""
        if not is_write_request(request):
            return self._loop.run_until_complete(self.fake.handle_async_request(request))
        model, method = request.url.path.split("/")[-2:]
        arguments = json.loads(request.content)
        effects = self._describe_effects(model, method, arguments)
        response = self._execute_write(request, method, arguments)
        if response.is_success:
            ids = response.json() if method == "create" else arguments["ids"]
            self.commits.append(Commit(model, method, ids, effects, exchange))
        return response

    def _execute_write(self, request, method, arguments):
        if method == "message_post":
            return httpx.Response(200, json=[self.database.create(MESSAGE, body=arguments["body"])])
        if method == OPEN_WIZARD:
            action = {"type": "ir.actions.act_window", "res_model": PAYMENT_WIZARD, "target": "new"}
            return httpx.Response(200, json=action | {"view_mode": "form"})
        return self._loop.run_until_complete(self.fake.handle_async_request(request))

    def _describe_effects(self, model, method, arguments):
        """Describe records by name, since ids vary with the number of transient records."""
        if method == "create":
            return [f"create {model} {values.get('name') or values}" for values in arguments["vals_list"]]
        if method == OPEN_WIZARD:
            return []
        action = ACTIONS_BY_METHOD.get(method, method)
        names = self.database.read_column(model, "display_name", ["id", "in", arguments["ids"]])
        return [f"{action} {model} {name}" for name in names]
