"""Starts the web server for a run, reachable only from this machine."""

import os
import secrets
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import uvicorn

from detexplain.core.errors import InputError, check_count, notify
from detexplain.live.guard import Guard
from detexplain.live.routes import build_app
from detexplain.live.session import Session
from detexplain.runs.manifest import read_manifest

_LOOPBACK = "127.0.0.1"


@contextmanager
def serve(run: Path, model: Any = None, port: int | None = None) -> Iterator[str]:
    """Serve a run for the length of a `with` block, and yield the page's URL.

    The server runs in a thread, since a notebook has an event loop of its own. At the end of the
    block, report.html is up to date. After Ctrl-C, that is finished in the background.
    """
    if run.is_dir() and not ((run / "run.json").exists() or any(run.glob("[!.]*.npz"))):
        raise InputError(
            f"{run} holds no run. Give the --out of explain, audit, diagnose, field, compare or "
            "sweep."
        )
    if not run.is_dir():
        read_manifest(run)  # which says what is wrong with the path
    with _listening(port) as listener:
        session = Session(run, model)
        if session.no_model:
            notify(session.no_model)
        token = secrets.token_urlsafe(24)
        config = uvicorn.Config(
            Guard(build_app(session), token),
            log_config=None,
            access_log=False,  # its lines would hold the token
            lifespan="off",
            ws="none",
            timeout_graceful_shutdown=1,
        )
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        address = f"http://{_LOOPBACK}:{listener.getsockname()[1]}/?token={token}"
        thread.start()
        is_interrupted = False
        try:
            yield address
        except KeyboardInterrupt:
            is_interrupted = True
            raise
        finally:
            server.should_exit = True
            session.jobs.cancel_all()
            thread.join()
            session.close(wait=not is_interrupted)


def _listening(port: int | None) -> socket.socket:
    """Open a listening socket on the loopback address, on a free port if none is given."""
    port = 0 if port is None else check_count("port", port, 0, 65535)
    try:
        listener = socket.create_server((_LOOPBACK, port))
    except OSError as error:
        raise InputError(
            f"Can't listen on port {port}: {os.strerror(error.errno or 0)}. Choose another --port, "
            "or leave it out for a free one."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # avoids a 40 ms wait per reply
    return listener
