"""Validates the rules of `hidden_fields` and `open_fields`."""

from contextlib import suppress

from app.context.call_context import CallContext
from app.errors import AccessDeniedError
from app.odoo.introspection import is_field_missing, search_column
from app.operations.policy_validation.findings import Problem, suggest_names
from app.operations.policy_validation.models import can_list_all_models, check_model, expand_model_glob
from app.schema.fields import load_all_fields

# In `open_fields`, this name also allows the tokens in the links of a model that has no such field.
LINK_TOKEN_FIELD = "access_token"


async def check_field_rule(ctx: CallContext, key: str, model: str, field: str) -> Problem | None:
    """Return the problem of the rule `model:field` under `key`, or None. Both parts may be globs."""
    if "*" not in model and (problem := await check_model(ctx, model)):
        return problem
    if "*" in field or (key, field) == ("open_fields", LINK_TOKEN_FIELD):
        return None
    return await _check_field(ctx, model, field)


async def _check_field(ctx: CallContext, model: str, field: str) -> Problem | None:
    models = await expand_model_glob(ctx, model) if "*" in model else [model]
    names = await _list_field_names(ctx, models, field)
    if not models or field in names:
        return None
    suggestion = suggest_names(field, names)
    if await can_list_all_models(ctx) or ("*" not in model and await is_field_missing(ctx.odoo, model, field)):
        return Problem(f"{model} has no field {field}.{suggestion}")
    message = f"The service's account sees no field {field} on {model}, though other users may.{suggestion}"
    return Problem(message, is_error=False)


async def _list_field_names(ctx: CallContext, models: list[str], expected_name: str) -> list[str]:
    """Return the field names of `models` that the account can list. The listing may stop at `expected_name`."""
    if await can_list_all_models(ctx):
        return await search_column(ctx.odoo, "ir.model.fields", [["model", "in", models]], "name") or []
    names: list[str] = []
    for model in models:
        with suppress(AccessDeniedError):
            names += await load_all_fields(ctx, model)
        if expected_name in names:
            break
    return names
