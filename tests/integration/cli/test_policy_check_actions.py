"""`check` fails for a rule whose action is a field, or an everyday word for one of the policy's actions."""

import json
import subprocess

from tests.conftest import LAST_ODOO
from tests.support.service import COMMAND, build_environment

EXPECTED_ADVICE = {
    "product.product:standard_price": "`hidden_fields`",
    "sale.order:update": "Did you mean: write?",
    "sale.order:Delete": "Did you mean: unlink?",
    "sale.order:Duplicate": "Did you mean: copy?",
    "res.partner:Export": "Did you mean: export?",
}


@LAST_ODOO
def test_check_fails_for_a_field_or_a_synonym_without_administrator_rights(odoo, tmp_path):
    policy_file = tmp_path / "policy.toml"
    policy_file.write_text(f'[roles.a]\ndeny = {json.dumps(list(EXPECTED_ADVICE))}\nopen = ["sale.order:update"]')
    settings = odoo.get_account_settings("sales", "key") | {"mcp_data_dir": tmp_path, "mcp_policy_file": policy_file}

    environment = build_environment(**settings)
    process = subprocess.run([COMMAND, "check"], env=environment, cwd=tmp_path, capture_output=True, text=True)

    errors = process.stderr.partition("Error: ")[2].splitlines()
    assert (process.returncode, len(errors)) == (1, len(EXPECTED_ADVICE)), process.stderr
    for error, (rule, advice) in zip(errors, EXPECTED_ADVICE.items(), strict=True):
        assert rule in error and advice in error
