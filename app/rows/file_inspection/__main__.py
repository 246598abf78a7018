"""The subprocess that inspects a file, so that no parser can exhaust the service's memory or block its event loop.

The arguments are the memory limit in bytes and the CPU limit in seconds, and stdin is the file. The output is a line of
JSON, followed by the redacted file if the line has the key `redacted`.
"""

import json
import sys

from app.rows.file_inspection.errors import TokenFoundError, UninspectableFileError
from app.rows.file_inspection.inspector import inspect_file


def main() -> None:
    """Inspect the file on stdin, and write the response to stdout."""
    _limit_resources(*map(int, sys.argv[1:]))
    response, content = _build_response(sys.stdin.buffer.read())
    sys.stdout.buffer.writelines([json.dumps(response).encode(), b"\n", content])


def _build_response(content: bytes) -> tuple[dict[str, str | bool], bytes]:
    try:
        redacted_content = inspect_file(content)
    except TokenFoundError:
        return {"has_token": True}, b""
    except UninspectableFileError as error:
        return {"error": str(error)}, b""
    except MemoryError:
        raise
    except Exception:  # Parsers raise many exception types, and their messages may quote the file.
        return {"error": "is corrupt or encrypted"}, b""
    return ({}, b"") if redacted_content == content else ({"redacted": True}, redacted_content)


def _limit_resources(memory_bytes: int, cpu_seconds: int) -> None:
    if sys.platform == "linux":
        import resource

        limits = {resource.RLIMIT_DATA: memory_bytes, resource.RLIMIT_CPU: cpu_seconds, resource.RLIMIT_CORE: 0}
        for resource_id, limit in limits.items():
            resource.setrlimit(resource_id, (limit, limit))


if __name__ == "__main__":
    main()
