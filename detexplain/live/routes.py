"""The server's HTTP routes. Each validates a request and passes it to the session."""

import asyncio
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
from detexplain.studies.field.marks import TrackMark

MAX_UPLOAD = 32 << 20
_MAX_REQUEST = 1 << 20
_LONGEST_JPEG = 16_000
_HEADERS = {
    "cache-control": "no-store",
    "content-security-policy": "frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
}


class _RequestBody(BaseModel):
    """The JSON body of a request. Unknown keys and non-finite numbers are refused."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class _Cards(_RequestBody):
    """Asks for the cards of some gallery entries."""

    names: Annotated[list[str], Field(max_length=200)]


class _Look(_RequestBody):
    """Asks for a model's detections on an edited photo."""

    model: str = ""
    image: str
    change: UserEdit = UserEdit()
    box: Corners | None = None


class _Confirm(_Look):
    """Asks to test whether an edit's effect on a box holds on shifted copies."""

    box: Corners
    label: str | None = None


class _Explain(_RequestBody):
    """Asks for a saliency map of a box."""

    model: str = ""
    image: str
    box: Corners
    label: str
    versus: str | None = None
    seed: NonNegativeInt = 0
    card: str | None = None  # the gallery entry that the box belongs to


class _Cause(_RequestBody):
    """Asks for the cause of one error of a diagnosis."""

    image: str
    error: str
    card: str


class _Job(_RequestBody):
    """Asks for a background job's progress, or cancels the job."""

    job: str
    cancel: bool = False


class _Ticks(_RequestBody):
    """Asks for the run's ticks, after setting the one with this key if it is given."""

    key: str | None = None
    ticked: bool = False


class _Mark(_RequestBody):
    """Marks a field run's track, or removes the mark if `mark` is None."""

    key: str
    mark: TrackMark | None


Body = TypeVar("Body", bound=_RequestBody)


def build_app(session: Session) -> Starlette:
    """Build the web application that serves one session."""

    def page(request: Request, body: bytes) -> Response:
        return Response(encodable(session.html()), media_type="text/html")

    def photo(request: Request, body: bytes) -> Response:
        pixels = session.photos.shown(request.query_params.get("image", ""))
        side = request.query_params.get("side", "")
        longest = min(max(int(side[:6]), 16), _LONGEST_JPEG) if side.isdecimal() else _LONGEST_JPEG
        return Response(pack_photo(shrink(pixels, longest), 90), media_type="image/jpeg")

    def upload(request: Request, body: bytes) -> Response:
        return _json(session.upload(request.query_params.get("name", "photo"), body))

    def progress(asked: _Job) -> Json:
        job = session.jobs[asked.job]
        job.cancelled |= asked.cancel
        return dict(vars(job))

    routes = [
        _route("/", "GET", page),
        _route("/photo", "GET", photo),
        _route("/upload", "POST", upload, MAX_UPLOAD),
        _json_route("/cards", _Cards, lambda a: {"cards": session.cards(a.names)}),
        _json_route("/look", _Look, lambda a: session.look(**dict(a))),
        _json_route("/confirm", _Confirm, lambda a: {"job": session.confirm(**dict(a))}),
        _json_route("/explain", _Explain, lambda a: {"job": session.explain(**a.model_dump())}),
        _json_route("/cause", _Cause, lambda a: {"job": session.cause(**dict(a))}),
        _json_route("/job", _Job, progress),
        _json_route("/mark", _Mark, lambda a: session.mark(a.key, a.mark)),
        _json_route("/ticks", _Ticks, lambda a: session.ticks(a.key, a.ticked)),
    ]
    return Starlette(routes=routes)


def _json(content: Json, status: int = 200) -> Response:
    return Response(json.dumps(content), status, media_type="application/json")


def _json_route(path: str, form: type[Body], answer: Callable[[Body], Any]) -> Route:
    """Return a POST route that validates its JSON body as `form`, and answers in JSON."""
    return _route(path, "POST", lambda _, body: _json(answer(form.model_validate_json(body)) or {}))


def _route(
    path: str, method: str, answer: Callable[[Request, bytes], Response], limit: int = _MAX_REQUEST
) -> Route:
    """Return a route that runs `answer` in a thread, and turns any error into a JSON reply."""

    async def endpoint(request: Request) -> Response:
        try:
            response = await run_in_threadpool(answer, request, await _read_body(request, limit))
        except HTTPException as error:
            response = _json({"error": error.detail}, error.status_code)
        except ValidationError as error:
            response = _json({"error": f"The request is not understood{first_fault(error)}"}, 400)
        except UnknownPhoto as error:
            response = _json({"error": str(error)}, 404)
        except asyncio.CancelledError:  # the server is stopping, and waits for no slow request
            response = _json({"error": "The server has stopped. Run detexplain view again."}, 503)
        except Exception as error:  # a user's model may raise anything
            status = 422 if isinstance(error, InputError) else 500
            response = _json({"error": message_of(error)}, status)
        response.headers.update(_HEADERS)
        return response

    return Route(path, endpoint, methods=[method])


async def _read_body(request: Request, limit: int) -> bytes:
    """Read a request's body up to `limit` bytes. A stated length may be absent or untrue."""
    body = bytearray()
    async for chunk in request.stream():
        if len(body) + len(chunk) > limit:
            raise HTTPException(
                413, f"That is over the limit of {limit >> 20} MB. Send a smaller copy."
            )
        body += chunk
    return bytes(body)
