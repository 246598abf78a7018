"""Redaction of Odoo's link tokens in the files that the service returns."""

import asyncio
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import orjson
from anyio.lowlevel import RunVar

import app
from app.context.call_context import CallContext
from app.errors import ForbiddenError
from app.policy import Policy
from app.rows.file_inspection.errors import TokenFoundError, UninspectableFileError
from app.rows.file_inspection.inspector import has_nested_files, inspect_file
from app.utils.admission import MemoryReservation
from app.utils.units import MIB


class InspectionLimits(NamedTuple):
    """The resources of one inspection subprocess."""

    memory_bytes: int
    timeout_seconds: int


MAX_IN_PROCESS_BYTES = MIB // 4
# Most files fit the small limits, which need no memory reservation, and so never wait behind a large call.
MAX_SMALL_FILE_BYTES = 8 * MIB
SMALL_LIMITS = InspectionLimits(128 * MIB, 10)
SMALL_INSPECTION_CONCURRENCY = 2
LARGE_LIMITS = InspectionLimits(512 * MIB, 120)

_small_inspection_semaphore = RunVar[asyncio.Semaphore]("small_inspection_semaphore")


async def redact_file_tokens(ctx: CallContext, content: bytes) -> bytes:
    """Return `content` with its plain-text tokens redacted.

    Raise `ForbiddenError` if the file has a token that can't be replaced, or if the file can't be inspected.
    """
    if not ctx.policy.redacts_link_tokens:
        return content
    try:
        return await inspect_within_limits(ctx.memory, content)
    except TokenFoundError:
        raise _build_denial(ctx.policy, "this file contains one") from None
    except UninspectableFileError as error:
        raise _build_denial(ctx.policy, f"this file {error}, so it can't be checked for them") from None


async def inspect_within_limits(memory: MemoryReservation, content: bytes) -> bytes:
    """Return the result of `inspect_file`, which runs in a subprocess unless `content` is small and needs no parser."""
    if len(content) <= MAX_IN_PROCESS_BYTES and not await asyncio.to_thread(has_nested_files, content):
        return await asyncio.to_thread(inspect_file, content)
    output = b""
    if len(content) <= MAX_SMALL_FILE_BYTES:
        async with _get_small_inspection_semaphore():
            output = await _run_subprocess(content, SMALL_LIMITS)
    if not output:
        await memory.reserve_bytes(LARGE_LIMITS.memory_bytes + len(content))
        output = await _run_subprocess(content, LARGE_LIMITS)
    return _parse_output(output, content)


def _get_small_inspection_semaphore() -> asyncio.Semaphore:
    """Return the semaphore of the running event loop."""
    if _small_inspection_semaphore.get(None) is None:
        _small_inspection_semaphore.set(asyncio.Semaphore(SMALL_INSPECTION_CONCURRENCY))
    return _small_inspection_semaphore.get()


async def _run_subprocess(content: bytes, limits: InspectionLimits) -> bytes:
    """Return the output of the inspection subprocess for `content`, which is empty if it exceeded `limits`."""
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", "app.rows.file_inspection", *map(str, limits)),
        env={"PYTHONPATH": str(Path(app.__file__).parent.parent)},
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.DEVNULL,  # A parser's warnings may quote the file.
    )
    try:
        output, _ = await asyncio.wait_for(process.communicate(content), limits.timeout_seconds)
    except TimeoutError:
        return b""
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()
    return output if process.returncode == 0 else b""


def _parse_output(output: bytes, content: bytes) -> bytes:
    """Return the redacted form of `content`, or raise the error that `output` reports."""
    if not output:
        memory_bytes, timeout_seconds = LARGE_LIMITS
        raise UninspectableFileError(f"needs over {timeout_seconds} seconds or {memory_bytes // MIB} MiB to decode")
    line, _, redacted_content = output.partition(b"\n")
    response = orjson.loads(line)
    if "has_token" in response:
        raise TokenFoundError
    if "error" in response:
        raise UninspectableFileError(response["error"])
    return redacted_content if "redacted" in response else content


def _build_denial(policy: Policy, reason: str) -> ForbiddenError:
    denial = policy.format_field_denial("mail.message", "access_token", f"public links: {reason}")
    return ForbiddenError(f"{denial} A person can download the file from Odoo itself.")
