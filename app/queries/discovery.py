"""Descriptions of the caller's identity, of the available models, and of one model's fields and buttons."""

from datetime import datetime

from app import Json
from app.context.call_context import CallContext
from app.model_rules import MAIN_MODELS
from app.model_rules.conventions import CHATTER_PREFIXES
from app.odoo.metadata import get_model_labels, has_model_access, list_reports
from app.results import Result
from app.rows.row_filter import get_row_reader
from app.schema.fields import Field, Model, load_model
from app.schema.label_rules import resolve_label_rules
from app.schema.model_traits import is_model_readable
from app.schema.paths import find_similar_fields
from app.schema.views import load_button_labels, load_default_form_fields, load_view_or_empty
from app.schema.writable import is_settable_on_create
from app.utils.concurrency import gather_limited

ACCESS_OPERATIONS = ("read", "create", "write", "unlink")
MAX_LISTED_MODELS = 40
MAX_DESCRIBED_FIELDS = 60
MAX_SELECTION_OPTIONS = 30


class IdentityResult(Result):
    """The result of `odoo_whoami`."""

    user: Json
    """The Odoo user's `id`, `name` and `login`"""
    companies: list[Json]
    """The companies that calls cover, each with its currency. New records go to the first."""
    lang: str
    """The language of names and labels, such as `en_US`"""
    timezone: str
    """The timezone of all dates and times, such as `Europe/Rome`"""
    today: str
    """The date in that timezone"""
    now: str
    """The time in that timezone"""
    odoo_version: str
    """The version that Odoo reports"""
    policy: Json
    """The caller's role and its rules"""


class ModelListResult(Result):
    """The result of `odoo_list_models`."""

    models: dict[str, str]
    """Each model's label by its name"""


class ModelDescription(Result):
    """The result of `odoo_describe_model`."""

    fields: dict[str, Json]
    """Each field's type, label, relation and selection, and whether it is required or read-only"""
    buttons: dict[str, str]
    """Each button's label by its name"""
    reports: dict[str, str]
    """Each report's label by its name"""
    rights: list[str]
    """Those of read, create, write and unlink that both Odoo and the policy allow"""


async def describe_identity(ctx: CallContext) -> IdentityResult:
    """Return the caller's Odoo user, companies, language, timezone and policy."""
    policy = ctx.policy
    companies = await get_row_reader(ctx, "res.company").read_rows(ctx.company_ids, ["name", "currency_id"])
    return IdentityResult(
        user={"id": ctx.user.id, "name": ctx.user.name, "login": ctx.user.login},
        companies=[{"id": row["id"], "name": row["name"], "currency": row["currency_id"][1]} for row in companies],
        lang=ctx.odoo.context["lang"],
        timezone=ctx.timezone.key,
        today=ctx.get_today().isoformat(),
        now=datetime.now(ctx.timezone).isoformat(timespec="seconds"),
        odoo_version=(await ctx.odoo.get_server_info()).version,
        policy={
            "role": policy.name,
            "read_only": policy.read_only,
            "max_records": policy.max_records,
            **policy.model_dump(include={"allow", "deny", "ask", "open", "companies"}, exclude_defaults=True),
            "closed": "code and configuration, users, companies, secrets, public links",
            "needs_approval": "bank accounts, merging, a company's own contact, more than max_records",
        },
    )


async def list_models(ctx: CallContext, search: str) -> ModelListResult:
    """Return the readable models that best match `search`, or `MAIN_MODELS` if `search` is empty."""
    labels = await get_model_labels(ctx.odoo)
    main_labels = {name: label for name, label in MAIN_MODELS.items() if name in labels or not labels}
    search_terms = search.casefold().split()
    names = await _search_model_names(ctx, search_terms, labels, main_labels) if search_terms else list(main_labels)
    names = [name for name in names if ctx.policy.is_action_allowed(name, "read")]
    readable_names = await _filter_readable_models(ctx, names[:MAX_LISTED_MODELS])
    return ModelListResult(
        models={name: main_labels.get(name) or labels[name] for name in readable_names},
        note=_build_model_list_note(len(names), can_list_models=bool(labels), is_search=bool(search_terms)),
    )


