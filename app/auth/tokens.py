"""Static bearer tokens, which use the service's Odoo account: MCP_TOKEN and the policy file's named tokens."""

import re
import secrets

from app.caller import Caller, Credential
from app.errors import InvalidSettingError
from app.policy import PolicyFile
from app.settings import Settings
from app.storage import compute_digest

TOKEN_NAME_PATTERN = re.compile(r"[A-Za-z0-9_-]{1,64}")


def get_service_credential(settings: Settings) -> Credential | None:
    """Return the credential of the service's Odoo account, or None if none is configured."""
    secret = settings.odoo_api_key or settings.odoo_password
    if not secret:
        return None
    return Credential(settings.odoo_user, secret.get_secret_value(), is_api_key=bool(settings.odoo_api_key))


def build_service_caller(
    settings: Settings, policies: PolicyFile, name: str = "service", role: str = "default"
) -> Caller:
    """Return a caller with the service's Odoo account and `role`. Raise `InvalidSettingError` if none is set."""
    credential = get_service_credential(settings)
    if credential is None:
        raise InvalidSettingError(
            "Tokens and stdio act as the service's own account: set ODOO_USER with ODOO_PASSWORD or ODOO_API_KEY"
        )
    return Caller(name, credential, policies.roles[role])


def build_callers_by_digest(settings: Settings, policies: PolicyFile) -> dict[str, Caller]:
    """Return the caller of each static token, by the token's digest.

    A lookup by digest doesn't leak the token through comparison timing.
    """
    callers = {
        token.sha256: build_service_caller(settings, policies, f"token:{name}", token.role)
        for name, token in policies.tokens.items()
    }
    if settings.mcp_token:
        callers[compute_digest(settings.mcp_token.get_secret_value())] = build_service_caller(settings, policies)
    return callers


def generate_named_token(policies: PolicyFile, name: str, role: str) -> tuple[str, str]:
    """Return a new token, and its TOML entry for the policy file. The entry contains only the token's digest."""
    if not TOKEN_NAME_PATTERN.fullmatch(name):
        raise InvalidSettingError("A token name may contain only letters, digits, - and _")
    if name in policies.tokens:
        raise InvalidSettingError(
            f"There is a token named {name}. To replace it, delete [tokens.{name}] from the policy file"
        )
    if role not in policies.roles or not TOKEN_NAME_PATTERN.fullmatch(role):
        raise InvalidSettingError(f"There is no role {role!r}. The roles are {', '.join(policies.roles)}")
    token = f"omcp_{secrets.token_urlsafe(32)}"
    return token, f'\n[tokens.{name}]\nsha256 = "{compute_digest(token)}"\nrole = "{role}"\n'
