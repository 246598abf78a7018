"""Run SQL and render charts in subprocesses, each of which is killed when its call ends."""

import asyncio
import re
import signal
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import orjson
import structlog

from app import Json
from app.errors import InvalidInputError, PayloadTooLargeError, ServiceError
from app.utils.units import MIB

SQL_TIMEOUT_SECONDS = 30
LOAD_TIMEOUT_SECONDS = 120
RENDER_TIMEOUT_SECONDS = 30
SUBPROCESS_MEMORY_BYTES = 352 * MIB  # Equals `PROCESS_MEMORY_BYTES`, which sql_process.py enforces.
MAX_RESULT_ROWS = 1_000_000
MAX_OUTPUT_LINE_BYTES = MIB
EXCEPTION_NAME_PATTERN = re.compile(r"^[\w.]+Error", re.MULTILINE)
OUT_OF_MEMORY_MESSAGE = (
    "The query exceeded its memory limit. Filter or group earlier, or aggregate in Odoo with `group_by`."
)


class SqlError(InvalidInputError):
    """DuckDB rejected the SQL."""


class SqlResult(NamedTuple):
    """The result set of a query. The rows are stored in the file at `rows_path`."""

    columns: list[str]
    types: list[str]  # The Odoo field type of each column.
    row_count: int
    rows_path: Path  # A file with one JSON array on each line.


async def run_sql(directory: Path, load_statements: list[str], sql: str, timezone: str) -> SqlResult:
    """Load the tables in `directory` with `load_statements`, and run `sql` in a resource-limited subprocess."""
    request = {"load_statements": load_statements, "sql": sql, "timezone": timezone, "max_rows": MAX_RESULT_ROWS}
    async with _start_subprocess("sql_process.py", directory, request) as stdout:
        try:
            line = await asyncio.wait_for(stdout.readline(), LOAD_TIMEOUT_SECONDS)
            line = line.strip() or await asyncio.wait_for(stdout.readline(), SQL_TIMEOUT_SECONDS)
        except TimeoutError:
            raise PayloadTooLargeError(
                f"The query was stopped after {SQL_TIMEOUT_SECONDS} seconds. Check its joins, or filter earlier."
            ) from None

    # A subprocess that exceeds the operating system's memory limit exits without a response.
    response: Json = orjson.loads(line) if line else {"out_of_memory": True}
    if "out_of_memory" in response:
        raise PayloadTooLargeError(OUT_OF_MEMORY_MESSAGE)
    if "error" in response:
        raise SqlError(response["error"])
    if response["row_count"] > MAX_RESULT_ROWS:
        raise PayloadTooLargeError(f"The result has over {MAX_RESULT_ROWS:,} rows. Group them, or check the joins.")
    return SqlResult(response["columns"], response["types"], response["row_count"], directory / "rows")


async def render_chart(directory: Path, specification: Json) -> tuple[Path, Path]:
    """Render the Vega-Lite `specification` into `directory`, and return the paths of the SVG and the PNG."""
    async with _start_subprocess("chart_process.py", directory, specification) as stdout:
        with suppress(TimeoutError):
            if await asyncio.wait_for(stdout.readline(), RENDER_TIMEOUT_SECONDS):
                return directory / "chart.svg", directory / "chart.png"
    raise ServiceError("The chart could not be rendered. Retry without `chart`, or with fewer points.")


@asynccontextmanager
async def _start_subprocess(script_name: str, directory: Path, request: Json) -> AsyncIterator[asyncio.StreamReader]:
    """Start `script_name` in `directory`, write `request` to stdin, and yield stdout. Kill the process on exit."""
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-I", Path(__file__).with_name(script_name)),
        cwd=directory,
        env={"HOME": str(directory)},
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
        limit=MAX_OUTPUT_LINE_BYTES,
    )
    assert process.stdin and process.stdout
    try:
        process.stdin.write(orjson.dumps(request) + b"\n")
        yield process.stdout
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        _, stderr = await process.communicate()
        if process.returncode not in (0, -signal.SIGKILL):
            # Only exception names are logged, since the rest of stderr may contain record values.
            exception_names = EXCEPTION_NAME_PATTERN.findall(stderr.decode(errors="replace"))
            structlog.get_logger().warning(
                "subprocess failed", program=script_name, status=process.returncode, cause=exception_names
            )
