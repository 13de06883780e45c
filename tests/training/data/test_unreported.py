from dataclasses import replace

import numpy as np
import pytest

from examples.simulate import simulate
from fraudscore.errors import FraudscoreError
from fraudscore.inputs.dataset import of_frame
from fraudscore.inputs.times import DAY
from tests.payments import INPUTS
from tests.support import trained
from training.data.preparation import in_time_order
from training.data.unreported import without_last_days

pytestmark = pytest.mark.slow

DATA = in_time_order(of_frame(INPUTS, simulate(cards=1500, days=30)))
AGE = (DATA.time[-1] - DATA.time) / DAY
DELAY = INPUTS.roles.label_delay
UNREPORTED = replace(DATA, y=DATA.y & (AGE > DELAY))


@pytest.mark.parametrize("seed", range(5))
def test_a_table_with_all_its_frauds_keeps_every_row(seed):
    data = in_time_order(of_frame(INPUTS, simulate(seed=seed)))
    assert without_last_days(data) == (data, ())


def test_new_days_are_kept_after_old_ones_that_lost_most_legitimate_rows():
    thinned = DATA.take(DATA.y | (AGE < DELAY) | (np.arange(len(AGE)) % 10 == 0))
    assert without_last_days(thinned) == (thinned, ())


def test_days_whose_frauds_are_yet_to_be_reported_are_left_out_unless_the_user_knows_better():
    kept, (note,) = without_last_days(UNREPORTED)
    assert DELAY <= AGE[len(kept.y) - 1] < DELAY + 0.2
    assert f"The {len(AGE) - len(kept.y):,} payments after" in note
    options = {"method": "undersampling", "knn": "off"}
    assert note in trained(UNREPORTED, **options).metadata.validation.notes
    assert note not in trained(UNREPORTED, **options, all_reported=True).metadata.validation.notes


def test_a_mistyped_late_date_does_not_hide_them():
    values = UNREPORTED.values.copy()
    values[-1, INPUTS.time] += 30 * DAY
    kept, _ = without_last_days(replace(UNREPORTED, values=values))
    assert AGE[len(kept.y) - 1] >= DELAY


def test_a_table_that_is_too_short_without_them_is_refused():
    with pytest.raises(FraudscoreError, match=r"seem not to be reported yet.*--all-reported"):
        without_last_days(UNREPORTED.take(AGE < 2.6 * DELAY))
