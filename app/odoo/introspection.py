"""Tests whether a field or a method exists, without access rights on its model and without running the method."""

import re
from dataclasses import replace
from typing import Any

from app.errors import AccessDeniedError, InvalidInputError, NotFoundError, RejectedError, UnsupportedError
from app.odoo import Connection, rpc
from app.odoo.channels import Json2Channel, RpcRequest

MISSING_METHOD_PATTERN = re.compile(r"does not (exist|have)|has no attribute")
# Odoo can convert this value neither to a context nor to record ids.
UNCONVERTIBLE_VALUE: Any = 0.5


async def has_method(odoo: Connection, model: str, method: str) -> bool:
    """Return whether the existing `model` has the public `method`.

    Odoo looks the method up, then builds the records to call it on, and then calls it. This request fails at the second
    step. JSON-2 applies the context before the lookup, so there the ids are invalid instead.
    """
    if isinstance(await odoo.instance.get_channel(odoo.credential), Json2Channel):
        request = RpcRequest(model, method, [], {"ids": UNCONVERTIBLE_VALUE})
    else:
        odoo, request = replace(odoo, context=UNCONVERTIBLE_VALUE), RpcRequest(model, method, [], {})
    try:
        await rpc.send_request_once(odoo, request)
    except (UnsupportedError, InvalidInputError, RejectedError, AccessDeniedError, NotFoundError) as error:
        return not MISSING_METHOD_PATTERN.search(error.message)
    return True


async def is_field_missing(odoo: Connection, model: str, field: str) -> bool:
    """Return whether Odoo reports `field` as unknown. `fields_get` also omits the fields of other users' groups."""
    try:
        await rpc.call_read_method(odoo, model, "read", [0], [field])
    except InvalidInputError as error:
        return field in error.message
    except AccessDeniedError, NotFoundError, RejectedError:
        return False
    return False


async def search_column(odoo: Connection, model: str, domain: list[Any], field: str) -> list[Any] | None:
    """Return `field` of the records of the metadata `model` that match `domain`, or None if reading is denied."""
    try:
        rows = await rpc.call_read_method(odoo, model, "search_read", domain, [field])
    except AccessDeniedError:
        return None
    return [row[field] for row in rows]
