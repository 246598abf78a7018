"""The fields of a model, filtered by the caller's policy."""

import dataclasses
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, override

from app import Json
from app.context.call_context import CallContext
from app.errors import (
    InvalidInputError,
    NotFoundError,
    RejectedError,
    find_close_matches,
    format_suggestions,
    truncate_repr,
)
from app.model_rules import UNDECLARED_COPIES, FieldRules, ModelRules, get_field_rules, get_model_rules
from app.model_rules.conventions import MONEY_FIELD_PATTERN, NON_MONEY_FIELD_PATTERN
from app.odoo.metadata import describe_fields, get_model_labels
from app.policy import Policy, defaults
from app.policy.rules import matches_any_glob

TEXT_TYPES = ("char", "text", "html")
NUMERIC_TYPES = ("integer", "float", "monetary", "many2one_reference")
DATE_TYPES = ("date", "datetime")
X2MANY_TYPES = ("one2many", "many2many")

MODEL_NAME_PATTERN = re.compile(r"[a-zA-Z0-9_.]{1,128}")
FIELD_ATTRIBUTES = (
    "type string relation relation_field selection required readonly states store searchable sortable groupable "
    "related depends domain currency_field size company_dependent aggregator group_operator "
    "digits translate definition_record definition_record_field"
)


@dataclass(frozen=True, eq=False)
class Field:
    """The metadata of one field, normalized across Odoo versions."""

    model: str
    name: str
    type: str
    label: str
    relation: str  # The related model, or "".
    inverse: str  # For a one2many, the inverse many2one field.
    selection: dict[Any, str]
    required: bool
    readonly: bool
    states: Json  # Up to Odoo 16, attribute overrides by record state.
    stored: bool
    searchable: bool
    sortable: bool
    groupable: bool
    related: str
    depends: tuple[str, ...]
    domain: list[Any] | str
    currency_field: str
    size: int
    is_company_dependent: bool
    aggregator: str  # The default aggregate function, such as "sum" or "avg", or "".
    digits: int | None  # The number of decimal places.
    is_translatable: bool
    definition_record: str  # For a properties field, the many2one to the record that has the definitions.
    definition_field: str  # The field of the `definition_record` model that stores the property definitions.
    english_label: str = ""  # Set only if the user's language is not English, like `english_selection`.
    english_selection: dict[Any, str] = dataclasses.field(default_factory=dict)
    property_keys: tuple[str, ...] = ()  # For a single property, its technical name in each definition.
    is_multivalued: bool = False  # True for a property of type `tags`.

    @property
    def rules(self) -> FieldRules:
        """The rules for this field that Odoo's metadata doesn't contain."""
        return get_field_rules(self.model, self.name)

    @property
    def is_money(self) -> bool:
        """Whether the field is monetary, or a float whose name denotes an amount of money."""
        has_money_name = MONEY_FIELD_PATTERN.search(self.name) and not NON_MONEY_FIELD_PATTERN.search(self.name)
        return self.type == "monetary" or (self.type == "float" and bool(has_money_name))

    @property
    def container(self) -> str:
        """The field name to request from Odoo. For a property, it is the name of its properties field."""
        return self.name.partition(".")[0]

    @property
    def labels(self) -> list[str]:
        """The label in the user's language, followed by the English label if there is one."""
        return [self.label, self.english_label] if self.english_label else [self.label]

    @override
    def __str__(self) -> str:
        return f"{self.model}.{self.name}"

    def is_readonly_in_state(self, state: Any) -> bool:
        """Return whether the field is read-only for a record in `state`."""
        return bool(dict(self.states.get(state, ())).get("readonly", self.readonly))


@dataclass(frozen=True, eq=False)
class Model:
    """A model with the fields that the caller's policy allows."""

    name: str
    fields: dict[str, Field]
    denied_fields: dict[str, str]  # The error message for each field that the policy denies.
    has_hidden_fields: bool

    @property
    def rules(self) -> ModelRules:
        """The rules for this model that Odoo's metadata doesn't contain."""
        return get_model_rules(self.name)

    def filter_existing_fields(self, *names: str) -> list[str]:
        """Return the `names` that are in `fields`, in the same order."""
        return [name for name in names if name in self.fields]

    def get_affected_fields(self, changed_names: Iterable[str]) -> set[str]:
        """Return `changed_names` and all fields that depend on them, directly or transitively."""
        affected = set(changed_names)
        while added := {dependent for name in affected for dependent in self._dependents.get(name, ())} - affected:
            affected |= added
        return affected

    @cached_property
    def _dependents(self) -> dict[str, set[str]]:
        dependents = defaultdict(set)
        for field in self.fields.values():
            for path in field.depends:
                dependents[path.partition(".")[0]].add(field.name)
        return dependents


