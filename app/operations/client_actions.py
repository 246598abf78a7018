"""Interpret the actions that buttons return for Odoo's web client."""

from typing import Any, NamedTuple

from app import Json
from app.schema import expressions


class ReportAction(NamedTuple):
    """An `ir.actions.report` action, with the records whose button returned it."""

    action: Json
    model: str
    ids: list[int]


def is_report_action(result: Any) -> bool:
    """Return whether `result` is an action that renders a report."""
    return isinstance(result, dict) and result.get("type") == "ir.actions.report"


def is_wizard_action(result: Any) -> bool:
    """Return whether `result` opens a wizard, which means that the operation is incomplete."""
    is_window_action = isinstance(result, dict) and bool(result.get("res_model"))
    return is_window_action and result.get("target") == "new" and _is_form_action(result)


def _is_form_action(action: Json) -> bool:
    view_types = [view_type for _, view_type in action.get("views") or ()] or (action.get("view_mode") or "form").split(
        ","
    )
    return bool(view_types[0] == "form")


def get_action_record_ids(result: Any) -> dict[str, list[int]]:
    """Return the record ids by model from the `res_id` or `domain` of the window action `result`."""
    if not isinstance(result, dict) or not result.get("res_model"):
        return {}
    if result.get("res_id"):
        return {result["res_model"]: [result["res_id"]]}
    domain = result.get("domain")
    match expressions.evaluate_expression(domain, {}) if isinstance(domain, str) else domain:
        case [["id", "in", list() as ids], *_]:
            return {result["res_model"]: ids}
    return {}


def summarize_action(result: Any) -> Any:
    """Return the target or message of the client action `result`, or None. A non-action is returned unchanged."""
    if not _is_client_action(result):
        return result
    if result.get("res_model"):
        return _summarize_window_action(result)
    for key in ("report_name", "url"):
        if result.get(key):
            return {key: result[key]}
    message = _format_notification(result.get("params") or result.get("effect") or {})
    return {"message": message} if message else None


def _is_client_action(result: Any) -> bool:
    return isinstance(result, dict) and ("effect" in result or str(result.get("type")).startswith("ir.actions."))


def _summarize_window_action(action: Json) -> Json:
    model = action["res_model"]
    summary: Json = {"opens": model}
    if ids := get_action_record_ids(action).get(model):
        summary["ids"] = ids
    elif _is_form_action(action):
        summary["note"] = f"This only opens a blank form, so no {model} was made. Use odoo_create."
    return summary


def _format_notification(notification: Json) -> str:
    """Return the title and message, with each %s replaced by a link's label as in Odoo's web client."""
    text = ": ".join(str(notification[key]) for key in ("title", "message") if notification.get(key))
    for link in notification.get("links") or ():
        text = text.replace("%s", str(link.get("label")), 1)
    return text
