"""Redaction of secrets in results and errors.

A secret field is never read, because `load_model` omits it. This module redacts the tokens in the URLs that
Odoo writes into text fields, and the secrets in the return value of a business method.
"""

import re
from dataclasses import dataclass
from typing import Any

import orjson

from app.policy import Policy
from app.results import Result
from app.rows.file_inspection.inspector import has_literal_token, has_nested_files
from app.rows.link_tokens import REDACTED_TEXT, decode_base64_block, has_token_marker, redact_tokens

# Broader than the patterns in `link_tokens`, because a method's return value contains no user-written text to preserve.
SECRET_PARAMETER_PATTERN = re.compile(r"((?:token|hash|secret|key)=)[\w%.-]+")
BASE64_PATTERN = re.compile(r"[A-Za-z0-9+/\n]{60,}+=*\s*")
MAX_INLINE_BASE64_LENGTH = 2000
MAX_SIZE_TEXT_LENGTH = 16


@dataclass(frozen=True)
class UnredactedValue:
    """Arbitrary data from Odoo, such as a method's return value, that `redact_output` must process before output."""

    model: str
    value: Any


def redact_output(policy: Policy, value: Any) -> Any:
    """Return `value`, a `Result` or plain JSON, as JSON with its secrets redacted."""
    match value:
        case Result():
            return {name: redact_output(policy, item) for name, item in value.to_dict().items()}
        case UnredactedValue():
            return _redact_secrets(policy, value.model, value.value)
    # Tokens are rare, and scanning the serialized value is much faster than traversing it.
    if policy.redacts_link_tokens and has_token_marker(orjson.dumps(value).decode()):
        return _redact_nested_tokens(value)
    return value


def format_binary_size(value: Any) -> Any:
    """Return the size of a binary field's `value` as text. A size text or a JSON structure is returned unchanged.

    Odoo ignores `bin_size` for some fields, and some binary fields contain JSON instead of a file.
    """
    if isinstance(value, dict) and "size" in value:
        return f"{value['size']} bytes"
    if isinstance(value, str) and len(value) > MAX_SIZE_TEXT_LENGTH:
        return f"{len(value.rstrip('=')) * 3 // 4} bytes"
    return value


def _redact_secrets(policy: Policy, model: str, value: Any) -> Any:
    """Recursively remove secret fields, hidden fields, file contents and tokens from `value`."""
    match value:
        case dict():
            return {
                key: _redact_secrets(policy, model, item)
                for key, item in value.items()
                if not policy.is_field_secret(model, name := key.removeprefix("default_"))
                and not policy.is_field_hidden_on_any_model(name)
            }
        case list():
            return [_redact_secrets(policy, model, item) for item in value]
        case str() if _is_withheld_file(value):
            return format_binary_size(value)
        case str() if not policy.has_open_field_rule(model, "access_token"):
            return SECRET_PARAMETER_PATTERN.sub(rf"\1{REDACTED_TEXT}", redact_tokens(value))
    return value


def _is_withheld_file(text: str) -> bool:
    """Return whether `text` is the base64 of a file that is long, or that may contain a token."""
    if not BASE64_PATTERN.fullmatch(text):
        return False
    if len(text) >= MAX_INLINE_BASE64_LENGTH:
        return True
    content = decode_base64_block(text.rstrip())
    return has_nested_files(content) or has_literal_token(content)


def _redact_nested_tokens(value: Any) -> Any:
    match value:
        case dict():
            return {_redact_nested_tokens(key): _redact_nested_tokens(item) for key, item in value.items()}
        case list():
            return [_redact_nested_tokens(item) for item in value]
        case str():
            return redact_tokens(value)
    return value
