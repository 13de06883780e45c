from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from fraudscore import FraudscoreError
from fraudscore.history import replay, totals
from fraudscore.inputs import dataset
from fraudscore.inputs.description import Inputs, Roles
from fraudscore.inputs.times import DAY
from tests.payments import INPUTS, ROWS, history_model

FEW = ROWS[:3000]


def seen(rows, inputs=INPUTS):
    return dataset.of_frame(inputs, rows).history()


def test_totals_are_the_weighted_sums_over_each_keys_earlier_payments():
    data, found = dataset.of_frame(INPUTS, ROWS), seen(ROWS)
    time, amount = data.time, ROWS["amount"].to_numpy()
    with_frauds = np.flatnonzero(found[:, 1, totals.FRAUDS] > 0.1)
    for row in [*with_frauds[::20], *range(0, len(ROWS), 500)]:
        for k, key in enumerate(("card", "merchant")):
            before = np.flatnonzero(ROWS[key][:row] == ROWS[key][int(row)])
            age = time[row] - time[before]
            weights = 2 ** (-age / np.array(totals.HALF_LIVES)[:, None])
            reported = data.y[before] & (age >= 3 * DAY)
            frauds = 2 ** (-age / np.array(totals.FRAUD_HALF_LIVES)[:, None]) @ reported
            expected = [*weights.sum(axis=1), *weights @ amount[before], *frauds]
            assert found[row, k, : totals.LAST] == pytest.approx(expected, rel=1e-6, abs=1e-30)
    assert len(with_frauds) > 20


@settings(max_examples=25)
@given(st.integers(100, 2900), st.integers(0, 2**32))
def test_no_later_row_and_no_young_label_changes_a_score(lightgbm, row, seed):
    random, now = np.random.default_rng(seed), FEW["time"][row]
    later, young = pl.int_range(len(FEW)) > row, pl.col("time") > now - timedelta(days=3)
    changed = FEW.with_columns(
        *(
            pl.when(later).then(pl.col(name).shuffle(seed)).otherwise(name)
            for name in ("card", "merchant", "amount", "category")
        ),
        is_fraud=pl.when(young).then(random.integers(2, size=len(FEW))).otherwise("is_fraud"),
    )
    scores, others = (history_model().log2_ratio(rows) for rows in (FEW, changed))
    assert (scores[: row + 1] == others[: row + 1]).all()
    assert (scores[row + 1 :] != others[row + 1 :]).any()


def test_the_order_of_rows_and_the_sharing_out_of_keys_change_nothing(monkeypatch):
    rows = ROWS.unique("time", maintain_order=True)
    expected, order = seen(rows), np.random.default_rng(0).permutation(len(rows))
    monkeypatch.setattr(replay, "effective_n_jobs", lambda _: 7)
    assert np.array_equal(seen(rows[order]), expected[order])


def test_a_blank_key_has_no_history_and_shares_none():
    blank = FEW["card"].is_in(["c1", "c2"])
    found = seen(FEW.with_columns(card=pl.when(~blank).then("card")))
    assert np.isnan(found[blank, 0]).all()
    assert np.array_equal(found[~blank], seen(FEW)[~blank])


def test_keys_may_mix_numbers_and_text_but_not_be_rounded():
    mixed = FEW.to_pandas().astype({"card": object}).replace({"card": {"c1": 1}})
    assert np.array_equal(seen(mixed), seen(FEW))
    with pytest.raises(FraudscoreError, match="rounded"):
        seen(FEW.with_columns(card=pl.lit("8.81500E+15")))


def test_a_pair_is_a_key_of_its_own():
    pair = Inputs(INPUTS.columns, Roles(amount="amount", keys=(("merchant", "card"),)))
    joined = FEW.with_columns(card=pl.format("{}/{}", "card", "merchant")).drop("is_fraud")
    assert np.array_equal(seen(FEW, pair)[:, 0], seen(joined)[:, 0])


def test_a_repeated_payment_counts_once_and_sees_what_it_first_saw():
    assert np.array_equal(
        seen(pl.concat([FEW, FEW[100:200]])), seen(FEW)[[*range(3000), *range(100, 200)]]
    )


def test_a_fraud_counts_from_its_report_and_never_for_itself():
    rows = FEW[:3].with_columns(
        card=pl.lit("c"), time=pl.Series([0, 10, 20]), is_fraud=pl.Series([1, None, 0])
    )
    inputs = replace(INPUTS, roles=replace(INPUTS.roles, reported="told"))
    for reported, expected in ((0, [0, 1, 1]), (15, [0, 0, 1]), (None, [0, 0, 0])):
        found = seen(rows.with_columns(told=pl.Series([reported, None, None])), inputs)
        assert found[:, 0, totals.FRAUDS].round().tolist() == expected
