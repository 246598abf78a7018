"""Resolves the fields that have no fixed target model: `reference`, `many2one_reference` and properties."""

from contextlib import suppress
from dataclasses import dataclass, field

from app import Json
from app.model_rules import ATTACHED_RECORD_RULES
from app.model_rules.conventions import FOLLOWER_MODEL
from app.odoo.metadata import describe_fields, fetch_property_definitions
from app.odoo.references import GENERIC_TYPES, Reference, fetch_references
from app.schema.fields import load_all_fields
from app.undo.inspector import READ_ERRORS, Inspector
from app.utils.concurrency import gather_limited

GENERIC_ATTRIBUTES = ["type", "selection", "model_field", "definition_record", "definition_record_field"]
MODEL_FIELD_NAMES = ("res_model", "model")  # Before Odoo 18, `fields_get` doesn't return `model_field`.


@dataclass
class ReferenceLister:
    """Lists references for one undo. Users can add properties at any time, so each undo reads the definitions."""

    inspector: Inspector
    _definitions: dict[Reference, list[Json]] = field(default_factory=dict)

    async def list_references(self, model: str) -> list[Reference] | None:
        """Return the fields and properties that can refer to `model`, or None if they can't be listed."""
        if (references := await fetch_references(self.inspector.ctx.odoo, model)) is None:
            return None
        generic = [item for item in references if item.type in GENERIC_TYPES and not item.is_related]
        results = await gather_limited(self._resolve_reference(item, model) for item in generic)
        fixed = [item for item in references if item.type not in GENERIC_TYPES]
        return fixed + [item for result in results for item in result]

    async def _resolve_reference(self, reference: Reference, model: str) -> list[Reference]:
        if reference.name == "res_id" and reference.model in (*ATTACHED_RECORD_RULES, FOLLOWER_MODEL):
            return []  # These have their own checks.
        attributes = await self._describe_field(reference)
        if reference.type == "reference":  # Without `attributes`, the field is restricted and may refer to any model.
            return [reference] if not attributes or model in dict(attributes["selection"]) else []
        if reference.type == "many2one_reference":
            fields = await load_all_fields(self.inspector.ctx, reference.model)
            names = (attributes.get("model_field"), f"{reference.name.removesuffix('_id')}_model", *MODEL_FIELD_NAMES)
            return [reference._replace(model_field=name) for name in names if name in fields][:1]
        return await self._list_properties(reference, attributes, model)

    async def _list_properties(self, reference: Reference, attributes: Json, model: str) -> list[Reference]:
        if reference not in self._definitions:
            self._definitions[reference] = await self._fetch_definitions(reference, attributes) if attributes else []
        return [
            reference._replace(name=f"{reference.name}.{definition['name']}")
            for definition in self._definitions[reference]
            if definition.get("comodel") == model
        ]

    async def _describe_field(self, reference: Reference) -> Json:
        """Return the attributes of `reference`. They are empty if the field is restricted to another group."""
        odoo = self.inspector.ctx.odoo

        async def fetch_attributes() -> Json:
            descriptions = await describe_fields(odoo, reference.model, [reference.name], GENERIC_ATTRIBUTES)
            return dict(descriptions.get(reference.name, {}))

        return await odoo.get_fresh_metadata(("generic reference", reference), fetch_attributes)

    async def _fetch_definitions(self, container: Reference, attributes: Json) -> list[Json]:
        """Return the property definitions of all visible parents, or else those of one visible record."""
        fields = await load_all_fields(self.inspector.ctx, container.model)
        reader = self.inspector.get_reader(container.model)
        if parent_field := fields.get(attributes["definition_record"]):
            with suppress(*READ_ERRORS):
                definitions_by_parent = await fetch_property_definitions(
                    reader.odoo, parent_field.relation, attributes["definition_record_field"]
                )
                return [definition for definitions in definitions_by_parent.values() for definition in definitions]
        with suppress(*READ_ERRORS):  # All contacts have the same parent, which only an administrator can read.
            rows = await reader.read_rows(await reader.search_ids([], limit=1, order="id"), [container.name])
            return [definition for row in rows for definition in row[container.name] or ()]
        return []
