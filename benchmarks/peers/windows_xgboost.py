"""What a team would build by hand: the Fraud Detection Handbook's windows in pandas, and XGBoost.

    python windows_xgboost.py train|score DATA MODEL OUT TIME,CARD,MERCHANT,AMOUNT,LABEL,...

`train` validates on three forward folds, as fraudscore does, and then fits on all the rows.
"""

import sys

import numpy as np
import pandas as pd
from tuned_xgboost import tuned

DELAY = 7


def windows(
    frame: pd.DataFrame,
    time: str,
    card: str,
    merchant: str,
    amount: str,
    label: str,
    *categories: str,
) -> pd.DataFrame:
    """For rows in time order."""
    x = pd.get_dummies(frame[[amount, *categories]], dtype=np.float32)
    x["hour"], x["weekday"] = frame[time].dt.hour, frame[time].dt.weekday

    def rolling(key: str, column: str, days: int) -> tuple[np.ndarray, np.ndarray]:
        rolled = by[key].groupby(key, sort=False).rolling(f"{days}D", on=time)[column]
        sums, counts = np.empty((2, len(frame)))
        sums[by[key].index], counts[by[key].index] = rolled.sum(), rolled.count()
        return sums, counts

    by = {
        key: frame[[key, time, amount, label]].sort_values(key, kind="stable")
        for key in (card, merchant)
    }
    recent_frauds, recent = rolling(merchant, label, DELAY)
    for days in (1, 7, 30):
        spent, count = rolling(card, amount, days)
        x[f"card_count_{days}"], x[f"card_mean_{days}"] = count, spent / count
        frauds, count = rolling(merchant, label, DELAY + days)
        x[f"merchant_count_{days}"] = count - recent
        x[f"merchant_risk_{days}"] = (frauds - recent_frauds) / np.maximum(count - recent, 1)
    return x


if __name__ == "__main__":
    action, data, path, out, names = sys.argv[1:]
    time, *_ = columns = names.split(",")
    frame = pd.read_csv(data, engine="pyarrow", parse_dates=[time])
    x, y, model = windows(frame, *columns), frame[columns[4]], tuned()
    if action == "train":
        delay = pd.Timedelta(days=DELAY)
        old = frame[time][frame[time] <= frame[time].iloc[-1] - delay]
        ends = [old.iloc[int(share * len(old))] for share in (1 / 2, 2 / 3, 5 / 6)]
        for end, stop in zip(ends, [*ends[1:], frame[time].iloc[-1]], strict=True):
            fitted, tested = frame[time] < end, frame[time].between(end + delay, stop + delay)
            tuned().fit(x[fitted], y[fitted]).predict_proba(x[tested])
        model.fit(x, y).save_model(path)
    else:
        model.load_model(path)
        frame.assign(probability=model.predict_proba(x)[:, 1]).to_csv(out, index=False)
