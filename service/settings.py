"""Service settings. Each is read from the environment variable ROTORWATCH_<NAME>."""

from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, PositiveFloat, PositiveInt, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from rotorwatch.models.errors import InputError

_ENV_PREFIX = "ROTORWATCH_"
_MB = 1 << 20


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix=_ENV_PREFIX, env_ignore_empty=True, frozen=True)

    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535)] = 8000
    data_dir: Path = Path("rotorwatch-data")
    redis_url: SecretStr | None = None
    device: str = "auto"

    token: SecretStr | None = None
    diagnose_token: SecretStr | None = None
    read_token: SecretStr | None = None
    allow_anonymous: bool = False
    allowed_hosts: str = ""

    max_body_bytes: PositiveInt = 512 * _MB
    max_waiting: PositiveInt = 256
    max_sensors: PositiveInt = 2_000
    max_models: PositiveInt = 200
    keep_versions: Annotated[int, Field(ge=2)] = 10
    history_points: PositiveInt = 1_440
    buffer_bytes: PositiveInt = 512 * _MB
    buffer_seconds: PositiveFloat = 7 * 86_400
    backlog_bytes: PositiveInt = 1024 * _MB
    redis_max_bytes: PositiveInt = 4096 * _MB
    takeover_seconds: Annotated[float, Field(ge=0.1, le=3600)] = 5.0
    trainer_idle_seconds: PositiveFloat = 60.0

    @classmethod
    def from_environment(cls, **overrides: Any) -> Self:
        """Read the settings from the environment. Values in `overrides` that are not None take precedence."""
        try:
            return cls(**{name: value for name, value in overrides.items() if value is not None})
        except ValidationError as error:
            messages = (
                f"{_ENV_PREFIX}{str(field_error['loc'][0]).upper()}: {field_error['msg']}"
                for field_error in error.errors()
            )
            raise InputError("; ".join(messages)) from None

    @property
    def has_tokens(self) -> bool:
        return any((self.token, self.diagnose_token, self.read_token))

    def validate_network_exposure(self) -> None:
        if not (self.has_tokens or self.allow_anonymous or _is_loopback(self.host)):
            raise InputError(
                f"Listening on {self.host} lets other machines change models. "
                f"Set {_ENV_PREFIX}TOKEN, or pass --allow-anonymous to run without authentication."
            )

    def to_environment(self) -> dict[str, str]:
        """Return the environment variables that pass these settings to a child process."""
        return {
            _ENV_PREFIX + name.upper(): (
                value.get_secret_value() if isinstance(value, SecretStr) else str(value)
            )
            for name, value in self
            if value is not None
        }


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
