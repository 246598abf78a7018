"""Translates Odoo's exceptions and HTTP errors into service errors, without tracebacks or host names."""

import re
import time
from email.utils import mktime_tz, parsedate_tz

import httpx

from app import Json
from app.errors import (
    AccessDeniedError,
    InvalidInputError,
    MisconfiguredError,
    NotFoundError,
    OdooUnavailableError,
    RateLimitError,
    RejectedError,
    ResponseLostError,
    ServiceError,
    UnsupportedError,
)

MAX_MESSAGE_LENGTH = 1500
MAX_DETAIL_LENGTH = 300
PROXY_TIMEOUT_STATUSES = (504, 524)  # 524 is Cloudflare's status for an origin timeout.
DEFAULT_RETRY_AFTER_SECONDS = 10

SIGNATURE_MISMATCH_PATTERN = re.compile(
    r"unexpected keyword|missing (a|\d+) required|positional arguments?|multiple values|cannot call .* with ids"
    r"|^The method .* does not exist|^type object .* has no attribute|^the model .* does not have a"
)
MISSING_DATABASE_PATTERN = re.compile(r'^Database not found|FATAL: database ".*" does not exist')
# Matches the traceback of a hook that Odoo runs after the commit, such as sending email.
POST_COMMIT_PATTERN = re.compile(r"postcommit\.run\(\)|in commit\n\s+func\(\)")
EXCEPTION_LINE_PATTERN = re.compile(r"^(?:[\w.]+\.)?(\w+(?:Error|Warning)): (.+)", re.M)

# The keys and members below are the class names of exceptions that are raised in Odoo.
USER_FACING_EXCEPTIONS: dict[str, type[ServiceError]] = {
    "AccessError": AccessDeniedError,
    "Forbidden": AccessDeniedError,
    "MissingError": NotFoundError,
    "MissingActionError": NotFoundError,
    "NotFound": NotFoundError,
    "UserError": RejectedError,
    "ValidationError": RejectedError,
    "RedirectWarning": RejectedError,
    "Warning": RejectedError,
}
AUTHENTICATION_EXCEPTIONS = {"SessionExpiredException", "CheckIdentityException", "AccessDenied", "Unauthorized"}
INVALID_CALL_EXCEPTIONS = {"ValueError", "TypeError", "KeyError", "IndexError", "AttributeError", "AssertionError"}
CONCURRENCY_EXCEPTIONS = {
    "SerializationFailure",
    "DeadlockDetected",
    "LockNotAvailable",
    "TransactionRollbackError",
    "LockError",
}
DATABASE_CONNECTION_EXCEPTIONS = {"OperationalError", "InterfaceError", "AdminShutdown", "PoolError"}


class NotAuthenticatedError(Exception):
    """Odoo rejected the session or the secret, and did not run the method."""


class SignatureMismatchError(UnsupportedError):
    """The arguments don't match the method's signature. JSON-2 rejects such a call before the method runs."""


class OdooServerError(RejectedError):
    """Odoo raised an unexpected exception. The transaction may or may not have been committed."""


class ResultLostError(ResponseLostError):
    """Odoo has ended the request with an error that doesn't tell whether the transaction was committed."""


class OdooTimeoutError(ResponseLostError):
    """The request timed out. Odoo may still be processing the request, so a retry would only add load."""


class LoginCooldownError(OdooUnavailableError):
    """Odoo is temporarily rejecting all sign-ins from this address, after too many failures."""

    def __init__(self) -> None:
        super().__init__("Odoo has paused sign-ins after too many failures. Try again in a minute.", retry_after=60)


class RouteNotFoundError(MisconfiguredError):
    """The server returned a 4xx status without an Odoo error in the body."""


class DatabaseNotFoundError(MisconfiguredError):
    """The configured database does not exist on the server."""

    def __init__(self) -> None:
        super().__init__("Odoo has no such database. Set ODOO_DB to the right name.")


