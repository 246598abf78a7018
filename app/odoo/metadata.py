"""Metadata about models, the user and actions, in the same format on every Odoo version. Reads no business records."""

from collections.abc import Collection
from functools import partial
from typing import Any

from app import Json
from app.errors import AccessDeniedError, InvalidInputError, NotFoundError, UnsupportedError, truncate_repr
from app.odoo import Connection, rpc

ACTION_FIELDS = ["type", "xml_id", "res_model", "res_id", "target", "context", "domain", "views", "report_name", "url"]

# Every user can access this transient model, so its presence shows that a model list includes transient models.
SENTINEL_TRANSIENT_MODEL = "res.users.identitycheck"


async def has_model_access(odoo: Connection, model: str, operation: str) -> bool:
    """Return whether the user's access rights allow `operation` on `model`."""
    fetch = partial(
        rpc.run_first_supported_strategy,
        odoo,
        "has_access",
        partial(rpc.call_read_method, odoo, model, "has_access", [], operation),
        partial(rpc.call_read_method, odoo, model, "check_access_rights", operation, False),
    )
    return bool(await odoo.get_fresh_metadata(("model_access", model, operation), fetch))


async def has_record_access(odoo: Connection, model: str, operation: str, ids: list[int]) -> bool:
    """Return whether both the access rights and the record rules allow `operation` on `ids`, without caching."""

    async def check_access_before_18() -> bool:
        is_allowed = await rpc.call_read_method(odoo, model, "check_access_rights", operation, False)
        return bool(is_allowed) and await rpc.call_read_method(odoo, model, "check_access_rule", ids, operation) is None

    check_access = partial(rpc.call_read_method, odoo, model, "has_access", ids, operation)
    try:
        return bool(await rpc.run_first_supported_strategy(odoo, "has_access", check_access, check_access_before_18))
    except AccessDeniedError, NotFoundError:
        return False


async def has_group(odoo: Connection, group: str) -> bool:
    """Return whether the user is a member of the group with the external id `group`."""
    call_on_user = partial(rpc.call_read_method, odoo, "res.users", "has_group", [await odoo.get_uid()], group)
    call_on_model = partial(rpc.call_read_method, odoo, "res.users", "has_group", group)
    fetch = partial(rpc.run_first_supported_strategy, odoo, "has_group", call_on_user, call_on_model)
    return bool(await odoo.get_fresh_metadata(("group", group), fetch))


async def supports_any_operator(odoo: Connection) -> bool:
    """Return whether this Odoo accepts the domain operator `any`."""

    async def probe_operator() -> bool:
        try:
            await rpc.call_read_method(odoo, "res.users", "search_count", [["partner_id", "any", [["id", "=", 0]]]])
        except InvalidInputError:
            return False
        return True

    return await odoo.get_cached_metadata("any_operator", probe_operator)


async def get_model_labels(odoo: Connection) -> dict[str, str]:
    """Return the label of each persistent model that the user can access, or an empty dict if listing is denied.

    On Odoo 16 the result may include transient models.
    """

    async def fetch_labels() -> dict[str, str]:
        try:
            rows = await rpc.call_read_method(odoo, "ir.model", "get_available_models")
        except UnsupportedError:
            return await _search_persistent_models(odoo)
        labels = {row["model"]: row["display_name"] for row in rows}
        if SENTINEL_TRANSIENT_MODEL in labels and (persistent_models := await _search_persistent_models(odoo)):
            return {model: label for model, label in labels.items() if model in persistent_models}
        return labels

    try:
        return await odoo.get_cached_metadata("models", fetch_labels)
    except AccessDeniedError:
        return {}


async def get_persistent_models(odoo: Connection) -> Collection[str]:
    """Return the names of the non-transient models.

    The result is empty if `get_model_labels` returns no models, or can't exclude the transient models.
    """
    labels = await get_model_labels(odoo)
    return () if SENTINEL_TRANSIENT_MODEL in labels else labels


async def _search_persistent_models(odoo: Connection) -> dict[str, str]:
    try:
        rows = await rpc.call_read_method(
            odoo, "ir.model", "search_read", [["transient", "=", False]], ["model", "name"]
        )
    except AccessDeniedError:
        return {}
    return {row["model"]: row["name"] for row in rows}


async def fetch_user_profile(odoo: Connection, fields: list[str]) -> Json:
    """Return `fields` of the user's own `res.users` record."""
    [row] = await rpc.call_read_method(odoo, "res.users", "read", [await odoo.get_uid()], fields)
    return dict(row)


async def get_groups_field_name(odoo: Connection) -> str:
    """Return the name of the `res.users` field that holds the user's groups."""
    return "group_ids" if (await odoo.get_server_info()).major >= 19 else "groups_id"


async def get_installed_languages(odoo: Connection, *, fresh: bool = False) -> list[str]:
    """Return the codes of the installed languages. `fresh` bypasses the cache."""
    fetch = partial(rpc.call_read_method, odoo, "res.lang", "get_installed")
    return [code for code, _ in await odoo.get_cached_metadata("languages", fetch, fresh=fresh)]


async def fetch_property_definitions(odoo: Connection, model: str, field: str) -> dict[int, list[Json]]:
    """Return the property definitions in `field`, by record id.

    The result is not cached, since users can add definitions at any time.
    """
    rows = await rpc.call_read_method(
        odoo.with_context(active_test=False), model, "search_read", [[field, "!=", False]], [field]
    )
    return {row["id"]: row[field] or [] for row in rows}


