"""Parsing of JSON bodies, query strings and forms into typed structs, with errors that name the field."""

import typing
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import Any, TypeVar

import msgspec

from rotorwatch.models.errors import InputError

StructT = TypeVar("StructT", bound=msgspec.Struct)


@lru_cache(maxsize=16)
def parse_media_type(content_type: bytes) -> str:
    return content_type.decode("latin-1").partition(";")[0].strip().lower()


def parse_json_body(body: bytes, struct_type: type[StructT]) -> StructT:
    try:
        return msgspec.json.decode(body, type=struct_type)
    except msgspec.ValidationError as error:
        bearing_hint = ' Put a bearing\'s name in quotes: "6205".' * str(error).endswith(".bearing`")
        raise InputError(f"{str(error)[:300]}.{bearing_hint} See /docs for the fields.") from None
    except (msgspec.DecodeError, RecursionError, UnicodeDecodeError) as error:
        raise InputError(
            f"The body is not valid JSON: {error}. "
            "JSON has no NaN or Infinity, so every sample must be finite."
        ) from None


def parse_field_pairs(pairs: Iterable[tuple[str, str]], struct_type: type[StructT]) -> StructT:
    """Parse the fields of a query string or a form. A list is passed as a repeated field."""
    request_fields: dict[str, Any] = {}
    for name, value in pairs:
        if name in _get_list_field_names(struct_type):
            request_fields.setdefault(name, []).append(value)
        elif request_fields.setdefault(name, value) != value:
            raise InputError(f"Field {name[:40]!r} appears twice with different values. Pass it once.")
    try:
        return msgspec.convert(request_fields, struct_type, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{str(error)[:300]}. See /docs for the fields.") from None


@cache
def _get_list_field_names(struct_type: type[msgspec.Struct]) -> frozenset[str]:
    return frozenset(
        field.encode_name
        for field in msgspec.structs.fields(struct_type)
        if any(typing.get_origin(hint) is tuple for hint in (field.type, *typing.get_args(field.type)))
    )
