"""What every request passes before its body is parsed, and how a failure is answered."""

import asyncio
import base64
import hmac
import json
import logging
import traceback
from collections.abc import Mapping
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from constrained_generation.errors import HidecError
from modeling_hidec.tasks.serve.batcher import QueueFullError
from modeling_hidec.tasks.serve.options import TOKEN_VARIABLE
from modeling_hidec.tasks.serve.schemas import Parameters

OPEN_PATHS = ("/", "/health", "/openapi.json", "/label-studio/health")
"""A GET of these, or of the page's files, says nothing about the model, and needs no token."""
CAUSES_SHOWN = 3
STALL_SECONDS = 20
"""An upload that pauses for this long is given up. It would also keep the server from stopping."""


class AsciiJSONResponse(JSONResponse):
    """A text may hold half a surrogate pair, which JSON can escape but UTF-8 cannot encode."""

    def render(self, content: Any) -> bytes:
        return json.dumps(content, separators=(",", ":"), allow_nan=False).encode()


def failure(status: int, message: str, headers: Mapping[str, str] | None = None) -> AsciiJSONResponse:
    return AsciiJSONResponse({"error": message}, status, headers)


class Gate:
    """Checks the token and the body's size and type, and keeps texts out of the log."""

    def __init__(self, app: ASGIApp, token: str | None, max_bytes: int, too_large: str) -> None:
        self.app = app
        self.token = token
        self.max_bytes = max_bytes
        self.too_large = too_large

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        try:
            respond = self._refusal(scope) or self.app
            await respond(scope, self._limited(receive), send)
        except Exception as error:
            frames = "".join(traceback.format_tb(error.__traceback__))  # The message may quote a text.
            logging.getLogger(__name__).error("A request failed with %s:\n%s", type(error).__name__, frames)
            await failure(500, f"The server failed with {type(error).__name__}.")(scope, receive, send)

    def _refusal(self, scope: Scope) -> AsciiJSONResponse | None:
        headers = Headers(scope=scope)
        is_open = scope["method"] == "GET" and (scope["path"] in OPEN_PATHS or scope["path"].startswith("/static/"))
        if self.token and not is_open:
            given = _token_in(headers.get("authorization", ""))
            if not hmac.compare_digest(given, self.token.encode()):
                message = f"Send the server's {TOKEN_VARIABLE} in the header `Authorization: Bearer TOKEN`."
                return failure(401, message, {"WWW-Authenticate": "Bearer"})
        size = int(headers.get("content-length", 0))
        if size > self.max_bytes:
            return failure(413, self.too_large)
        if scope["method"] == "POST" and size and "json" not in headers.get("content-type", "").lower():
            return failure(415, "Send JSON, with the header `Content-Type: application/json`.")
        return None

    def _limited(self, receive: Receive) -> Receive:
        """A body that comes in chunks does not say its size beforehand, and may never end."""
        size = 0

        async def counting() -> Message:
            nonlocal size
            try:
                async with asyncio.timeout(STALL_SECONDS):
                    message = await receive()
            except TimeoutError:
                stalled = f"No more of the body came for {STALL_SECONDS} seconds. Send it again."
                raise HTTPException(408, stalled, {"Connection": "close"}) from None
            size += len(message.get("body", b""))
            if size > self.max_bytes:
                raise HTTPException(413, self.too_large)
            return message

        return counting


def _token_in(authorization: str) -> bytes:
    """A bearer token, or the password of basic authentication, which is all that Label Studio can send."""
    scheme, _, value = authorization.partition(" ")
    if scheme.lower() == "bearer":
        return value.strip().encode("latin-1")
    if scheme.lower() != "basic":
        return b""
    try:
        return base64.b64decode(value).partition(b":")[2]
    except ValueError:
        return b""


def add_error_handlers(app: FastAPI) -> None:
    """Every failure has the Hub's shape, `{"error": ...}`."""

    @app.exception_handler(HTTPException)
    async def refused(request: Request, error: HTTPException) -> AsciiJSONResponse:
        return failure(error.status_code, error.detail, error.headers)

    @app.exception_handler(RequestValidationError)
    async def malformed(request: Request, error: RequestValidationError) -> AsciiJSONResponse:
        return failure(422, " ".join(map(_cause, error.errors()[:CAUSES_SHOWN])))

    @app.exception_handler(HidecError)
    async def impossible(request: Request, error: HidecError) -> AsciiJSONResponse:
        return failure(422, str(error))

    @app.exception_handler(QueueFullError)
    async def busy(request: Request, error: QueueFullError) -> AsciiJSONResponse:
        return failure(429, "The queue of texts is full. Try again shortly.", {"Retry-After": "1"})


def _cause(error: dict[str, Any]) -> str:
    source, *place = error["loc"]
    if error["type"] == "json_invalid":
        return f"The body is no valid JSON: {error['ctx']['error']} at character {place[0]}."
    if error["type"] == "extra_forbidden":
        return f"There is no parameter {place[-1]!r:.60}. There are {', '.join(Parameters.model_fields)}."
    return f"{'.'.join(map(str, place)) or source}: {error['msg'].removeprefix('Value error, ')}."
