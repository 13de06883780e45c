"""What the browser tests share: a service's settings, and ways to find things on a page."""

from tests.support import ADMIN, FRAUD

SETTINGS = {"admin_token": "admin-secret", "review_token": "review-secret", "database_wait": 20}


def flag(server, amounts):
    """Log a blocked payment for each id, in this order."""
    rows = [FRAUD | {"id": key, "Amount": amount} for key, amount in amounts.items()]
    server.post("/score/batch", json=rows, headers=ADMIN).raise_for_status()


def outcome(server, key):
    return server.get("/console/payment", params={"id": key}, headers=ADMIN).json()["fraud"]


def panel(page, title):
    return page.get_by_role("region", name=title, exact=True)


def row(page, key):
    return page.locator(".payment").filter(has=page.get_by_role("link", name=key, exact=True))


def press(where, name):
    where.get_by_role("button", name=name, exact=True).click()


def fits(page):
    """Whether the page needs no sideways scrolling on a phone."""
    page.set_viewport_size({"width": 390, "height": 800})
    return page.evaluate("document.documentElement.scrollWidth") <= 390