async def load_model(ctx: CallContext, name: str, action: str = "read", *, refresh: bool = False) -> Model:
    """Return the model `name`. Raise unless the policy allows both `read` and `action` on it."""
    if not MODEL_NAME_PATTERN.fullmatch(name):
        raise await _build_unknown_model_error(ctx, name)
    ctx.policy.check_action(name, "read")
    ctx.policy.check_action(name, action)
    ctx.loaded_models.add(name)
    if refresh:
        await load_all_fields(ctx, name, refresh=True)
    return await ctx.odoo.get_cached_metadata(
        ("model", name, ctx.caller.policy), partial(_build_model, ctx, name), fresh=refresh
    )


async def load_all_fields(ctx: CallContext, model: str, *, refresh: bool = False) -> dict[str, Field]:
    """Return all fields of `model`, ignoring the policy. For internal checks, never for client input."""
    return await ctx.odoo.get_cached_metadata(("fields", model), partial(_fetch_fields, ctx, model), fresh=refresh)


async def resolve_unchecked_path(ctx: CallContext, model: str, path: str) -> list[Field] | None:
    """Return the fields along a `path` from Odoo's metadata, ignoring the policy, or None if any is missing."""
    fields: list[Field] = []
    for name in path.split("."):
        field = (await load_all_fields(ctx, model)).get(name) if model else None
        if field is None:
            return None
        fields.append(field)
        model = field.relation
    return fields


def build_field(model: str, name: str, attributes: Json) -> Field:
    """Build a `Field` from the `attributes` that `fields_get` returns."""

    def get_attribute(key: str, default: Any) -> Any:  # Odoo returns False or None for an empty attribute.
        return attributes.get(key) or default

    related = get_attribute("related", "")
    stored = bool(attributes.get("store", True))
    sortable = bool(attributes.get("sortable", stored))
    return Field(
        model=model,
        name=name,
        type=attributes["type"],
        label=get_attribute("string", name),
        relation=get_attribute("relation", ""),
        inverse=get_attribute("relation_field", ""),
        selection=dict(get_attribute("selection", ())),
        required=bool(attributes.get("required")),
        readonly=bool(attributes.get("readonly")),
        states=get_attribute("states", {}),
        stored=stored,
        searchable=bool(attributes.get("searchable", stored)),
        sortable=sortable,
        groupable=attributes.get("groupable", sortable or (stored and attributes["type"] == "many2many")),
        related=related if isinstance(related, str) else ".".join(related),
        depends=tuple(get_attribute("depends", ())),
        domain=get_attribute("domain", []),
        currency_field=get_attribute("currency_field", ""),
        size=get_attribute("size", 0),
        digits=attributes["digits"][1] if isinstance(attributes.get("digits"), list) else None,
        is_translatable=bool(attributes.get("translate")),
        definition_record=get_attribute("definition_record", ""),
        definition_field=get_attribute("definition_record_field", ""),
        is_company_dependent=bool(attributes.get("company_dependent")),
        aggregator=attributes.get("aggregator") or get_attribute("group_operator", ""),
    )


def get_relation_ids(value: Any, field: Field) -> list[int]:
    """Return the ids in the raw `value` of a relation field."""
    if field.type == "many2one" and value:
        return [value if isinstance(value, int) else value[0]]
    return value or []


async def _fetch_fields(ctx: CallContext, model: str) -> dict[str, Field]:
    try:
        descriptions = await describe_fields(ctx.odoo, model, [], FIELD_ATTRIBUTES.split())
    except (NotFoundError, RejectedError, InvalidInputError) as error:
        # The error for an unknown model differs by channel and by Odoo version.
        is_model_error = isinstance(error, NotFoundError) or model in error.message
        if not is_model_error or model in await get_model_labels(ctx.odoo):
            raise
        raise await _build_unknown_model_error(ctx, model) from None
    fields = {name: build_field(model, name, attributes) for name, attributes in descriptions.items()}
    if english_ctx := ctx.to_english():
        for name, attributes in (await describe_fields(english_ctx.odoo, model, [], ["string", "selection"])).items():
            fields[name] = replace(
                fields[name],
                english_label=attributes.get("string", ""),
                english_selection=dict(attributes.get("selection") or ()),
            )
    return fields


