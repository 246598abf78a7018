"""The buttons of a model for all users, including those that Odoo removes from this user's views."""

from collections.abc import Iterator

from app.context.call_context import CallContext
from app.errors import AccessDeniedError, InvalidInputError, RejectedError
from app.model_rules.restricted_buttons import RestrictedButton, get_restricted_buttons
from app.odoo.view_sources import (
    can_read_view_sources,
    fetch_bound_actions,
    fetch_group_extensions,
    fetch_view_source,
    search_primary_views,
)
from app.schema.views import Button, load_visible_buttons, parse_view
from app.utils.concurrency import gather_limited

BUTTON_VIEW_TYPES = ("form", "list", "tree", "kanban")


async def load_unfiltered_form_buttons(ctx: CallContext, model: str) -> list[Button]:
    """Return the buttons of the default form for an administrator, or else the restricted buttons of Odoo's addons."""

    async def fetch_buttons() -> list[Button]:
        if not await can_read_view_sources(ctx.odoo):
            return await _load_restricted_buttons(ctx, model)
        view_ids = await search_primary_views(ctx.odoo, model, ("form",))
        buttons = await _fetch_view_buttons(ctx, view_ids[0]) if view_ids else []
        return buttons + await _fetch_extension_buttons(ctx, model)

    return await ctx.odoo.get_cached_metadata(("unfiltered form buttons", model), fetch_buttons)


async def load_known_buttons(ctx: CallContext, model: str) -> list[Button]:
    """Return every button and menu entry of `model` that this user can know of, labelled in the call's language."""

    async def fetch_buttons() -> list[Button]:
        buttons = await load_visible_buttons(ctx, model)
        if not await can_read_view_sources(ctx.odoo):
            return buttons + await _load_restricted_buttons(ctx, model)
        view_ids = await search_primary_views(ctx.odoo, model, BUTTON_VIEW_TYPES)
        for view_buttons in await gather_limited(_fetch_view_buttons(ctx, view_id) for view_id in view_ids):
            buttons += view_buttons
        buttons += await _fetch_extension_buttons(ctx, model)
        labels = await fetch_bound_actions(ctx.odoo, model)
        return buttons + [Button(str(action), (), label, is_action=True) for action, label in labels.items()]

    return await ctx.odoo.get_cached_metadata(("known buttons", model), fetch_buttons)


async def _fetch_view_buttons(ctx: CallContext, view_id: int) -> list[Button]:
    try:
        return parse_view(await fetch_view_source(ctx.odoo, view_id)).buttons
    except AccessDeniedError, RejectedError, InvalidInputError:  # An invalid view displays no button to any user.
        return []


async def _fetch_extension_buttons(ctx: CallContext, model: str) -> list[Button]:
    return [button for arch in await fetch_group_extensions(ctx.odoo, model) for button in parse_view(arch).buttons]


async def _load_restricted_buttons(ctx: CallContext, model: str) -> list[Button]:
    version = (await ctx.odoo.get_server_info()).major
    return [
        Button(button.method, tuple(_iter_invisible_conditions(button)), label, is_action=False)
        for button in get_restricted_buttons(model, version)
        for label in button.labels or [""]
    ]


def _iter_invisible_conditions(button: RestrictedButton) -> Iterator[str]:
    for name, values in button.required_values.items():
        match values:
            case [bool(is_set)]:
                yield f"not {name}" if is_set else name
            case _:
                yield f"{name} not in {values}"
    for name, excluded_values in button.excluded_values.items():
        yield f"{name} in {excluded_values}"
