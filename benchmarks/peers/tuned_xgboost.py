"""XGBoost at settings tuned for the card data. As a script: five folds and a final fit."""

import sys

import pandas as pd
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from xgboost import XGBClassifier


def tuned() -> XGBClassifier:
    return XGBClassifier(
        n_estimators=400,
        max_depth=5,
        learning_rate=0.04,
        subsample=0.8,
        colsample_bytree=0.5,
        scale_pos_weight=5,
    )


if __name__ == "__main__":
    frame = pd.read_csv(sys.argv[1], engine="pyarrow")
    x, y = frame[[f"V{i}" for i in range(1, 29)]].to_numpy(), frame["Class"].to_numpy()
    folds = StratifiedKFold(5, shuffle=True, random_state=1)
    cross_val_predict(tuned(), x, y, cv=folds, method="predict_proba")
    tuned().fit(x, y).save_model(sys.argv[2])
