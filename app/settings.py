"""The service's settings, each from the environment variable FRAUDSCORE_<NAME>."""

from pathlib import Path
from typing import Annotated

from pydantic import Field, FiniteFloat, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from fraudscore.errors import FraudscoreError

Seconds = Annotated[FiniteFloat, Field(gt=0)]


class Settings(BaseSettings):
    """Everything that can be set. docs/deployment.md gives the meaning of each."""

    model_config = SettingsConfigDict(env_prefix="FRAUDSCORE_", env_ignore_empty=True, frozen=True)

    models: str | Path | None = None  # A Path would make s3:// into s3:/.
    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535)] = 8000
    workers: Annotated[int, Field(ge=1)] = 1
    threshold: FiniteFloat | None = None
    review_threshold: FiniteFloat | None = None
    database: SecretStr | None = None
    database_wait: Seconds = 0.5
    body_timeout: Seconds = 15
    keep_alive: Seconds = 620  # A load balancer must close first, and Google Cloud's waits 600.
    request_memory: Annotated[int, Field(ge=1)] = 192  # MiB
    handover: Path | None = None  # `fraudscore serve` sets it for its own workers.
    metrics_dir: Path | None = None  # Where the workers of one service pool their counts.
    api_key: SecretStr | None = None
    admin_token: SecretStr | None = None
    review_token: SecretStr | None = None

    @property
    def overrides(self) -> dict[str, float]:
        """The thresholds that are set here, and so replace those of any model."""
        return self.model_dump(include={"threshold", "review_threshold"}, exclude_none=True)


def read_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        faults = (f"FRAUDSCORE_{str(e['loc'][0]).upper()}: {e['msg']}" for e in error.errors())
        raise FraudscoreError(f"bad setting {'; '.join(faults)}") from None
