"""Detect the effects of a button press: the new state of the target records, and the created documents."""

from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import starmap
from typing import Any, Self

from app import Json
from app.context.call_context import CallContext
from app.errors import AccessDeniedError
from app.model_rules.conventions import DUPLICATE_FIELD_PREFIXES, MAX_CLOCK_SKEW
from app.queries.reading import add_record_urls, build_projection, convert_rows_to_output
from app.rows.by_id import collect_related_ids, fetch_related_ids, find_rows
from app.rows.row_filter import get_row_reader
from app.schema.fields import Field, Model, load_model
from app.schema.model_traits import is_model_readable, load_document_relations
from app.schema.views import load_status_fields
from app.utils.concurrency import gather_limited

IdsByModel = dict[str, set[int]]


@dataclass(frozen=True)
class RelationSnapshot:
    """The documents that are related to the records `ids` before a button is pressed."""

    ctx: CallContext
    model: Model
    ids: list[int]
    related_ids: IdsByModel
    max_ids: dict[str, int]  # The highest existing id of each related model.
    captured_at: datetime

    @classmethod
    async def capture(cls, ctx: CallContext, model: Model, ids: list[int], rows: list[Json] | None = None) -> Self:
        """Return the snapshot of the records `ids`. Pass `rows` if their tracked relation fields were just read."""
        related_ids = await _fetch_related_document_ids(ctx, model, ids, rows)
        max_ids = await gather_limited(_fetch_max_id(ctx, name) for name in related_ids)
        return cls(ctx, model, ids, related_ids, dict(zip(related_ids, max_ids, strict=True)), datetime.now(UTC))

    async def fetch_current_records(self, fields: list[str]) -> tuple[list[Json], IdsByModel]:
        """Return the status fields and `fields` of the records that still exist, and their current related ids."""
        ctx, model = self.ctx, self.model
        paths = await load_status_fields(ctx, model) + model.filter_existing_fields("active") + fields
        projection = await build_projection(ctx, model, paths)
        output_names = projection.odoo_field_names
        relation_names = {field.name for field in await get_tracked_relation_fields(ctx, model)} - set(output_names)
        try:
            rows = await find_rows(ctx, model, self.ids, [*output_names, *relation_names])
            related_ids = await _fetch_related_document_ids(ctx, model, list(rows), list(rows.values()))
        except AccessDeniedError:
            rows = await find_rows(ctx, model, self.ids, output_names)
            related_ids = await _fetch_related_document_ids(ctx, model, list(rows))
        records = [{name: value for name, value in row.items() if name not in relation_names} for row in rows.values()]
        await convert_rows_to_output(ctx, projection, records)
        for record in records:
            if record.get("active") and "active" not in fields:
                del record["active"]
        return records, related_ids

    async def find_created_records(
        self, current_ids: IdsByModel, opened_ids: dict[str, list[int]]
    ) -> dict[str, list[Json]]:
        """Return the documents by model that were created since the snapshot.

        `opened_ids` are the records that a wizard's last action opened. They are included because a new payment may
        not be related to the records `ids` through any field.
        """
        for model_name, ids in opened_ids.items():
            current_ids[model_name].update(ids)
        document_lists = await gather_limited(starmap(self._fetch_created_documents, current_ids.items()))
        return {name: documents for name, documents in zip(current_ids, document_lists, strict=True) if documents}

    async def _fetch_created_documents(self, model_name: str, candidate_ids: set[int]) -> list[Json]:
        """Return the `candidate_ids` records created after the snapshot, since an action may open an older record."""
        ctx = self.ctx
        ids = self._filter_new_ids(model_name, candidate_ids)
        if not ids or not ctx.policy.is_action_allowed(model_name, "read"):
            return []
        model = await load_model(ctx, model_name)
        domain: list[Any] = [["id", "in", ids]]
        if "create_date" in model.fields:
            domain.append(["create_date", ">=", f"{self.captured_at - MAX_CLOCK_SKEW:%Y-%m-%d %H:%M:%S}"])
        try:
            projection = await build_projection(ctx, model, await load_status_fields(ctx, model))
            reader = get_row_reader(ctx, model.name, bin_size=True)
            documents = await reader.search_read(domain, projection.odoo_field_names, order="id")
            await convert_rows_to_output(ctx, projection, documents)
            return await add_record_urls(ctx, model.name, documents)
        except AccessDeniedError:
            return [{"id": record_id, "access_denied": True} for record_id in ids]

    def _filter_new_ids(self, model_name: str, candidate_ids: set[int]) -> list[int]:
        known_ids = self.related_ids[model_name] | (set(self.ids) if model_name == self.model.name else set())
        max_id = self.max_ids.get(model_name, 0)
        return sorted(record_id for record_id in candidate_ids - known_ids if record_id > max_id)


async def get_tracked_relation_fields(ctx: CallContext, model: Model) -> list[Field]:
    """Return the relation fields of `model` in which a button's new documents can appear."""
    document_fields = await load_document_relations(ctx, model.name)
    fields = [field for field in document_fields if ctx.policy.is_action_allowed(field.relation, "read")]
    return [
        field for field in fields if field.name in model.fields and not field.name.startswith(DUPLICATE_FIELD_PREFIXES)
    ]


async def _fetch_max_id(ctx: CallContext, model_name: str) -> int:
    ids = await get_row_reader(ctx, model_name, active_test=False).search_ids([], limit=1, order="id desc")
    return max(ids, default=0)


async def _fetch_related_document_ids(
    ctx: CallContext, model: Model, ids: list[int], rows: list[Json] | None = None
) -> IdsByModel:
    fields = await get_tracked_relation_fields(ctx, model)
    if rows is None:
        related_ids = await fetch_related_ids(ctx, model, ids, fields)
    else:
        related_ids = collect_related_ids(rows, fields)
    for model_name, path in model.rules.unlisted_documents.items():
        if ctx.policy.is_action_allowed(model_name, "read") and await is_model_readable(ctx, model_name):
            related_ids[model_name].update(await get_row_reader(ctx, model_name).search_ids([[path, "in", ids]]))
    return related_ids
