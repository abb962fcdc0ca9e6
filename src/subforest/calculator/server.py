"""The calculator as a Shiny app, and a server for it that logs no request."""

import ipaddress
import os
import socket
import sys
import threading
import webbrowser
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from subforest.calculator.answer import Answer, Calculator
from subforest.calculator.history import HistoryCalculator
from subforest.calculator.page import Page
from subforest.core.errors import InputError
from subforest.core.notes import note
from subforest.core.phrases import option
from subforest.landmarking.dynamic_risk import DynamicRisk
from subforest.models.base.risk_model import RiskModel
from subforest.models.wrappers import opened

TITLE = "Risk calculator"
_HEADERS = {
    # The browser itself then refuses to load from, or send to, any other host. It also blocks the one inline
    # script, with which Shiny would turn on its spinners.
    "content-security-policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src data:; "
    "form-action 'none'; base-uri 'none'",
    "cache-control": "no-store",
    "referrer-policy": "no-referrer",
    "x-content-type-options": "nosniff",
}


def calculator(
    model: RiskModel | DynamicRisk,
    horizons: Sequence[float] = (),
    title: str = TITLE,
    local: bool = False,
    *,
    windows: Sequence[float] = (),
    given: float | None = None,
) -> Any:
    """The page as an ASGI app. A `local` one answers only under this computer's own names.

    For a model with delayed entry, or with a time `given` to open with, the page asks when the patient is
    free of events. `windows` are lengths of time from then.
    """
    if not find_spec("shiny"):
        raise InputError(
            "The calculator needs Shiny for Python: install subforest's extra `calculator`, or run "
            "`pip install shiny`.",
            code="no-shiny",
        )
    from shiny import App, Inputs, render, ui

    page = Page(_calculator_of(model, horizons, windows, given), title)
    # The first answer loads the compiled code, which nobody should wait for.
    page.answer(page.calculator.answer([each.example for each in page.calculator.fields]))

    def server(inputs: Inputs) -> None:
        @render.ui
        def answer() -> Any:
            return ui.HTML(_answer(page, inputs.patient()))

    head = ui.head_content(
        ui.tags.title(title),
        ui.tags.meta(name="viewport", content="width=device-width, initial-scale=1"),
        ui.tags.link(rel="icon", href="data:,"),
        ui.tags.link(rel="stylesheet", href="calculator.css"),
        ui.tags.script(src="calculator.js", defer=True),
    )
    document = ui.tags.html(ui.tags.body(head, ui.HTML(page.form())), lang="en")
    return _guarded(App(document, server, static_assets=Path(__file__).parent / "static"), local)


def serve(
    model: RiskModel | DynamicRisk,
    horizons: Sequence[float] = (),
    title: str = TITLE,
    host: str = "127.0.0.1",
    port: int = 8000,
    *,
    windows: Sequence[float] = (),
    given: float | None = None,
) -> None:
    """Serve the page until Ctrl-C. From a desktop's terminal, also open it in the browser."""
    local = _is_local(host)
    app = calculator(model, horizons, title, local, windows=windows, given=given)
    import uvicorn

    with _listening(host, port) as listener:
        address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/"
        if not local:
            text = (
                "Anyone who can reach this address can use the model, and what they enter is not encrypted."
            )
            note("open-to-others", text, "caution")
        print(f"The calculator is at {address} (Ctrl-C stops it).", flush=True)
        on_desktop = sys.platform != "linux" or os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY"}
        if local and on_desktop and sys.stdout.isatty():
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        config = uvicorn.Config(app, log_level="critical", access_log=False, ws_max_size=2**20)
        uvicorn.Server(config).run([listener])


def _calculator_of(
    model: Any, horizons: Sequence[float], windows: Sequence[float], given: float | None
) -> Calculator:
    if isinstance(model, DynamicRisk):
        if len(horizons) or given is not None:
            raise InputError(
                f"A landmark model's page asks for the time now: give at most a {option('window')}."
            )
        return HistoryCalculator(model, windows)
    chain = opened(model)
    if chain.steps:
        raise InputError(
            "The calculator cannot run a pipeline: fit the model to covariates as they are entered."
        )
    return Calculator(chain.model, horizons, windows, given)


def _answer(page: Page, patient: Any) -> str:
    try:
        return page.answer(page.calculator.answer(patient["texts"], patient["horizon"], patient["cause"]))
    except Exception as error:  # Shiny would log its message, which may quote the patient's values
        return page.answer(Answer(reason=f"The risks could not be worked out ({type(error).__name__})."))


def _listening(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such address"
        raise InputError(
            f"Cannot listen on {host}, port {port} ({reason}): choose another {option('port')} or "
            f"{option('host')}."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer waits 40 ms for more
    return listener


def _is_local(host: str | None) -> bool:
    try:
        return ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return host == "localhost"


def _guarded(app: Any, local: bool) -> Any:
    """Add the headers, and turn away other sites' pages, which a browser would let talk to this server."""
    from starlette.datastructures import Headers, MutableHeaders
    from starlette.responses import PlainTextResponse
    from starlette.websockets import WebSocketClose

    async def guarded(scope: Any, receive: Any, send: Any) -> None:
        async def send_with_headers(message: Any) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        responder = app
        if scope["type"] != "lifespan":
            headers = Headers(scope=scope)
            own = urlsplit(f"//{headers.get('host', '')}")
            foreign = "origin" in headers and urlsplit(headers["origin"]).netloc != own.netloc
            if foreign or (local and not _is_local(own.hostname)):
                refusal = PlainTextResponse("This calculator answers only its own page.", 403)
                responder = refusal if scope["type"] == "http" else WebSocketClose()
        await responder(scope, receive, send_with_headers)

    return guarded
