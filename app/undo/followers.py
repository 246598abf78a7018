"""Detects the followers that were added to a new record after its creation."""

from app import Json
from app.context.call_context import CallContext
from app.context.undo_log import Revision
from app.model_rules.conventions import FOLLOWER_MODEL, FOLLOWERS_FIELD
from app.odoo.domains import Domain
from app.undo.conflicts import build_conflict
from app.undo.inspector import Inspector


def get_initial_follower_ids(creations: list[Revision]) -> list[int]:
    """Return the ids of the followers with which the records of `creations` were created."""
    return [follower_id for revision in creations for follower_id in (revision.after or {}).get(FOLLOWERS_FIELD, ())]


async def find_follower_conflicts(ctx: CallContext, model: str, creations: list[Revision]) -> list[Json]:
    """Return a conflict for each record of `model` in `creations` that has an additional follower.

    The caller is exempt, and so is a user whom the caller assigned, since undoing an assignment leaves the follower.
    """
    if not (revisions := [item for item in creations if _has_follower_snapshot(item, model)]):
        return []
    inspector = Inspector(ctx)
    has_owner = ["res_id", "in", [revision.id for revision in revisions]]
    is_added = ["id", "not in", get_initial_follower_ids(revisions)]
    follower_ids = await inspector.search_ids(FOLLOWER_MODEL, [["res_model", "=", model], has_owner, is_added])
    if not follower_ids:
        return []
    followers = await inspector.get_reader(FOLLOWER_MODEL).read_without_names(follower_ids, ["res_id", "partner_id"])
    exempt_ids = await _fetch_exempt_partner_ids(inspector, [["model", "=", model], has_owner])
    record_ids = {follower["res_id"] for follower in followers if follower["partner_id"] not in exempt_ids}
    return [build_conflict(model, record_id, "A follower has been added since.") for record_id in sorted(record_ids)]


def _has_follower_snapshot(revision: Revision, model: str) -> bool:
    return revision.model == model and FOLLOWERS_FIELD in (revision.after or ())


async def _fetch_exempt_partner_ids(inspector: Inspector, message_domain: Domain) -> set[int]:
    """Return the caller's partner, and the recipients of the caller's notifications that match `message_domain`."""
    user_id = inspector.ctx.user.id
    is_own_notification = [["message_type", "=", "user_notification"], ["create_uid", "=", user_id]]
    message_ids = await inspector.search_ids("mail.message", [*message_domain, *is_own_notification])
    messages = await inspector.get_reader("mail.message").read_without_names(message_ids or [], ["partner_ids"])
    [user] = await inspector.get_reader("res.users").read_without_names([user_id], ["partner_id"])
    return {user["partner_id"]}.union(*(message["partner_ids"] for message in messages))