def translate_exception(exception_data: Json) -> Exception:
    """Return the error for `exception_data`, the serialized Python exception that Odoo sends on every channel."""
    name = str(exception_data.get("name")).rpartition(".")[2]
    raw_message = str(exception_data.get("message"))
    if name == "RedirectWarning" and exception_data.get("arguments"):
        raw_message = str(exception_data["arguments"][0])
    message = " ".join(raw_message.split())[:MAX_MESSAGE_LENGTH]
    traceback = str(exception_data.get("debug") or "")

    if error := _translate_protocol_exception(name, message, traceback):
        return error
    if name in USER_FACING_EXCEPTIONS:
        return USER_FACING_EXCEPTIONS[name](message)
    if name in INVALID_CALL_EXCEPTIONS and "Traceback" in traceback:
        first_line = raw_message.strip().partition("\n")[0]
        return InvalidInputError(f"Odoo could not use this call ({name}): {first_line[:MAX_DETAIL_LENGTH]}")
    if name in CONCURRENCY_EXCEPTIONS:
        return OdooUnavailableError(
            "Another transaction was changing the same records. Odoo rolled this one back; try again."
        )
    if name in DATABASE_CONNECTION_EXCEPTIONS:
        return ResultLostError("Odoo can't reach its database.")
    return OdooServerError(f"Odoo failed with {name}. Its log has the details.")


def _translate_protocol_exception(name: str, message: str, traceback: str) -> Exception | None:
    """Return the error for an exception that was raised before or after the method itself ran, or else None."""
    if POST_COMMIT_PATTERN.search(traceback):
        return OdooServerError(f"Odoo failed with {name} in a post-commit hook. Its log has the details.")
    if "Too many login failures" in message:
        return LoginCooldownError()
    if name in AUTHENTICATION_EXCEPTIONS:
        return NotAuthenticatedError()
    if MISSING_DATABASE_PATTERN.search(message):
        return DatabaseNotFoundError()
    if "json/encoder.py" in traceback:  # Odoo commits before it encodes the result.
        return ResultLostError("Odoo ran the method but could not send its result.")
    if SIGNATURE_MISMATCH_PATTERN.search(message):
        if name in ("NotFound", "UnprocessableEntity"):
            return SignatureMismatchError(f"Odoo can't make this call: {message}")
        if name in ("TypeError", "AttributeError"):
            return UnsupportedError(f"Odoo can't make this call: {message}")
    return None


def translate_report_exception(exception_data: Json) -> Exception:
    """Return the error for a failed report. The original exception, which QWeb wraps, is parsed from the traceback."""
    error = translate_exception(exception_data)
    causes = EXCEPTION_LINE_PATTERN.findall(f"{exception_data.get('debug')}\n{exception_data.get('message')}")
    if not isinstance(error, OdooServerError | InvalidInputError) or not causes:
        return error
    name, message = next((cause for cause in causes if cause[0] in USER_FACING_EXCEPTIONS), causes[0])
    error_class = USER_FACING_EXCEPTIONS.get(name, RejectedError)
    return error_class(f"Odoo could not render this ({name}): {message[:MAX_DETAIL_LENGTH]}")


def translate_http_status(response: httpx.Response) -> ServiceError:
    """Return the error for a response whose body is not Odoo's JSON, such as a proxy's error page."""
    status = response.status_code
    retry_after = _parse_retry_after(response.headers.get("retry-after", ""))
    if 300 <= status < 400:
        return MisconfiguredError("ODOO_URL responds with a redirect. Set it to the final URL, usually the https one.")
    if status == 413:
        return InvalidInputError("The request is larger than Odoo or its proxy accepts.")
    if status == 429:
        retry_after = retry_after or DEFAULT_RETRY_AFTER_SECONDS
        return RateLimitError(
            f"Odoo or its proxy is limiting requests. Try again in {retry_after} seconds.", retry_after=retry_after
        )
    if 400 <= status < 500:
        return RouteNotFoundError(
            f"ODOO_URL returned HTTP {status}, which is not an Odoo response. Check ODOO_URL and ODOO_DB."
        )
    if status in PROXY_TIMEOUT_STATUSES:
        return OdooTimeoutError(f"The request timed out at the proxy in front of Odoo (HTTP {status}).")
    error = ResponseLostError(f"ODOO_URL returned a page (HTTP {status}) instead of an Odoo response.")
    if retry_after:
        return error.with_message(f"{error} Try again in {retry_after} seconds.", retry_after=retry_after)
    return error


def _parse_retry_after(header: str) -> int:
    """Return the delay in seconds from a Retry-After header, which holds seconds or a date. Return 0 if invalid."""
    if re.fullmatch("[0-9]{1,9}", header):
        return int(header)
    date = parsedate_tz(header)
    return max(1, mktime_tz(date) - int(time.time())) if date else 0
