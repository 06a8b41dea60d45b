"""Serving a study to this computer's browser, and to nothing else."""

import base64
import hashlib
import logging
import os
import re
import secrets
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

import uvicorn
from fastapi import FastAPI
from fastapi.responses import FileResponse, PlainTextResponse, Response
from fastapi.staticfiles import StaticFiles
from starlette.datastructures import Headers, MutableHeaders
from starlette.routing import Mount
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from wildmatch.errors import InputError
from wildmatch.study.study import Study
from wildmatch.ui.app.choosing import remember, routes_for_choosing
from wildmatch.ui.app.routes import routes_for
from wildmatch.ui.report import writing

HOST, PAGE = "127.0.0.1", Path(__file__).with_name("page")
_REFUSAL = "This address is not the app's. Open the one that `wildmatch open` printed."


class _Guard:
    """The token is the first part of every address, so no other page can know one.

    The host is checked too, since another site could make its own name point to this computer.
    """

    def __init__(self, app: ASGIApp, port: int, token: str) -> None:
        self._app, self._start = app, f"/{token}/".encode()
        self._hosts = {f"{name}:{port}".removesuffix(":80") for name in (HOST, "localhost")}
        (imports,) = re.findall(r'"importmap">(.*?)<', (PAGE / "index.html").read_text("utf-8"))
        digest = base64.b64encode(hashlib.sha256(imports.encode()).digest()).decode()
        self._headers = {
            "content-security-policy": f"default-src 'self'; script-src 'self' 'sha256-{digest}'; "
            "img-src 'self' data:; base-uri 'none'; frame-ancestors 'none'",
            "cross-origin-resource-policy": "same-origin",
            "referrer-policy": "same-origin",
            "x-content-type-options": "nosniff",
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in self._headers.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        headers = Headers(scope=scope)
        own = f"http://{headers.get('host')}"
        is_welcome = (
            headers.get("host") in self._hosts
            and headers.get("origin", own) == own
            and secrets.compare_digest(scope["raw_path"][: len(self._start)], self._start)
        )
        app = self._app if is_welcome else PlainTextResponse(_REFUSAL, 403)
        await app(scope, receive, send_with_headers)


class _Studies:
    """Each has an address of its own, so a tab that is left open can never decide in another."""

    def __init__(self, token: str, scratch: Path, who: str | None, learns: bool) -> None:
        self.app, self._token, self._scratch = FastAPI(openapi_url=None), token, scratch
        self._who, self._addresses = who, dict[tuple[Path, str], str]()
        self._numbers, self._learns = count(1), learns
        choosing = routes_for_choosing(self._address_of, scratch)
        choosing.get("/")(lambda: FileResponse(PAGE / "studies.html"))
        self._serve(choosing, "/studies")

    def show(self, study: Study, place: str) -> str:
        scratch, observer = Path(mkdtemp(dir=self._scratch)), study.who * study.is_blind
        routes = routes_for(study, scratch, partial(self._address_of, study.folder), self._learns)
        key = study.folder.resolve(), "" if study.share else observer
        self._addresses[key] = address = self._serve(routes, place)
        remember(study)
        return address

    def _address_of(self, folder: Path, observer: str = "") -> str:
        """A blind `observer` has an address of their own too."""
        if known := self._addresses.get((folder.resolve(), observer)):
            return known
        study = Study(folder, observer or self._who, blind=bool(observer))
        return self.show(study, f"/study-{next(self._numbers)}")

    def _serve(self, routes: FastAPI, place: str) -> str:
        routes.mount("/shared", _Files(directory=writing.PAGE / "shared"))
        routes.mount("/", _Files(directory=PAGE, html=True))
        every = self.app.router.routes  # The one with no `place` takes all that reaches it.
        every.insert(0 if place else len(every), Mount(f"/{self._token}{place}", routes))
        return f"/{self._token}{place}/"


@contextmanager
def server_for(
    study: Study | None, port: int = 0, who: str | None = None, learns: bool = False
) -> Iterator[tuple[uvicorn.Server, socket.socket, str]]:
    """The server, the socket to run it on, and the app's address. Port 0 is any that is free.

    With no study it starts by asking for one. `who` signs in those that are opened from the app.
    """
    with (
        _listening(port) as listener,
        TemporaryDirectory(prefix="wildmatch-", ignore_cleanup_errors=True) as scratch,
    ):
        port, token = listener.getsockname()[1], secrets.token_urlsafe(24)
        # Working an answer in takes a thread for a while, and the next answer must get past it.
        sys.setswitchinterval(0.0005)
        studies = _Studies(token, Path(scratch), who, learns)
        start = studies.show(study, "") if study else f"/{token}/studies/"
        config = uvicorn.Config(
            _Guard(studies.app, port, token),
            lifespan="off",
            ws="none",
            log_level="warning",
            timeout_graceful_shutdown=2,
        )
        server = uvicorn.Server(config)
        # A request that Ctrl-C cuts off is no fault.
        logging.getLogger("uvicorn.error").filters = [lambda _: not server.should_exit]
        yield server, listener, f"http://{HOST}:{port}{start}"


class _Files(StaticFiles):
    def file_response(
        self, full_path: "str | os.PathLike[str]", *arguments: Any, **more: Any
    ) -> Response:
        response = super().file_response(full_path, *arguments, **more)
        # Windows takes the type from its registry, where another program may have changed it.
        if os.fspath(full_path).endswith(".js"):
            response.headers["content-type"] = "text/javascript; charset=utf-8"
        return response


def _listening(port: int) -> socket.socket:
    try:
        listener = socket.create_server((HOST, port))
    except (OSError, OverflowError) as error:
        raise InputError(f"Port {port} cannot be used ({error}). Choose another --port.") from None
    # Connections inherit this. Without it, each small answer waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