async def describe_fields(odoo: Connection, model: str, names: list[str], attributes: list[str] | None) -> Json:
    """Return the `attributes` of the fields in `names`, or of all fields if `names` is empty."""
    return dict(await rpc.call_read_method(odoo, model, "fields_get", names, attributes))


async def fetch_default_values(odoo: Connection, model: str, names: list[str]) -> Json:
    """Return the default values of the fields in `names`."""
    try:
        return dict(await rpc.call_read_method(odoo, model, "default_get", names))
    except InvalidInputError:  # On Odoo 16 to 18, an override without `api.model` expects ids as its first argument.
        return dict(await rpc.call_read_method(odoo, model, "default_get", [], names))


async def fetch_formatted_messages(odoo: Connection, message_ids: list[int]) -> list[Json]:
    """Return the messages as the chatter displays them, up to Odoo 17. For internal checks, never for a result."""
    messages: list[Json] = await rpc.call_read_method(odoo, "mail.message", "message_format", message_ids)
    return messages


async def find_external_id(odoo: Connection, external_id: str) -> tuple[str, int] | None:
    """Return the model and record id of `external_id`, or None if `external_id` doesn't exist.

    Every user may call `check_object_reference`, whereas most users lack read access to `ir.model.data`.
    """
    odoo = odoo.with_context(active_test=False)
    try:
        model, record_id = await rpc.call_read_method(
            odoo, "ir.model.data", "check_object_reference", *split_external_id(external_id)
        )
    except InvalidInputError:
        return None
    if not record_id:
        raise AccessDeniedError(
            f"This user has no access to the record with the external id {truncate_repr(external_id)}."
        )
    return model, record_id


def split_external_id(external_id: str) -> list[str]:
    """Return the module and name of `external_id`. The module defaults to `__import__`."""
    return external_id.split(".", 1) if "." in external_id else ["__import__", external_id]


async def load_action(odoo: Connection, name: str) -> Json:
    """Return the action whose id or external id is `name`. With an API key, this requires administrator rights."""
    params = {"action_id": name, "context": odoo.context}
    try:
        return dict(await rpc.run_on_web_session(odoo, lambda session: session.call_route("/web/action/load", params)))
    except UnsupportedError:
        pass
    if name.isdigit():
        [row] = await rpc.call_read_method(odoo, "ir.actions.actions", "read", [int(name)], ["type"])
        action_model, action_id = row["type"], row["id"]
    elif reference := await find_external_id(odoo, name):
        action_model, action_id = reference
    else:
        raise NotFoundError(f"There is no action {truncate_repr(name)}.")
    fields = await describe_fields(odoo, action_model, ACTION_FIELDS, ["type"])
    [action] = await rpc.call_read_method(odoo, action_model, "read", [action_id], list(fields))
    return dict(action)


async def list_reports(odoo: Connection, *, fresh: bool = False) -> list[Json]:
    """Return the report actions that the user can read. `fresh` bypasses the cache."""

    async def fetch_reports() -> list[Json]:
        fields = ["name", "model", "report_name", "report_type", "attachment"]
        try:
            return list(await rpc.call_read_method(odoo, "ir.actions.report", "search_read", [], fields, order="id"))
        except AccessDeniedError:  # Portal users can't read `ir.actions.report`.
            return []

    return await odoo.get_cached_metadata("reports", fetch_reports, fresh=fresh)


async def call_model_method(odoo: Connection, model: str, method: str, kwargs: Json) -> Any:
    """Return the raw result of a method that reads no records, such as `context_get`."""
    return await rpc.call_read_method(odoo, model, method, **kwargs)


async def get_attachment_content_field(odoo: Connection) -> str:
    """Return the name of the `ir.attachment` field that holds the content: `datas` up to Odoo 19, then `raw`."""
    fetch = partial(describe_fields, odoo, "ir.attachment", ["datas"], ["type"])
    return "datas" if await odoo.get_cached_metadata("attachment_content_field", fetch) else "raw"


async def is_concrete_model(odoo: Connection, model: str) -> bool:
    """Return whether a listed `model` can have records. Before Odoo 19, abstract models are listed, but lack `id`."""
    if (await odoo.get_server_info()).major >= 19:
        return True
    return bool(
        await odoo.get_cached_metadata(("id_field", model), partial(describe_fields, odoo, model, ["id"], ["type"]))
    )


async def can_search_return_unreadable_rows(odoo: Connection, model: str) -> bool:
    """Return whether `search` on `model` can return ids that `read` rejects.

    On Odoo 14, `search` on `mail.activity` returns the activities of records that the user can't access.
    """
    return model == "mail.activity" and (await odoo.get_server_info()).major < 15


async def get_external_id_label(odoo: Connection) -> str:
    """Return "External ID" in the user's language. No `id` field has that label, but `ir.ui.view.xml_id` does."""

    async def fetch_label() -> str:
        fields = await describe_fields(odoo, "ir.ui.view", ["xml_id"], ["string"])
        return str(fields.get("xml_id", {}).get("string", "External ID"))

    return await odoo.get_cached_metadata("external_id_label", fetch_label)
