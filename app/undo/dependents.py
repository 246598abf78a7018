"""Finds the visible records that depend on a new record."""

from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field

from app.model_rules import ATTACHED_RECORD_RULES
from app.odoo.domains import Domain, build_or_domain, build_or_domain_from_conditions
from app.odoo.metadata import has_model_access
from app.odoo.references import Reference
from app.schema.fields import load_all_fields
from app.undo.inspector import READ_ERRORS, Inspector
from app.utils.concurrency import gather_limited

type SearchTarget = tuple[str, int | None]  # A model, and the active company for its company-dependent fields.


@dataclass
class DependentSearch:
    """Collects the records that depend on the records `ids` of `model`, which were created at `create_date`."""

    inspector: Inspector
    model: str
    ids: list[int]
    create_date: str
    snapshot_fields: Collection[str]  # The fields of `ids` that `UndoPlanner` compares by value.
    dependent_ids: dict[str, set[int]] = field(default_factory=lambda: defaultdict(set))  # By model.
    unsearchable_references: set[Reference] = field(default_factory=set)

    async def search_dependents(self, references: list[Reference]) -> None:
        """Find the records that are attached to `ids`, or refer to them by one of `references` or as a default."""
        groups: dict[SearchTarget, list[Reference]] = defaultdict(list)
        for reference in references:
            for company_id in self.inspector.ctx.user.company_ids if reference.is_company_dependent else [None]:
                groups[reference.model, company_id].append(reference)
        await gather_limited(self._search_references(items, company_id) for (_, company_id), items in groups.items())
        await gather_limited(
            self._add_matches(name, [[owner_field, "=", self.model], ["res_id", "in", self.ids], condition])
            for name, (owner_field, condition) in ATTACHED_RECORD_RULES.items()
        )
        await self._search_defaults()

    async def _search_references(self, references: list[Reference], company_id: int | None) -> None:
        """Search all `references`, which share one model. One restricted field makes Odoo reject the whole domain."""
        model = references[0].model
        domain = build_or_domain([await self._build_domain(reference) for reference in references])
        if rule := ATTACHED_RECORD_RULES.get(model):
            domain = [*domain, rule.condition]
        if await self._add_matches(model, domain, company_id):
            return
        if len(references) > 1 and await has_model_access(self.inspector.ctx.odoo, model, "read"):
            for reference in references:
                await self._search_references([reference], company_id)
        else:
            self.unsearchable_references.update(references)

    async def _search_defaults(self) -> None:
        """Find user-defined defaults. Without access to `ir.model.fields`, any later default with such an id counts."""
        has_id = ["json_value", "in", [str(record_id) for record_id in self.ids]]
        if not await self._add_matches("ir.default", [has_id, ["field_id.relation", "=", self.model]]):
            await self._add_matches("ir.default", [has_id, ["write_date", ">=", self.create_date]])

    async def _add_matches(self, model: str, domain: Domain, company_id: int | None = None) -> bool:
        """Add the records that match `domain` to `dependent_ids`. Return False if Odoo rejects the search."""
        ids = await self.inspector.search_ids(model, domain, company_id)
        self.dependent_ids[model].update(ids or ())
        return ids is not None

    async def _build_domain(self, reference: Reference) -> Domain:
        if reference.type == "reference":
            return [[reference.name, "in", [f"{self.model},{record_id}" for record_id in self.ids]]]
        if reference.type == "properties":  # With a list, `in` misses a many2many value that also has other ids.
            return build_or_domain_from_conditions([[reference.name, "in", record_id] for record_id in self.ids])
        has_id = [reference.name, "in", self.ids]
        if reference.model_field:
            return ["&", [reference.model_field, "=", self.model], has_id]
        if reference.inverse_names and (own_ids := await self._read_own_links(reference)):
            return ["&", has_id, ["id", "not in", own_ids]]
        return [has_id]

    async def _read_own_links(self, reference: Reference) -> list[int]:
        """Return the records that `ids` were created with a link to, by the inverse side of the many2many `reference`.

        Without a snapshot of that side, they are the linked records that nobody has written since `create_date`.
        """
        fields = await load_all_fields(self.inspector.ctx, self.model)
        names = [name for name in reference.inverse_names if name in fields]
        with suppress(*READ_ERRORS):
            rows = await self.inspector.get_reader(self.model).read_without_names(self.ids, names or ["id"])
            linked_ids = list({record_id for row in rows for name in names for record_id in row[name]})
            if not linked_ids or set(names).intersection(self.snapshot_fields):
                return linked_ids
            return await self._filter_unchanged(reference.model, linked_ids)
        return []

    async def _filter_unchanged(self, model: str, ids: list[int]) -> list[int]:
        rows = await self.inspector.get_reader(model).read_without_names(ids, ["write_date"])
        return [row["id"] for row in rows if (row["write_date"] or "") <= self.create_date]


async def read_delegation_parents(inspector: Inspector, model: str, ids: list[int]) -> dict[str, set[int]]:
    """Return, by model, the records from which `ids` inherit their name, such as the template of a product variant.

    Odoo creates such a record with its child, and may delete it with that child.
    """
    fields = await load_all_fields(inspector.ctx, model)
    parent_name, _, inherited_name = fields["name"].related.partition(".") if "name" in fields else ("", "", "")
    if inherited_name != "name" or parent_name not in fields or not fields[parent_name].required:
        return {}
    rows = await inspector.get_reader(model).read_without_names(ids, [parent_name])
    return {fields[parent_name].relation: {row[parent_name] for row in rows}}
