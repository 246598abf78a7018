"""Imports a file: parses it, resolves its headers, validates every row, and only then writes."""

from app.data_io.importing.pipeline import ImportOptions, ImportResult, ImportSource, plan_import, precheck_import

__all__ = ["ImportOptions", "ImportResult", "ImportSource", "plan_import", "precheck_import"]
