"""The server's addresses. Each checks a request, and hands it to the session."""

import json
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from detexplain.core.boxes import Corners
from detexplain.core.errors import InputError
from detexplain.core.frame import shrink
from detexplain.data.readers.coco import first_fault
from detexplain.io.archive import Json
from detexplain.io.files import encodable
from detexplain.io.packing import pack_photo
from detexplain.live.jobs import message_of
from detexplain.live.photos import UnknownPhoto
from detexplain.live.session import Session
from detexplain.live.what_if import UserEdit

MAX_UPLOAD = 32 << 20
_MAX_REQUEST = 1 << 20
_LONGEST_JPEG = 16_000
_HEADERS = {
    "cache-control": "no-store",
    "content-security-policy": "frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
}


class _Asked(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class _Cards(_Asked):
    version: str
    numbers: Annotated[list[NonNegativeInt], Field(max_length=200)]


class _Look(_Asked):
    image: str
    change: UserEdit = UserEdit()
    box: Corners | None = None


class _Confirm(_Look):
    box: Corners
    label: str | None = None


class _Explain(_Asked):
    image: str
    box: Corners
    label: str
    versus: str | None = None
    seed: NonNegativeInt = 0


class _Cause(_Asked):
    image: str
    error: str


class _Job(_Asked):
    job: str
    cancel: bool = False


class _Tick(_Asked):
    key: str
    row: dict[str, str | float | int | None] | None


Asked = TypeVar("Asked", bound=_Asked)


def build_app(session: Session) -> Starlette:
    def page(request: Request, body: bytes) -> Response:
        return Response(encodable(session.html()), media_type="text/html")

    def photo(request: Request, body: bytes) -> Response:
        pixels, side = (
            session.photos.shown(request.query_params.get("image", "")),
            request.query_params.get("side", ""),
        )
        longest = min(max(int(side[:6]), 16), _LONGEST_JPEG) if side.isdecimal() else _LONGEST_JPEG
        return Response(pack_photo(shrink(pixels, longest), 90), media_type="image/jpeg")

    def upload(request: Request, body: bytes) -> Response:
        key = session.photos.add(request.query_params.get("name", "photo"), body)
        return _json({"image": key, "name": session.photos[key].name})

    def progress(asked: _Job) -> Json:
        job = session.jobs[asked.job]
        job.cancelled |= asked.cancel
        return dict(vars(job))

    routes = [
        _route("/", "GET", page),
        _route("/photo", "GET", photo),
        _route("/upload", "POST", upload, MAX_UPLOAD),
        _question("/cards", _Cards, lambda a: {"cards": session.cards(a.version, a.numbers)}),
        _question("/look", _Look, lambda a: session.look(a.image, a.change, a.box)),
        _question("/confirm", _Confirm, lambda a: {"job": session.confirm(**dict(a))}),
        _question("/explain", _Explain, lambda a: {"job": session.explain(**a.model_dump())}),
        _question("/cause", _Cause, lambda a: {"job": session.cause(a.image, a.error)}),
        _question("/job", _Job, progress),
        _question("/tick", _Tick, lambda a: session.tick(a.key, a.row)),
    ]
    return Starlette(routes=routes)


def _json(content: Json, status: int = 200) -> Response:
    return Response(json.dumps(content), status, media_type="application/json")


def _question(path: str, form: type[Asked], answer: Callable[[Asked], Any]) -> Route:
    return _route(path, "POST", lambda _, body: _json(answer(form.model_validate_json(body)) or {}))


def _route(
    path: str, method: str, answer: Callable[[Request, bytes], Response], limit: int = _MAX_REQUEST
) -> Route:
    async def endpoint(request: Request) -> Response:
        try:
            response = await run_in_threadpool(answer, request, await _body(request, limit))
        except HTTPException as error:
            response = _json({"error": error.detail}, error.status_code)
        except ValidationError as error:
            response = _json({"error": f"The request is not understood{first_fault(error)}"}, 400)
        except UnknownPhoto as error:
            response = _json({"error": str(error)}, 404)
        except Exception as error:  # a user's model may raise anything
            response = _json(
                {"error": message_of(error)}, 422 if isinstance(error, InputError) else 500
            )
        response.headers.update(_HEADERS)
        return response

    return Route(path, endpoint, methods=[method])


async def _body(request: Request, limit: int) -> bytes:
    """Counted as it arrives, since a stated length may be absent or untrue."""
    body = bytearray()
    async for chunk in request.stream():
        if len(body) + len(chunk) > limit:
            raise HTTPException(
                413, f"That is over the limit of {limit >> 20} MB. Send a smaller copy."
            )
        body += chunk
    return bytes(body)
