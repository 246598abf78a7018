"""The routes for file uploads and downloads."""

import re
from urllib.parse import quote

import anyio
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route, request_response

from app.audit import audit_call
from app.caller import RequestInfo
from app.errors import InvalidInputError, NotFoundError
from app.service import Service
from app.storage.file_store import MAX_UPLOAD_BYTES, FileStore, find_file_by_token, iter_file_chunks
from app.web.middleware import AuthenticationMiddleware, stream_limited_body

MIME_TYPE_PATTERN = re.compile(r"[\w.+-]+/[\w.+-]+", re.ASCII)

# These headers stop a browser from executing or caching a downloaded file, whatever its content.
DOWNLOAD_SECURITY_HEADERS = {
    "Content-Security-Policy": "sandbox; default-src 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
}


def build_file_routes(service: Service) -> list[Route]:
    """Return the routes for uploads, which require authentication, and for downloads, whose URL is the secret."""

    async def upload_file(request: Request) -> Response:
        request_info: RequestInfo = request.scope["request_info"]
        with audit_call(request_info.caller.name, "upload", request_info.request_id):
            await service.consume_call_quota(request_info.caller)
            if request.headers.get("content-type", "").startswith("multipart/"):
                raise InvalidInputError(
                    "Send the file itself as the body, not a form: curl --data-binary @FILE '.../files?name=FILE'"
                )
            file_store = FileStore(service.encrypted_store, request_info.caller.name, request_info.base_url)
            async with file_store.create_temporary_path() as temporary_path:
                if not await _write_body_to_file(request, anyio.Path(temporary_path)):
                    raise InvalidInputError("The request body is empty or truncated.")
                file = await file_store.save_file(temporary_path, request.query_params.get("name", "upload"))
        return JSONResponse({"file": file})

    async def download_file(request: Request) -> Response:
        file = await find_file_by_token(service.encrypted_store, request.path_params["token"])
        if file is None:
            raise NotFoundError("File not found. A download URL expires after one hour.")
        content_type = file.mime_type if MIME_TYPE_PATTERN.fullmatch(file.mime_type) else "application/octet-stream"
        headers = {
            "Content-Disposition": f"attachment; filename*=UTF-8''{quote(file.name)}",
            "Content-Length": str(file.size),
            "Content-Type": content_type,
        }
        chunks = iter_file_chunks(service.encrypted_store.backend, file)
        return StreamingResponse(chunks, headers=headers | DOWNLOAD_SECURITY_HEADERS)

    return [
        Route("/files", AuthenticationMiddleware(request_response(upload_file), service), methods=["POST"]),
        Route("/files/{token}", download_file),
    ]


async def _write_body_to_file(request: Request, path: anyio.Path) -> int:
    """Write the request body to `path`, and return its size in bytes, or 0 if the client disconnected."""
    size = 0
    async with await path.open("wb") as file:
        try:
            async for chunk in stream_limited_body(request, MAX_UPLOAD_BYTES, "Split the file."):
                size += await file.write(chunk)
        except ClientDisconnect:
            return 0
    return size
