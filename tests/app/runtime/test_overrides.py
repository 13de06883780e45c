from dataclasses import replace

import pytest

from app.runtime.overrides import check_swap
from app.settings import Settings
from fraudscore.errors import RefusedError
from tests.support import made_up, trained

DATA = made_up(20_000, 400)
LIVE = trained(DATA)


def test_a_retraining_or_a_new_threshold_passes_whatever_the_setting():
    for model in (trained(made_up(20_000, 400, seed=1)), LIVE.with_thresholds(99.0, 0.0)):
        for threshold in (-1e3, 0, LIVE.threshold, 1e4):
            check_swap(LIVE, model, Settings(threshold=threshold))


def test_a_model_on_which_the_setting_would_catch_almost_nothing_is_refused():
    timid = trained(replace(DATA, values=DATA.values - 1.5 * DATA.y[:, None]))
    with pytest.raises(RefusedError, match="catch at most"):
        check_swap(LIVE, timid, Settings(threshold=15))
