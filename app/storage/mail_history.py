"""What earlier changes have emailed. It is in the store, so that it survives restarts and replicas share it."""

from dataclasses import dataclass

from pydantic import BaseModel

from app.storage.encrypted import EncryptedStore, Repository
from app.storage.scope import Scope
from app.utils.units import DAY

MAX_SAMPLES = 50  # For each operation.
SAMPLE_TTL_SECONDS = 7 * DAY  # From an operation's newest sample.


class EmailSample(BaseModel):
    """One transaction of an operation, which set `fields` on `record_count` records."""

    fields: frozenset[str]
    record_count: int
    email_count: int  # The external emails beyond those that the model rules predicted.


@dataclass(frozen=True)
class MailHistory:
    """The email samples of one caller, and the messages that any caller's change is known to have caused."""

    encrypted_store: EncryptedStore
    scope: Scope

    async def get_samples(self, model: str, action: str) -> list[EmailSample]:
        """Return the newest samples of `action` on `model`."""
        return await self._samples.get_newest(self.scope.build_operation_name(model, action), MAX_SAMPLES)

    async def add_sample(self, model: str, action: str, sample: EmailSample) -> None:
        """Add `sample` to the samples of `action` on `model`."""
        await self._samples.append(self.scope.build_operation_name(model, action), sample, MAX_SAMPLES)

    async def claim_message(self, message_id: int, ttl_seconds: float) -> bool:
        """Attribute the message `message_id` to the current call. Return False if a call has already claimed it."""
        key = self.scope.build_message_claim_key(message_id)
        return (await self.encrypted_store.backend.increment_counter(key, 1, ttl_seconds)).total == 1

    @property
    def _samples(self) -> Repository[EmailSample]:
        return Repository(self.encrypted_store, "email-samples", EmailSample, SAMPLE_TTL_SECONDS)
