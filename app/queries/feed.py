"""A change feed with at-least-once delivery: a change may be reported twice, but is never skipped.

Odoo sets `write_date` to the start time of the transaction, and truncates it to seconds. So a slow transaction
commits a timestamp in the past, and two writes can have the same timestamp. The feed therefore scans in passes that
overlap by `OVERLAP_SECONDS`, and detects the changes in the overlap by a digest of each record's values.
"""

import re
import secrets
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import orjson
from pydantic import BaseModel

from app import Json
from app.context.call_context import CallContext
from app.errors import InvalidInputError
from app.model_rules.conventions import AMOUNT_FIELDS, STATUS_FIELDS
from app.odoo.domains import Domain
from app.queries.domains import check_domain
from app.queries.tracking import TrackingMessage, fetch_tracking_messages
from app.results import Result
from app.rows.row_filter import get_row_reader
from app.rows.snapshots import take_snapshot
from app.schema.fields import Model
from app.storage import EncryptedStore, Repository, Scope, compute_digest
from app.utils.units import DAY, MINUTE
from app.values import dates

OVERLAP_SECONDS = 20 * MINUTE  # The maximum transaction duration, plus the clock skew between Odoo and this service.
MAX_CHANGES_PER_PAGE = 500
MAX_SEEN_RECORDS = 50_000  # Above this count, some changes are reported twice.
RESULT_OVERHEAD_BYTES = 400  # Reserved for the result's keys other than `changes`.
CURSOR_PATTERN = re.compile(r"(\d{1,10})\.(\d{1,10})\.([0-9a-f]{8})\.([0-9a-f]{12})")

SeenRecord = tuple[str, int, int]  # The record's digest, its `write_date` in Unix time, and its last message's id.


class ChangeFeedResult(Result):
    """The result of `odoo_changes`."""

    changes: list[Any]
    """For each record, its `id`, `name`, last change (`at`, `by`), whether it was `created`, and what is `tracked`"""
    cursor: str
    """Where to go on"""
    more: bool
    """Whether more changes are waiting already"""


class FeedPosition(BaseModel):
    """The stored state behind a cursor. Times are in Unix seconds."""

    floor: int  # The `write_date` at which the pass starts. All earlier changes have been reported.
    since: int  # The minimum `write_date` to report. Reset to 0 after the first pass.
    pass_started: int = 0  # The time at which the current pass began, or 0 between passes.
    second: int = 0  # The `write_date` of the last scanned row.
    last_id: int = 0  # The id of the last scanned row.
    told: dict[int, SeenRecord] = {}  # The records already seen in the overlap, by id.


