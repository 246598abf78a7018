"""The MCP tool annotations, which declare a tool's side effects to clients."""

from mcp_types import ToolAnnotations


def _build_write_annotations(*, destructive: bool, idempotent: bool, open_world: bool) -> ToolAnnotations:
    return ToolAnnotations(
        read_only_hint=False, destructive_hint=destructive, idempotent_hint=idempotent, open_world_hint=open_world
    )


READ_ONLY = ToolAnnotations(read_only_hint=True, destructive_hint=False, idempotent_hint=True, open_world_hint=False)
ADDITIVE = _build_write_annotations(destructive=False, idempotent=False, open_world=False)
ADDITIVE_IDEMPOTENT = _build_write_annotations(destructive=False, idempotent=True, open_world=False)
ADDITIVE_OPEN_WORLD = _build_write_annotations(destructive=False, idempotent=False, open_world=True)
DESTRUCTIVE = _build_write_annotations(destructive=True, idempotent=False, open_world=False)
DESTRUCTIVE_IDEMPOTENT = _build_write_annotations(destructive=True, idempotent=True, open_world=False)
DESTRUCTIVE_OPEN_WORLD = _build_write_annotations(destructive=True, idempotent=False, open_world=True)
DESTRUCTIVE_IDEMPOTENT_OPEN_WORLD = _build_write_annotations(destructive=True, idempotent=True, open_world=True)
