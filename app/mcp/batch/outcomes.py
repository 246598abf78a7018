"""The stored outcome of a completed batch step, and the resolution of references to that step."""

from typing import Any, NamedTuple

from pydantic import BaseModel

from app import Json
from app.context.call_context import CallContext
from app.errors import AccessDeniedError, AmbiguousError, NotFoundError
from app.mcp.batch.references import (
    CREATED_PATH,
    FILE_PATH,
    Reference,
    ReferenceTarget,
    get_id_model,
    resolve_reference_path,
)
from app.queries.reading import read_records
from app.rows.redaction import redact_output
from app.schema.fields import X2MANY_TYPES, Field, get_relation_ids, load_model


class ResolvedReference(NamedTuple):
    """A `reference` with its resolved `values`."""

    reference: Reference
    values: list[Any]
    model: str = ""  # Set if `values` are record ids.
    sources: frozenset[tuple[str, int]] = frozenset()  # The records from which a field path was read.
    is_line_path: bool = False  # True if the path consists only of stored one2many fields.

    def get_records(self) -> set[tuple[str, int]]:
        """Return the (model, id) of each of `values`, which must be record ids."""
        return {(self.model, record_id) for record_id in self.values}


class StepOutcome(BaseModel):
    """The result of a completed step, with the records that later steps can refer to."""

    result: Json
    records: dict[str, list[int]]  # The records that the step created, found or acted on, by model.
    created: dict[str, list[int]]
    is_partial: bool  # True if more records matched than the step returned.
    # True for a write without `fields`, whose records are shortened if a later step also returns them.
    is_brief_later: bool

    async def resolve_reference(
        self, ctx: CallContext, reference: Reference, target: ReferenceTarget
    ) -> ResolvedReference:
        """Resolve `reference` for `target`. Raise if the reference has no values or the step's result is partial."""
        if reference.path == FILE_PATH:
            if FILE_PATH not in self.result:
                raise NotFoundError(f"{reference} gives nothing: that step has no file.")
            return ResolvedReference(reference, [self.result[FILE_PATH]["url"]])
        if self.is_partial:
            raise AmbiguousError(
                f"{reference} comes from a step with more matches than it returned. Narrow its search."
            )

        prefix, _, suffix = reference.path.partition(".")
        ids_by_model, path = (self.created, suffix) if prefix == CREATED_PATH else (self.records, reference.path)
        model = _select_model(reference, ids_by_model, "" if path else target.model)
        if not path:
            return ResolvedReference(reference, ids_by_model[model], model)
        return await _read_path(ctx, reference, model, ids_by_model[model], path, target)


def _select_model(reference: Reference, ids_by_model: dict[str, list[int]], expected_model: str) -> str:
    """Return `expected_model` if it has ids in `ids_by_model`. If it is "", return the only model that has ids."""
    models = [model for model, ids in ids_by_model.items() if ids]
    if expected_model in models:
        return expected_model
    if not models or expected_model:
        alternatives = f" It has only: {', '.join(models)}." if models else ""
        raise NotFoundError(f"{reference} gives no {expected_model or 'record'}.{alternatives}")
    if len(models) > 1:
        raise AmbiguousError(f"{reference} gives records of several models: {', '.join(models)}.")
    return models[0]


async def _read_path(
    ctx: CallContext, reference: Reference, model: str, ids: list[int], path: str, target: ReferenceTarget
) -> ResolvedReference:
    *relation_fields, last_field = await resolve_reference_path(ctx, reference, model, path, target)
    records = await read_records(ctx, await load_model(ctx, model), ids, [path])
    for field in relation_fields:
        records = _get_related_records(reference, records, field)
    values: list[Any] = []
    for record in records:
        value = record[last_field.name]
        values += get_relation_ids(value, last_field) if last_field.relation else [value]
    if not values:
        raise NotFoundError(f"{reference} gives no record.")
    distinct_values = list({repr(value): value for value in values}.values())
    is_line_path = all(field.type == "one2many" and field.stored for field in (*relation_fields, last_field))
    sources = frozenset((model, record_id) for record_id in ids)
    redacted_values = list(redact_output(ctx.policy, distinct_values))
    return ResolvedReference(reference, redacted_values, get_id_model(last_field), sources, is_line_path)


def _get_related_records(reference: Reference, records: list[Json], field: Field) -> list[Json]:
    related: list[Json] = []
    for record in records:
        related += record[field.name] if field.type in X2MANY_TYPES else [record[field.name]]
    related = [record for record in related if record]
    if any(record.get("access_denied") for record in related):
        raise AccessDeniedError(f"{reference} leads to a {field.relation} that this user can't read.")
    return related
