"""Errors as HTTP replies."""

import pytest

from app.errors import BusyError
from app.http.errors import error_reply
from fraudscore.log.database import LockedError


@pytest.mark.parametrize("path", ["/score", "/v2/infer", "/decisions"])
def test_a_busy_service_says_when_to_come_back(path):
    status, headers, body = error_reply(path, BusyError("no room"))
    assert (status, dict(headers)[b"retry-after"]) == (503, b"1")
    assert b"no room" in body


def test_a_locked_row_is_the_databases_fault_and_not_the_requests():
    assert error_reply("/outcomes", LockedError("held"))[0] == 503
