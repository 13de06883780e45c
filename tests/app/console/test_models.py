import json
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import ADMIN, ENSEMBLE, FRAUD, GAUSSIAN

MARKUP = "<img src=x onerror=document.title='ran'>"
expect.set_options(timeout=30_000)


@pytest.fixture
def console(serve, tmp_path, need):
    chromium = need(shutil.which("chromium") or shutil.which("chromium-browser"), "Chromium")
    (tmp_path / "models").mkdir()
    for path in (GAUSSIAN, ENSEMBLE):
        shutil.copy(path, tmp_path / "models")
    server = serve(
        admin_token="admin-secret",
        review_token="review-secret",
        api_key="key",
        database="sqlite:///log.db",
    )
    server.post("/score/batch", json=[FRAUD | {"id": MARKUP}] * 2, headers=ADMIN)
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium) as browser,
    ):
        page, urls, errors = browser.new_page(), [], []
        page.on("request", lambda request: urls.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto(server.url)
        yield server, page
        assert all(url.startswith(server.url) for url in urls)
        assert (errors, page.title()) == ([], "fraudscore")


def sign_in(page, token):
    page.get_by_label("Admin or review token").fill(token)
    page.get_by_role("button", name="Open").click()


def test_an_admin_promotes_rolls_back_and_tries_a_transaction(console):
    server, page = console
    sign_in(page, "wrong")
    expect(page.get_by_role("alert")).to_contain_text("not accepted")
    sign_in(page, "admin-secret")
    page.get_by_role("button", name="Promote").click()
    expect(page.locator("#live")).to_contain_text("ensemble-")
    page.get_by_role("button", name="Roll back").click()
    expect(page.locator("#history")).to_contain_text("rollback")
    assert server.model["kind"] == "gaussian"

    page.get_by_label("Transaction as JSON").fill(json.dumps(FRAUD))
    page.get_by_role("button", name="Score").click()
    expect(page.get_by_role("status")).to_contain_text("block")
    expect(page.locator("#reasons .bar")).to_have_count(12)
    assert server.get(f"/decisions/{FRAUD['id']}", headers=ADMIN).status_code == 404


def test_an_analyst_works_the_queue_and_cannot_change_models(console):
    server, page = console
    sign_in(page, "review-secret")
    expect(page.locator("#queue td").first).to_have_text(MARKUP)
    expect(page.locator("#drift-status")).to_have_text("too few rows")
    expect(page.get_by_role("button", name="Roll back")).to_be_hidden()
    for name, fraud in (("Fraud", True), ("Not fraud", False)):
        page.get_by_role("button", name=name, exact=True).click()
        expect(page.locator("#queue")).to_contain_text(f"recorded as {name.lower()}")
        assert server.get("/decisions", headers=ADMIN).json()[0]["fraud"] is fraud
