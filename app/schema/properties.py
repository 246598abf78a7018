"""Properties: custom fields that users define on a parent record, such as a sales team for its leads."""

from dataclasses import replace
from typing import Any

from app import Json
from app.context.call_context import CallContext
from app.errors import AmbiguousError, InvalidInputError, truncate_repr
from app.odoo.metadata import fetch_property_definitions
from app.schema.fields import Field, build_field, load_all_fields

# The field type for each property type that is validated and converted as another type.
PROPERTY_FIELD_TYPES = {"tags": "selection", "monetary": "float"}
MAX_LISTED_PROPERTIES = 30


async def resolve_property_field(ctx: CallContext, container: Field, name: str) -> Field:
    """Return the property `name` of `container` as a `Field`. Definitions labelled `name` are merged."""
    parent_model = (await load_all_fields(ctx, container.model))[container.definition_record].relation
    definitions_by_parent = await fetch_property_definitions(ctx.odoo, parent_model, container.definition_field)
    all_definitions = [definition for definitions in definitions_by_parent.values() for definition in definitions]
    matches = find_property_definitions(container, all_definitions, name)
    if len({definition["type"] for definition in matches}) > 1:
        raise AmbiguousError(
            f"{container} has properties of several types labelled {truncate_repr(name)}. "
            f"Use one of: {_format_definitions(matches)}."
        )
    field = build_property_field(container, _merge_definitions(matches))
    keys = tuple(dict.fromkeys(definition["name"] for definition in matches))
    return replace(field, name=f"{container.name}.{name}", property_keys=keys)


def find_property_definitions(container: Field, definitions: list[Json], name: str) -> list[Json]:
    """Return the `definitions` whose technical name, or else whose label, is `name`. Raise if no definition matches."""
    candidates = [definition for definition in definitions if definition.get("type") != "separator"]
    label = name.strip().casefold()
    name_matches = [definition for definition in candidates if definition["name"] == name]
    matches = name_matches or [
        definition for definition in candidates if str(definition.get("string")).casefold() == label
    ]
    if not matches:
        available = _format_definitions(candidates[:MAX_LISTED_PROPERTIES]) or "none"
        raise InvalidInputError(f"{container} has no property {truncate_repr(name)} here. It has: {available}.")
    return matches


def build_property_field(container: Field, definition: Json) -> Field:
    """Build a `Field` for one property `definition` of `container`."""
    options = [option[:2] for option in definition.get("selection") or definition.get("tags") or ()]
    attributes = {
        "type": PROPERTY_FIELD_TYPES.get(definition["type"], definition["type"]),
        "string": definition.get("string"),
        "relation": definition.get("comodel"),
        "selection": options,
        "sortable": False,
        "groupable": True,
    }
    name = f"{container.name}.{definition.get('string') or definition['name']}"
    field = build_field(container.model, name, attributes)
    return replace(field, property_keys=(definition["name"],), is_multivalued=definition["type"] == "tags")


def get_property_values(raw_value: Any) -> Json:
    """Convert a properties field from Odoo's read format, a list, to its write format: values by technical name."""
    values = {}
    for entry in raw_value or ():
        value = entry.get("value")
        if value is None:
            value = False
        elif value and entry["type"] == "many2one":
            value = value[0] if isinstance(value, list) else value
        elif value and entry["type"] == "many2many":
            value = _get_many2many_ids(value)
        values[entry["name"]] = value
    return values


def read_property(field: Field, row: Json) -> Any:
    """Return the value of the property `field` in `row`, in the raw format of a regular field of its type."""
    entries = (entry for entry in row[field.container] or () if entry["name"] in field.property_keys)
    value = next((entry.get("value") for entry in entries), None)
    if field.type == "many2many":
        return [pair[0] for pair in value or ()]
    return False if value is None else value


def _get_many2many_ids(items: list[Any]) -> list[int]:
    return [item[0] if isinstance(item, list) else item for item in items]


def _merge_definitions(definitions: list[Json]) -> Json:
    """Return the first definition, with the selection options and tags of all `definitions`."""
    merged = dict(definitions[0])
    for key in ("selection", "tags"):
        merged[key] = [option for definition in definitions for option in definition.get(key) or ()]
    return merged


def _format_definitions(definitions: list[Json]) -> str:
    return ", ".join(f"{definition['name']} ({definition.get('string')})" for definition in definitions)
