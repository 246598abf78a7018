"""A JSON-RPC client for the Odoo under test, independent of the service's code."""

import base64
import os
import re
import subprocess
import uuid
from contextlib import contextmanager
from datetime import date
from pathlib import Path

import httpx
import pytest
from dotenv import dotenv_values

ROOT = Path(__file__).parents[2]


def make_unique_name(prefix="Test"):
    """Return `prefix` with a random suffix."""
    return f"{prefix} {uuid.uuid4().hex[:10]}"


def get_odoo_env_files():
    """Return the paths in ODOO_TEST_ENV, one for each Odoo."""
    return [Path(name) for name in os.environ.get("ODOO_TEST_ENV", "").split(os.pathsep) if name]


class OdooRpcError(Exception):
    """Odoo responded with a JSON-RPC error."""


class OdooRpcClient:
    """An administrator's web session. `odoo(model, method, *args, **kwargs)` calls a model method."""

    def __init__(self, env_values):
        self.env_values = env_values
        self.url, self.database = env_values["ODOO_URL"], env_values["ODOO_DB"]
        self.http = httpx.Client(base_url=self.url, timeout=300)
        self.version = self.call_route("/web/webclient/version_info")["server_version_info"][0]
        self.uid = self.sign_in()

    @classmethod
    def from_file(cls, path):
        """Connect to the Odoo that the dotenv file `path` describes."""
        return cls(dotenv_values(path))

    def sign_in(self):
        """Open the administrator's session, and return the user id."""
        login, password = self.env_values["ODOO_USER"], self.env_values["ODOO_PASSWORD"]
        return self.call_route("/web/session/authenticate", db=self.database, login=login, password=password)["uid"]

    def get_account_settings(self, user="admin", credential_type="password"):
        """Return the service's settings for `user`. `credential_type` is "password" or "key"."""
        login = self.env_values["ODOO_USER"] if user == "admin" else user
        settings = {"odoo_url": self.url, "odoo_db": self.database, "odoo_user": login}
        if credential_type == "password":
            return settings | {"odoo_password": self.env_values["ODOO_PASSWORD"] if user == "admin" else user}
        return settings | {"odoo_api_key": self.env_values[f"SANDBOX_{user.upper()}_API_KEY"]}

    def call_route(self, path, **params):
        """Call the JSON-RPC route `path`, and return its result."""
        response = self.http.post(path, json={"jsonrpc": "2.0", "method": "call", "params": params}).json()
        if "error" in response:
            raise OdooRpcError(response["error"]["data"]["message"])
        return response.get("result")

    def __call__(self, model, method, /, *args, **kwargs):
        return self.call_route("/web/dataset/call_kw", model=model, method=method, args=args, kwargs=kwargs)

    def fetch_csrf_token(self):
        """Return the session's CSRF token."""
        return re.search(r'csrf_token: "(\w+)"', self.http.get("/web", follow_redirects=True).text)[1]

    def create(self, model, /, **values):
        """Create one record of `model` with `values`, and return its id."""
        return self(model, "create", values)

    def read_field(self, model, record_id, field):
        """Return the value of `field` for the record `record_id` of `model`."""
        return self(model, "read", [record_id], [field])[0][field]

    def search_ids(self, model, *conditions, **kwargs):
        """Return the ids of the records that match all `conditions`."""
        return self(model, "search", conditions, **kwargs)

    def count_records(self, model, *conditions):
        """Return the number of records that match all `conditions`, including archived records."""
        return self(model, "search_count", conditions, context={"active_test": False})

    def resolve_xml_id(self, external_id):
        """Return the id of the record with `external_id`."""
        context = {"active_test": False}
        return self("ir.model.data", "check_object_reference", *external_id.split("."), context=context)[1]

    def select_by_version(self, version, new_value, old_value):
        """Return `new_value` on Odoo `version` or later, and otherwise `old_value`."""
        return new_value if self.version >= version else old_value

    def find_field_name(self, model, *names):
        """Return the first of `names` that is a field of `model` in this Odoo version."""
        fields = self(model, "fields_get", names, ["type"])
        return next(name for name in names if name in fields)

    def create_partner(self, **values):
        """Create a contact with a unique name, and return its id."""
        return self.create("res.partner", **{"name": make_unique_name("Partner"), **values})

    def create_product(self, **values):
        """Create a consumable product with a price of 100 and no taxes, and return its id."""
        defaults = {"name": make_unique_name("Product"), "list_price": 100, "type": "consu", "taxes_id": [[6, 0, []]]}
        return self.create("product.product", **defaults | values)

    def create_partial_transfer(self):
        """Return the id of a delivery whose validation opens the backorder wizard."""
        order = self.create_order(
            order_line=[[0, 0, {"product_id": self.create_product(type="consu"), "product_uom_qty": 5}]]
        )
        self("sale.order", "action_confirm", [order])
        [transfer] = self.read_field("sale.order", order, "picking_ids")
        moves = self.search_ids("stock.move", ["picking_id", "=", transfer])
        self("stock.move", "write", moves, {self.select_by_version(17, "quantity", "quantity_done"): 2})
        return transfer

    def create_order(self, quantities=(2,), **values):
        """Create a quotation with one line for each of `quantities`, and return its id."""
        lines = [[0, 0, {"product_id": self.create_product(), "product_uom_qty": quantity}] for quantity in quantities]
        return self.create("sale.order", **{"partner_id": self.create_partner(), "order_line": lines, **values})

    def create_invoice(self, amount=100, post=True, **values):
        """Create a customer invoice with one line of `amount`, and return its id."""
        line = {
            "name": "Work",
            "product_id": self.create_product(),
            "quantity": 1,
            "price_unit": amount,
            "tax_ids": [[5]],
        }
        defaults = {"move_type": "out_invoice", "partner_id": self.create_partner(), "invoice_line_ids": [[0, 0, line]]}
        invoice = self.create("account.move", **defaults | values)
        if post:
            self("account.move", "action_post", [invoice])
        return invoice

    def create_bill(self, **values):
        """Create a vendor bill with today's date, and return its id."""
        return self.create_invoice(move_type="in_invoice", invoice_date=date.today().isoformat(), **values)

    def create_bank_account(self, holder):
        """Create a trusted bank account for the contact `holder`, and return its id."""
        trusted = {"allow_out_payment": True} if self.version >= 16 else {}
        return self.create("res.partner.bank", partner_id=holder, acc_number=make_unique_name("No"), **trusted)

    def read_payments(self, move):
        """Return the amount and bank account of each payment of the partner of the invoice `move`."""
        partner = self.read_field("account.move", move, "partner_id")[0]
        return self("account.payment", "search_read", [["partner_id", "=", partner]], ["amount", "partner_bank_id"])

    def create_attachment(self, name, content, **values):
        """Create an attachment with the bytes `content`, and return its id."""
        return self.create("ir.attachment", name=name, datas=base64.b64encode(content).decode(), **values)

    def read_config_parameter(self, key):
        """Return the rows of `ir.config_parameter` with `key`."""
        return self("ir.config_parameter", "search_read", [["key", "=", key]], ["value", "write_date"])

    @contextmanager
    def override_values(self, model, record_id, **values):
        """Write `values` to a record, and restore the original values after the block."""
        [original_values] = self(model, "read", [record_id], list(values), load=None)
        self(model, "write", [record_id], values)
        try:
            yield
        finally:
            self(model, "write", [record_id], {name: original_values[name] for name in values})

    def create_user(self, password="a long password"):
        """Create a user with the default groups, and return the id and the login."""
        login = make_unique_name("user").replace(" ", "-")
        values = {"name": login, "login": login, "password": password}
        return self("res.users", "create", values, context={"no_reset_password": True}), login

    def create_base_user(self):
        """Create an internal user without any app's groups, and return the id and the login."""
        user, login = self.create_user()
        groups = self.find_field_name("res.users", "group_ids", "groups_id")
        self("res.users", "write", [user], {groups: [[6, 0, [self.resolve_xml_id("base.group_user")]]]})
        return user, login

    def run_sql(self, statement):
        """Run `statement` in Odoo's database, and return the output of `psql`."""
        if "SANDBOX_DATABASE_URL" not in self.env_values:
            pytest.skip("needs SANDBOX_DATABASE_URL")
        return subprocess.check_output(
            ["psql", "-qAtX", self.env_values["SANDBOX_DATABASE_URL"], "-c", statement], text=True
        )

    def run_sandbox_command(self, *command):
        """Run a command of scripts/odoo/sandbox on this Odoo."""
        if "SANDBOX_VERSION" not in self.env_values:
            pytest.skip("needs the sandbox's Odoo")
        script = ROOT / "scripts/odoo/sandbox"
        subprocess.run([script, command[0], str(self.version), *command[1:]], check=True, capture_output=True)
