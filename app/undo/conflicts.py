"""The format of the conflicts that prevent an undo."""

from app import Json


def build_conflict(model: str, record_id: int, message: str) -> Json:
    """Return the conflict of the record `record_id` of `model`."""
    return {"model": model, "id": record_id, "message": message}
