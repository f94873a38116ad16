"""Access control: only the server's own page, opened with the secret token, may send requests."""

import hmac
import re

from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

# Any port is accepted, since an SSH tunnel may use a different one.
_THIS_MACHINE = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")


class Guard:
    """ASGI middleware that answers 403 to a request with a wrong host, origin or token."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app = app
        self._token = token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if refusal := self._refusal(Request(scope)):
            await JSONResponse({"error": refusal}, 403)(scope, receive, send)
        else:
            await self._app(scope, receive, send)

    def _refusal(self, request: Request) -> str | None:
        """Return why the request is refused, or None if it is allowed."""
        host = request.headers.get("host", "")
        if not _THIS_MACHINE.fullmatch(host):  # this blocks DNS rebinding by another site
            return "This server answers only as localhost or 127.0.0.1. Use an SSH tunnel."
        if request.headers.get("origin", f"http://{host}") != f"http://{host}":
            return "This server answers only its own page."
        if not hmac.compare_digest(request.query_params.get("token", "").encode(), self._token):
            return "Open the whole address that detexplain view printed, with its token."
        return None
