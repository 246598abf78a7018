"""The stored data and the documented examples of each earlier release work with the current code.

Each release is extracted from this repository's Git history.
"""

import io
import json
import re
import subprocess
import sys
import tarfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import httpx
import pytest

from tests.conftest import LAST_ODOO
from tests.support.approvals import Approver, expect_approval_request
from tests.support.oauth import OAuthClient
from tests.support.odoo import ROOT, make_unique_name
from tests.support.service import (
    build_environment,
    expect_error,
    find_free_port,
    is_port_open,
    serve_in_subprocess,
    serve_in_thread,
    wait_until,
)

pytestmark = LAST_ODOO
RELEASE_COMMITS = {"1.0.0": "36c4be2", "2.0.0": "899c153"}
# This code runs in an earlier release. The release's commit is immutable, so the module path stays valid.
TWO_ROWS_PER_TRANSACTION = "from app.files.importing import committing; committing.ROWS_PER_TRANSACTION = 2"


@dataclass(frozen=True)
class Release:
    """An earlier release, extracted to `directory`."""

    version: str
    directory: Path

    def build_command(self, *arguments, setup_code="pass"):
        """Return this release's command line with `arguments`. The command fails if it imports the current code."""
        statements = [
            f"import sys; sys.path.insert(0, {str(self.directory)!r})",
            "from app import cli",
            "assert cli.__file__.startswith(sys.path[0])",
            setup_code,
            "cli.main()",
        ]
        return [sys.executable, "-c", "\n".join(statements), *arguments]

    def read_examples(self):
        """Return the tool name and the arguments of each example in the release's manual."""
        pages = [self.directory / "README.md", *sorted(self.directory.glob("docs/*.md"))]
        manual = "".join(page.read_text() for page in pages)
        return [(tool, json.loads(text)) for tool, text in re.findall(r"```json (\w+)\n(.*?)```", manual, re.DOTALL)]


@pytest.fixture(params=RELEASE_COMMITS)
def release(request, tmp_path):
    command = ["git", "archive", RELEASE_COMMITS[request.param], "app", "docs", "README.md", "policy.example.toml"]
    archive = subprocess.run(command, cwd=ROOT, capture_output=True, check=False)
    if archive.returncode:
        pytest.skip("needs the repository's history")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(tmp_path / "release", filter="data")
    return Release(request.param, tmp_path / "release")


def test_tokens_keys_links_and_wizards_survive_upgrade(odoo, release, connect_agent, store_settings, tmp_path):
    policy_file = tmp_path / "policy.toml"
    policy_file.write_text((release.directory / "policy.example.toml").read_text())
    settings = odoo.get_account_settings() | store_settings
    settings |= {"mcp_policy_file": policy_file, "mcp_sign_in": True, "mcp_port": find_free_port()}
    token_command = release.build_command("token", "books", "--role", "treasurer")
    token = subprocess.check_output(token_command, env=build_environment(**settings), cwd=tmp_path, text=True).strip()
    create_arguments = {"model": "res.partner", "values": {"name": make_unique_name()}, "idempotency_key": "k"}
    pay_arguments = {"model": "account.move", "ids": [odoo.create_invoice()], "method": "action_register_payment"}

    with serve_in_subprocess(tmp_path, release.build_command("serve"), **settings) as old_service:
        agent, oauth_client = connect_agent(old_service.url, token), OAuthClient(old_service.url)
        has_hint = "hint" in agent.odoo_search_read(model="res.users", domain=[["id", "=", 1]])
        assert has_hint == (release.version == "1.0.0")
        created = agent.odoo_create(**create_arguments)
        export = agent.data_export(model="res.partner", ids=created["ids"], format="csv")
        wizard = agent.odoo_call_method(**pay_arguments)["wizard"]
        oauth_tokens = oauth_client.sign_in("sales", "sales")

    with serve_in_thread(**settings, mcp_data_dir=tmp_path / "data") as url:
        agent = connect_agent(url, token)
        assert agent.odoo_whoami()["policy"]["role"] == "treasurer"
        assert agent.odoo_create(**create_arguments) == created
        assert httpx.get(export["file"]["url"]).content.decode("utf-8-sig") == export["content"]
        assert agent.data_import(model="res.partner", format="csv", data=export["file"]["url"])["unchanged"] == 1
        agent.odoo_call_method(**pay_arguments, wizard={"token": wizard["token"], "button": "primary"})
        for tokens in (oauth_tokens, oauth_client.refresh_tokens(oauth_tokens).json()):
            assert connect_agent(url, tokens["access_token"]).odoo_whoami()["user"]["login"] == "sales"
    assert odoo.search_ids("res.partner", ["name", "=", create_arguments["values"]["name"]]) == created["ids"]
    assert odoo.read_field("account.move", pay_arguments["ids"][0], "payment_state") == "paid"