async def describe_model(ctx: CallContext, model_name: str, search: str) -> ModelDescription:
    """Return a model's buttons, reports and rights, and the fields that match `search`, or else its main fields."""
    model = await load_model(ctx, model_name)
    names = _search_field_names(model, search) if search else await _load_main_field_names(ctx, model)
    fields = {name: await describe_field(ctx, model, model.fields[name]) for name in names[:MAX_DESCRIBED_FIELDS]}
    omitted_count = len(names if search else model.fields) - len(fields)
    hint = "a narrower `search`" if search else "`search`"
    await resolve_label_rules(ctx, model.name)
    allowed_operations = await _load_allowed_operations(ctx, model)
    reports = [report for report in await list_reports(ctx.odoo) if report["model"] == model.name]
    return ModelDescription(
        fields=fields,
        buttons=await load_button_labels(ctx, model),
        reports={report["report_name"]: report["name"] for report in reports},
        rights=allowed_operations,
        note=f"{omitted_count} more fields. Find them with {hint}." if omitted_count else "",
    )


async def describe_field(ctx: CallContext, model: Model, field: Field) -> Json:
    """Return the attributes of `field` for a tool's result, omitting empty and false attributes."""
    options = list(field.selection.items())[:MAX_SELECTION_OPTIONS]
    attributes = {
        "type": field.type,
        "label": field.label,
        "relation": field.relation,
        "selection": {str(key): label for key, label in options},
        "more_values": len(field.selection) - len(options),
        "required": field.required,
        "readonly": not await is_settable_on_create(ctx, model, field),
        "unsearchable": not field.searchable,
    }
    return {name: value for name, value in attributes.items() if value}


async def _search_model_names(
    ctx: CallContext, search_terms: list[str], labels: dict[str, str], main_labels: dict[str, str]
) -> list[str]:
    """Return the models whose name and labels contain the most `search_terms`, with the main models first."""
    english_labels = await get_model_labels((ctx.to_english() or ctx).odoo)
    scores = {}
    for name in labels | main_labels:
        text = f"{name} {labels.get(name, '')} {english_labels.get(name, '')} {main_labels.get(name, '')}".casefold()
        scores[name] = sum(term.removesuffix("s") in text for term in search_terms)
    max_score = max(scores.values())
    names = [name for name, score in scores.items() if score == max_score > 0]
    return sorted(names, key=lambda name: (name not in main_labels, len(name), name))


async def _filter_readable_models(ctx: CallContext, names: list[str]) -> list[str]:
    results = await gather_limited(is_model_readable(ctx, name) for name in names)
    return [name for name, is_readable in zip(names, results, strict=True) if is_readable]


def _build_model_list_note(match_count: int, *, can_list_models: bool, is_search: bool) -> str:
    if not can_list_models:
        return "Odoo lists no models to this user, so only the main ones were checked."
    if match_count > MAX_LISTED_MODELS:
        return f"{match_count - MAX_LISTED_MODELS} more match. Narrow `search`."
    return "" if is_search else "These are the main models. Find others with `search`."


async def _load_allowed_operations(ctx: CallContext, model: Model) -> list[str]:
    results = await gather_limited(has_model_access(ctx.odoo, model.name, operation) for operation in ACCESS_OPERATIONS)
    return [
        operation
        for operation, has_access in zip(ACCESS_OPERATIONS, results, strict=True)
        if has_access and ctx.policy.is_action_allowed(model.name, operation)
    ]


async def _load_main_field_names(ctx: CallContext, model: Model) -> list[str]:
    """Return `name`, the default fields of a read, the form's line fields, and the required fields."""
    required_names = [name for name, field in model.fields.items() if field.required and not field.depends]
    form_view = await load_view_or_empty(ctx, model.name)
    line_names = [node.name for node in form_view.fields if node.columns and not node.is_hidden({})]
    default_names = await load_default_form_fields(ctx, model)
    names = model.filter_existing_fields("name", *default_names, *line_names, *required_names)
    return [name for name in dict.fromkeys(names) if not name.startswith(CHATTER_PREFIXES)]


def _search_field_names(model: Model, search: str) -> list[str]:
    """Return the fields whose name or label contains a word of `search`, or else the fields with a similar name."""
    search_terms = search.casefold().replace(",", " ").split()
    texts = {name: " ".join([name, *field.labels]).casefold() for name, field in model.fields.items()}
    names = [name for name, text in texts.items() if any(term in text for term in search_terms)]
    return sorted(names, key=len) or find_similar_fields(model, search)
