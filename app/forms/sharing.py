"""Fills the forms of many inputs with few onchange requests.

With at most `MAX_UNSHARED_FORMS` inputs, each input gets a separate form. With more inputs, new records share a form
if they have equal values in every *key field*, such as a relation, selection or boolean that triggers an onchange.
Non-key fields hold strings, numbers and dates, which differ in nearly every row. The form is therefore probed with the
minimum and maximum of each non-key field, and is shared only if these values don't affect the form's save values.
"""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable, Iterable
from contextlib import suppress
from typing import Any

import orjson

from app.changes.record_input import RecordInput
from app.context.call_context import CallContext
from app.errors import AccessDeniedError, InvalidInputError, RejectedError, ServiceError
from app.forms.choices import needs_domain_check
from app.forms.onchange_runner import FORM_CONCURRENCY, FormFiller, get_input_values, is_onchange_trigger
from app.forms.save_values import build_save_values
from app.forms.state import Form, load_stored_values
from app.model_rules import get_model_rules
from app.odoo.errors import OdooServerError
from app.schema.fields import TEXT_TYPES
from app.schema.form_views import FormView
from app.utils.concurrency import gather_limited

MAX_UNSHARED_FORMS = 20
DISCRETE_TYPES = ("many2one", "many2many", "selection", "boolean")


async def fill_forms(ctx: CallContext, view: FormView, inputs: list[RecordInput]) -> dict[RecordInput, Form]:
    """Return the filled form of each of `inputs` and their lines. Inputs that trigger no onchange may be omitted."""
    filler = FormFiller()
    form_inputs = [record_input for record_input in inputs if _needs_form(view, record_input)]
    empty_forms = {record_input: Form(ctx, view, next(iter(record_input.ids), None)) for record_input in form_inputs}

    async def fill_individual_forms(selected_inputs: Iterable[RecordInput]) -> None:
        await _load_and_fill_forms(ctx, filler, {selected: empty_forms[selected] for selected in selected_inputs})

    skipped_inputs: set[RecordInput] = set()
    if len(form_inputs) > MAX_UNSHARED_FORMS:
        creates, writes = _partition_inputs_without_lines(form_inputs)
        await _fill_shared_forms(ctx, view, filler, creates)
        skipped_inputs = await _find_skippable_writes(view, filler, writes, fill_individual_forms)
    await fill_individual_forms(
        record_input
        for record_input in form_inputs
        if record_input not in filler.forms and record_input not in skipped_inputs
    )
    return filler.forms


def report_form_failure(ctx: CallContext, error: ServiceError) -> None:
    """Add a note that the values are saved without onchanges, because the form failed with `error`."""
    ctx.notes.add_record_note(f"Odoo's form failed, so the values are saved without its onchanges: {error.message}")


def _needs_form(view: FormView, record_input: RecordInput) -> bool:
    if record_input.ids:
        has_trigger = any(is_onchange_trigger(view, record_input.model, name) for name in record_input.values)
    else:
        has_trigger = any(view_field.has_onchange for view_field in view.fields.values())
    return has_trigger or _needs_form_for_validation(record_input)


def _needs_form_for_validation(record_input: RecordInput) -> bool:
    """Return whether validating `record_input` depends on the form's domains or read-only conditions."""
    return (
        any(record_input.fields[name].readonly for name in record_input.values)
        or any(map(needs_domain_check, record_input.iter_references()))
        or bool(record_input.pending_values)
        or _has_lines(record_input)
    )


def _has_lines(record_input: RecordInput) -> bool:
    return any(record_input.fields[name].type == "one2many" for name in record_input.values)


def _partition_inputs_without_lines(inputs: list[RecordInput]) -> tuple[list[RecordInput], list[RecordInput]]:
    """Return the creates and the writes among the `inputs` that have no lines."""
    creates: list[RecordInput] = []
    writes: list[RecordInput] = []
    for record_input in inputs:
        if not _has_lines(record_input):
            (writes if record_input.ids else creates).append(record_input)
    return creates, writes


async def _load_and_fill_forms(ctx: CallContext, filler: FormFiller, forms: dict[RecordInput, Form]) -> None:
    try:
        await load_stored_values(list(forms.values()))
    except AccessDeniedError as error:
        report_form_failure(ctx, error)
        return
    await gather_limited(
        (_try_fill_form(filler, record_input, form) for record_input, form in forms.items()), FORM_CONCURRENCY
    )


async def _try_fill_form(filler: FormFiller, record_input: RecordInput, form: Form) -> None:
    """Fill `form`. If an onchange rejects the values, add an input error. For any other failure, add a note."""
    try:
        await filler.fill_form(record_input, form)
    except (OdooServerError, AccessDeniedError, InvalidInputError) as error:
        report_form_failure(form.ctx, error)
    except RejectedError as error:
        record_input.errors[""] = error


async def _fill_shared_forms(ctx: CallContext, view: FormView, filler: FormFiller, creates: list[RecordInput]) -> None:
    """Assign one form to each group of `creates` with an equal sharing key, unless non-key values affect the form."""
    inputs_by_key: dict[Hashable, list[RecordInput]] = defaultdict(list)
    for record_input in creates:
        inputs_by_key[_build_sharing_key(view, record_input)].append(record_input)
    groups = [group for group in inputs_by_key.values() if len(group) > 1]
    if groups and not await _has_significant_non_key_values(ctx, view, groups):
        await gather_limited((_share_form(ctx, view, filler, group) for group in groups), FORM_CONCURRENCY)


