"""Lists the fields that refer to a model, for administrators and for other users, on every Odoo version."""

from collections import defaultdict
from collections.abc import Collection
from fnmatch import fnmatchcase
from functools import partial
from typing import NamedTuple

from app import Json
from app.errors import AccessDeniedError
from app.model_rules.conventions import ACTIVE_SYSTEM_MODELS, PASSIVE_MODELS, WIZARD_MODELS
from app.odoo import Connection, rpc
from app.odoo.domains import Domain
from app.odoo.metadata import describe_fields
from app.utils.concurrency import gather_limited

REFERENCE_TYPES = ["many2one", "many2many"]
GENERIC_TYPES = ["reference", "many2one_reference", "properties"]  # Fields of these types have no fixed target model.
ANY_MODEL = "*"
REFERENCE_ATTRIBUTES = ["type", "relation", "store", "required", "related", "company_dependent"]
MIN_VERSION_WITH_COMPANY_COLUMNS = 18  # Earlier versions store company-dependent values in `ir.property`.
MIN_VERSION_WITHOUT_ACTION_LINES = 17


class Reference(NamedTuple):
    """A stored field, or a property, that can refer to records of another model."""

    model: str
    name: str
    type: str
    is_required: bool
    is_related: bool  # Whether the value is a copy of another field's value.
    is_company_dependent: bool
    restricts_deletion: bool = False  # True only if the foreign key is known to be ON DELETE RESTRICT.
    inverse_names: tuple[str, ...] = ()  # For a many2many, the fields of the target model that may share its table.
    model_field: str = ""  # For a many2one_reference, the field that contains the name of the target model.


async def fetch_references(odoo: Connection, model: str) -> list[Reference] | None:
    """Return the references to `model` from persistent, non-passive models, or None if they can't be listed.

    The result includes every field of `GENERIC_TYPES`, whichever models it can refer to.
    """
    try:
        return await _search_references(odoo, model)
    except AccessDeniedError:  # From Odoo 15 on, reading `ir.model.fields` requires administrator rights.
        pass
    if not (models := await _fetch_model_names(odoo)):
        return None
    key = (odoo.credential, odoo.group_ids, models)
    index = await odoo.instance.reference_indexes.get(key, partial(_build_reference_index, odoo, models))
    references = [_guess_inverse_names(index, model, reference) for reference in index.get(model, [])]
    return references + index.get(ANY_MODEL, [])


async def fetch_row_counts(odoo: Connection, models: Collection[str]) -> dict[str, int]:
    """Return the row count of each model's table, regardless of record rules. It is empty without read access."""
    try:
        rows = await rpc.call_read_method(
            odoo, "ir.model", "search_read", [["model", "in", list(models)]], ["model", "count"]
        )
    except AccessDeniedError:
        return {}
    return {row["model"]: row["count"] for row in rows}


async def _search_references(odoo: Connection, model: str) -> list[Reference]:
    """Return the references to `model` from `ir.model.fields`. They aren't cached, so a new custom field is listed."""
    domain: Domain = [
        ["model_id.transient", "=", False],
        *("|", ["ttype", "in", GENERIC_TYPES], "&", ["ttype", "in", REFERENCE_TYPES]),
        *("|", ["relation", "=", model], "&", ["model", "=", model], ["ttype", "=", "many2many"]),
    ]
    names = ["model", "name", "ttype", "store", "required", "readonly", "related", "on_delete"]
    names += ["relation", "relation_table"]
    if (await odoo.get_server_info()).major >= MIN_VERSION_WITH_COMPANY_COLUMNS:
        names.append("company_dependent")
    all_rows = await rpc.call_read_method(odoo, "ir.model.fields", "search_read", domain, names)
    rows = [row for row in all_rows if _can_refer_to(row, model) and not _is_passive_model(row["model"])]
    company_flags = await gather_limited(_is_company_dependent(odoo, row) for row in rows)
    return [
        _parse_reference(row, all_rows, is_company_dependent=is_company_dependent)
        for row, is_company_dependent in zip(rows, company_flags, strict=True)
        if row["store"] or is_company_dependent
    ]


