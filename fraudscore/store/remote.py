"""A running service's store, reached with the admin token."""

import os
from collections.abc import Callable
from typing import Any
from urllib.parse import quote

import httpx
import msgspec

from fraudscore.errors import FraudscoreError
from fraudscore.log.comparing.records import Preview
from fraudscore.store.listing import DamagedEntry, Entry, Overview
from fraudscore.store.pointer import Event, Trial


class Remote:
    """Offers the changes of a `Store`, and makes them through the routes under /models."""

    def __init__(self, url: str, expected_live: str | None = None) -> None:
        self._url, self._expected_live = url.rstrip("/"), expected_live

    def overview(self) -> Overview:
        return self._call("GET", "", _overview)

    def add(self, data: bytes) -> Entry:
        return self._call("POST", "", _entry, content=data)

    def promote(self, version: str, *, force: bool) -> Entry:
        return self._change("POST", f"/{quote(version, safe='')}/promote", force=force)

    def start_trial(self, version: str, share: float) -> Entry:
        return self._change("POST", f"/{quote(version, safe='')}/trial", share=share)

    def stop_trial(self) -> Entry:
        return self._change("DELETE", "/trial")

    def rollback(self) -> Entry:
        return self._change("POST", "/rollback")

    def set_thresholds(self, block: float | None, review: float | None) -> Entry:
        return self._change("POST", "/threshold", {"block": block, "review": review})

    def _change(self, method: str, path: str, body: object = None, **query: object) -> Entry:
        if self._expected_live is not None:
            query["from"] = self._expected_live
        return self._call(method, path, _entry, params=query, json=body)

    def preview(self, version: str, **query: float | None) -> Preview:
        given = {name: value for name, value in query.items() if value is not None}
        path = f"/{quote(version, safe='')}/preview"
        return self._call("GET", path, lambda found: msgspec.convert(found, Preview), params=given)

    def _call[T](self, method: str, path: str, read: Callable[[Any], T], **options: Any) -> T:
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
                return read(answer)
            detail = answer["detail"]
            cause = detail if isinstance(detail, str) else detail[0]["msg"]
        except ValueError, LookupError, TypeError:
            cause = "this is not an answer from fraudscore"
            if response.is_success:
                cause = "any change was made, but the answer is not from this release of fraudscore"
        raise FraudscoreError(f"{self._url} answered {response.status_code}: {cause}")


def _entry(answer: Any) -> Entry:
    return msgspec.convert(answer, Entry)


def _overview(answer: Any) -> Overview:
    entries = [DamagedEntry(**e) if "error" in e else _entry(e) for e in answer["versions"]]
    history = msgspec.convert(answer["history"], tuple[Event, ...])
    trial = answer["trial"] and Trial(**answer["trial"])
    return Overview(answer["live"], entries, history, answer["error"], trial, answer["rollback_to"])
