"""The services, roles and records that all draws share, and the settings that each seed selects."""

import hashlib
import json
import os
import random
from collections import defaultdict
from contextlib import ExitStack, closing, contextmanager
from typing import NamedTuple

import httpx

from tests.support.approval_oracle.dataset import CONTACT, Dataset
from tests.support.approval_oracle.effects import INPUT_COLUMNS, Role
from tests.support.approval_oracle.grammar import BatchBuilder
from tests.support.approval_oracle.runner import DrawRunner
from tests.support.service import AgentClient, serve_in_thread

LANGUAGES = ("en_US", "it_IT")
ROLES = {
    "standard": Role(),
    "small": Role(max_records=3),
    "tiny": Role(max_records=1),
    "ask_writes": Role(ask=("res.partner:write", "crm.lead:write", "sale.order*:*")),
    "ask_imports": Role(max_records=4, ask=("*:import", "*:unlink")),
    "ask_buttons": Role(ask=("*:action_confirm", "*:button_confirm", "*:action_post", "account.payment*:*")),
    "ask_all": Role(ask=("*:*",)),
}
ROLE_WEIGHTS = {"standard": 3, "small": 5, "tiny": 1, "ask_writes": 2, "ask_imports": 2, "ask_buttons": 2, "ask_all": 3}


def get_seeds(default_count):
    """Return ODOO_TEST_DRAWS consecutive seeds that start at ODOO_TEST_SEED. A seed determines one whole draw."""
    first_seed = int(os.environ.get("ODOO_TEST_SEED", 1))
    return range(first_seed, first_seed + int(os.environ.get("ODOO_TEST_DRAWS", default_count)))


class Constants(NamedTuple):
    """The records and the metadata that no draw creates."""

    product: int
    currencies: list[int]
    companies: list[int]
    company_contact: int
    model_labels: dict[str, set[str]]
    http: httpx.Client


class Draw(NamedTuple):
    """The objects that build and run the calls of one seed."""

    builder: BatchBuilder
    runner: DrawRunner
    context: dict
    description: str


class Environment:
    """Starts a service for each Odoo user on first use. Each draw has its own token, and so its own hourly totals."""

    def __init__(self, odoo, recorder, constants, policy_file, exit_stack):
        self.odoo, self.recorder, self.constants = odoo, recorder, constants
        self._policy_file, self._exit_stack, self._urls = policy_file, exit_stack, {}

    def create_draw(self, seed):
        """Return the `Draw` of `seed`, with a random user, role, language and companies."""
        rng = random.Random(seed)
        user = "admin" if rng.random() < 0.85 else "sales"
        context = {"lang": rng.choices(LANGUAGES, [4, 1])[0]}
        if user == "admin" and rng.random() < 0.3:
            context["allowed_company_ids"] = self.constants.companies
        return self.create_fixed_draw(seed, user, _choose_role(seed), context, rng)

    def create_fixed_draw(self, seed, user, role_name, context, rng):
        """Return a `Draw` whose agent has the token of `seed`, and whose checks assume the role `role_name`."""
        agent = self._exit_stack.enter_context(self._connect_agent(user, seed))
        [owner] = self.odoo.search_ids("res.users", ["login", "=", self.odoo.get_account_settings(user)["odoo_user"]])
        runner = DrawRunner(agent, ROLES[role_name], Dataset(self.odoo, self.recorder, rng, owner, self.constants))

        def run_earlier_call(step):
            return runner.run_call([step], is_batch=False, is_disturbed=False)

        builder = BatchBuilder(runner.dataset, user == "admin", run_earlier_call)
        return Draw(builder, runner, context, f"seed {seed}, user {user}, {ROLES[role_name]}")

    @contextmanager
    def _connect_agent(self, user, seed):
        if user not in self._urls:
            settings = {"mcp_policy_file": self._policy_file, "mcp_data_dir": self._policy_file.with_name(user)}
            service = serve_in_thread(**self.odoo.get_account_settings(user), **settings)
            self._urls[user] = self._exit_stack.enter_context(service)
        agent = AgentClient(self._urls[user], f"draw-{seed}")
        with closing(agent.http):
            yield agent


def _choose_role(seed):
    return random.Random(f"role {seed}").choices(list(ROLE_WEIGHTS), list(ROLE_WEIGHTS.values()))[0]


def _build_policy(seeds, fixed_roles):
    sections = [
        f"[roles.{name}]\nmax_records = {role.max_records}\nask = {json.dumps(role.ask)}"
        for name, role in ROLES.items()
    ]
    for seed, role_name in ({seed: _choose_role(seed) for seed in seeds} | fixed_roles).items():
        digest = hashlib.sha256(f"draw-{seed}".encode()).hexdigest()
        sections.append(f'[tokens.draw-{seed}]\nsha256 = "{digest}"\nrole = "{role_name}"')
    return "\n".join(sections)


def _fetch_model_labels(odoo):
    labels = defaultdict(set)
    for language in LANGUAGES:
        domain = [["model", "in", list(INPUT_COLUMNS)]]
        for row in odoo("ir.model", "search_read", domain, ["model", "name"], context={"lang": language}):
            labels[row["model"]].add(row["name"])
    return labels


@contextmanager
def open_environment(odoo, recorder, directory, seeds, fixed_roles=None):
    """Yield an `Environment` with a token for each of `seeds`, and for each key of `fixed_roles`."""
    policy_file = directory / "policy.toml"
    policy_file.write_text(_build_policy(seeds, fixed_roles or {}))
    currencies = [odoo.resolve_xml_id(name) for name in ("base.USD", "base.EUR")]
    companies = odoo.search_ids("res.company", order="id", limit=2)
    company_contact = odoo.read_field("res.company", companies[-1], "partner_id")[0]
    with ExitStack() as exit_stack:
        for currency in currencies:
            if not odoo.read_field("res.currency", currency, "active"):
                exit_stack.enter_context(odoo.override_values("res.currency", currency, active=True))
        exit_stack.enter_context(odoo.override_values(CONTACT, company_contact, ref=False))
        product = odoo.create_product(invoice_policy="order", supplier_taxes_id=[[5]])
        http = exit_stack.enter_context(httpx.Client(verify=False))
        constants = Constants(product, currencies, companies, company_contact, _fetch_model_labels(odoo), http)
        yield Environment(odoo, recorder, constants, policy_file, exit_stack)
