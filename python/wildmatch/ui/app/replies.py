"""How every route answers, and refuses."""

import json
import secrets
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from fastapi import Body, FastAPI, Request
from fastapi.responses import Response
from pydantic import ValidationError

from wildmatch.errors import InputError
from wildmatch.ui.app.wording import in_app_words

Text = Annotated[str, Body(embed=True)]
_ONLY_STYLES = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'"


class Stale(InputError):
    """The page must look again."""


class Unconfirmed(InputError):
    """The page must put this to the person, and say that they are sure."""


_STATUSES = {Stale: 409, Unconfirmed: 428, InputError: 400, ValidationError: 400, OSError: 400}


def as_json(content: Any, status: int = 200) -> Response:
    """FastAPI's own encoder is slow on thousands of rows, and refuses some files' names."""
    return Response(json.dumps(content), status, {"cache-control": "no-store"}, "application/json")


def as_svg(content: bytes) -> Response:
    headers = {"cache-control": "no-store", "content-security-policy": _ONLY_STYLES}
    return Response(content, 200, headers, "image/svg+xml")


async def received(request: Request, folder: Path) -> Path:
    """A file with what was uploaded, for the caller to remove."""
    file = folder / secrets.token_hex(8)
    try:
        with file.open("wb") as stream:
            async for chunk in request.stream():
                stream.write(chunk)
    except BaseException:
        file.unlink(missing_ok=True)
        raise
    return file


def new_app(study: Path | None = None) -> FastAPI:
    def refuse(status: int, _: Request, error: Exception) -> Response:
        return as_json({"detail": in_app_words(str(error), study)}, status)

    app = FastAPI(openapi_url=None)
    for kind, code in _STATUSES.items():
        app.add_exception_handler(kind, partial(refuse, code))
    return app
