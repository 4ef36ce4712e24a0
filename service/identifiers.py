"""Validation of model names, model references and sensor ids."""

import re
from typing import NamedTuple

from rotorwatch.models.errors import InputError

MAX_NAME_LENGTH = 80
_MODEL_NAME_PATTERN = re.compile(rf"\w[\w.-]{{0,{MAX_NAME_LENGTH - 1}}}")


class ModelReference(NamedTuple):
    """`pump` refers to the active version of model `pump`; `pump@3` pins version 3."""

    name: str
    version: int | None


def parse_model_name(name: str) -> str:
    if not _MODEL_NAME_PATTERN.fullmatch(name):
        raise InputError(
            f"Invalid model name {name[:MAX_NAME_LENGTH]!r}. Use 1 to {MAX_NAME_LENGTH} letters, digits, "
            "underscores, dots or hyphens, starting with a letter or digit."
        )
    return name


def parse_model_reference(text: str) -> ModelReference:
    if version_match := re.fullmatch(r"(.*)@([1-9][0-9]{0,8})", text):
        return ModelReference(parse_model_name(version_match[1]), int(version_match[2]))
    return ModelReference(parse_model_name(text), None)


def get_model_name(reference: str | None) -> str | None:
    return None if reference is None else parse_model_reference(reference).name


def parse_sensor_id(sensor_id: str) -> str:
    """Validate that `sensor_id` is usable as one URL path segment, and return it."""
    is_path_segment = "/" not in sensor_id and sensor_id not in (".", "..")
    is_clean_text = sensor_id.isprintable() and sensor_id == sensor_id.strip()
    if not (0 < len(sensor_id) <= MAX_NAME_LENGTH and is_clean_text and is_path_segment):
        raise InputError(
            f"Invalid sensor name {sensor_id[:MAX_NAME_LENGTH]!r}. Use 1 to {MAX_NAME_LENGTH} printable "
            "characters, with no slash and no leading or trailing space."
        )
    return sensor_id
