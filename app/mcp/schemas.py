"""Derive each tool's published input schema from its arguments model, with no references, unions or nulls."""

from functools import cache
from typing import Any

import orjson
from fastmcp.utilities.json_schema import dereference_refs

from app import Json
from app.mcp.arguments import WRAPPER_KEY, Arguments
from app.mcp.results import dump_json

EXAMPLE_MARKER = "Example: "
# The parameters that many tools share are listed last, in this order.
TRAILING_PARAMETERS = ("dry_run", "idempotency_key", "context")


@cache
def build_input_schema(arguments_model: type[Arguments], *, portable: bool = False) -> Json:
    """Return the input schema for `arguments_model`. If `portable`, free-form values are declared as JSON strings.

    The result is cached, so callers must not mutate it.
    """
    schema = _simplify_schema(dereference_refs(arguments_model.model_json_schema()), portable, optional=False)
    schema.pop("description", None)
    if portable:
        # A client in strict mode can't omit a parameter. If [] or 0 is significant, it is a string, and "" omits it.
        for name in arguments_model.significant_empty_parameters:
            schema["properties"][name] = _to_json_string_schema(schema["properties"][name])
    # `additionalProperties` is unset, so that a validating client allows the extra keys that the service accepts.
    return {"type": "object", "properties": {WRAPPER_KEY: schema}, "required": [WRAPPER_KEY]}


def build_description(docstring: str, schema: Json) -> str:
    """Return a tool's `docstring` on one line, with its example converted to match `schema`."""
    text, example = " ".join(docstring.split()).split(EXAMPLE_MARKER)
    return text + EXAMPLE_MARKER + dump_json(_convert_example(orjson.loads(example), schema))


def _convert_example(value: Any, schema: Json) -> Any:
    if "properties" in schema:
        return {name: _convert_example(item, schema["properties"][name]) for name, item in value.items()}
    return dump_json(value) if schema["type"] == "string" and not isinstance(value, str) else value


def _simplify_schema(node: Json, portable: bool, *, optional: bool) -> Json:
    """Return `node` with only the keywords that every client supports."""
    node = _get_non_null_variant(node) | node
    schema = {key: node[key] for key in ("type", "description", "enum") if node.get(key)}
    if "properties" in node:
        return schema | _simplify_properties(node, portable)
    if portable and _is_free_form(node):
        return _to_json_string_schema(node)
    if portable and optional and "enum" in node:
        _move_enum_to_description(schema)
    return schema | _build_container_keywords(node, portable)


def _get_non_null_variant(node: Json) -> Json:
    return next((variant for variant in node.get("anyOf", ()) if variant.get("type") != "null"), {})


def _simplify_properties(node: Json, portable: bool) -> Json:
    required = node.get("required", [])
    properties = {
        name: _simplify_schema(node["properties"][name], portable, optional=name not in required)
        for name in sorted(node["properties"], key=_get_parameter_sort_key)
    }
    return {"properties": properties, "required": required} if required else {"properties": properties}


def _get_parameter_sort_key(name: str) -> int:
    return TRAILING_PARAMETERS.index(name) if name in TRAILING_PARAMETERS else -1


def _move_enum_to_description(schema: Json) -> None:
    """Move the `enum` of `schema` to its description. Strict mode requires every property, so "" must be valid."""
    choices = " or ".join(f'"{choice}"' for choice in schema.pop("enum"))
    schema["description"] += f": {choices}"


def _build_container_keywords(node: Json, portable: bool) -> Json:
    if node.get("type") == "array":
        return {"items": _simplify_schema(node["items"], portable, optional=False)}
    return {"additionalProperties": True} if node.get("type") == "object" else {}


def _to_json_string_schema(node: Json) -> Json:
    return {"type": "string", "description": f"JSON {node['type']}. {node.get('description', '')}".strip()}


def _is_free_form(node: Json) -> bool:
    json_type = node.get("type")
    return json_type in (None, "object") or (json_type == "array" and _is_free_form(node["items"]))