def _parse_reference(row: Json, all_rows: list[Json], *, is_company_dependent: bool) -> Reference:
    return Reference(
        model=row["model"],
        name=row["name"],
        type=row["ttype"],
        is_required=row["required"],
        is_related=bool(row["related"]),
        is_company_dependent=is_company_dependent,
        restricts_deletion=row["ttype"] == "many2one" and row["on_delete"] == "restrict" and not is_company_dependent,
        inverse_names=_get_inverse_names(row, all_rows) if row["relation_table"] else (),
    )


def _can_refer_to(row: Json, model: str) -> bool:
    return row["relation"] == model or row["ttype"] in GENERIC_TYPES


def _get_inverse_names(row: Json, all_rows: list[Json]) -> tuple[str, ...]:
    """Return the names of the fields of the target model of `row` that share its many2many table."""
    key = (row["relation"], row["relation_table"])
    return tuple(item["name"] for item in all_rows if item != row and (item["model"], item["relation_table"]) == key)


def _guess_inverse_names(index: dict[str, list[Reference]], model: str, reference: Reference) -> Reference:
    """Return `reference` with its inverse, if that is the only candidate. `fields_get` doesn't describe the table."""

    def list_many2many(source: str, target: str) -> list[Reference]:
        return [item for item in index.get(target, []) if (item.model, item.type) == (source, "many2many")]

    inverses = [item for item in list_many2many(model, reference.model) if item != reference]
    siblings = [item for item in list_many2many(reference.model, model) if item not in inverses]
    is_unambiguous = len(inverses) == 1 and siblings == [reference]
    return reference._replace(inverse_names=(inverses[0].name,)) if is_unambiguous else reference


async def _is_company_dependent(odoo: Connection, row: Json) -> bool:
    """Return whether the `ir.model.fields` `row` describes a company-dependent field that is not related."""
    if row["related"] or "company_dependent" in row:
        return not row["related"] and row["company_dependent"]
    if row["store"] or row["readonly"] or row["ttype"] != "many2one":
        return False
    fetch = partial(describe_fields, odoo, row["model"], [row["name"]], ["company_dependent"])
    descriptions = await odoo.get_cached_metadata(("company_dependent", row["model"], row["name"]), fetch)
    return bool(descriptions.get(row["name"], {}).get("company_dependent"))


async def _fetch_model_names(odoo: Connection) -> tuple[str, ...]:
    """Return the names of all models, which are the selection values of a server action's `resource_ref`."""
    has_lines = (await odoo.get_server_info()).major < MIN_VERSION_WITHOUT_ACTION_LINES
    model = "ir.server.object.lines" if has_lines else "ir.actions.server"
    descriptions = await describe_fields(odoo, model, ["resource_ref"], ["selection"])
    return tuple(sorted(name for name, _ in descriptions.get("resource_ref", {}).get("selection", ())))


async def _build_reference_index(odoo: Connection, all_models: Collection[str]) -> dict[str, list[Reference]]:
    """Return the references by target model, with one `fields_get` for each model. It requires no access rights."""
    models = [
        model for model in all_models if not (_is_passive_model(model) or _matches_any_pattern(WIZARD_MODELS, model))
    ]
    results = await gather_limited(describe_fields(odoo, model, [], REFERENCE_ATTRIBUTES) for model in models)
    index = defaultdict(list)
    for model, descriptions in zip(models, results, strict=True):
        for name, attributes in descriptions.items():
            if "id" in descriptions and _is_stored_reference(attributes):  # An abstract model has no `id`.
                index[attributes.get("relation") or ANY_MODEL].append(_build_reference(model, name, attributes))
    return dict(index)


def _is_stored_reference(attributes: Json) -> bool:
    is_stored = attributes.get("store") or (attributes.get("company_dependent") and not attributes.get("related"))
    return attributes["type"] in REFERENCE_TYPES + GENERIC_TYPES and bool(is_stored)


def _build_reference(model: str, name: str, attributes: Json) -> Reference:
    return Reference(
        model=model,
        name=name,
        type=attributes["type"],
        is_required=bool(attributes.get("required")),
        is_related=bool(attributes.get("related")),
        is_company_dependent=bool(attributes.get("company_dependent")),
    )


def _is_passive_model(model: str) -> bool:
    return model not in ACTIVE_SYSTEM_MODELS and _matches_any_pattern((*PASSIVE_MODELS, "*.mixin"), model)


def _matches_any_pattern(patterns: Collection[str], model: str) -> bool:
    return any(fnmatchcase(model, pattern) for pattern in patterns)
