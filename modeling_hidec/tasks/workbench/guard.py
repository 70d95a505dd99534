"""Lets in only the workbench's own page, on this machine."""

import hmac

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from modeling_hidec.tasks.serve.gate import failure

HOSTS = ("127.0.0.1", "localhost")


class Guard:
    """The secret starts every path. A cookie would go to the programs on this machine's other ports too."""

    def __init__(self, app: ASGIApp, secret: str) -> None:
        self.app = app
        self.prefix = f"/{secret}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self.app(scope, receive, send)
        elif refusal := self._refusal(scope):
            await failure(403, refusal)(scope, receive, send)
        else:
            await self.app({**scope, "root_path": self.prefix}, receive, send)

    def _refusal(self, scope: Scope) -> str:
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        if host.partition(":")[0] not in HOSTS or headers.get("origin") not in (None, f"http://{host}"):
            return "The workbench answers only its own page, on the computer on which it runs."
        given = "/".join(scope["path"].split("/")[:2])
        if not hmac.compare_digest(given.encode(errors="replace"), self.prefix.encode()):
            return "This address is no longer valid. Open the one that the workbench printed at its last start."
        return ""
