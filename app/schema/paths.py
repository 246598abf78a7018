"""Resolution of the field paths that a caller sends, against the fields that the policy allows."""

from functools import partial
from typing import Any

from app.context.call_context import CallContext
from app.errors import ForbiddenError, InvalidInputError, find_close_matches, format_suggestions, truncate_repr
from app.model_rules.conventions import FIELD_SYNONYMS
from app.schema.fields import Field, Model, load_model
from app.schema.properties import resolve_property_field

MAX_PATH_DEPTH = 8
MAX_FIELD_SUGGESTIONS = 4

FieldPath = tuple[Field, ...]


async def resolve_path(ctx: CallContext, model: Model, path: Any) -> FieldPath:
    """Return the fields along a dotted `path`, such as `partner_id.country_id.code`, checked against the policy."""
    if not isinstance(path, str):
        raise InvalidInputError(f"A field name must be a string, not {truncate_repr(path)}.")
    names = path.strip().split(".")
    if len(names) > MAX_PATH_DEPTH:
        raise InvalidInputError(f"A path may have at most {MAX_PATH_DEPTH} segments: {truncate_repr(path)}.")
    fields = [await resolve_field(ctx, model, names[0])]
    for index, name in enumerate(names[1:], 1):
        parent = fields[-1]
        if parent.type == "properties":
            return (*fields[:-1], await resolve_property_field(ctx, parent, ".".join(names[index:])))
        if not parent.relation:
            raise InvalidInputError(f"{parent} is a {parent.type}, not a relation, so it has no {truncate_repr(name)}.")
        fields.append(await resolve_field(ctx, await load_model(ctx, parent.relation), name))
    return tuple(fields)


async def resolve_field(ctx: CallContext, model: Model, name: str) -> Field:
    """Return the field `name` of `model`. Raise if it is unknown, or if the policy denies it."""
    if name not in model.fields and name not in model.denied_fields:  # It may be newer than the cached metadata.
        model = await _refresh_model_once(ctx, model.name)
    if name in model.denied_fields:
        raise ForbiddenError(model.denied_fields[name])
    if name not in model.fields:
        suggestion = format_suggestions(find_similar_fields(model, name)) or " Find it with odoo_describe_model."
        raise InvalidInputError(f"{model.name} has no field {truncate_repr(name)}.{suggestion}")
    return model.fields[name]


def find_similar_fields(model: Model, name: str) -> list[str]:
    """Return the field names to suggest for `name`: synonyms, close name matches, then the closest label match."""
    synonyms = sorted(synonym for group in FIELD_SYNONYMS if name in group for synonym in group)
    names_by_label = {label: field.name for field in model.fields.values() for label in field.labels}
    suggestions = [
        *model.filter_existing_fields(*synonyms),
        *find_close_matches(name, model.fields),
        *(names_by_label[label] for label in find_close_matches(name, names_by_label, limit=1)),
    ]
    return list(dict.fromkeys(suggestions))[:MAX_FIELD_SUGGESTIONS]


def format_path(path: FieldPath) -> str:
    """Return `path` in dotted notation."""
    return ".".join(field.name for field in path)


async def _refresh_model_once(ctx: CallContext, name: str) -> Model:
    """Return the model `name`, refetching its fields from Odoo at most once per `ctx`."""
    await ctx.cache.get(("refreshed model", name), partial(load_model, ctx, name, refresh=True))
    return await load_model(ctx, name)
