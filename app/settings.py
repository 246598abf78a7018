"""Settings, loaded from environment variables, `.env` and mounted secret files."""

import math
import re
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self
from urllib.parse import parse_qs, urlsplit

from platformdirs import user_data_path
from pydantic import AliasChoices, BeforeValidator, Field, SecretStr, ValidationError, field_validator, model_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from app import NAME, Json
from app.errors import InvalidSettingError
from app.utils.units import DAY, HOUR, MINUTE

SECRET_SETTINGS = ("odoo_password", "odoo_api_key", "mcp_token", "mcp_redis_url", "mcp_secret_key")
SECRETS_DIRECTORY = Path("/run/secrets")
PERIOD_SECONDS = {"second": 1, "minute": MINUTE, "hour": HOUR, "day": DAY}
# Odoo ends a request after `limit_time_real`, 120 s by default, which includes lock waits and serialization retries.
# A threaded server checks that limit every 60 s, and then waits up to 60 s for other requests. The rest is a margin.
DEFAULT_COMMIT_TIMEOUT_SECONDS = 300


class RateLimit(NamedTuple):
    """A limit of `calls` calls per `seconds` seconds."""

    calls: int
    seconds: int


class Settings(BaseSettings):
    """The service's configuration. Each field is set by the environment variable of the same name in upper case."""

    model_config = SettingsConfigDict(
        env_file=".env", env_ignore_empty=True, extra="ignore", frozen=True, populate_by_name=True
    )

    odoo_url: str
    odoo_db: str | None = None
    odoo_user: str | None = Field(None, validation_alias=AliasChoices("odoo_user", "odoo_username"))
    odoo_password: SecretStr | None = None
    odoo_api_key: SecretStr | None = None
    odoo_pool_size: int = Field(8, ge=1)
    odoo_timeout: float = Field(120, gt=0)
    odoo_commit_timeout: float = Field(DEFAULT_COMMIT_TIMEOUT_SECONDS, gt=0, allow_inf_nan=False)

    mcp_host: str = "127.0.0.1"
    mcp_port: int = Field(8080, ge=1, le=65535)
    mcp_public_url: str | None = None
    mcp_allowed_hosts: Annotated[list[str], NoDecode] = []
    mcp_token: SecretStr | None = None
    mcp_sign_in: bool = False
    mcp_client_documents: bool = True
    mcp_accept_odoo_keys: bool = False
    mcp_read_only: bool = False
    mcp_policy_file: Path | None = None
    mcp_rate_limit: Annotated[RateLimit | None, NoDecode] = RateLimit(600, MINUTE)
    mcp_wait_seconds: float = Field(45, gt=0)
    mcp_max_result_bytes: int = Field(50_000, ge=2_000)
    mcp_log_level: Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(str.lower)] = "info"
    mcp_data_dir: Path = Field(default_factory=lambda: user_data_path(NAME))
    mcp_redis_url: SecretStr | None = None
    mcp_secret_key: SecretStr | None = Field(None, min_length=32)

    odoo_password_file: Path | None = None
    odoo_api_key_file: Path | None = None
    mcp_token_file: Path | None = None
    mcp_redis_url_file: Path | None = None
    mcp_secret_key_file: Path | None = None

    @model_validator(mode="before")
    @classmethod
    def _read_secret_files(cls, raw_values: Json) -> Json:
        for name in SECRET_SETTINGS:
            if path := raw_values.get(f"{name}_file"):
                try:
                    raw_values[name] = Path(path).read_text().rstrip("\r\n")
                except OSError as error:
                    raise ValueError(f"{name.upper()}_FILE can't be read: {error.strerror}") from None
        return raw_values

    @model_validator(mode="before")
    @classmethod
    def _extract_database_from_url(cls, raw_values: Json) -> Json:
        query_string = str(raw_values.get("odoo_url")).partition("#")[0].partition("?")[2]
        database_names = parse_qs(query_string).get("db")
        return {"odoo_db": database_names[0], **raw_values} if database_names else raw_values

    @field_validator("odoo_url")
    @classmethod
    def _normalize_odoo_url(cls, url: str) -> str:
        return _parse_root_url(url, suffix_pattern=r"/([a-z]{2}(_[A-Z]{2})?/)?(web|odoo|my|jsonrpc|xmlrpc|json)(/.*)?")

    @field_validator("mcp_public_url")
    @classmethod
    def _normalize_public_url(cls, url: str | None) -> str | None:
        return url and _parse_root_url(url, suffix_pattern=r"/(mcp|sse)")

    @field_validator("mcp_allowed_hosts", mode="before")
    @classmethod
    def _split_hosts(cls, hosts: Any) -> Any:
        return re.findall(r"""[^\s,"'\[\]]+""", hosts) if isinstance(hosts, str) else hosts

    @field_validator("mcp_rate_limit", mode="before")
    @classmethod
    def _parse_rate_limit(cls, rate: Any) -> Any:
        if not isinstance(rate, str):
            return rate
        if rate.lower() == "off":
            return None
        if match := re.fullmatch(rf"([1-9]\d*) ?/ ?({'|'.join(PERIOD_SECONDS)})", rate.lower()):
            return RateLimit(int(match[1]), PERIOD_SECONDS[match[2]])
        raise ValueError("write it like 600/minute (second, minute, hour or day), or off")

    @field_validator("mcp_wait_seconds", mode="before")
    @classmethod
    def _parse_wait_seconds(cls, seconds: Any) -> Any:
        return math.inf if str(seconds).lower() == "off" else seconds

    @model_validator(mode="after")
    def _require_authentication(self) -> Self:
        if not (self.odoo_password or self.odoo_api_key or self.mcp_sign_in or self.mcp_accept_odoo_keys):
            raise ValueError("Set ODOO_USER with ODOO_PASSWORD or ODOO_API_KEY, or set MCP_SIGN_IN=true")
        return self

    @model_validator(mode="after")
    def _validate_dependent_settings(self) -> Self:
        if self.mcp_redis_url and not self.mcp_secret_key:
            raise ValueError("MCP_REDIS_URL needs MCP_SECRET_KEY, the same on every replica: openssl rand -hex 32")
        public_url = urlsplit(self.base_url)
        if self.mcp_sign_in and public_url.scheme != "https" and not is_loopback(public_url.hostname or ""):
            raise ValueError("MCP_SIGN_IN needs MCP_PUBLIC_URL: the https:// address that clients use")
        return self

    @property
    def base_url(self) -> str:
        """The URL at which clients reach the service."""
        host = f"[{self.mcp_host}]" if ":" in self.mcp_host else self.mcp_host
        return self.mcp_public_url or f"http://{host}:{self.mcp_port}"

    @property
    def base_path(self) -> str:
        """The path prefix of `base_url`, which may be empty."""
        return urlsplit(self.base_url).path


def load_settings() -> Settings:
    """Return the settings, or raise `InvalidSettingError` for the first invalid setting."""
    try:
        return Settings(_secrets_dir=SECRETS_DIRECTORY if SECRETS_DIRECTORY.is_dir() else None)
    except ValidationError as error:
        first_error = error.errors()[0]
        message = "is not set" if first_error["type"] == "missing" else first_error["msg"].removeprefix("Value error, ")
        if first_error["loc"]:
            message = f"{str(first_error['loc'][0]).upper()}: {message}"
        raise InvalidSettingError(message) from None


def is_loopback(host: str) -> bool:
    """Return whether `host` is a loopback IP address or `localhost`."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _parse_root_url(url: str, suffix_pattern: str) -> str:
    """Return `url` without the query, the fragment, or a path suffix that matches `suffix_pattern`."""
    parts = urlsplit(url.strip())
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("write a full address, such as https://example.com")
    if parts.username:
        raise ValueError("leave the user and password out of the address")
    return f"{parts.scheme}://{parts.netloc}{re.sub(f'{suffix_pattern}$', '', parts.path.rstrip('/'))}"
