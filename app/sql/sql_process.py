"""The subprocess that runs a caller's SQL. This script imports no service module, and receives no secret.

The input is one JSON request on stdin. The output is an empty line once the tables are loaded, then a JSON response.
The result set is written to the file `rows`, with one JSON array on each line.
"""

import json
import sys
from pathlib import Path
from typing import Any

import duckdb

MIB = 1024 * 1024
# DuckDB spills to disk above `memory_limit`, but only RLIMIT_DATA bounds the size of a single value.
DUCKDB_MEMORY_LIMIT = "200MiB"
PROCESS_MEMORY_BYTES = 352 * MIB
MAX_FILE_BYTES = 1024 * MIB
MAX_CPU_SECONDS = 300  # Terminates an orphaned subprocess after the service has exited.
DUCKDB_CONFIG = {
    "threads": 2,
    "memory_limit": DUCKDB_MEMORY_LIMIT,
    "temp_directory": "spill",
    "max_temp_directory_size": "2GiB",
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
}
INTEGER_TYPES = {"tinyint", "smallint", "integer", "bigint", "hugeint", "utinyint", "usmallint", "uinteger", "ubigint"}
RESULT_TABLE = "_the_answer"
MANY2ONE_TYPE = 'STRUCT(id BIGINT, "name" VARCHAR)'


def main() -> None:
    """Load the tables, disable external access, run the query and print the response."""
    _limit_resources()
    connection = duckdb.connect(config=DUCKDB_CONFIG)  # type: ignore[arg-type]
    request = json.loads(sys.stdin.buffer.readline())
    try:
        connection.execute("SET TimeZone = ?", [request["timezone"]])
        # A ratio with a zero denominator in one group must not fail the whole query.
        connection.execute("SET error_on_division_by_zero = false")
        for statement in request["load_statements"]:
            connection.execute(statement)
        connection.execute("SET enable_external_access = false; SET lock_configuration = true")
        print(flush=True)
        response = _run_query(connection, request["sql"], request["max_rows"])
    except duckdb.OutOfMemoryException, MemoryError:
        response = {"out_of_memory": True}
    except duckdb.Error as error:
        response = {"error": str(error)[:2000]}
    print(json.dumps(response))


def _limit_resources() -> None:
    if sys.platform == "linux":
        import resource

        limits = {
            resource.RLIMIT_DATA: PROCESS_MEMORY_BYTES,
            resource.RLIMIT_FSIZE: MAX_FILE_BYTES,
            resource.RLIMIT_CPU: MAX_CPU_SECONDS,
            resource.RLIMIT_CORE: 0,
        }
        for resource_id, limit in limits.items():
            resource.setrlimit(resource_id, (limit, limit))


def _run_query(connection: duckdb.DuckDBPyConnection, sql: str, max_rows: int) -> dict[str, Any]:
    """Write up to `max_rows` + 1 result rows to the file `rows`, and return the response."""
    statement_types = [statement.type.name for statement in connection.extract_statements(sql)]
    # DuckDB reports a PIVOT as the statement type MULTI.
    if statement_types not in (["SELECT"], ["MULTI"]) or (relation := connection.sql(sql)) is None:
        return {"error": "Give one SELECT, which may start with WITH, FROM or PIVOT."}
    relation.limit(max_rows + 1).create(RESULT_TABLE)
    result = connection.table(RESULT_TABLE)

    columns = [_build_output_column(result, index) for index in range(len(result.columns))]
    expressions = ", ".join(expression for _, expression in columns)
    row_count = _write_rows(connection.execute(f"SELECT json_array({expressions}) FROM {RESULT_TABLE}"))
    return {"columns": result.columns, "types": [field_type for field_type, _ in columns], "row_count": row_count}


def _write_rows(cursor: duckdb.DuckDBPyConnection) -> int:
    row_count = 0
    with Path("rows").open("w", encoding="utf-8") as file:
        while batch := cursor.fetchmany(2048):
            file.writelines(f"{line}\n" for (line,) in batch)
            row_count += len(batch)
    return row_count


def _build_output_column(result: duckdb.DuckDBPyRelation, index: int) -> tuple[str, str]:
    """Return the Odoo field type of column `index`, and the SQL expression for that type's output format."""
    column, sql_type = f"#{index + 1}", result.types[index]

    def is_true_for_all_rows(condition: str) -> bool:
        return not result.filter(f"NOT ({condition})").project("1").limit(1).fetchall()

    if sql_type.id in INTEGER_TYPES:
        return "integer", column
    if sql_type.id in ("decimal", "double", "float"):
        number = f"CASE WHEN isfinite({column}::DOUBLE) THEN round({column}::DOUBLE, 10) END"
        # A monetary column is displayed with two decimals, which are too few for a small ratio.
        return "float" if is_true_for_all_rows(f"abs({column}) < 1") else "monetary", number
    if sql_type.id.startswith("timestamp"):
        if is_true_for_all_rows(f"{column}::TIMESTAMP = {column}::DATE"):  # `date_trunc` returns such timestamps.
            return "date", f"{column}::DATE"
        text = f"strftime({column}::TIMESTAMPTZ, '%Y-%m-%dT%H:%M:%S%z')"
        return "datetime", f"regexp_replace({text}, '([+-][0-9]{{2}})$', '\\1:00')"
    if str(sql_type) == MANY2ONE_TYPE:
        return "many2one", f"CASE WHEN {column} IS NOT NULL THEN json_array(({column}).id, ({column}).name) END"
    if sql_type.id in ("boolean", "date"):
        return sql_type.id, column
    return ("json", column) if sql_type.id in ("struct", "list", "map", "array") else ("char", f"{column}::VARCHAR")


if __name__ == "__main__":
    main()
