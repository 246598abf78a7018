"""Classification of models by their metadata: chatter, documents, wizards and read access."""

from app.context.call_context import CallContext
from app.errors import InvalidInputError
from app.model_rules.conventions import CHATTER_PREFIXES, PROGRESS_FIELDS
from app.odoo.metadata import get_model_labels, get_persistent_models, has_model_access, is_concrete_model
from app.schema.fields import X2MANY_TYPES, Field, load_all_fields, load_model
from app.utils.concurrency import gather_limited


async def has_chatter(ctx: CallContext, model: str) -> bool:
    """Return whether records of `model` have a message thread."""
    return "message_ids" in await load_all_fields(ctx, model)


async def is_document(ctx: CallContext, model: str) -> bool:
    """Return whether `model` is a business document: a model with a chatter and one of `PROGRESS_FIELDS`."""
    fields = await load_all_fields(ctx, model)
    return "message_ids" in fields and any(name in fields for name in PROGRESS_FIELDS)


async def is_wizard(ctx: CallContext, model: str) -> bool:
    """Return whether `model` is transient.

    If the user can't read the model list, every model without a chatter is treated as transient.
    """

    async def detect_wizard() -> bool:
        return not await has_chatter(ctx, model) and model not in await get_persistent_models(ctx.odoo)

    # Cached per model, so that a newly installed model is not looked up in a stale model list.
    return await ctx.odoo.get_cached_metadata(("is wizard", model), detect_wizard)


async def is_known_wizard(ctx: CallContext, model: str) -> bool:
    """Return whether `model` is certainly transient: the user can read it, and it isn't listed as persistent."""
    persistent_models = await get_persistent_models(ctx.odoo)
    if not persistent_models or model in persistent_models or not await has_model_access(ctx.odoo, model, "read"):
        return False
    return await is_wizard(ctx, model)


async def load_document_relations(ctx: CallContext, model: str) -> list[Field]:
    """Return the x2many fields of `model` whose related model is a document that the user can read."""

    async def is_readable_document(name: str) -> bool:
        return await has_model_access(ctx.odoo, name, "read") and await is_document(ctx, name)

    async def find_relations() -> list[Field]:
        relation_fields = [
            field
            for field in (await load_all_fields(ctx, model)).values()
            if field.type in X2MANY_TYPES and not field.name.startswith(CHATTER_PREFIXES)
        ]
        results = await gather_limited(is_readable_document(field.relation) for field in relation_fields)
        return [field for field, is_match in zip(relation_fields, results, strict=True) if is_match]

    return await ctx.odoo.get_cached_metadata(("document relations", model), find_relations)


async def is_model_readable(ctx: CallContext, model: str) -> bool:
    """Return whether `model` is installed, is not abstract, and is readable under the user's access rights."""
    labels = await get_model_labels(ctx.odoo)
    if labels and model not in labels:
        return False
    try:
        if not labels:  # The model list is unreadable, so load `model` to check that it is installed.
            await load_model(ctx, model)
        return await has_model_access(ctx.odoo, model, "read") and await is_concrete_model(ctx.odoo, model)
    except InvalidInputError:
        return False
