"""Getting in, changing models, the overview and /docs, in a browser, and all through outages."""

import json
import re
import shutil

import psycopg
import pytest
from playwright.sync_api import expect

from fraudscore import artifact
from tests.pages import SETTINGS, fits, flag, panel, press, row
from tests.support import ADMIN, ENSEMBLE, FRAUD, GAUSSIAN, as_frame, made_up, trained
from tests.versions import VERSIONS

FIRST, SECOND, THIRD = VERSIONS


def propose(page, version, action):
    press(page.locator(".version").filter(has=page.get_by_text(version, exact=True)), action)
    return page.get_by_role("dialog")


def test_with_no_token_set_the_page_scores_an_example_and_says_how_to_go_on(server, visit):
    page = visit(server.url)
    expect(panel(page, "Turn on the rest")).to_contain_text("export FRAUDSCORE_ADMIN_TOKEN=")
    expect(page.get_by_role("status")).to_contain_text(f"allow by {server.model['version']}")
    assert fits(page)
    page.get_by_label("Payment as JSON").fill(json.dumps(FRAUD))
    expect(page.get_by_role("status")).to_be_hidden()
    press(page, "Score")
    expect(page.get_by_role("status")).to_contain_text("block")
    expect(page.locator(".bar")).to_have_count(11)
    page.get_by_label("Payment as JSON").fill("{}")
    press(page, "Score")
    expect(page.locator(".fault")).to_contain_text("V1")


def test_docs_needs_no_other_host_and_its_examples_change_nothing(serve, store, visit):
    server = serve(database="sqlite:///log.db", **SETTINGS)
    page = visit(server.url, "docs")
    for path in ("/models/threshold", "/outcomes"):
        route = page.locator(".opblock").filter(has=page.locator(f"[data-path='{path}']"))
        route.click()
        example = route.locator(".body-param__example").inner_text()
        assert server.post(path, content=example, headers=ADMIN).status_code == 422
    assert store.pointer().live == FIRST


def test_a_token_is_asked_for_again_and_missing_controls_are_explained(serve, tmp_path, visit):
    (tmp_path / "model").write_bytes(artifact.encode(trained(made_up(), fill_blanks=True)))
    server = serve("--models", "model", api_key="key", **SETTINGS)
    page = visit(server.url, "#/models", "key")
    expect(panel(page, "Sign in")).to_contain_text("not accepted")
    page.get_by_label("Admin or review token").fill("admin-secret")
    press(page, "Sign in")
    expect(panel(page, "Live model")).to_contain_text("follows one artifact file")
    page.get_by_label("Payment as JSON").fill('{"a": 1, "b": null, "c": 2, "d": 3}')
    press(page, "Score")
    expect(panel(page, "Try a payment")).to_contain_text("usual value: b.")
    page.get_by_role("link", name="Queue").click()
    expect(panel(page, "There is no decision log")).to_contain_text("--database")

    press(page, "Sign out")
    page.reload()
    expect(panel(page, "Sign in")).to_be_visible()
    expect(panel(page, "Live model")).to_be_hidden()
    page.evaluate("sessionStorage.setItem('fraudscore-token', 'one that was replaced')")
    page.reload()
    expect(panel(page, "Sign in")).to_contain_text("not accepted")


def test_each_change_is_previewed_and_a_stale_page_changes_nothing(serve, store, visit):
    server = serve(database="sqlite:///log.db", **SETTINGS)
    server.post("/score/batch", json=as_frame(made_up(rows=300)).to_dicts()).raise_for_status()
    analyst = visit(server.url, "#/models", "review-secret")
    expect(panel(analyst, "Live model")).to_contain_text("review token cannot change models")
    ann = visit(server.url, "#/models", "admin-secret")

    dialog = propose(ann, SECOND, "Trial")
    expect(dialog).to_contain_text(re.compile(f"{SECOND} will score .* {FIRST}.*300 payments"))
    dialog.get_by_label("It decides").fill("5")
    press(dialog, "Start the trial")
    expect(panel(ann, "On trial")).to_contain_text(re.compile(f"{SECOND}.*5.0%"))
    assert store.pointer().trial.share == 0.05
    server.post("/score/batch", json=as_frame(made_up(rows=200)).to_dicts()).raise_for_status()
    agreement = server.get("/monitor", headers=ADMIN).json()["trial"]["agreement"]
    analyst.get_by_role("link", name="Overview").click()
    expect(panel(analyst, "On trial")).to_contain_text(f"({agreement:.2%}) of 200 payments")
    expect(propose(ann, SECOND, "Trial").get_by_label("It decides")).to_have_value("5")
    press(dialog, "Cancel")
    press(ann, "Stop the trial")
    expect(dialog).not_to_contain_text(re.compile("Scoring recent|On the latest"))
    server.post(f"/models/{THIRD}/trial?share=1", headers=ADMIN).raise_for_status()
    press(dialog, "Stop the trial")
    expect(ann.get_by_role("alert")).to_contain_text("Nothing was changed")
    expect(panel(ann, "On trial")).to_contain_text(THIRD)
    example = server.get("/console/example").json()
    assert server.post("/console/score", json=example).json()["model_version"] == FIRST
    press(ann, "Stop the trial")
    press(dialog, "Stop the trial")
    expect(panel(ann, "On trial")).to_be_hidden()

    press(propose(ann, THIRD, "Promote"), "Promote")
    expect(ann.get_by_role("status")).to_contain_text(f"by {THIRD}")
    expect(ann.locator(".version b")).to_have_text([THIRD, SECOND, FIRST])
    ann.get_by_label("Block at").fill("-900")
    press(ann, "Preview thresholds")
    expect(dialog.get_by_role("button", name="Set thresholds")).to_be_disabled()
    press(dialog, "Cancel")
    ann.get_by_label("Review at").fill("-901")
    press(ann, "Preview thresholds")
    expect(dialog.get_by_role("row", name=re.compile("^block"))).to_contain_text("500 (100.00%)")
    assert fits(ann)
    for table in dialog.locator(".scroll").all():
        assert table.evaluate("table => table.scrollWidth <= table.clientWidth")
    press(dialog, "Set thresholds")
    expect(ann.locator(".version").first).to_contain_text(f"new thresholds for {THIRD}")
    expect(ann.locator(".version").first).to_contain_text("2,000 rows, out of fold")
    assert fits(ann)

    bob = visit(server.url, "#/models", "admin-secret")
    for page in (bob, ann):
        press(page, f"Roll back to {THIRD}")
    expect(bob.get_by_role("dialog")).to_contain_text("On the latest")
    for page, said in ((ann, f"{THIRD} is live"), (bob, "Nothing was changed")):
        press(page.get_by_role("dialog"), "Roll back")
        expect(page.get_by_role("alert")).to_contain_text(said)
    assert store.pointer().live == THIRD
    expect(ann.get_by_role("alert")).to_be_hidden()


