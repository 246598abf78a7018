"""Detects the edits of a new record that a comparison with its snapshot can't detect."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from app import Json
from app.context.call_context import ENGLISH
from app.context.undo_log import Transaction, UndoLog
from app.model_rules.conventions import MAX_CLOCK_SKEW, SUPERUSER_ID
from app.odoo.metadata import fetch_default_values, get_installed_languages
from app.rows.snapshots import RecordKey
from app.schema.fields import load_all_fields
from app.undo.conflicts import build_conflict
from app.undo.inspector import Inspector

ACCESS_LOG_FIELDS = ["create_date", "write_date", "create_uid", "write_uid"]
CHANGED_MESSAGE = "It has been changed since."


@dataclass
class LaterEditFinder:
    """Collects the `conflicts` of records that the change of `undo_log` created, as the user `user_id`."""

    inspector: Inspector
    undo_log: UndoLog
    user_id: int
    default_company_id: int
    conflicts: list[Json] = field(default_factory=list)
    _create_dates: set[str] = field(default_factory=set)  # The start times of the change's transactions.
    _written_values: dict[RecordKey, list[Json]] = field(default_factory=lambda: defaultdict(list))

    def __post_init__(self) -> None:
        for revision in self.undo_log.get_all_revisions():
            if revision.before and revision.after:
                self._written_values[revision.model, revision.id].append(revision.after)

    def get_last_create_date(self) -> str:
        """Return the start time of the last checked transaction, or of the change if no record has an access log."""
        return max(self._create_dates, default=f"{self.undo_log.started_at - MAX_CLOCK_SKEW:%Y-%m-%d %H:%M:%S}")

    async def check_access_log(self, model: str, ids: list[int], *, has_snapshot: bool) -> None:
        """Check who wrote `ids` last and when. All of `ids` must be from one transaction."""
        min_create_date = f"{self.undo_log.started_at - MAX_CLOCK_SKEW:%Y-%m-%d %H:%M:%S}"
        rows = await self._read_access_log(model, ids)
        for row in rows:
            self._create_dates.add(row["create_date"])
            is_rewritten = row["write_date"] != row["create_date"]
            if row["create_date"] < min_create_date:  # On some models, `create` may return an existing record.
                self._add_conflict(model, row["id"], "It is older than this change.")
            elif not self._is_own_write(row["write_uid"]) or (is_rewritten and not has_snapshot):
                self._add_conflict(model, row["id"], CHANGED_MESSAGE)
        if len(rows) > 1 and not has_snapshot and not self.conflicts:
            await self._check_write_order(model, ids)
        await self._check_inaccessible_companies(model, rows)

    async def filter_new_records(self, model: str, ids: list[int]) -> list[int]:
        """Return the `ids` that a transaction of the change created."""
        rows = await self._read_access_log(model, ids) if ids else []
        return [row["id"] for row in rows if row["create_date"] in self._create_dates]

    async def filter_created_together(self, model: str, ids: list[int]) -> list[int]:
        """Return the `ids` that a transaction of the change created, and that nobody has written since."""
        if "create_date" not in await load_all_fields(self.inspector.ctx, model):
            return ids
        return [
            row["id"]
            for row in await self._read_access_log(model, ids)
            if {row["create_date"], row["write_date"]} <= {*self._create_dates, False}
            and self._is_own_write(row["write_uid"])
        ]

    async def check_other_contexts(self, model: str, ids: list[int], transaction: Transaction) -> None:
        """Check the values of `ids` in the companies and languages other than those of their `transaction`."""
        fields = [item for item in (await load_all_fields(self.inspector.ctx, model)).values() if not item.related]
        if names := [item.name for item in fields if item.is_company_dependent]:
            [own_company_id, *_] = transaction.context.get("allowed_company_ids") or [self.default_company_id]
            for company_id in set(self.inspector.ctx.user.company_ids) - {own_company_id}:
                await self._check_company(model, ids, names, company_id)
        if names := [item.name for item in fields if item.is_translatable and item.stored]:
            await self._check_languages(model, ids, names, transaction.context.get("lang", ENGLISH))

    def _is_own_write(self, write_uid: int) -> bool:
        """Return whether `write_uid` is the caller or Odoo's own user, whose writes the other checks evaluate."""
        return write_uid in (self.user_id, SUPERUSER_ID, False)

    async def _read_access_log(self, model: str, ids: list[int]) -> list[Json]:
        if "create_date" not in await load_all_fields(self.inspector.ctx, model):
            return []
        return await self.inspector.get_reader(model).read_without_names(ids, ACCESS_LOG_FIELDS)

    async def _check_write_order(self, model: str, ids: list[int]) -> None:
        """Detect a write in the second of the create. Odoo returns whole seconds, but sorts by microseconds."""
        reader = self.inspector.get_reader(model)
        oldest_ids = await reader.search_ids([["id", "in", ids]], limit=1, order="write_date asc, id asc")
        newest_ids = await reader.search_ids([["id", "in", ids]], limit=1, order="write_date desc, id asc")
        if newest_ids != oldest_ids:
            self._add_conflict(model, newest_ids[0], CHANGED_MESSAGE)

    async def _check_inaccessible_companies(self, model: str, rows: list[Json]) -> None:
        """Check the `rows` that were written after the change, since `write_uid` names only the last writer."""
        fields = await load_all_fields(self.inspector.ctx, model)
        rewritten_ids = [row["id"] for row in rows if row["write_date"] != row["create_date"]]
        ids = [record_id for record_id in rewritten_ids if (model, record_id) not in self._written_values]
        has_company_values = any(item.is_company_dependent for item in fields.values())
        if ids and has_company_values and not await self.inspector.has_all_companies():
            self._add_conflict(
                model, ids[0], "It has been written since, possibly in a company that this user can't see."
            )

    async def _check_company(self, model: str, ids: list[int], names: list[str], company_id: int) -> None:
        """Accept only a value that is empty, is the default of `company_id`, or is copied from the parent record."""
        reader = self.inspector.get_reader(model, company_id)
        parent_field = (await load_all_fields(self.inspector.ctx, model)).get("parent_id")
        parent_names = ["parent_id"] if parent_field and parent_field.relation == model else []
        rows = await reader.read_without_names(ids, names + parent_names)
        parent_ids = list({row["parent_id"] for row in rows if row.get("parent_id")})
        parents = {row["id"]: row for row in await reader.read_without_names(parent_ids, names)} if parent_ids else {}
        defaults = await fetch_default_values(reader.odoo, model, names)
        for row in rows:
            values = {name: row[name] for name in names if row[name]}
            if name := self._find_unexpected_field(
                model, row["id"], values, defaults, parents.get(row.get("parent_id"), {})
            ):
                self._add_conflict(model, row["id"], f"Its {name} has been set in another company.")

    async def _check_languages(self, model: str, ids: list[int], names: list[str], own_lang: str) -> None:
        """Accept only the value in `own_lang`, since a new record has the same value in every language."""
        other_langs = {ENGLISH, *await get_installed_languages(self.inspector.ctx.odoo, fresh=True)} - {own_lang}
        if not other_langs:
            return
        own_rows = await self.inspector.get_reader(model, lang=own_lang).read_without_names(ids, names)
        rows_by_id = {row["id"]: row for row in own_rows}
        for lang in sorted(other_langs):
            for row in await self.inspector.get_reader(model, lang=lang).read_without_names(ids, names):
                if name := self._find_unexpected_field(model, row["id"], row, rows_by_id.get(row["id"], {})):
                    self._add_conflict(model, row["id"], f"Its {name} has been changed in the language {lang}.")

    def _find_unexpected_field(self, model: str, record_id: int, values: Json, *expected_rows: Json) -> str | None:
        """Return a field whose value in `values` is in none of `expected_rows`, and that the change didn't write."""
        rows = [*expected_rows, *self._written_values.get((model, record_id), ())]
        return next((name for name, value in values.items() if not _has_value(rows, name, value)), None)

    def _add_conflict(self, model: str, record_id: int, message: str) -> None:
        self.conflicts.append(build_conflict(model, record_id, message))


def _has_value(rows: list[Json], name: str, value: Any) -> bool:
    return any((row[name] or False) == (value or False) for row in rows if name in row)