def interrupt_import(process, agent, proxy, thread_pool, arguments):
    """Stop `process` with SIGTERM during the first transaction of an import, and return the import's job id."""
    proxy.requests.clear()
    proxy.inject_fault("create", "hang")
    pending_call = thread_pool.submit(agent.data_import, **arguments)
    wait_until(lambda: proxy.count_requests("create"))
    job_id = agent.odoo_job()["jobs"][0]["job"]
    process.terminate()
    wait_until(lambda: not is_port_open(httpx.URL(process.url).port))
    proxy.release_event.set()
    with expect_error("interrupted", "2-3", job_id):
        pending_call.result()
    return job_id


def approve_job(agent, approval_error):
    """Approve the request at `approval_error["url"]`, and return the result of the approved job."""
    Approver(approval_error["url"]).submit_decision("approve").raise_for_status()
    return agent.odoo_job(job=approval_error["job"])["result"]


def read_values(odoo, model, field, condition):
    return sorted(record[field] for record in odoo(model, "search_read", [condition], [field]))


@pytest.mark.parametrize("release", ["2.0.0"], indirect=True)
def test_undo_logs_approvals_and_checkpoints_survive_upgrade(
    odoo, release, proxy, connect_agent, start_service, store_settings, thread_pool, tmp_path
):
    settings = store_settings | {"odoo_url": proxy.url, "mcp_port": find_free_port()}
    name, contact_id, holder_id = make_unique_name(), odoo.create_partner(city="Rome"), odoo.create_partner()
    account_values = {"partner_id": holder_id, "acc_number": f"{name} A"}
    steps = [
        {"name": "vendor", "tool": "odoo_create", "arguments": {"model": "res.partner", "values": {"name": name}}},
        {
            "tool": "odoo_create",
            "arguments": {"model": "res.partner.bank", "values": {"partner_id": "$vendor", "acc_number": f"{name} B"}},
        },
    ]
    tag_names = [f"{name} {row}" for row in range(2, 7)]
    import_arguments = {"model": "res.partner.category", "format": "csv", "data": "\n".join(["name", *tag_names])}

    command = release.build_command("serve", setup_code=TWO_ROWS_PER_TRANSACTION)
    with serve_in_subprocess(tmp_path, command, **odoo.get_account_settings() | settings) as old_service:
        agent = connect_agent(old_service.url)
        change_id = agent.odoo_write(model="res.partner", ids=[contact_id], values={"city": "Milan"})["change"]
        call_approval = expect_approval_request(
            lambda: agent.odoo_create(model="res.partner.bank", values=account_values)
        )
        batch_approval = expect_approval_request(lambda: agent.odoo_batch(steps=steps))
        import_job_id = interrupt_import(old_service, agent, proxy, thread_pool, import_arguments)
    agent = start_service(**settings)

    assert odoo.read_field("res.partner", contact_id, "city") == "Milan"
    agent.odoo_undo(change=change_id)
    assert odoo.read_field("res.partner", contact_id, "city") == "Rome"

    assert odoo.count_records("res.partner.bank", ["acc_number", "like", name]) == 0
    assert approve_job(agent, call_approval)["ids"] == odoo.search_ids(
        "res.partner.bank", ["partner_id", "=", holder_id]
    )
    assert approve_job(agent, batch_approval)["status"] == "done"
    assert read_values(odoo, "res.partner.bank", "acc_number", ["partner_id.name", "=", name]) == [f"{name} B"]

    is_imported_tag = ["name", "like", name]
    assert read_values(odoo, "res.partner.category", "name", is_imported_tag) == tag_names[:2]
    # A retry without `idempotency_key` matches the interrupted job.
    with expect_error("interrupted", "new idempotency_key"):
        agent.data_import(**import_arguments)
    resumed = agent.data_import(**import_arguments, idempotency_key=import_job_id)
    assert resumed["created"] == len(tag_names)
    assert read_values(odoo, "res.partner.category", "name", is_imported_tag) == tag_names
    agent.odoo_undo(change=resumed["change"])  # The change's undo log includes the rows of both import attempts.
    assert odoo.count_records("res.partner.category", is_imported_tag) == 0


