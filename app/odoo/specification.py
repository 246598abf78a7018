"""The `specification` parameter with which Odoo 17 and later return rows together with their related rows."""

from dataclasses import dataclass, field

from app import Json

# The limit per relational field and response. For rows beyond the limit, Odoo returns only the id.
MAX_RELATED_ROWS = 20_000


@dataclass(frozen=True)
class ReadSpecification:
    """The fields to read from a model, and recursively from its related models."""

    fields: list[str]
    many2ones: list[str]  # The members of `fields` that are read with their display names.
    related: dict[str, ReadSpecification] = field(default_factory=dict)

    def to_specification(self, record_count: int) -> Json:
        """Return Odoo's `specification` argument, dividing `MAX_RELATED_ROWS` among `record_count` records."""
        specification: Json = {name: {} for name in self.fields}
        specification |= {name: {"fields": {"display_name": {}}} for name in self.many2ones}
        for name, related in self.related.items():
            limit = max(1, MAX_RELATED_ROWS // max(record_count, 1))
            specification[name] = {"fields": related.to_specification(record_count), "limit": limit}
        return specification

    def normalize_rows(self, rows: list[Json]) -> None:
        """Convert `rows` in place to the format of `read`, except that related rows stay nested."""
        for row in rows:
            for name in self.many2ones:
                row[name] = row[name] and [row[name]["id"], row[name]["display_name"]]
        for name, related in self.related.items():
            for row in rows:
                related.normalize_rows(get_expanded_rows(row[name]))


def get_related_rows(value: object) -> list[Json]:
    """Return the nested rows in a relational field's `value`, or an empty list if `value` holds only ids."""
    items = value if isinstance(value, list) else [value]
    return [item for item in items if isinstance(item, dict)]


def get_expanded_rows(value: object) -> list[Json]:
    """Return the nested rows in a relational field's `value` that have other fields besides `id`."""
    return [row for row in get_related_rows(value) if len(row) > 1]
