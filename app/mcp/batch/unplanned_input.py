"""Validates the files, values and ids of the steps that can't be planned before the earlier steps have run."""

import asyncio

from app.changes.input_parser import build_record_input
from app.changes.intents import DeleteIntent, MethodCall, SaveIntent
from app.changes.record_input import RecordInput, collect_ids, group_by_model
from app.context.call_context import CallContext, InputSource
from app.data_io.attachments import ATTACHMENT_MODEL, split_attachment_references
from app.data_io.importing import ImportSource, precheck_import
from app.mcp.batch.previews import StepPreview, outline_step
from app.mcp.batch.steps import Batch, Step
from app.mcp.batch.validation import get_input_records, get_literal_ids, is_placeholder, raise_input_errors
from app.mcp.tools.files import AttachFileArguments, ImportArguments, ReadFileArguments, ReportArguments
from app.mcp.tools.messages import PostMessageArguments
from app.mcp.tools.methods import CallMethodArguments, ExecuteKwArguments
from app.mcp.tools.reading import ReadArguments
from app.operations.execute_kw import build_intent
from app.operations.name_lookups import NameLookup, list_references, look_up_ids, look_up_references
from app.schema.fields import load_model
from app.storage.file_store import is_url
from app.values.conversion import decode_base64
from app.values.references import ID_PATTERN

CHECKED_METHODS = ("create", "write", "unlink", "copy")
READ_BY_ID_ARGUMENTS = (ReadArguments, ReadFileArguments, ReportArguments)  # These fail if a record is missing.


async def check_unplanned_input(batch: Batch, preview: StepPreview) -> list[NameLookup]:
    """Raise for a malformed file or value of the outline `preview`. Return lookups of the records that it needs."""
    lookups = await _look_up_step_ids(preview)
    match preview.arguments:
        case ImportArguments() as arguments:
            lookups += await _check_import(batch, preview, arguments)
        case PostMessageArguments() as arguments:
            lookups += await _check_attachments(preview, arguments.attachments)
        case AttachFileArguments(data=data) if data and not is_placeholder(data):
            await _check_file(preview, data)
        case ExecuteKwArguments() as arguments if arguments.method in CHECKED_METHODS:
            lookups += await _check_generic_method(preview.ctx, arguments)
    return lookups


async def look_up_read_targets(batch: Batch, step: Step) -> list[NameLookup]:
    """Return a failed lookup for each missing literal id that the reading `step` requires."""
    if step.arguments_model not in READ_BY_ID_ARGUMENTS:
        return []
    preview = await outline_step(batch, step, {})
    if attachment_id := vars(preview.arguments).get("attachment_id"):
        return await _look_up_literal_ids(preview.ctx, ATTACHMENT_MODEL, [attachment_id])
    return await _look_up_literal_ids(preview.ctx, step.model, get_literal_ids(preview.arguments))


async def _look_up_step_ids(preview: StepPreview) -> list[NameLookup]:
    """Look up the records and the lines that `preview` acts on. An arbitrary method's `args` may hold other ids."""
    ctx, step, lookups = preview.ctx, preview.step, []
    if "args" not in step.raw_arguments or "ids" in step.raw_arguments:
        lookups += await _look_up_literal_ids(ctx, step.model, get_literal_ids(preview.arguments))
    inputs = [
        await build_record_input(ctx, await load_model(ctx, step.model), [], record)
        for record in get_input_records(vars(preview.arguments))
    ]
    return lookups + await _look_up_input_ids(ctx, inputs)


async def _check_import(batch: Batch, preview: StepPreview, arguments: ImportArguments) -> list[NameLookup]:
    """Check the `defaults`, and the file unless a step that has not run yet makes it."""
    ctx = preview.ctx
    if not (preview.planning_error or preview.references.unresolved):  # The import has nothing to change.
        return []
    defaults = await build_record_input(ctx, await load_model(ctx, arguments.model), [], arguments.defaults)
    lookups = await _check_inputs(ctx, [defaults])
    pending_names = {step.name for step in batch.remaining_steps}
    if is_placeholder(arguments.data) or preview.step.file_dependencies & pending_names:
        return lookups
    source = ImportSource(preview.call.file_store, arguments.format, arguments.data)
    return lookups + await precheck_import(ctx, arguments.model, source, arguments.options)


async def _check_attachments(preview: StepPreview, references: list[str]) -> list[NameLookup]:
    references = [reference for reference in references if not is_placeholder(reference)]
    other_references = [reference for reference in references if not ID_PATTERN.fullmatch(reference)]
    await split_attachment_references(preview.ctx, preview.call.file_store, other_references)
    ids = [int(reference) for reference in references if ID_PATTERN.fullmatch(reference)]
    return await _look_up_literal_ids(preview.ctx, ATTACHMENT_MODEL, ids)


async def _check_file(preview: StepPreview, data: str) -> None:
    if is_url(data):
        await preview.call.file_store.resolve_url(data)
    else:
        await asyncio.to_thread(decode_base64, data, "`data`")


async def _check_generic_method(ctx: CallContext, arguments: ExecuteKwArguments) -> list[NameLookup]:
    """Check the arguments of a method such as `write`, which have the form of Odoo's API."""
    ctx, model = ctx.with_input_source(InputSource.ODOO_API), await load_model(ctx, arguments.model)
    ids = arguments.ids if isinstance(arguments, CallMethodArguments) else []
    args = [ids, *arguments.args] if ids else arguments.args
    intent = await build_intent(ctx, model, arguments.method, args, arguments.method_kwargs)
    if isinstance(intent, DeleteIntent | MethodCall):
        return await _look_up_literal_ids(ctx, model.name, intent.ids)
    assert isinstance(intent, SaveIntent)
    inputs = [await build_record_input(ctx, model, record.ids, record.raw_values) for record in intent.records]
    return await _check_inputs(ctx, inputs)


async def _check_inputs(ctx: CallContext, inputs: list[RecordInput]) -> list[NameLookup]:
    raise_input_errors(inputs)
    refs = [ref for ref in list_references(inputs) if not is_placeholder(ref.id or ref.name)]
    return [*await _look_up_input_ids(ctx, inputs), *await look_up_references(ctx, refs)]


async def _look_up_input_ids(ctx: CallContext, inputs: list[RecordInput]) -> list[NameLookup]:
    lookups = []
    for model, group in group_by_model(inputs).items():
        lookups += await _look_up_literal_ids(ctx, model.name, collect_ids(group))
    return lookups


async def _look_up_literal_ids(ctx: CallContext, model: str, ids: list[int]) -> list[NameLookup]:
    ids = [record_id for record_id in ids if not is_placeholder(record_id)]
    return await look_up_ids(ctx, await load_model(ctx, model), ids) if ids else []
