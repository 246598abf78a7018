"""The comparison of the policy file with Odoo, by `check` and by the running service."""

import re
import sys

import pytest

from app import cli
from tests.conftest import LAST_ODOO
from tests.support.odoo import ROOT
from tests.support.service import build_environment, serve_in_subprocess, wait_until

CORRECT_ROLE = """
[roles.correct]
deny = ["sale.order:Confirm", "sale.order:lock", "sale.order:action_quotation_sent", "ir.config_parameter", "absent.*"]
ask = ["mail.mail:process_email_queue", "account.payment.register:create payment", "*:message_post"]
open = ["res.partner:without_undo", "account.move:auto_post", "sale.order:state"]
hidden_fields = ["hr.employee:birthday", "ir.mail_server:smtp_pass"]
open_fields = ["mail.message:access_token"]
approvers = ["Admin"]
"""
# For each invalid entry: its key, and the expected suggestion.
INVALID_ENTRIES = {
    "acount.move:unlink": ("deny", "account.move"),
    "sale.ordr": ("allow", "sale.order"),
    "sale.order:Confrim": ("ask", "Confirm"),
    "sale.order:action_confrim": ("open", "action_confirm"),
    "sale.order:search_read": ("deny", "`read`"),
    "sale.order*:unlnk": ("deny", "unlink"),
    "res.partner:emial": ("hidden_fields", "email"),
    "res.partnr:*": ("open_fields", "res.partner"),
}
ADMINISTRATOR_ENTRIES = {"product.*:standard_prce": ("hidden_fields", "standard_price"), "admn": ("approvers", "admin")}


@pytest.fixture
def run_check(monkeypatch, tmp_path):
    """A function that runs `check` in process with the TOML text `policy`, and returns its error message or ""."""

    def run_check(policy, settings):
        path = tmp_path / "policy.toml"
        path.write_text(policy)
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr("os.environ", build_environment(**settings, mcp_data_dir=tmp_path, mcp_policy_file=path))
        monkeypatch.setattr(sys, "argv", ["odoo-mcp-service", "check"])
        monkeypatch.setattr(cli, "configure_logs", lambda _: None)
        with pytest.raises(SystemExit) as exit_info:
            cli.main()
        return exit_info.value.code or ""

    return run_check


@pytest.mark.parametrize("account", [("admin", "password"), ("sales", "key")], ids=["admin", "sales"])
def test_check_fails_for_exactly_the_invalid_entries(odoo, run_check, account):
    entries = INVALID_ENTRIES | (ADMINISTRATOR_ENTRIES if account[0] == "admin" else {})
    if odoo.version == 15 and account[0] == "sales":  # This user can't list models, so `check` only warns.
        del entries["sale.order*:unlnk"]
    roles = (f'[roles.invalid{index}]\n{key} = ["{entry}"]' for index, (entry, (key, _)) in enumerate(entries.items()))
    policy = "\n".join([(ROOT / "policy.example.toml").read_text(), CORRECT_ROLE, *roles])
    queued_mail = odoo.create("mail.mail", subject="Queued", email_to="nobody@example.com")

    errors = run_check(policy, odoo.get_account_settings(*account)).splitlines()

    assert len(errors) == len(entries), errors
    for error, (entry, (key, suggestion)) in zip(errors, entries.items(), strict=True):
        assert f".{key}: " in error and suggestion in error.rpartition(entry)[2]
    assert odoo.read_field("mail.mail", queued_mail, "state") == "outgoing"
    odoo("mail.mail", "cancel", [queued_mail])


@LAST_ODOO
def test_check_accepts_the_manuals_policy(odoo, run_check, capsys):
    [policy, *_] = re.findall(r"```toml\n(\[roles.*?)```", (ROOT / "docs/security.md").read_text(), re.S)

    assert not run_check(policy, odoo.get_account_settings())
    assert "OK: Odoo" in capsys.readouterr().out


@LAST_ODOO
def test_check_reports_unknown_companies_and_users(odoo, run_check, capsys):
    policy = '[roles.a]\ncompanies = [9999]\nopen = ["ir.config_parameter"]\nask = ["*"]\n[users]\nsals = "a"'

    error = run_check(policy, odoo.get_account_settings())
    output = capsys.readouterr().out
    assert "roles.a.companies" in error and "Did you mean: sales" in error + output
    assert "ir.config_parameter is readable without it" in output


@LAST_ODOO
def test_running_service_logs_an_invalid_rule(odoo, tmp_path):
    (tmp_path / "policy.toml").write_text('[roles.default]\ndeny = ["acount.move:unlink"]')

    with serve_in_subprocess(tmp_path, **odoo.get_account_settings(), mcp_policy_file="policy.toml") as process:
        wait_until(lambda: "Odoo has no model acount.move" in process.log.read_text())
