"""Establishes that no record that Odoo hides from the inspector refers to a new record.

A search returns only the rows that pass the access rights and record rules, so an empty result is no evidence.
"""

from collections.abc import Collection
from dataclasses import dataclass

from app import Json
from app.model_rules import get_model_rules
from app.model_rules.conventions import ACTIVE_SYSTEM_MODELS
from app.odoo.domains import build_or_domain_from_conditions
from app.odoo.references import Reference, fetch_row_counts
from app.policy.rules import matches_any_glob
from app.schema.fields import Field, load_all_fields
from app.schema.model_traits import has_chatter, is_known_wizard
from app.undo.conflicts import build_conflict
from app.undo.inspector import READ_ERRORS, Inspector
from app.utils.concurrency import gather_limited

HIDDEN_USE_MESSAGE = "It is used by a record that this user can't see."
UNVERIFIED_MESSAGE = (
    "It may be used by {} that this user can't see. Archive it, or make sure that it is unused and delete it with "
    "odoo_unlink."
)
MAX_NAMED_MODELS = 3
MIN_VERSION_WITH_FILTERED_EMPTINESS = 19  # From this version on, `!= False` on a one2many applies the field's domain.


@dataclass(frozen=True)
class HiddenReferenceCheck:
    """Checks the records `ids` of `model`, whose visible dependents all belong to the change."""

    inspector: Inspector
    model: str
    ids: list[int]
    references: list[Reference] | None  # None if the references to `model` can't be listed.
    unsearchable_references: Collection[Reference]  # Those for which Odoo rejected the search for visible rows.

    async def find_conflicts(self) -> list[Json]:
        """Return the conflicts of `ids`. There are none only if there is evidence for each of `references`."""
        if self.references is None:
            return [self._build_unverified_conflict([])]
        references = [item for item in self.references if _can_be_lost(item)]
        used_ids, references = await self._check_inverse_fields(references)
        if used_ids:
            return [build_conflict(self.model, record_id, HIDDEN_USE_MESSAGE) for record_id in sorted(used_ids)]
        references = await self._exclude_visible_models(await self._exclude_unused_references(references))
        models = sorted({reference.model for reference in references})
        models = [model for model in models if not await is_known_wizard(self.inspector.ctx, model)]
        return [self._build_unverified_conflict(models)] if models else []

    async def _check_inverse_fields(self, references: list[Reference]) -> tuple[set[int], list[Reference]]:
        """Return the ids to which only hidden rows refer, and the `references` that still lack evidence.

        Odoo evaluates `!= False` on an x2many field without the access rights and record rules of the related model.
        """
        fields = (await load_all_fields(self.inspector.ctx, self.model)).values()
        names = sorted({field.name for field in fields for item in references if _is_inverse_field(field, item)})
        if (candidate_ids := await self._search_nonempty(self.ids, names)) is None:
            return set(), references
        results = await gather_limited(self._search_nonempty(candidate_ids, [name]) for name in names)
        nonempty_ids = {name: ids for name, ids in zip(names, results, strict=True) if ids}
        used_ids: set[int] = set()
        for name, ids in nonempty_ids.items():
            used_ids |= set(ids) - await self._filter_visibly_used(ids, name)
        return used_ids, [item for item in references if not await self._has_evidence(item, nonempty_ids)]

    async def _has_evidence(self, reference: Reference, nonempty_names: Collection[str]) -> bool:
        """Return whether an inverse field that contains every row of `reference` excludes hidden rows."""
        ctx = self.inspector.ctx
        applies_domain = (await ctx.odoo.get_server_info()).major >= MIN_VERSION_WITH_FILTERED_EMPTINESS
        names = [
            field.name
            for field in (await load_all_fields(ctx, self.model)).values()
            if _is_inverse_field(field, reference) and not (applies_domain and _has_server_side_domain(field))
        ]
        if any(name not in nonempty_names for name in names):
            return True
        return bool(names) and not await self._can_hide_further_rows(reference)

    async def _can_hide_further_rows(self, reference: Reference) -> bool:
        """Return False for lines and for linked records without a chatter, unless they have their own company."""
        company_field = (await load_all_fields(self.inspector.ctx, reference.model)).get("company_id")
        if reference in self.unsearchable_references or (company_field and not company_field.depends):
            return True
        if reference.type == "many2many":
            return await has_chatter(self.inspector.ctx, reference.model)
        return not reference.is_required

    async def _search_nonempty(self, ids: list[int], names: list[str]) -> list[int] | None:
        if not ids or not names:
            return []
        is_nonempty = build_or_domain_from_conditions([[name, "!=", False] for name in names])
        return await self.inspector.search_ids(self.model, [["id", "in", ids], *is_nonempty])

    async def _filter_visibly_used(self, ids: list[int], name: str) -> set[int]:
        try:
            rows = await self.inspector.get_reader(self.model).read_rows(ids, [name])
        except READ_ERRORS:
            return set()
        return {row["id"] for row in rows if row[name]}

    async def _exclude_unused_references(self, references: list[Reference]) -> list[Reference]:
        """Return `references` without those of each `UnusedReferenceRule` whose domain matches all of `ids`."""
        # A many2one_reference fits every model, so requiring evidence for it would prevent every deletion.
        references = [item for item in references if item.type != "many2one_reference"]
        for globs, domain in get_model_rules(self.model).unused_reference_rules:
            remaining = [item for item in references if not matches_any_glob(globs, f"{item.model}:{item.name}")]
            if remaining != references and await self._do_all_records_match(list(domain)):
                references = remaining
        return references

    async def _do_all_records_match(self, domain: list[list[object]]) -> bool:
        if not domain:
            return True
        return await self.inspector.search_ids(self.model, [["id", "in", self.ids], *domain]) == sorted(self.ids)

    async def _exclude_visible_models(self, references: list[Reference]) -> list[Reference]:
        """Return `references` without those for which the inspector can read the value of every row."""
        if not references:
            return []
        row_counts = await fetch_row_counts(self.inspector.ctx.odoo, {reference.model for reference in references})
        results = await gather_limited(self._are_all_rows_visible(*item) for item in row_counts.items())
        visible_models = {model for model, is_visible in zip(row_counts, results, strict=True) if is_visible}
        has_company_values = any(reference.is_company_dependent for reference in references)
        lacks_companies = has_company_values and not await self.inspector.has_all_companies()
        return [
            reference
            for reference in references
            if reference.model not in visible_models
            or (reference.is_company_dependent and lacks_companies)
            or (reference in self.unsearchable_references and row_counts[reference.model])
        ]

    async def _are_all_rows_visible(self, model: str, row_count: int) -> bool:
        return row_count == 0 or await self.inspector.count_visible_rows(model) >= row_count

    def _build_unverified_conflict(self, models: list[str]) -> Json:
        names = [model for model in models if self.inspector.ctx.policy.is_action_allowed(model, "read")]
        subject = f"records of {', '.join(names[:MAX_NAMED_MODELS])}" if names else "records"
        return build_conflict(self.model, self.ids[0], UNVERIFIED_MESSAGE.format(subject))


def _can_be_lost(reference: Reference) -> bool:
    """Return False for a copy of another reference, for a foreign key that restricts deletion, and for system rows."""
    return not (reference.is_related or reference.restricts_deletion or reference.model in ACTIVE_SYSTEM_MODELS)


def _is_inverse_field(field: Field, reference: Reference) -> bool:
    """Return whether `field` is the other side of `reference`."""
    if field.relation != reference.model or not field.stored or reference.is_company_dependent:
        return False
    if reference.type == "many2many":
        return field.name in reference.inverse_names
    return field.inverse == reference.name


def _has_server_side_domain(field: Field) -> bool:
    return isinstance(field.domain, list) and bool(field.domain)
