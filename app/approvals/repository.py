"""Stores approval requests and approver sessions."""

import secrets
from collections.abc import AsyncIterator
from dataclasses import dataclass

from pydantic import BaseModel, ConfigDict

from app import Json
from app.approvals.summary import ApprovalSummary
from app.errors import NotFoundError, RateLimitError
from app.storage import EncryptedStore, Repository, Scope, try_consume_quota
from app.storage.file_store import StoredFile
from app.utils.units import DAY, MIB, MINUTE

APPROVAL_TTL_SECONDS = DAY
APPROVER_SESSION_SECONDS = 30 * MINUTE
DAILY_QUOTA_BYTES = 256 * MIB
MIN_QUOTA_BYTES = 64 * 1024  # The minimum quota cost of a request, so the quota also limits the request count.


class ApiKeyCaller(BaseModel):
    """A caller with an Odoo API key. The key is not stored, so the approved call runs on the caller's next job poll."""

    role: str
    key_digest: str


class ApprovalRequest(BaseModel):
    """A tool call that awaits approval. It is re-run on approval, and proceeds only if its summary matches `review`."""

    job: str
    owner: str
    caller: str
    grant: str | None
    key_holder: ApiKeyCaller | None = None
    user: str  # The name of the Odoo user that the call acts as.
    asked_at: str
    tool: str
    arguments: Json
    files: dict[str, StoredFile]  # Copies of the files in `arguments` by URL, as the URLs expire before the request.
    review: ApprovalSummary


class ListingChunk(BaseModel):
    """One of the `RecordListing.chunks` of an approval request."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    content: bytes


class Approver(BaseModel):
    """The Odoo user who approves or rejects an approval request."""

    uid: int
    login: str
    name: str


@dataclass(frozen=True)
class ApprovalRepository:
    """The approval requests of the Odoo instance in `scope`."""

    encrypted_store: EncryptedStore
    scope: Scope

    async def add_request(self, request: ApprovalRequest) -> str:
        """Store `request`, and return the token for the URL of its approval page."""
        chunks = {
            (section_index, chunk_index): chunk
            for section_index, section in enumerate(request.review.sections)
            for chunk_index, chunk in enumerate(section.listing.chunks if section.listing else ())
        }
        size = max(len(request.model_dump_json()) + sum(map(len, chunks.values())), MIN_QUOTA_BYTES)
        quota_key = self.scope.with_owner(request.owner).build_approval_quota_key()
        retry_after = await try_consume_quota(self.encrypted_store.backend, quota_key, size, DAILY_QUOTA_BYTES, DAY)
        if retry_after:
            raise RateLimitError("This caller has asked for too many approvals today.", retry_after=retry_after)
        token = secrets.token_urlsafe(18)
        for (section_index, chunk_index), chunk in chunks.items():
            name = self._build_chunk_name(token, section_index, chunk_index)
            await self._chunks.put(name, ListingChunk(content=chunk))
        await self._requests.put(self.scope.build_approval_name(token), request)
        return token

    async def get_request(self, token: str) -> ApprovalRequest | None:
        """Return the request with this `token`, or None if it has expired."""
        return await self._requests.get(self.scope.build_approval_name(token))

    async def iter_listing_chunks(self, token: str, section_index: int, chunk_count: int) -> AsyncIterator[bytes]:
        """Yield the chunks of one section of the request `token`. Raise `NotFoundError` if a chunk has expired."""
        for chunk_index in range(chunk_count):
            chunk = await self._chunks.get(self._build_chunk_name(token, section_index, chunk_index))
            if chunk is None:
                raise NotFoundError("The approval request has expired.")
            yield chunk.content

    async def create_approver_session(self, token: str, approver: Approver) -> str:
        """Return a session secret for `approver` and the request `token`. The approval form submits the secret."""
        proof = secrets.token_urlsafe(32)
        await self._sessions.put(Scope.build_approver_session_name(token, proof), approver)
        return proof

    async def get_approver(self, token: str, proof: str) -> Approver | None:
        """Return the approver for the request `token` and session secret `proof`, or None if no session matches."""
        return await self._sessions.get(Scope.build_approver_session_name(token, proof))

    def _build_chunk_name(self, token: str, section_index: int, chunk_index: int) -> str:
        return self.scope.build_approval_name(f"{token}\n{section_index}\n{chunk_index}")

    @property
    def _chunks(self) -> Repository[ListingChunk]:
        return Repository(self.encrypted_store, "listing", ListingChunk, APPROVAL_TTL_SECONDS)

    @property
    def _requests(self) -> Repository[ApprovalRequest]:
        # Format 2 has encrypted `files` and sampled sections, which a replica that reads format 1 would misinterpret.
        return Repository(self.encrypted_store, "approval", ApprovalRequest, APPROVAL_TTL_SECONDS, migrations=(dict,))

    @property
    def _sessions(self) -> Repository[Approver]:
        return Repository(self.encrypted_store, "approver", Approver, APPROVER_SESSION_SECONDS)