@pytest.mark.parametrize("release", ["2.0.0"], indirect=True)
def test_approvals_of_a_button_and_of_a_wizard_survive_upgrade(
    odoo, release, connect_agent, start_service, store_settings, tmp_path
):
    policy_path = tmp_path / "ask.toml"
    policy_path.write_text('[roles.default]\nask = ["account.move:action_register_payment", "account.move.reversal"]')
    settings = store_settings | {"mcp_policy_file": policy_path, "mcp_port": find_free_port()}
    paid_id, reversed_id = odoo.create_invoice(), odoo.create_invoice()
    arguments = {"model": "account.move", "wizard": {"button": "primary"}}

    command = release.build_command("serve")
    with serve_in_subprocess(tmp_path, command, **odoo.get_account_settings() | settings) as old_service:
        press = partial(connect_agent(old_service.url).odoo_call_method, **arguments)
        button_approval = expect_approval_request(partial(press, ids=[paid_id], method="action_register_payment"))
        wizard_approval = expect_approval_request(partial(press, ids=[reversed_id], method="action_reverse"))
    agent = start_service(**settings)

    assert approve_job(agent, wizard_approval)["status"] == "done"
    assert odoo.count_records("account.move", ["reversed_entry_id", "=", reversed_id]) == 1

    # The stored page doesn't display the wizard's input, so the wizard needs its own approval.
    Approver(button_approval["url"]).submit_decision("approve").raise_for_status()
    assert not odoo.read_payments(paid_id)
    press = partial(agent.odoo_call_method, **arguments, ids=[paid_id], method="action_register_payment")
    approve_job(agent, expect_approval_request(press))
    assert len(odoo.read_payments(paid_id)) == 1


def test_keyed_call_runs_once_between_an_old_and_a_new_replica(
    odoo, release, proxy, connect_agent, start_service, thread_pool, tmp_path
):
    name = make_unique_name()

    def create_tag(agent, key):
        values = {"name": f"{name} {key}"}
        return agent.odoo_create(model="res.partner.category", values=values, idempotency_key=key)

    settings = odoo.get_account_settings() | {"odoo_url": proxy.url}
    with serve_in_subprocess(tmp_path, release.build_command("serve"), **settings) as old_service:
        old_agent = connect_agent(old_service.url)
        old_result = create_tag(old_agent, "old")
        # The first new replica has another URL, so the old replica's URL is not the instance's namespace.
        other_url_agent, same_url_agent = start_service(), start_service(odoo_url=proxy.url)
        other_url_agent.odoo_whoami()
        assert create_tag(same_url_agent, "old") == old_result
        new_result = create_tag(same_url_agent, "new")
        assert create_tag(other_url_agent, "new") == new_result

        if release.version == "1.0.0":  # This release can't read the format of later jobs.
            with expect_error("internal"):
                create_tag(old_agent, "new")
        else:
            assert create_tag(old_agent, "new") == new_result
            for key, agents in {"a": (old_agent, same_url_agent), "b": (same_url_agent, old_agent)}.items():
                proxy.release_event.clear()
                proxy.inject_fault("create", "hang")
                first_call = thread_pool.submit(create_tag, agents[0], key)
                wait_until(lambda: not proxy.pending_faults)
                second_call = thread_pool.submit(create_tag, agents[1], key)
                proxy.release_event.set()
                assert first_call.result() == second_call.result()
            same_url_agent.odoo_undo(change=old_result["change"])
    remaining_keys = ["new", "old"] if release.version == "1.0.0" else ["a", "b", "new"]
    assert read_values(odoo, "res.partner.category", "name", ["name", "like", name]) == [
        f"{name} {key}" for key in remaining_keys
    ]


def test_documented_examples_still_run(release, admin):
    examples = release.read_examples()
    assert len(examples) > 20
    errors = []
    for tool, example in examples:
        if tool == "odoo_undo":  # The change id in a manual is a placeholder.
            example["arguments"]["change"] = admin.odoo_create(model="res.partner", values={"name": "x"})["change"]
        result = admin.send_request("tools/call", {"name": tool, "arguments": example})
        if result["isError"]:
            errors.append((tool, result["content"]))
    assert errors == []
