"""Validates the model of a rule, and expands a model glob."""

from app.context.call_context import CallContext
from app.errors import AccessDeniedError, InvalidInputError
from app.model_rules import MAIN_MODELS
from app.odoo.introspection import search_column
from app.odoo.metadata import get_model_labels
from app.operations.policy_validation.findings import Problem, suggest_names
from app.policy.syntax import matches_any_glob
from app.schema.fields import load_all_fields


async def check_model(ctx: CallContext, model: str) -> Problem | None:
    """Return a problem if Odoo has no `model`. Odoo describes a model even to a user who may not read it."""
    try:
        await load_all_fields(ctx, model)
    except AccessDeniedError:
        return None
    except InvalidInputError:
        known_models = [*await _list_known_models(ctx), *MAIN_MODELS]
        candidates = (name for name in known_models if name != model)
        return Problem(f"Odoo has no model {model}.{suggest_names(model, candidates)}")
    return None


async def expand_model_glob(ctx: CallContext, glob: str) -> list[str]:
    """Return the models that match `glob`, the main models first. See `can_list_all_models`."""
    models = (model for model in await _list_known_models(ctx) if matches_any_glob((glob,), model))
    return sorted(models, key=lambda model: model not in MAIN_MODELS)


async def can_list_all_models(ctx: CallContext) -> bool:
    """Return whether Odoo lists all models and fields to the account, rather than only those that it can access."""
    return bool(await _list_all_models(ctx))


async def _list_known_models(ctx: CallContext) -> list[str]:
    return await _list_all_models(ctx) or list(await get_model_labels(ctx.odoo))


async def _list_all_models(ctx: CallContext) -> list[str]:
    async def fetch_models() -> list[str]:
        return await search_column(ctx.odoo, "ir.model", [], "model") or []

    return await ctx.cache.get("all models", fetch_models)
