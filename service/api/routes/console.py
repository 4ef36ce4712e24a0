"""The web console's files."""

from functools import cache
from pathlib import Path

import msgspec
from fastapi import APIRouter, Response
from fastapi.responses import FileResponse

from rotorwatch.models.machines.bearings import BEARING_CATALOG
from rotorwatch.models.machines.faults import FAULT_TYPES
from rotorwatch.models.methods.registry import DEFAULT_METHOD, METHODS
from rotorwatch.models.signals.units import UNITS
from rotorwatch.service.api.json_bodies import build_json_response
from rotorwatch.service.errors import NotFoundError
from rotorwatch.streams.contract.diagnoses import SIGNAL_STATE_MESSAGES, SignalState

router = APIRouter(include_in_schema=False)

_CONSOLE_DIRECTORY = Path(__file__).parents[2] / "console"
_ASSET_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


class FaultTypeChoice(msgspec.Struct):
    name: str
    display_name: str
    color: str


class ConsoleChoices(msgspec.Struct):
    """The registries and messages that the console shares with the service."""

    bearings: list[str]
    units: list[str]
    methods: list[str]
    default_method: str
    fault_types: list[FaultTypeChoice]
    signal_messages: dict[SignalState, str]


@router.get("/")
async def get_index_page() -> Response:
    return await get_asset("index.html")


@router.get("/console/choices.json")
async def get_choices() -> Response:
    choices = ConsoleChoices(
        bearings=list(BEARING_CATALOG),
        units=list(UNITS),
        methods=list(METHODS),
        default_method=DEFAULT_METHOD,
        fault_types=[FaultTypeChoice(fault.name, fault.display_name, fault.color) for fault in FAULT_TYPES],
        signal_messages=SIGNAL_STATE_MESSAGES,
    )
    return build_json_response(choices)


@router.get("/console/{name:path}")
async def get_asset(name: str) -> Response:
    if name not in _get_asset_paths():
        raise NotFoundError("The console has no such file.")
    return FileResponse(_get_asset_paths()[name], headers=_ASSET_HEADERS)


@cache
def _get_asset_paths() -> dict[str, Path]:
    return {path.relative_to(_CONSOLE_DIRECTORY).as_posix(): path for path in _CONSOLE_DIRECTORY.rglob("*.*")}
