"""Builds the version-dependent requests that save records, and parses their results."""

import re
from typing import Any, NamedTuple

from app import Json
from app.errors import RejectedError, UnsupportedError
from app.odoo import Connection, rpc
from app.odoo.channels import RpcRequest

NONEXISTENT_ID = "2147483647"


class LoadFailure(NamedTuple):
    """An error that Odoo's `load` method reported for one record."""

    row_index: int  # The index of the record in the request.
    field: str | None
    message: str


class LoadRejectedError(RejectedError):
    """Odoo's `load` method reported `failures`, and wrote nothing."""

    def __init__(self, failures: list[LoadFailure]) -> None:
        super().__init__(failures[0].message if failures else "Odoo rejected the rows.")
        self.failures = failures


async def can_write_many(odoo: Connection, model: str) -> bool:
    """Return whether one request can write different values to each record, which is possible from Odoo 19 on."""

    async def probe_method() -> bool:
        try:
            await rpc.call_read_method(odoo, model, "web_save_multi", [], [], {})
        except UnsupportedError:
            return False
        return True

    return await odoo.get_cached_metadata("web_save_multi", probe_method)


def format_load_cell(field_type: str, value: Any) -> str | None:
    """Return the raw `value` as a cell for `load`, or None if `load` can't represent `value`."""
    match field_type, value:
        case "boolean", _:
            return str(int(value))
        case "many2many", [[6, _, list() as ids]]:
            return ",".join(map(str, ids))
        case _, list() | dict():
            return None
    return "" if value is False else str(value)


def build_load_request(model: str, columns: list[str], rows: list[list[str]], *, must_fail: bool) -> RpcRequest:
    """Return a `load` request. `must_fail` adds an invalid row, so that Odoo validates `rows` and then rolls back.

    The invalid row is first, because Odoo attributes a batch's failure to the first row before retrying row by row.
    """
    if must_fail:
        invalid_row = [""] * len(columns) + [NONEXISTENT_ID]
        columns = [*columns, "create_uid/.id"]
        rows = [invalid_row, *([*row, ""] for row in rows)]
    return RpcRequest(model, "load", [columns, rows], {})


def parse_loaded_ids(result: Json) -> list[int]:
    """Return the ids in the `result` of `load`, or raise `LoadRejectedError` with the failures in `result`."""
    if result["ids"]:
        return list(result["ids"])
    errors = [message for message in result["messages"] if message["type"] == "error"]
    failures = [LoadFailure(error.get("record", 0), error.get("field"), error["message"]) for error in errors]
    raise LoadRejectedError(failures)


def parse_returned_ids(records: Any) -> list[int]:
    """Return the ids of a serialized recordset: `[7]`, `7`, `[7, "Name"]`, or on Odoo 14 `"mail.activity(7,)"`."""
    if isinstance(records, str):
        return [int(digits) for digits in re.findall(r"\d+", records.rpartition("(")[2])]
    items = records if isinstance(records, list) else [records]
    return [item for item in items if type(item) is int]