def test_the_overview_has_counts_a_time_axis_and_every_drifted_feature(serve, visit):
    server = serve(database="sqlite:///log.db", **SETTINGS)
    page = visit(server.url, token="review-secret")
    expect(panel(page, "Traffic")).to_contain_text("No decisions in this period")
    expect(panel(page, "Drift")).to_contain_text("too few rows")
    flag(server, dict.fromkeys(range(600), 1))
    press(page, "Refresh")
    expect(panel(page, "Traffic")).to_contain_text("600 (100.00%)")
    expect(page.locator(".axis time")).to_have_count(3)
    expect(panel(page, "Drift").locator(".bar.block")).to_have_count(28 + 1)
    assert fits(page)


@pytest.fixture
def two_models(tmp_path):
    (tmp_path / "models").mkdir()
    for path in (GAUSSIAN, ENSEMBLE):
        shutil.copy(path, tmp_path / "models")


@pytest.mark.usefixtures("two_models")
def test_a_slow_or_failed_database_is_marked_and_stops_no_promotion(serve, postgres, visit):
    server = serve(database=(url := postgres.new_database()), **SETTINGS)
    flag(server, {"a": 1})
    page, queue = (visit(server.url, view, "admin-secret") for view in ("", "#/queue"))
    traffic = panel(page, "Traffic")
    expect(traffic).to_contain_text("1 (100.00%)")
    expect(row(queue, "a")).to_be_visible()
    with psycopg.connect(url) as other:
        other.execute("LOCK TABLE fraudscore_payments")
        press(page, "Refresh")
        expect(panel(page, "Drift")).to_contain_text("Stale")
        page.get_by_label("Period").select_option("all")
        expect(traffic).not_to_contain_text("100.00%")
    expect(traffic).to_contain_text("1 (100.00%)")

    postgres.stop()
    try:
        flag(server, {"lost": 1})
        press(page, "Refresh")
        expect(traffic).to_contain_text(re.compile("Stale.*The database is not answering"))
        expect(panel(page, "Live model")).to_contain_text("1 payment answered without being logged")
        press(row(queue, "a"), "Fraud")
        expect(row(queue, "a")).to_contain_text("Not saved")
        assert "127.0.0.1" not in page.inner_text("body") + queue.inner_text("body")

        page.get_by_role("link", name="Models").click()
        press(page, "Promote")
        expect(page.get_by_role("dialog")).to_contain_text("There is no preview")
        press(page.get_by_role("dialog"), "Promote")
        expect(page.get_by_role("alert")).to_have_text(re.compile(r"^ensemble-\w+ is live\.$"))
        expect(panel(page, "Live model")).to_contain_text("ensemble-")
        expect(page.locator(".fault")).to_have_count(0)
    finally:
        postgres.start()


def test_a_proxys_502_and_a_lost_connection_are_put_in_words(serve, proxy, visit):
    server = serve(database="sqlite:///log.db", **SETTINGS)
    flag(server, {"a": 1})
    page, direct = (visit(url, "#/queue", "review-secret") for url in (proxy(server), server.url))
    for each in (page, direct):
        expect(row(each, "a")).to_be_visible()
    server.kill()
    press(row(page, "a"), "Fraud")
    expect(row(page, "a")).to_contain_text("May have been saved")
    for each, words in ((page, r"no proper answer \(HTTP 502\)"), (direct, "cannot be reached")):
        press(each, "Refresh")
        expect(panel(each, "Review queue")).to_contain_text(re.compile(f"Stale.*{words}"))
