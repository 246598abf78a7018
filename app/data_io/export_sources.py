"""Finds the models whose data a file would copy through related fields, which include inherited ones."""

from collections.abc import Iterable

from app.context.call_context import CallContext
from app.policy.rules import matches_any_glob
from app.schema.fields import Field, load_all_fields, resolve_unchecked_path

# A line copies these from its document only to qualify its own amounts.
SHARED_RELATIONS = ("res.company", "res.currency")


async def find_denied_source_models(ctx: CallContext, fields: Iterable[Field]) -> list[str]:
    """Return the models that `fields` are copied from, at any depth, and whose export a `deny` rule matches."""
    denied_globs = tuple(ctx.policy.get_model_globs(ctx.policy.deny, "export"))
    pending_fields = list(fields) if denied_globs else []
    source_fields: set[Field] = set()
    while pending_fields:
        field = pending_fields.pop()
        if field.related and field.relation not in SHARED_RELATIONS:
            path = await resolve_unchecked_path(ctx, field.model, field.related) or []
            pending_fields += set(path[-1:]) - source_fields
            source_fields.update(path[-1:])
    return sorted({field.model for field in source_fields if matches_any_glob(denied_globs, field.model)})


async def list_result_models(ctx: CallContext, serialized_result: bytes) -> list[str]:
    """Return the models that the call has loaded, and the denied sources of their fields in `serialized_result`."""
    models = sorted(ctx.loaded_models)
    if not ctx.policy.deny:
        return models
    fields = [field for model in models for field in (await load_all_fields(ctx, model)).values()]
    result_fields = (field for field in fields if field.related and f'"{field.name}"'.encode() in serialized_result)
    return [*models, *await find_denied_source_models(ctx, result_fields)]
