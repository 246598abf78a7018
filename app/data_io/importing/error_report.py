"""Summarizes any number of row errors in one error of bounded size."""

import re
from collections import Counter, defaultdict

from app import Json
from app.data_io.importing.headers import HeaderResolver, UnknownHeaderError
from app.data_io.importing.table import ImportTable, RowError, RowErrorList
from app.errors import InvalidInputError, truncate_repr
from app.storage.file_store import FileStore

MAX_REPORTED_ERRORS = 20
MAX_ALTERNATIVE_FIELDS = 5
# Matches the quoted values, numbers and suggestions that are ignored when error messages are grouped.
VARIABLE_TEXT_PATTERN = re.compile(r"""'[^']*'|"[^"]*"|\d+| Did you mean:.*""")


async def build_import_error(table: ImportTable, headers: HeaderResolver, file_store: FileStore) -> InvalidInputError:
    """Return one error for `table.errors`. If the `rows` detail omits errors, save the full list in `file_store`."""
    row_errors = sorted(table.errors.stored, key=lambda row_error: row_error.row)
    unknown_headers = _get_unknown_headers(row_errors)
    rows = _summarize_errors(row_errors, table.errors)
    if len(unknown_headers) > 1:
        rows = [row for row in rows if row["column"] not in unknown_headers[1:]]
        message = (
            f"Nothing was written: no field matches the columns {truncate_repr(unknown_headers, 1000)}. Give each its "
            'field in `mapping`, where "*": "" drops the rest. To join or split columns, such as first and last '
            "names, reshape the file with odoo_query."
        )
    else:
        row_count, first_error = len(table.errors.row_numbers), row_errors[0]
        invalid_rows = "1 row is invalid" if row_count == 1 else f"{row_count} rows are invalid"
        message = f"Nothing was written: {invalid_rows}. Row {first_error.row}: {first_error.error}"
    message += _suggest_alternative_fields(table, headers)

    details: Json = {"rows": rows}
    proposed_mapping = {header: path for header, path in headers.proposed_mapping.items() if header in unknown_headers}
    if proposed_mapping:
        message += " Check `proposed_mapping`, which is based only on name similarity."
        details["proposed_mapping"] = proposed_mapping
    if len(rows) == len(row_errors):
        return InvalidInputError(message, **details)

    file = await file_store.save_bytes(_format_error_list(row_errors).encode(), "problems.txt")
    is_complete = len(row_errors) == len(table.errors)
    subject = "Every problem is" if is_complete else f"{len(row_errors):,} of the problems are"
    return InvalidInputError(f"{message} {subject} listed in `file`.", file=file, **details)


def _get_unknown_headers(row_errors: list[RowError]) -> list[str | None]:
    return list(dict.fromkeys(column for _, column, error in row_errors if isinstance(error, UnknownHeaderError)))


def _summarize_errors(row_errors: list[RowError], all_errors: RowErrorList) -> list[Json]:
    """Serialize `row_errors`. Above `MAX_REPORTED_ERRORS`, return only the first error of each group of similar errors.

    The `more` key counts a group's other errors. A column's first group also counts errors that `all_errors` discarded.
    """
    if len(row_errors) <= MAX_REPORTED_ERRORS:
        return [_serialize_error(row_error) for row_error in row_errors]
    unstored_counts = all_errors.count_by_column - Counter(row_error.column for row_error in row_errors)
    summaries = []
    for first_error, *other_errors in _group_similar_errors(row_errors)[:MAX_REPORTED_ERRORS]:
        summary = _serialize_error(first_error)
        if other_count := len(other_errors) + unstored_counts.pop(first_error.column, 0):
            summary["more"] = other_count
        summaries.append(summary)
    return summaries


def _group_similar_errors(row_errors: list[RowError]) -> list[list[RowError]]:
    """Group the errors by column and message template. Unknown headers are grouped across columns."""
    groups = defaultdict(list)
    for row_error in row_errors:
        column = None if isinstance(row_error.error, UnknownHeaderError) else row_error.column
        groups[column, VARIABLE_TEXT_PATTERN.sub("", row_error.error.message)].append(row_error)
    return list(groups.values())


def _serialize_error(row_error: RowError) -> Json:
    return {"row": row_error.row, "column": row_error.column, "message": row_error.error.message}


def _format_error_list(row_errors: list[RowError]) -> str:
    return "\n".join(f"Row {row}{f', {column}' if column else ''}: {error}" for row, column, error in row_errors)


def _suggest_alternative_fields(table: ImportTable, headers: HeaderResolver) -> str:
    """Return a hint for the first column in which most names match no record, or an empty string.

    The column may be matched to the wrong field: the header "Company" matches `company_id`, but may mean `parent_id`.
    """
    for column in table.columns:
        if 2 * table.errors.not_found_count_by_column[column.header] <= table.value_counts[column]:
            continue
        if alternatives := headers.find_alternative_fields(column)[:MAX_ALTERNATIVE_FIELDS]:
            return (
                f" The column {truncate_repr(column.header)} was read as {column.target}. "
                f"If it means another field, give that in `mapping`: {', '.join(alternatives)}."
            )
    return ""
