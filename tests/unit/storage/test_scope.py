"""Store keys and lock names match those of release 2.0.0, since replicas of different releases may share a store."""

import pytest

from app.storage.scope import TOTAL_FILE_QUOTA_KEY, Scope

INSTANCE_SCOPE = Scope("https://odoo.example.com", "acme")
CALLER_SCOPE = INSTANCE_SCOPE.with_database("acme").with_caller("token:n8n", 7)

OWNER = "https://odoo.example.com\nacme\ntoken:n8n\n7"
OWNER_DIGEST = "de65639fe6f68b40dc63611e156c766f66ae92b75fa276333f66a19e8f6369ef"
CALLER_DIGEST = "df03d9554d6a93d4dfd09c179c46943926ac5d33ef5a5cdf8eab2e696bdc4418"


def test_owner_has_url_database_caller_and_user():
    assert CALLER_SCOPE.owner == INSTANCE_SCOPE.with_owner(OWNER).owner == OWNER


def test_entry_names():
    assert CALLER_SCOPE.build_entry_name("k").current == f"{OWNER}\nk"
    assert CALLER_SCOPE.build_attempt_name("k", 1700000000.25).current == f"{OWNER}\nk\n1700000000.25"
    assert Scope.build_wizard_name("token:n8n", "t") == "token:n8n\nt"
    assert Scope.build_approver_session_name("t", "proof") == "t\nproof"


@pytest.mark.parametrize(("configured_database", "expected"), [("acme", "acme"), (None, "None")])
def test_approval_and_oauth_names_use_configured_database(configured_database, expected):
    scope = Scope("https://odoo.example.com", configured_database).with_database("detected")
    assert scope.build_approval_name("t") == f"https://odoo.example.com {expected}\nt"
    assert (
        scope.build_oauth_token_name("https://mcp.example.com", "t")
        == f"https://mcp.example.com\nhttps://odoo.example.com {expected}\nt"
    )


def test_counter_keys():
    assert CALLER_SCOPE.build_undo_quota_key() == f"undo:{OWNER_DIGEST}"
    assert CALLER_SCOPE.build_approval_quota_key() == f"approvals:{OWNER_DIGEST}"
    assert Scope.build_file_quota_key("token:n8n") == f"quota:{CALLER_DIGEST}"
    assert Scope.build_rate_limit_key("token:n8n") == f"rate:{CALLER_DIGEST}"
    assert TOTAL_FILE_QUOTA_KEY == "quota"


def test_lock_names():
    assert Scope.build_record_lock_name("res.partner", 7) == "res.partner:7"
    assert Scope.build_import_lock_name("res.partner") == "res.partner:import"
    assert Scope.build_undo_lock_name("c1") == "change:d0f631ca1ddba8db3bcfcb9e057cdc98d0379f1bee00e75a545147a27dadd982"
    assert (
        CALLER_SCOPE.build_job_lock_name("k") == "job:3a3d7eeb1c7807a29201c04e80e57b136a4bab3e4ae2de046fd82521088fc408"
    )
    assert (
        CALLER_SCOPE.build_deduplication_lock_name("hash")
        == "like:2c7809a322bed0e1a35e33e4c5106469e832af22365ed5261c09bbf50d59d425"
    )


@pytest.mark.parametrize("url", ["https://odoo.example.com", "http://odoo.internal:8069"])
def test_lock_key_depends_on_database_but_not_on_url(url):
    assert Scope(url).with_database("acme").build_lock_key("res.partner:7") == "turn:822b33ad87c148a0:res.partner:7"


def test_scope_without_database_or_owner_raises():
    with pytest.raises(ValueError, match="no database"):
        INSTANCE_SCOPE.build_lock_key("res.partner:7")
    with pytest.raises(ValueError, match="no owner"):
        INSTANCE_SCOPE.build_entry_name("k")
