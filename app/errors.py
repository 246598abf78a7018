"""The errors that a client can receive, classified by who can resolve each error, and message helpers.

Class                        Code              Resolved by
ServiceError                 internal
├── InvalidInputError        invalid_input     the caller, by correcting the arguments
├── NotFoundError            not_found         the caller
├── AmbiguousError           ambiguous         the caller
├── RejectedError            rejected          the caller, by satisfying Odoo's business rule
├── AccessDeniedError        access_denied     Odoo's administrator
├── ForbiddenError           forbidden         the service's operator, in the policy
├── NeedsApprovalError       needs_approval    an approver, on the page that the error links to
├── RateLimitError           rate_limited      retrying later
├── OdooUnavailableError     odoo_unavailable  retrying later
├── OutcomeUnknownError      outcome_unknown   the caller, by checking the records before a retry
├── CallInterruptedError     interrupted       the caller, by retrying with the same idempotency key
└── StoreUnavailableError    internal          the service's operator

A subclass of a listed class inherits the `code` of that class.
"""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any, Self

from app import Json


class ServiceError(Exception):
    """The base class of errors that are returned to the client, with a `code`, a `message` and `details`."""

    code = "internal"

    def __init__(self, message: str, **details: Any) -> None:
        super().__init__(message)
        self.message = message
        self.cause = message  # The original message, for logs. `with_message` doesn't change `cause`.
        self.details = details

    def with_message(self, message: str, **details: Any) -> Self:
        """Return a copy of this error with a new `message` and additional `details`."""
        error = type(self).__new__(type(self))
        vars(error).update(vars(self))
        error.args, error.message, error.details = (message,), message, self.details | details
        return error

    def to_json(self) -> Json:
        """Return the error in the format that clients receive."""
        return {"error": self.code, "message": self.message, **self.details}


class InvalidInputError(ServiceError):
    """The call's arguments are invalid."""

    code = "invalid_input"


class UnsupportedError(InvalidInputError):
    """This Odoo version or channel doesn't support the method or parameter."""


class PayloadTooLargeError(InvalidInputError):
    """An input or a result exceeds a size limit."""


class NotFoundError(ServiceError):
    """A record, model or other resource that the call names doesn't exist."""

    code = "not_found"


class AmbiguousError(ServiceError):
    """An input has more than one match or interpretation."""

    code = "ambiguous"


class RejectedError(ServiceError):
    """The operation violates a business rule."""

    code = "rejected"


class AccessDeniedError(ServiceError):
    """The user lacks the required access rights in Odoo."""

    code = "access_denied"


class InvalidCredentialError(AccessDeniedError):
    """The password, API key or token was rejected."""


class ForbiddenError(ServiceError):
    """The service's policy denies the operation."""

    code = "forbidden"


class NeedsApprovalError(ServiceError):
    """The policy requires an approval before the change is applied."""

    code = "needs_approval"


class RateLimitError(ServiceError):
    """A rate or capacity limit was reached. `details` has `retry_after`, in seconds."""

    code = "rate_limited"


class OdooUnavailableError(ServiceError):
    """Odoo can't be reached. If a client receives this error, the call has changed no data."""

    code = "odoo_unavailable"


class ResponseLostError(OdooUnavailableError):
    """No valid response arrived, so Odoo may or may not have run the request."""


class MisconfiguredError(OdooUnavailableError):
    """Odoo can't be reached with the current settings, which the operator must correct."""


class OutcomeUnknownError(ServiceError):
    """A write was sent, and it is unknown whether Odoo committed it."""

    code = "outcome_unknown"


class CallInterruptedError(ServiceError):
    """The call stopped before it was complete."""

    code = "interrupted"


class StoreUnavailableError(ServiceError):
    """The store can't be read or written."""


class WrongEncryptionKeyError(StoreUnavailableError):
    """A store entry was encrypted with a different key."""


class NewerFormatError(StoreUnavailableError):
    """A store entry has a format version from a newer release."""


class InvalidSettingError(Exception):
    """A setting is invalid. This error aborts startup, and never reaches a client."""


def truncate_repr(value: object, limit: int = 120) -> str:
    """Return `repr(value)`, truncated to `limit` characters for use in an error message."""
    text = repr(value)
    return text if len(text) <= limit else f"{text[:limit]}…"


def find_close_matches(word: str, choices: Iterable[str], limit: int = 3) -> list[str]:
    """Return up to `limit` of `choices` that resemble or contain `word`, ignoring case, best match first."""
    choices_by_casefold = {choice.casefold(): choice for choice in choices}
    word = word.casefold()[:100]
    similar = get_close_matches(word, choices_by_casefold, limit, cutoff=0.7)
    containing = sorted((choice for choice in choices_by_casefold if len(word) > 2 and word in choice), key=len)
    return [choices_by_casefold[choice] for choice in dict.fromkeys(similar + containing)][:limit]


def format_suggestions(choices: Iterable[object]) -> str:
    """Return a "Did you mean" sentence to append to an error message, or "" if `choices` is empty."""
    suggestions = ", ".join(map(str, choices))
    return f" Did you mean: {suggestions}?" if suggestions else ""
