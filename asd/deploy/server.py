"""The HTTP server."""

import asyncio
import base64
import secrets
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from fastapi import FastAPI, HTTPException, Request, UploadFile
from fastapi.responses import HTMLResponse, JSONResponse
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

import asd
from asd.audio import SUFFIXES, Source, open_file
from asd.deploy.addresses import is_loopback
from asd.detector import Verdict
from asd.detector.base_detector import BaseDetector
from asd.detector.prediction import predict
from asd.errors import AsdError
from asd.report.pages import render

if TYPE_CHECKING:
    from asd.deploy.metrics import ServerMetrics
    from asd.detector.section import SectionDetector

MAX_HOURS = 1
"""The longest upload in hours. The limit on bytes is not enough, since a small compressed file can hold many."""

MAX_UPLOADS = 32
"""The most uploads that are read or held at once. The others are left unread until there is room."""

_STALLED = 60  # seconds without a byte, after which an upload gives up its place
_NO_PICTURE = "An exported model gives no picture. Serve the detector's folder to get one."


@dataclass(frozen=True)
class Result(Verdict):
    """The verdict, and its explanation as a base64 PNG if that was asked for."""

    picture: str | None = None
    sentence: str | None = None
    """What is wrong, in words. It comes with the picture."""
    note: str | None = None
    """Why there is no picture, if one was asked for."""


class _Guard:
    """Refuses a request before its body is read: a wrong token, a foreign host name, or too many bytes.

    It also limits the uploads that are held at once.
    """

    def __init__(self, app: ASGIApp, token: str | None, max_bytes: int) -> None:
        self.app, self.token, self.max_bytes = app, token, max_bytes
        self.room = asyncio.Semaphore(MAX_UPLOADS)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        if refusal := self._refusal(scope):
            return await JSONResponse({"detail": refusal.detail}, refusal.status_code)(scope, receive, send)
        if scope["method"] != "POST":
            return await self.app(scope, receive, send)
        received = 0

        async def counted() -> Message:
            nonlocal received
            try:
                async with asyncio.timeout(_STALLED):
                    message = await receive()
            except TimeoutError:
                raise HTTPException(408, "the upload has stalled") from None
            received += len(message.get("body", b""))
            if received > self.max_bytes:
                raise self._too_large()
            return message

        async with self.room:
            await self.app(scope, counted, send)

    def _refusal(self, scope: Scope) -> HTTPException | None:
        headers = Headers(scope=scope)
        if not self.token and not is_loopback(Request(scope).url.hostname or ""):  # a web page that rebinds its name
            return HTTPException(403, "without a token, this server answers only to a loopback address")
        given = headers.get("authorization", "").encode()
        if (
            self.token
            and scope["method"] != "GET"
            and not secrets.compare_digest(given, f"Bearer {self.token}".encode())
        ):
            return HTTPException(401, "send the header 'Authorization: Bearer TOKEN'")
        return self._too_large() if int(headers.get("content-length", 0)) > self.max_bytes else None

    def _too_large(self) -> HTTPException:
        return HTTPException(413, f"the upload is larger than the limit of {self.max_bytes / 1e6:g} MB")


class _Measured:
    """Counts and times the uploads, including those that are refused."""

    def __init__(self, app: ASGIApp, metrics: "ServerMetrics") -> None:
        self.app, self.metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST":
            return await self.app(scope, receive, send)
        code = 500

        async def noted(message: Message) -> None:
            nonlocal code
            code = message.get("status", code)
            await send(message)

        try:
            with self.metrics.running.track_inprogress(), self.metrics.seconds.time():
                await self.app(scope, receive, noted)
        finally:
            self.metrics.requests.labels(code).inc()


def create_app(
    detector: BaseDetector,
    machine: str | None = None,
    section: str | None = None,
    token: str | None = None,
    max_bytes: int = 100_000_000,
    workers: int = 1,
    metrics: "ServerMetrics | None" = None,
) -> FastAPI:
    """Make the web application, with `POST /score`, `GET /health`, an upload page and `/docs`.

    Args:
        detector: A detector of audio.
        machine: The machine for requests that name none.
        section: The section for requests that name none.
        token: The bearer token that every request but a GET must send. Without one, a request must be addressed to a
            loopback host.
        max_bytes: The size of the largest request body.
        workers: The number of threads that score. Pictures are drawn by one more, since matplotlib allows no two.
        metrics: It is told of each upload and verdict.

    Returns:
        The application.
    """
    app = FastAPI(title="asd", version=asd.__version__, docs_url=None, redoc_url=None)  # those load outside scripts
    app.add_middleware(_Guard, token=token, max_bytes=max_bytes)
    if metrics:
        app.add_middleware(_Measured, metrics=metrics)
    units, defaults = [own.unit for own in detector.select(machine, section)], (machine, section)
    for own in detector.sections.values():
        own.preload()
    scorers, illustrator = ThreadPoolExecutor(workers, "asd-score"), ThreadPoolExecutor(1, "asd-picture")

    @app.post("/score", response_model_exclude_none=True)
    async def score(
        file: UploadFile, machine: str | None = None, section: str | None = None, picture: bool = False
    ) -> Result:
        """Score the recording in the form field `file`. With `picture`, the explanation comes as a base64 PNG.

        Status 422 is audio that cannot be scored, 413 too large an upload, and 401 a missing token.
        """
        drawn = picture and detector.explainable
        work = partial(_result, detector, machine or defaults[0], section or defaults[1], file, drawn)
        result = await asyncio.wrap_future((illustrator if drawn else scorers).submit(work))
        if metrics:
            metrics.count(vars(result))
        return replace(result, note=_NO_PICTURE) if picture and not drawn else result

    @app.get("/health")
    def health() -> dict[str, str]:
        """Answers once the detector is loaded."""
        return {"status": "ok"}

    @app.get("/", response_class=HTMLResponse, include_in_schema=False)
    def page() -> str:
        return render("drop.html", units=units, needs_token=bool(token))

    @app.get("/docs", response_class=HTMLResponse, include_in_schema=False)
    def docs() -> str:
        return render("api.html", api=app.openapi())

    return app


def _result(detector: BaseDetector, machine: str | None, section: str | None, file: UploadFile, drawn: bool) -> Result:
    name = file.filename or "upload"
    suffix = PurePosixPath(name).suffix.lower()
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "upload" + (suffix if suffix in SUFFIXES else ""))
        with path.open("wb") as copy:
            shutil.copyfileobj(file.file, copy)
        try:
            own, source = detector.profile(machine, section), replace(open_file(path), max_hours=MAX_HOURS)
            return _explained(own, source, name) if drawn else Result(**asdict(predict(own, source).verdict))
        except AsdError as error:
            raise HTTPException(422, str(error).replace(str(path), name)) from None


def _explained(own: "SectionDetector", source: Source, name: str) -> Result:
    from asd.report.explanation import explain
    from asd.report.pictures import draw, png

    explanation = explain(own, source)
    picture = base64.b64encode(png(draw(explanation, name, headline=False))).decode()
    return Result(**asdict(explanation.verdict), picture=picture, sentence=explanation.sentence)


def serve(app: FastAPI, host: str, port: int) -> None:
    """Run the application with uvicorn until it is stopped.

    Args:
        app: What `create_app` gave.
        host: The address to listen on.
        port: The TCP port.
    """
    import uvicorn

    uvicorn.run(app, host=host, port=port)
