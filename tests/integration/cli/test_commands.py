"""The `check` command against a real Odoo, and the installed package."""

import shutil
import subprocess
import sys

import pytest

from tests.conftest import LAST_ODOO
from tests.support.odoo import ROOT
from tests.support.service import serve_in_subprocess


def test_check_discovers_database_and_reads_dotenv_and_secret_files(odoo, run_command, tmp_path):
    (tmp_path / "key").write_text(odoo.env_values["SANDBOX_ADMIN_API_KEY"] + "\n")
    (tmp_path / ".env").write_text(f"ODOO_URL={odoo.url}/web/login\nODOO_USERNAME=admin\nODOO_PASSWORD_FILE=key")
    process = run_command("check")
    assert process.returncode == 0, process.stderr
    assert (
        f"database {odoo.database}; signed in as admin over {odoo.select_by_version(19, 'JSON-2', '/jsonrpc')}"
        in process.stdout
    )
    assert "http://127.0.0.1:8080/mcp" in process.stdout


def test_check_names_the_invalid_setting(odoo, get_exit_message, credential_type):
    account = odoo.get_account_settings(credential_type=credential_type)
    setting = "odoo_password" if credential_type == "password" else "odoo_api_key"
    assert "ODOO_URL" in get_exit_message("check", **account | {"odoo_url": f"{odoo.url}/nowhere"})
    assert f"Set ODOO_DB to {odoo.database}" in get_exit_message("check", **account | {"odoo_db": "nope"})
    assert setting.upper() in get_exit_message("check", **account | {setting: "hunter2"})


def test_check_recommends_api_key_for_user_with_two_factor_authentication(odoo, get_exit_message):
    user, login = odoo.create_user("a long password")
    odoo.run_sql(f"UPDATE res_users SET totp_secret = 'JBSWY3DPEHPK3PXP' WHERE id = {user}")
    message = get_exit_message(
        "check", **odoo.get_account_settings() | {"odoo_user": login, "odoo_password": "a long password"}
    )
    assert "two-factor" in message and "ODOO_API_KEY" in message


@pytest.fixture(scope="session", params=["wheel", "git"])
def installed_command(request, tmp_path_factory):
    if not shutil.which("uv"):
        pytest.skip("needs uv")
    directory = tmp_path_factory.mktemp("installed")

    def run_uv(*arguments):
        subprocess.run(["uv", "-q", *arguments], cwd=directory, check=True)

    run_uv("venv", "-p", sys.executable, "venv")
    if request.param == "wheel":
        run_uv("build", "--wheel", "-o", directory, ROOT)
    source = next(directory.glob("*.whl"), f"git+{ROOT.as_uri()}")
    run_uv("pip", "install", "-p", "venv", "-c", ROOT / "requirements/service.txt", source)
    return directory / "venv/bin/odoo-mcp-service"


@LAST_ODOO
def test_installed_package_serves_outside_the_checkout(odoo, installed_command, connect_agent, tmp_path):
    with serve_in_subprocess(
        tmp_path, (installed_command, "serve"), **odoo.get_account_settings(), mcp_sign_in=True, mcp_token="t"
    ) as process:
        agent = connect_agent(process.url, "t")
        assert agent.search_ids("res.partner", [["id", "=", 1]]) == [1]
        assert "expired" in agent.http.get("/sign-in").text
