"""A running service's store, reached with the admin token."""

import os
from typing import Any
from urllib.parse import quote

import httpx

from fraudscore.errors import FraudscoreError


class Remote:
    def __init__(self, url: str) -> None:
        self._url = url.rstrip("/")

    def overview(self) -> Any:
        return self._call("GET", "")

    def add(self, data: bytes) -> Any:
        return self._call("POST", "", content=data)

    def promote(self, version: str, *, force: bool) -> Any:
        return self._call("POST", f"/{quote(version, safe='')}/promote", params={"force": force})

    def rollback(self) -> Any:
        return self._call("POST", "/rollback")

    def set_thresholds(self, block: float | None, review: float | None) -> Any:
        return self._call("POST", "/threshold", json={"block": block, "review": review})

    def _call(self, method: str, path: str, **options: Any) -> Any:
        token = os.environ.get("FRAUDSCORE_ADMIN_TOKEN", "").strip()
        if not (token and token.isprintable()):
            raise FraudscoreError("--url needs the service's admin token in FRAUDSCORE_ADMIN_TOKEN")
        headers = {b"Authorization": f"Bearer {token}".encode()}
        try:
            response = httpx.request(
                method, f"{self._url}/models{path}", headers=headers, timeout=60, **options
            )
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise FraudscoreError(f"cannot reach {self._url}: {error}") from None
        try:
            answer = response.json()
            if response.is_success:
                return answer
            detail = answer["detail"]
            cause = detail if isinstance(detail, str) else detail[0]["msg"]
        except (ValueError, LookupError, TypeError):
            cause = "this is not an answer from fraudscore"
        raise FraudscoreError(f"{self._url} answered {response.status_code}: {cause}")
