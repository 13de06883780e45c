"""The queue, one payment and the recent labels, in a browser."""

import polars as pl
import psycopg
import pytest
from playwright.sync_api import expect

from fraudscore import artifact
from fraudscore.inputs import dataset
from fraudscore.inputs.description import Input, Inputs, Roles
from fraudscore.store.promotion import Store
from tests.pages import SETTINGS, fits, flag, outcome, panel, press, row
from tests.payments import ROWS, history_model
from tests.support import ADMIN, trained, wait_for

MARKUP = "<img src=x onerror=fail()>" + "W" * 200
REVIEW = "review-secret"


@pytest.fixture
def logging(serve):
    return serve(database="sqlite:///log.db", **SETTINGS)


@pytest.fixture
def history_store(lightgbm, run, tmp_path):
    """A store whose live model has keys, with their history loaded into log.db."""
    store = Store(tmp_path / "models")
    store.add(artifact.encode(history_model()))
    ROWS[:200].write_csv("past.csv")
    run("history", "load", "models", "past.csv", "--database", "sqlite:///log.db")
    return store


def test_the_queue_is_counted_sorted_paged_and_worked_with_keys(logging, visit):
    page = visit(logging.url, "#/queue", REVIEW)
    expect(panel(page, "Review queue")).to_contain_text("0 waiting")
    flag(logging, {f"p{i}": 100 - i for i in range(52)} | {MARKUP: 1, "..": 2})
    press(page, "Refresh")
    ids = page.locator(".payment .id")
    expect(ids.nth(1)).to_have_text(MARKUP)
    expect(panel(page, "Review queue")).to_contain_text("54 waiting")
    page.get_by_label("Order").select_option("amount")
    expect(ids).to_have_text([f"p{i}" for i in range(50)])

    page.get_by_role("heading", name="Review queue").click()
    for key in "jfnfu":
        if key == "u":
            expect(row(page, "p2")).to_contain_text("Saved")
        page.keyboard.press(key)
    expect(row(page, "p2")).to_contain_text("Undone")
    expect(panel(page, "Review queue")).to_contain_text("52 waiting")
    assert [outcome(logging, f"p{i}") for i in range(4)] == [True, False, None, None]

    page.get_by_role("link", name="Next page").click()  # Labelling has made it skip nothing.
    expect(ids).to_have_text(["p50", "p51", "..", MARKUP])
    assert fits(page)
    for key in ("j", "j", "j", "Enter"):
        page.keyboard.press(key)
    expect(panel(page, "Payment ..")).to_contain_text("No outcome")

    page.get_by_role("link", name="Labels").click()
    page.reload()
    expect(ids).to_have_count(2)
    press(row(page, "p0"), "Undo")
    expect(row(page, "p0")).to_contain_text("Undone")
    assert outcome(logging, "p0") is None


def test_the_undo_key_takes_back_only_this_tabs_last_label(logging, visit):
    flag(logging, {"a": 1, "b": 2})
    for key in "ab":
        given = {"id": key, "fraud": True, "seen": [None, False]}
        logging.post("/console/labels", json=given, headers=ADMIN).raise_for_status()
    page = visit(logging.url, "#/labels", REVIEW)
    expect(page.locator(".payment .id")).to_have_text(["b", "a"])
    page.keyboard.type("jn")
    expect(row(page, "b")).to_contain_text("Saved: not fraud")
    page.keyboard.press("u")
    expect(row(page, "b")).to_contain_text("Labelled: fraud")
    expect(row(page, "b")).to_be_focused()
    for keys in ("u", "fu"):  # Nor does agreeing with a colleague make their label this tab's.
        page.keyboard.type(keys)
        expect(page.get_by_role("alert")).to_contain_text("no label of its own")
        press(page, "Close")
        row(page, "b").focus()
    assert [outcome(logging, key) for key in "ab"] == [True, True]


def test_a_colleagues_label_or_a_chargeback_is_replaced_only_after_a_question(logging, visit):
    flag(logging, {"a": 1, "b": 2})
    ann, bob = (visit(logging.url, "#/queue", REVIEW) for _ in range(2))
    expect(row(bob, "a")).to_contain_text("No outcome")
    press(row(ann, "a"), "Fraud")
    expect(row(ann, "a")).to_contain_text("Saved: fraud")
    press(row(bob, "a"), "Not fraud")
    expect(bob.get_by_role("dialog")).to_contain_text("a was labelled fraud after")
    press(bob, "Leave it")
    expect(row(bob, "a")).to_contain_text("Labelled: fraud")
    assert outcome(logging, "a") is True

    logging.post("/outcomes", json=[{"id": key, "fraud": True} for key in "ab"], headers=ADMIN)
    press(row(ann, "a"), "Undo")
    expect(ann.get_by_role("alert")).to_contain_text("cannot be undone")
    press(row(bob, "b"), "Not fraud")
    expect(bob.get_by_role("dialog")).to_contain_text("chargeback")
    press(bob, "Change it to not fraud")
    expect(row(bob, "b")).to_contain_text("Saved: not fraud")
    assert [outcome(logging, key) for key in "ab"] == [True, False]
    press(row(bob, "b"), "Undo")
    expect(row(bob, "b")).to_contain_text("Reported: fraud")


