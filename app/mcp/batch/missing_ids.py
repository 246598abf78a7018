"""Decides whether a step that has not run could create a record with an id that doesn't exist yet."""

from dataclasses import dataclass, field

from app.context.call_context import CallContext
from app.errors import AccessDeniedError
from app.rows.row_filter import get_unfiltered_row_reader

MAX_ID_DISTANCE = 50_000  # An id further above the highest id is a mistake, and no prediction of a new record's id.


@dataclass(frozen=True)
class IdSequences:
    """The highest id of each model, read on demand. Odoo takes ids from a sequence, and so never reuses one."""

    ctx: CallContext
    _highest_ids: dict[str, int | None] = field(default_factory=dict)  # None if the user can't search the model.

    async def can_assign_id(self, model: str, record_id: int) -> bool:
        """Return whether a new record of `model` could get the unused `record_id`."""
        if model not in self._highest_ids:
            self._highest_ids[model] = await self._fetch_highest_id(model)
        highest_id = self._highest_ids[model]
        return highest_id is None or highest_id < record_id <= highest_id + MAX_ID_DISTANCE

    async def _fetch_highest_id(self, model: str) -> int | None:
        reader = get_unfiltered_row_reader(self.ctx, model, active_test=False)
        try:
            return max(await reader.search_ids([], limit=1, order="id desc"), default=0)
        except AccessDeniedError:
            return None