def _is_key_field(view: FormView, record_input: RecordInput, name: str) -> bool:
    field = record_input.fields[name]
    has_explicit_onchange = name in view.explicit_onchange_fields and not field.rules.has_trivial_onchange
    is_discrete_trigger = field.type in DISCRETE_TYPES and is_onchange_trigger(view, record_input.model, name)
    return has_explicit_onchange or is_discrete_trigger or name in get_model_rules(view.model).context_default_fields


def _build_sharing_key(view: FormView, record_input: RecordInput) -> Hashable:
    input_values = get_input_values(record_input)
    key_values = {name: value for name, value in input_values.items() if _is_key_field(view, record_input, name)}
    return (
        orjson.dumps(key_values, option=orjson.OPT_SORT_KEYS),
        frozenset(_get_non_key_triggers(view, record_input) | record_input.pending_values.keys()),
    )


def _get_non_key_triggers(view: FormView, record_input: RecordInput) -> set[str]:
    return {
        name
        for name in record_input.values
        if is_onchange_trigger(view, record_input.model, name) and not _is_key_field(view, record_input, name)
    }


def _get_non_key_fields(view: FormView, inputs: list[RecordInput]) -> set[str]:
    return {
        name for record_input in inputs for name in record_input.values if not _is_key_field(view, record_input, name)
    }


def _find_min_max_inputs(inputs: list[RecordInput], names: set[str]) -> list[RecordInput]:
    """Return the inputs that have the minimum or the maximum value of any of the fields `names`."""
    extreme_inputs = []
    for name in sorted(names):
        values = {record_input: record_input.values.get(name) for record_input in inputs}
        comparable_values: dict[RecordInput, Any] = {
            record_input: value
            for record_input, value in values.items()
            if isinstance(value, str | int | float) and value is not False
        }
        if comparable_values:
            extreme_inputs += [select(comparable_values, key=comparable_values.__getitem__) for select in (min, max)]
    return list(dict.fromkeys(extreme_inputs))


async def _has_significant_non_key_values(ctx: CallContext, view: FormView, groups: list[list[RecordInput]]) -> bool:
    """Return whether the form of any sampled input has different save values from its group's shared form."""
    representatives = {record_input: group[0] for group in groups for record_input in group}
    triggers = {name for group in groups for name in _get_non_key_triggers(view, group[0])}

    async def probe_samples() -> bool:
        samples = _find_min_max_inputs(list(representatives), triggers) + [group[-1] for group in groups[:2]]
        probes = (_has_different_form(ctx, view, sample, representatives[sample]) for sample in dict.fromkeys(samples))
        try:
            return any(await gather_limited(probes, FORM_CONCURRENCY))
        except RejectedError, AccessDeniedError, InvalidInputError:
            return True

    # The sort order of strings is irrelevant to onchanges, so the probe result is cached for later batches.
    if all(groups[0][0].model.fields[name].type in TEXT_TYPES for name in triggers):
        return await ctx.cache.get((view, "free", frozenset(triggers)), probe_samples)
    return await probe_samples()


async def _has_different_form(
    ctx: CallContext, view: FormView, sample: RecordInput, representative: RecordInput
) -> bool:
    """Return whether the forms of `sample` and `representative` differ, ignoring fields that `create` computes."""
    shared_form = await _get_shared_form(ctx, view, representative)
    sample_form = await FormFiller().fill_form(sample, Form(ctx, view))
    ignored_fields = sample.model.get_affected_fields(_get_non_key_fields(view, [sample, representative]))
    shared_values, sample_values = (
        {name: value for name, value in build_save_values(form).items() if name not in ignored_fields}
        for form in (shared_form, sample_form)
    )
    return shared_values != sample_values or shared_form.warnings != sample_form.warnings


async def _get_shared_form(ctx: CallContext, view: FormView, record_input: RecordInput) -> Form:
    """Return the form for the sharing key of `record_input`, cached per call because an import plans in batches."""

    async def fill_form() -> Form:
        form = await FormFiller().fill_form(record_input, Form(ctx, view))
        form.excluded_fields = record_input.model.get_affected_fields(_get_non_key_fields(view, [record_input]))
        return form

    return await ctx.cache.get((view, _build_sharing_key(view, record_input)), fill_form)


async def _share_form(ctx: CallContext, view: FormView, filler: FormFiller, group: list[RecordInput]) -> None:
    """Assign one form to all inputs in `group`. Fields that depend on non-key fields are computed by `create`."""
    with suppress(RejectedError, AccessDeniedError, InvalidInputError):  # On error, inputs get separate forms.
        form = await _get_shared_form(ctx, view, group[0])
        form.excluded_fields |= group[0].model.get_affected_fields(_get_non_key_fields(view, group))
        filler.forms |= dict.fromkeys(group, form)


async def _find_skippable_writes(
    view: FormView,
    filler: FormFiller,
    writes: list[RecordInput],
    fill_individual_forms: Callable[[list[RecordInput]], Awaitable[None]],
) -> set[RecordInput]:
    """Return the `writes` that set only non-key fields, if the forms of a sample of those writes add no values.

    Existing records can't share a form, so skipping their forms is the only way to reduce the request count.
    """
    candidates = [write for write in writes if _has_only_non_key_fields(view, write)]
    samples = list(
        dict.fromkeys([*candidates[:2], *_find_min_max_inputs(candidates, _get_non_key_fields(view, candidates))])
    )
    await fill_individual_forms(samples)
    for sample in samples:
        form = filler.forms.get(sample)
        if form is None or form.warnings:
            return set()
        if build_save_values(form).keys() - sample.model.get_affected_fields(sample.fields):
            return set()
    return set(candidates)


def _has_only_non_key_fields(view: FormView, record_input: RecordInput) -> bool:
    if _needs_form_for_validation(record_input):
        return False
    return not any(_is_key_field(view, record_input, name) for name in record_input.values)
