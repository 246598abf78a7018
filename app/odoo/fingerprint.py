"""Reads the values that tell a database from another database with the same name."""

import asyncio
from collections.abc import Awaitable
from typing import Any

from app.errors import AccessDeniedError, InvalidInputError, NotFoundError, RejectedError
from app.odoo import Connection, rpc
from app.storage.instances import DatabaseFingerprint


async def fetch_database_fingerprint(odoo: Connection) -> DatabaseFingerprint:
    """Return the fingerprint of the database. A value that the user of `odoo` can't read is empty."""
    odoo = odoo.with_context(active_test=False)
    uuid_domain = [["key", "=", "database.uuid"]]
    # Every user may read the languages, which Odoo creates with the database.
    languages, parameters, base_url = await asyncio.gather(
        _read_if_allowed(
            rpc.call_read_method(odoo, "res.lang", "search_read", [], ["create_date"], order="id", limit=1)
        ),
        _read_if_allowed(rpc.call_read_method(odoo, "ir.config_parameter", "search_read", uuid_domain, ["value"])),
        _read_if_allowed(rpc.call_read_method(odoo, "res.users", "get_base_url", [await odoo.get_uid()])),
    )
    return DatabaseFingerprint(
        created_at=(languages and languages[0]["create_date"]) or "",
        uuid=(parameters and parameters[0]["value"]) or "",
        base_url=(base_url or "").rstrip("/"),
    )


async def _read_if_allowed(request: Awaitable[Any]) -> Any:
    try:
        return await request
    except AccessDeniedError, InvalidInputError, NotFoundError, RejectedError:
        return None