async def _build_model(ctx: CallContext, model: str) -> Model:
    policy = ctx.policy
    fields = await load_all_fields(ctx, model)
    hidden_names = [
        name for name, field in fields.items() if policy.hidden_fields and await _is_hidden_field(ctx, field)
    ]
    hint = policy.format_resolution_hint("change `hidden_fields`")
    denied_fields = {name: f"The role {policy.name} hides {model}.{name}. {hint}" for name in hidden_names}
    for name, field in fields.items():
        if _is_secret_field(policy, field):
            denied_fields[name] = policy.format_field_denial(model, name, "secrets")
    allowed_fields = {name: field for name, field in fields.items() if name not in denied_fields}
    return Model(model, allowed_fields, denied_fields, has_hidden_fields=bool(hidden_names))


def _is_secret_field(policy: Policy, field: Field) -> bool:
    """Return whether `field` is a secret, is related to one, or is a link that is computed from one."""
    if policy.has_exact_open_field_rule(field.model, field.name):
        return False
    if matches_any_glob(defaults.SECRET_MODEL_FIELDS, f"{field.model}:{field.name}"):
        return True
    can_store_secret = field.type in (*TEXT_TYPES, "binary", "json") or field.name.startswith("signup_")
    dependencies = field.depends if matches_any_glob(defaults.LINK_FIELDS, field.name) else ()
    names = (path.rpartition(".")[2] for path in (field.name, field.related, *dependencies))
    return can_store_secret and any(policy.is_field_secret(field.model, name) for name in names)


async def _is_hidden_field(ctx: CallContext, field: Field, visited: frozenset[str] = frozenset()) -> bool:
    """Return whether `field` matches `hidden_fields`, or is copied or computed from a hidden field."""
    if field.name in ("id", "display_name") or str(field) in visited:
        return False
    if ctx.policy.is_field_hidden(field.model, field.name) or _is_undeclared_hidden_copy(ctx.policy, field):
        return True
    visited |= {str(field)}
    if field.related and (related_path := await resolve_unchecked_path(ctx, field.model, field.related)):
        return await _is_hidden_field(ctx, related_path[-1], visited)
    for dependency in field.depends:
        if await _is_dependency_hidden(ctx, field, dependency, visited):
            return True
    return False


def _is_undeclared_hidden_copy(policy: Policy, field: Field) -> bool:
    return any(
        policy.is_field_hidden(*original.split(":"))
        for originals, copies in UNDECLARED_COPIES.items()
        if matches_any_glob(copies, f"{field.model}:{field.name}")
        for original in originals
    )


async def _is_dependency_hidden(ctx: CallContext, field: Field, dependency: str, visited: frozenset[str]) -> bool:
    """Return whether the path `dependency` ends at a hidden field.

    The check is recursive only if both `field` and the last field of `dependency` are text fields.
    """
    has_hidden_name = ctx.policy.is_field_hidden_on_any_model(dependency.rpartition(".")[2])
    is_text = field.type in TEXT_TYPES
    if not has_hidden_name and not is_text:
        return False
    path = await resolve_unchecked_path(ctx, field.model, dependency)
    if path is None:
        return has_hidden_name
    source = path[-1]
    if has_hidden_name and ctx.policy.is_field_hidden(source.model, source.name):
        return True
    return is_text and source.type in TEXT_TYPES and await _is_hidden_field(ctx, source, visited)


async def _build_unknown_model_error(ctx: CallContext, name: str) -> InvalidInputError:
    all_labels = await get_model_labels(ctx.odoo)
    labels = {model: label for model, label in all_labels.items() if ctx.policy.is_action_allowed(model, "read")}
    label_matches = [model for model, label in labels.items() if label.casefold() == name.casefold()]
    candidates = dict.fromkeys(label_matches + find_close_matches(name, labels))
    suggestion = format_suggestions(candidates) or " Find it with odoo_list_models."
    return InvalidInputError(f"Unknown model {truncate_repr(name)}.{suggestion}")