@dataclass(frozen=True)
class ChangeFeed:
    """The changes to the records of `model` that match `domain`."""

    ctx: CallContext
    model: Model
    domain: Any
    encrypted_store: EncryptedStore
    scope: Scope

    async def fetch_changes(self, since: str, cursor: str, max_bytes: int) -> ChangeFeedResult:
        """Return the changes after `cursor`, or from `since` if `cursor` is empty, in at most `max_bytes`."""
        if "write_date" not in self.model.fields:
            raise InvalidInputError(f"{self.model.name} has no `write_date`, so its changes can't be listed.")
        position = await self._load_position(cursor) if cursor else self._create_position(since)
        if not position.pass_started:
            position.pass_started, position.second, position.last_id = int(time.time()), position.floor, 0
        changes, has_more = await self._scan_changes(position, max_bytes - RESULT_OVERHEAD_BYTES)
        if not has_more:
            _finish_pass(position)
        return ChangeFeedResult(changes=changes, cursor=await self._save_position(position), more=has_more)

    async def _scan_changes(self, position: FeedPosition, remaining_bytes: int) -> tuple[list[Json], bool]:
        """Return the next changes, and whether a page limit was reached before the pass ended. Advance `position`."""
        domain = await check_domain(self.ctx, self.model, self.domain)
        start_timestamp = _format_timestamp(max(position.floor, position.since))
        changes: list[Json] = []
        while rows := await self._fetch_next_rows(domain, position):
            digests = await self._compute_digests(rows, position)
            changed_ids = _find_changed_ids(rows, digests, position)
            messages_by_id = await fetch_tracking_messages(self.ctx, self.model, sorted(changed_ids), start_timestamp)
            for row in rows:
                record_id = row["id"]
                if record_id in changed_ids:
                    messages = messages_by_id.get(record_id, [])
                    if row["second"] >= position.since:
                        change = self._build_change(row, messages, position.told.get(record_id), start_timestamp)
                        remaining_bytes -= len(orjson.dumps(change)) + 1
                        if changes and (remaining_bytes < 0 or len(changes) == MAX_CHANGES_PER_PAGE):
                            return changes, True
                        changes.append(change)
                    if record_id in digests:
                        _mark_record_seen(position, row, digests[record_id], messages)
                position.second, position.last_id = row["second"], record_id
        return changes, False

    async def _fetch_next_rows(self, domain: Domain, position: FeedPosition) -> list[Json]:
        """Return the rows after `position`, ordered by whole second and then by id.

        Odoo sorts `write_date` with microsecond precision, but returns only whole seconds.
        """
        reader = get_row_reader(self.ctx, self.model.name, active_test=False)
        names = ["display_name", "write_date", *self.model.filter_existing_fields("write_uid", "create_date")]

        async def fetch_rows_in_second(second: int, after_id: int) -> list[Json]:
            bounds = [
                ["write_date", ">=", _format_timestamp(second)],
                ["write_date", "<", _format_timestamp(second + 1)],
                ["id", ">", after_id],
            ]
            return await reader.search_read(bounds + domain, names, order="id", limit=MAX_CHANGES_PER_PAGE)

        rows = await fetch_rows_in_second(position.second, position.last_id)
        if not rows:
            bounds = [["write_date", ">=", _format_timestamp(position.second + 1)]]
            rows = await reader.search_read(bounds + domain, names, order="write_date, id", limit=MAX_CHANGES_PER_PAGE)
            if len(rows) == MAX_CHANGES_PER_PAGE:  # The limit may have truncated the rows of the last second.
                last_timestamp = rows[-1]["write_date"]
                earlier_rows = [row for row in rows if row["write_date"] < last_timestamp]
                rows = earlier_rows or await fetch_rows_in_second(_parse_timestamp(last_timestamp), 0)
        rows = [row | {"second": _parse_timestamp(row["write_date"])} for row in rows]
        return sorted(rows, key=lambda row: (row["second"], row["id"]))

    async def _compute_digests(self, rows: list[Json], position: FeedPosition) -> dict[int, str]:
        """Return a digest by id, for the records that an earlier pass has seen or that the next pass will scan."""
        overlap_start = position.pass_started - OVERLAP_SECONDS
        ids = [row["id"] for row in rows if row["second"] >= overlap_start or row["id"] in position.told]
        extra_fields = ["write_date", *self.model.filter_existing_fields(*STATUS_FIELDS, *AMOUNT_FIELDS)]
        snapshot = await take_snapshot(self.ctx, self.model.name, ids, extra_fields)
        # The row's `write_date` is part of the digest, because the record may have changed before the snapshot.
        timestamps = {row["id"]: row["write_date"] for row in rows}
        digests = {}
        for (_, record_id), values in snapshot.items():
            serialized_values = orjson.dumps(values, option=orjson.OPT_SORT_KEYS).decode()
            digests[record_id] = compute_digest(timestamps[record_id] + serialized_values)[:12]
        return digests

    def _build_change(
        self, row: Json, messages: list[TrackingMessage], seen: SeenRecord | None, start_timestamp: str
    ) -> Json:
        last_write = self._format_event(row["write_date"], (row.get("write_uid") or (0, ""))[1])
        change = {"id": row["id"], "name": row["display_name"], **last_write}
        if not seen and (row.get("create_date") or "") >= start_timestamp:
            change["created"] = True
        last_message_id = seen[2] if seen else 0
        if new_messages := [message for message in messages if message.message_id > last_message_id]:
            change["tracked"] = [self._format_message(message, last_write) for message in new_messages]
        return change

    def _format_message(self, message: TrackingMessage, last_write: Json) -> Json:
        """Return the message's `values`, and each of `at` and `by` that differs from the value in `last_write`."""
        event = self._format_event(message.timestamp, message.author)
        return {key: value for key, value in event.items() if value != last_write[key]} | {"values": message.values}

    def _format_event(self, timestamp: str, author: str) -> Json:
        return {"at": dates.parse_odoo_datetime(timestamp, self.ctx.timezone).isoformat(), "by": author}

    def _create_position(self, since: str) -> FeedPosition:
        start = _parse_timestamp(dates.format_odoo_datetime(self.ctx, dates.parse_date_or_datetime(self.ctx, since)))
        return FeedPosition(floor=min(start, int(time.time()) - OVERLAP_SECONDS), since=start)

    async def _load_position(self, cursor: str) -> FeedPosition:
        """Return the position stored for `cursor`. If none is stored, parse `cursor`, which may repeat changes."""
        match = CURSOR_PATTERN.fullmatch(cursor.strip())
        if not match:
            raise InvalidInputError("`cursor` is invalid. Use one that odoo_changes returned.")
        if match[3] != self._query_digest:
            raise InvalidInputError(
                "This cursor is for another `model`, `ids` or `domain`. Send the same ones with it."
            )
        stored_position = await self._positions.get(self.scope.build_entry_name(match[0]))
        return stored_position or FeedPosition(floor=int(match[1]), since=int(match[2]))

    async def _save_position(self, position: FeedPosition) -> str:
        """Store `position`, and return its new cursor."""
        cursor = f"{position.floor}.{position.since}.{self._query_digest}.{secrets.token_hex(6)}"
        await self._positions.put(self.scope.build_entry_name(cursor), position)
        return cursor

    @property
    def _query_digest(self) -> str:
        return compute_digest(orjson.dumps([self.model.name, self.domain]).decode())[:8]

    @property
    def _positions(self) -> Repository[FeedPosition]:
        return Repository(self.encrypted_store, "feed", FeedPosition, DAY)