def test_a_slow_database_shows_on_the_row_moves_nothing_and_keeps_clicks_in_order(
    serve, postgres, visit
):
    server = serve(database=(url := postgres.new_database()), **SETTINGS)
    flag(server, {"a": 1, "b": 2, MARKUP: 3})
    page = visit(server.url, "#/queue", REVIEW)
    expect(row(page, "a")).to_be_visible()

    def places():
        found = []
        for width in (390, 1280, 820):
            page.set_viewport_size({"width": width, "height": 800})
            found += [button.bounding_box() for button in page.locator(".payment button").all()]
        return found

    before = places()
    with psycopg.connect(url) as other:
        other.execute("LOCK TABLE fraudscore_payments IN EXCLUSIVE MODE")
        press(row(page, "b"), "Fraud")
        press(row(page, "b"), "Not fraud")
        expect(row(page, "b")).to_contain_text("Saving…")
        assert places() == before
    expect(row(page, "b")).to_contain_text("Saved: not fraud")
    assert (outcome(server, "b"), places()) == (False, before)

    with psycopg.connect(url) as other, psycopg.connect(url, autocommit=True) as admin:
        other.execute("LOCK TABLE fraudscore_payments IN EXCLUSIVE MODE")
        press(row(page, "a"), "Fraud")
        cut = "SELECT pg_terminate_backend(pid) FROM pg_locks WHERE NOT granted"
        wait_for(lambda: admin.execute(cut).fetchone())
    expect(row(page, "a")).to_contain_text("May have been saved")
    assert places() == before
    page.get_by_role("link", name="Labels").click()
    press(panel(page, "Labels to give again"), "Fraud")
    expect(panel(page, "Labels to give again")).to_contain_text("Saved: fraud")


def test_a_payment_has_the_reasons_of_the_model_that_decided_and_its_cards_others(
    serve, history_store, visit
):
    version = history_store.pointer().live
    server = serve(database="sqlite:///log.db", **SETTINGS)
    paid = ROWS[200:212].with_columns(pl.col("time").cast(pl.String), card=pl.lit("a+b &c"))
    answers = server.post("/score/batch?explain=true", json=paid.to_dicts()).json()
    server.post("/models/threshold", json={"block": 99}, headers=ADMIN).raise_for_status()

    page = visit(server.url, "#/queue", REVIEW)
    page.get_by_label("Search by id or card or merchant").fill(" a+b &c")
    page.keyboard.press("Enter")
    card = panel(page, "Payments of card a+b &c")
    expect(card.locator(".id")).to_have_count(10)
    press(card, "Older")
    expect(card.locator(".id")).to_have_text(["p201", "p200"])
    card.get_by_role("link", name="p201").click()

    strongest = max(answers[1]["reasons"], key=lambda reason: abs(reason["contribution"]))
    for text in (version, strongest["feature"], f"{strongest['contribution']:.2f}", "towards"):
        expect(panel(page, "Why")).to_contain_text(text)
    expect(panel(page, "Inputs")).to_contain_text(paid["category"][1])
    expect(card.locator(".id").first).to_have_text("p211")
    expect(panel(page, f"Payments of merchant {paid['merchant'][1]}")).to_be_visible()
    page.keyboard.type("jf")
    expect(row(page, "p201").first).to_contain_text("Saved: fraud")
    expect(page.locator(".payment:focus")).to_have_count(0)
    assert fits(page)
    page.goto(f"{server.url}/#/queue?q=p205")
    expect(panel(page, "Payment p205").locator(".id")).to_have_text("p205")


def test_a_payment_that_a_narrower_trial_decided_says_so_and_keeps_its_card(
    serve, history_store, visit
):
    live = history_store.pointer().live
    columns = Input("category", "category"), Input("amount", "number")
    fewer = Inputs(columns, Roles("payment", "amount", "is_fraud"))
    narrow = trained(dataset.of_frame(fewer, ROWS), method="guided", knn="off")
    history_store.start_trial(history_store.add(artifact.encode(narrow)).version, 1.0)
    server = serve(database="sqlite:///log.db", **SETTINGS)
    paid = ROWS[200:202].with_columns(pl.col("time").cast(pl.String), card=pl.lit("c9"))
    server.post("/score/batch", json=paid.to_dicts()).raise_for_status()

    page = visit(server.url, "#/payment?id=p201", REVIEW)
    expect(panel(page, "Why")).to_contain_text(
        f"trial decided this payment. The live model, {live}"
    )
    expect(panel(page, "Inputs")).to_contain_text(paid["merchant"][1])
    expect(panel(page, "Payments of card c9").locator(".payment")).to_contain_text("c9")
