"""The description of a call that may become a job."""

from dataclasses import dataclass
from functools import cached_property

import orjson
from pydantic import BaseModel

from app import Json
from app.storage import compute_digest


@dataclass(frozen=True, kw_only=True)
class JobRequest:
    """A tool call, independent of the transport protocol."""

    tool: str
    arguments: BaseModel
    model: str  # The Odoo model that the call names, if any.
    idempotency_key: str  # Empty if the call has no key, or changes no data.
    changes_data: bool
    # The delay until the call is registered as a job. None disables registration.
    registration_delay_seconds: float | None

    @cached_property
    def request_hash(self) -> str:
        """A digest that is equal for calls with the same tool, arguments and idempotency key."""
        return self.compute_fingerprint(self.idempotency_key)

    @cached_property
    def keyless_hash(self) -> str:
        """A digest that is equal for calls with the same tool and arguments, whatever their idempotency keys."""
        return self.compute_fingerprint("") if self.idempotency_key else self.request_hash

    def compute_fingerprint(self, job_id: str) -> str:
        """Return the `request_hash` that this call would have with `job_id` as its idempotency key."""
        arguments = self.dump_arguments() | {"idempotency_key": job_id}
        return compute_digest(self.tool + orjson.dumps(arguments, option=orjson.OPT_SORT_KEYS).decode())

    def dump_arguments(self) -> Json:
        """Return the arguments that differ from their defaults."""
        return self.arguments.model_dump(exclude_defaults=True)