def _find_changed_ids(rows: list[Json], digests: dict[int, str], position: FeedPosition) -> set[int]:
    """Return the ids in `rows`, except the ids whose digest is the same in `digests` and `position.told`."""
    unchanged_ids = {
        record_id for record_id, digest in digests.items() if position.told.get(record_id, ("",))[0] == digest
    }
    return {row["id"] for row in rows} - unchanged_ids


def _mark_record_seen(position: FeedPosition, row: Json, digest: str, messages: list[TrackingMessage]) -> None:
    if len(position.told) < MAX_SEEN_RECORDS:
        last_message_id = max((message.message_id for message in messages), default=0)
        position.told[row["id"]] = (digest, row["second"], last_message_id)


def _finish_pass(position: FeedPosition) -> None:
    # Later passes must report unseen rows older than `since`, because those rows were uncommitted during this pass.
    position.since = 0
    position.floor = max(position.floor, position.pass_started - OVERLAP_SECONDS)
    position.pass_started = 0
    position.told = {record_id: seen for record_id, seen in position.told.items() if seen[1] >= position.floor}


def _format_timestamp(unix_seconds: int) -> str:
    return f"{datetime.fromtimestamp(max(unix_seconds, 0), UTC):%Y-%m-%d %H:%M:%S}"


def _parse_timestamp(timestamp: str) -> int:
    return max(int(datetime.fromisoformat(f"{timestamp}+00:00").timestamp()), 0)
