"""Leaving out the last days of a table, if their frauds have not been reported yet.

Training would learn those frauds as legitimate, and count them as false alarms. A table does not
say when it was saved, so the only sign is that its last days have too few frauds.
"""

import numpy as np

from fraudscore.arrays import Flags, Floats
from fraudscore.errors import FraudscoreError
from fraudscore.inputs import times
from fraudscore.inputs.dataset import Dataset
from training.data import folds

MIN_REPORTED = 0.6  # The last period is suspect with under this share of a quiet one's frauds.
OVERRIDE = "If every fraud in the table has been reported, give --all-reported."


def without_last_days(data: Dataset) -> tuple[Dataset, tuple[str, ...]]:
    """Rows in time order, less the last label delay if it lacks frauds, and a note if so."""
    delay = folds.delay(data)
    end = data.time[len(data.time) * 998 // 1000]  # A few mistyped dates must not move the end.
    if not _ends_quietly(data.time, data.y, end, delay):
        return data, ()
    cut = int(data.time.searchsorted(end - delay, "right"))
    recent = f"{len(data.y) - cut:,} payments after {times.as_text(data.time[cut - 1])}"
    cause = "they end with far fewer frauds than even a quiet earlier period has"
    if data.time[cut - 1] - data.time[0] < 2 * delay:
        raise FraudscoreError(
            f"the frauds among the {recent} seem not to be reported yet: {cause}. The other rows "
            "are too few to validate, which takes twice the label delay. Give more rows or, if "
            f"frauds are known sooner, --label-delay. {OVERRIDE}"
        )
    note = f"The {recent} were left out, because their frauds seem not to be reported yet: {cause}."
    return data.take(slice(cut)), (f"{note} {OVERRIDE}",)


def _ends_quietly(time: Floats, y: Flags, end: float, delay: float) -> bool:
    """Whether the last half of a label delay has far fewer frauds than a quiet settled period.

    Frauds come in bursts, so the comparison is with the quietest tenth of the periods, and not with
    their mean. They must be fewer both by the day and by the row, because the volume of payments
    may have changed, or some legitimate rows may have been removed from the older ones.
    """
    if delay <= 0 or end - time[0] < 2 * delay:
        return False
    # The periods end at these times. All but the last are settled, and they may overlap.
    ends = np.append(np.linspace(time[0] + delay / 2, end - delay, 100), end)
    starts, stops = (time.searchsorted(t, "right") for t in (ends - delay / 2, ends))
    so_far = np.append(0, np.cumsum(y))
    frauds, rows = so_far[stops] - so_far[starts], stops - starts
    if not (usable := np.flatnonzero(rows[:-1] > 0)).size:
        return False
    expected = frauds[usable] * np.minimum(rows[-1] / rows[usable], 1)
    quiet, usual = np.quantile(expected, [0.1, 0.5])
    return bool(frauds[-1] < min(MIN_REPORTED * quiet, usual - 3 * np.sqrt(usual)))
