"""Finds an approval request that any replica of an instance has stored, whichever URL that replica uses."""

from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from typing import override

from app.approvals.repository import ApprovalRepository, ApprovalRequest
from app.storage import Scope
from app.storage.instances import InstanceRegistry


@dataclass(frozen=True)
class InstanceApprovalRepository(ApprovalRepository):
    """Stores requests under this replica's address, as release 2.0.0 does, and reads those of all addresses."""

    resolve_scope: Callable[[], Awaitable[Scope]]

    @override
    async def get_request(self, token: str) -> ApprovalRequest | None:
        return (await self._find_request(token))[1]

    @override
    async def iter_listing_chunks(self, token: str, section_index: int, chunk_count: int) -> AsyncIterator[bytes]:
        repository, _ = await self._find_request(token)
        async for chunk in repository.iter_listing_chunks(token, section_index, chunk_count):
            yield chunk

    async def _find_request(self, token: str) -> tuple[ApprovalRepository, ApprovalRequest | None]:
        """Return the request `token` and the repository that holds it. A request for another database is ignored."""
        scope = await self.resolve_scope()
        own_repository = ApprovalRepository(self.encrypted_store, scope)
        if request := await own_repository.get_request(token):
            return own_repository, request if scope.includes_owner(request.owner) else None
        for address_scope in await InstanceRegistry(self.encrypted_store, scope).list_address_scopes():
            repository = ApprovalRepository(self.encrypted_store, address_scope)
            request = await repository.get_request(token)
            # A grant holds a person's credential, which may be sent only to the URL at which the person signed in.
            if request and not request.grant and scope.includes_owner(request.owner):
                return repository, request
        return own_repository, None
