"""Decides which Odoo users may approve an approval request."""

from app.approvals.repository import Approver
from app.approvals.summary import ApprovalSummary, RequiredPermission
from app.caller import Credential
from app.errors import AccessDeniedError, ForbiddenError
from app.odoo import Connection, OdooInstance
from app.odoo.metadata import describe_fields, fetch_user_profile, has_record_access
from app.odoo.views import load_arch
from app.policy import Policy
from app.schema.views import parse_view

VERB_BY_OPERATION = {"read": "see", "create": "create", "write": "change", "unlink": "delete"}


async def authorize_approver(
    odoo: OdooInstance, credential: Credential, policy: Policy, summary: ApprovalSummary
) -> Approver:
    """Return the user of `credential` as an `Approver`, or raise if that user may not approve `summary`.

    The user must be an internal user, have every permission in `summary.rights`, and be listed in
    `policy.approvers` unless that list is empty.
    """
    connection = odoo.create_connection(credential)
    user = await fetch_user_profile(connection, ["login", "name", "share", "company_ids"])
    if user["share"]:
        raise AccessDeniedError("Only an internal user can approve.")
    if policy.approvers and user["login"].casefold() not in map(str.casefold, policy.approvers):
        raise ForbiddenError("You are not among the people who approve for this caller.")

    connection = connection.with_context(allowed_company_ids=user["company_ids"], active_test=False)
    for permission in summary.rights:
        if not permission.companies <= set(user["company_ids"]) or not await _has_permission(connection, permission):
            raise AccessDeniedError(
                f"Odoo would not let you {VERB_BY_OPERATION[permission.operation]} these records ({permission.model}), "
                "or they are gone. Pass the link to someone who could do this in Odoo."
            )
    return Approver(uid=user["id"], login=user["login"], name=user["name"])


async def _has_permission(connection: Connection, permission: RequiredPermission) -> bool:
    model = permission.model
    if not await has_record_access(connection, model, permission.operation, sorted(permission.ids)):
        return False
    if permission.fields and not permission.fields <= (await describe_fields(connection, model, [], ["type"])).keys():
        return False
    if not permission.buttons:
        return True
    form_view = parse_view(await load_arch(connection, model, "form", None))
    return permission.buttons <= {button.name for button in form_view.buttons}
