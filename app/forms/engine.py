"""Runs the form onchanges for record inputs, and adds the resulting values to the inputs."""

from app.changes.record_input import RecordInput, group_by_model, has_errors
from app.changes.validation import finish_validation, load_stored_rows
from app.context.call_context import CallContext, InputSource
from app.context.unit_of_work import WriteContext
from app.errors import AccessDeniedError, InvalidInputError, RejectedError
from app.forms.choices import check_field_domains, resolve_pending_references
from app.forms.save_values import add_form_values
from app.forms.sharing import fill_forms, report_form_failure
from app.forms.state import Form
from app.odoo.metadata import get_installed_languages
from app.schema import expressions
from app.schema.fields import Field, Model, resolve_unchecked_path
from app.schema.form_views import load_form
from app.schema.model_traits import is_wizard
from app.utils.concurrency import yield_to_event_loop

MAX_RESOLUTION_ROUNDS = 3  # A resolved journal may determine the company, which in turn determines the tax.


async def run_forms(
    ctx: WriteContext, model: Model, inputs: list[RecordInput], view_id: int | None, *, lock_records: bool = True
) -> list[RecordInput]:
    """Return one validated input for each record of `inputs`, with the values that its form adds.

    With `lock_records`, the existing lines that an onchange modifies are locked before they are read.
    """
    inputs = await _split_by_record(inputs)
    for record_input in inputs:
        _require_document_type(record_input)
    forms = await _build_forms(ctx, model, inputs, view_id)
    await finish_validation(ctx, inputs)
    if not has_errors(inputs):
        await add_form_values(ctx, forms, inputs)
    for group_model, group in group_by_model(inputs).items():
        writes = [record_input for record_input in group if record_input.ids]
        if stale_inputs := [write for write in writes if write.added_fields or not write.stored_rows]:
            await load_stored_rows(ctx, group_model, stale_inputs, lock_records=lock_records)
        await _report_context_dependent_fields(ctx, writes)
    return inputs


async def _split_by_record(inputs: list[RecordInput]) -> list[RecordInput]:
    single_inputs = []
    for record_input in inputs:
        for row in record_input.stored_rows or [{}]:
            await yield_to_event_loop()
            single_inputs.append(record_input.copy_for_row(row) if len(record_input.stored_rows) > 1 else record_input)
    return single_inputs


def _require_document_type(record_input: RecordInput) -> None:
    """Add an error if a field of a new record depends on a type field, such as `move_type`, that has no value."""
    if record_input.ids:
        return
    model_fields = record_input.model.fields
    for field in record_input.fields.values():
        type_field = field.rules.required_type_field
        if (
            type_field
            and type_field in model_fields
            and type_field not in (*record_input.fields, *record_input.defaults)
        ):
            choices = ", ".join(f"{key} ({label})" for key, label in model_fields[type_field].selection.items())
            record_input.errors[type_field] = InvalidInputError(
                f"{field.name} requires the document type. Set {type_field}, or for an import put it in "
                f"`defaults`. It is one of: {choices}."
            )


async def _report_context_dependent_fields(ctx: CallContext, writes: list[RecordInput]) -> None:
    """Add a note for each translatable or company-dependent field in `writes`: only the current context is written."""
    for field in {write.fields[name] for write in writes for name in write.values.keys() - write.added_fields}:
        if field.is_translatable and len(await get_installed_languages(ctx.odoo)) > 1:
            ctx.notes.add(f"{field} has a value for each language, and this is for {ctx.odoo.context['lang']} only.")
        if len(ctx.user.company_ids) > 1 and await _is_company_dependent(ctx, field):
            ctx.notes.add(f"{field} has a value for each company, and this is for company {ctx.company_ids[0]} only.")


async def _is_company_dependent(ctx: CallContext, field: Field) -> bool:
    """Return whether `field` or a dependency with the same name, such as a variant's cost, is company-dependent."""
    source_paths = [
        await resolve_unchecked_path(ctx, field.model, path)
        for path in field.depends
        if path.endswith(f".{field.name}")
    ]
    return field.is_company_dependent or any(path and path[-1].is_company_dependent for path in source_paths)


async def _build_forms(
    ctx: CallContext, model: Model, inputs: list[RecordInput], view_id: int | None
) -> dict[RecordInput, Form]:
    """Return the filled forms of `inputs` and their lines, where required, and validate `inputs` against the forms."""
    form_inputs = _select_form_inputs(inputs)
    if not form_inputs:
        return {}
    try:
        view = await load_form(ctx, model.name, view_id, include_display_only=await is_wizard(ctx, model.name))
    except (AccessDeniedError, RejectedError, InvalidInputError) as error:
        report_form_failure(ctx, error)
        return {}
    forms: dict[RecordInput, Form] = {}
    for _ in range(MAX_RESOLUTION_ROUNDS):
        forms |= await fill_forms(ctx, view, form_inputs)
        resolved_inputs = set(await resolve_pending_references(ctx, forms))
        form_inputs = [
            record_input for record_input in inputs if resolved_inputs.intersection(record_input.iter_tree())
        ]
        if not form_inputs:
            break
    await check_field_domains(ctx, forms)
    for record_input, form in forms.items():
        record_input.editable_fields = _find_editable_fields(record_input, form)
        if ctx.input_source is InputSource.TOOL:
            _report_hidden_values(ctx, record_input, form)
    return forms


def _select_form_inputs(inputs: list[RecordInput]) -> list[RecordInput]:
    """Return the `inputs` that need a form. If any input has an error, only inputs with `pending_values` qualify."""
    if has_errors(inputs):
        inputs = [root for root in inputs if any(node.pending_values for node in root.iter_tree())]
    has_values_to_save = any(root.values or root.pending_values or not root.ids for root in inputs)
    return inputs if has_values_to_save else []


def _find_editable_fields(record_input: RecordInput, form: Form) -> set[str]:
    """Return the input fields that the model declares read-only, but that `form` lets a user edit."""
    view_fields = form.view.fields
    read_only_names = (
        name for name in record_input.values if name in view_fields and record_input.fields[name].readonly
    )
    return {name for name in read_only_names if view_fields[name].is_editable(form.build_eval_context())}


def _report_hidden_values(ctx: CallContext, record_input: RecordInput, form: Form) -> None:
    """Add a note for each value that `form` hides for this record.

    Odoo stores a hidden value but ignores it. An example is a half day on a leave type that counts whole days.
    """
    eval_context = form.build_eval_context()
    for name, value in record_input.serialize_values().items():
        view_field = form.view.fields.get(name)
        if view_field and value and view_field.is_hidden(eval_context) and not view_field.is_hidden({}):
            conditions = next(node for node in view_field.nodes if not node.is_hidden({})).invisible_conditions
            condition = next(filter(lambda text: expressions.is_condition_true(text, eval_context), conditions))
            ctx.notes.add_record_note(
                f"The value of {view_field.field} may have no effect: Odoo's form hides it if {condition}."
            )
