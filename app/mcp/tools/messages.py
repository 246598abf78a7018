"""Tools for a record's messages and activities."""

from fastmcp.tools import tool
from pydantic import Field

from app.data_io.attachments import plan_attachment, split_attachment_references
from app.mcp.annotations import ADDITIVE, ADDITIVE_OPEN_WORLD
from app.mcp.arguments import Id, Strings, WriteArguments
from app.mcp.call import Call
from app.operations import messages
from app.operations.activities import ActivityResult, plan_activity
from app.operations.messages import Message, MessageResult
from app.operations.plan import Plan


class PostMessageArguments(WriteArguments):
    """The arguments of `odoo_post_message`."""

    policy_action = "message_post"
    returns_other_model = True

    model: str
    id: Id
    body: str = Field(min_length=1, max_length=100_000, description="Markdown")
    notify: bool = Field(False, description="Email the followers, customers included")
    to: Strings = Field([], description="Contacts or colleagues to notify, by name, email or id")
    subject: str = ""
    attachments: Strings = Field([], description="Attachment ids, or urls of files from this service")


@tool(name="odoo_post_message", title="Post a note or message", annotations=ADDITIVE_OPEN_WORLD)
async def odoo_post_message(arguments: PostMessageArguments, call: Call) -> Plan[MessageResult]:
    """Log an internal note on a record. Nobody is told unless you give `to` or `notify`; then check `mail`.
    Example: {"arguments":{"model":"crm.lead","id":1,"body":"Wants a **discount**"}}
    """
    ctx = call.write_ctx
    model = await messages.load_chatter_model(ctx, arguments.model, "message_post", "message_ids")
    recipient_ids = await messages.resolve_recipients(ctx, arguments.to)

    async def plan_remaining(attachment_ids: list[int], urls: list[str]) -> Plan[MessageResult]:
        """Plan an attachment for each of `urls`, then the message. The checkpoint prevents duplicate attachments."""
        checkpoint = {"attachments": attachment_ids, "urls": urls}
        if not urls:
            message = Message(arguments.body, arguments.subject, recipient_ids, attachment_ids, arguments.notify)
            return (await messages.plan_message(ctx, model, arguments.id, message)).with_approval_checkpoint(checkpoint)
        file_names = [(await call.file_store.resolve_url(url)).name for url in urls]
        plan = await plan_attachment(ctx, call.file_store, model.name, arguments.id, file_names[0], data=urls[0])
        plan = plan.with_approval_checkpoint(checkpoint)
        message_arguments = arguments.model_dump(include={"body", "subject", "to", "notify"}, exclude_defaults=True)
        follow_up_arguments = message_arguments | {"attachments": [*attachment_ids, *file_names]}
        return await plan.chain_plan(
            lambda attachment: plan_remaining([*attachment_ids, attachment.id], urls[1:]), follow_up_arguments
        )

    if checkpoint := ctx.work.job.resume_checkpoint:
        return await plan_remaining(checkpoint["attachments"], checkpoint.get("urls", []))
    return await plan_remaining(*await split_attachment_references(ctx, call.file_store, arguments.attachments))


class ScheduleActivityArguments(WriteArguments):
    """The arguments of `odoo_schedule_activity`."""

    policy_action = "activity_schedule"
    returns_other_model = True

    model: str
    id: Id
    summary: str = Field(min_length=1)
    activity_type: str = Field("", description="Such as Call, Email or Meeting. Default: a to-do")
    due: str = Field("", description='YYYY-MM-DD, "today" (the default) or "tomorrow"')
    user: str = Field("", description="A colleague's name, login or id. Default: the caller")


@tool(name="odoo_schedule_activity", title="Schedule an activity", annotations=ADDITIVE)
async def odoo_schedule_activity(arguments: ScheduleActivityArguments, call: Call) -> Plan[ActivityResult]:
    """Schedule a call, a meeting or a to-do. To complete one, call mail.activity's action_feedback(feedback).
    Example: {"arguments":{"model":"crm.lead","id":1,"summary":"Follow up","activity_type":"Call"}}
    """
    details = arguments.model_dump(include={"summary", "activity_type", "due", "user"})
    return await plan_activity(call.write_ctx, arguments.model, arguments.id, **details)
