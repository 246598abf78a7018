"""Loads the operator's policy file (TOML): roles, named tokens, and the role of each Odoo login."""

import tomllib
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from app.errors import InvalidSettingError
from app.policy.rules import Policy
from app.settings import Settings


class NamedToken(BaseModel):
    """A `[tokens.NAME]` table: the SHA-256 digest of a bearer token, and its role."""

    model_config = ConfigDict(extra="forbid")

    sha256: str = Field(pattern="^[0-9a-f]{64}$")
    role: str = "default"


class PolicyFile(BaseModel):
    """The validated policy file. `roles` always includes `default` and `read_only`."""

    model_config = ConfigDict(extra="forbid")

    version: Literal[1] = 1
    roles: dict[str, Policy] = {}
    tokens: dict[str, NamedToken] = {}
    users: dict[str, str] = {}

    @model_validator(mode="after")
    def _normalize_and_validate_roles(self) -> Self:
        roles = {"default": Policy(), "read_only": Policy(read_only=True), **self.roles}
        self.roles = {name: role.model_copy(update={"name": name}) for name, role in roles.items()}
        self.users = {login.casefold(): role for login, role in self.users.items()}
        for role in [*self.users.values(), *(token.role for token in self.tokens.values())]:
            if role not in self.roles:
                raise ValueError(f"there is no role {role!r}; the roles are {', '.join(self.roles)}")
        return self

    def get_policy_for_login(self, login: str) -> Policy:
        """Return the policy of the role that `users` assigns to `login`, or the default policy."""
        return self.roles[self.users.get(login.casefold(), "default")]


def load_policy_file(settings: Settings) -> PolicyFile:
    """Load MCP_POLICY_FILE and apply MCP_READ_ONLY to every role. Raise `InvalidSettingError` for an invalid file."""
    path = settings.mcp_policy_file
    try:
        policy_file = PolicyFile.model_validate(tomllib.loads(path.read_text("utf-8-sig")) if path else {})
    except ValidationError as error:
        first_error = error.errors()[0]
        location = ".".join(map(str, first_error["loc"]))
        raise InvalidSettingError(
            f"MCP_POLICY_FILE: {location} {first_error['msg'].removeprefix('Value error, ')}"
        ) from None
    except (OSError, ValueError) as error:
        raise InvalidSettingError(f"MCP_POLICY_FILE: {error}") from None
    if settings.mcp_read_only:
        policy_file.roles = {
            name: role.model_copy(update={"read_only": True}) for name, role in policy_file.roles.items()
        }
    return policy_file
