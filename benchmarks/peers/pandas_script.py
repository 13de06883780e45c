"""train, evaluate and score, as a user would write them with pandas and scikit-learn."""

import os
import sys

import joblib
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.metrics import average_precision_score, confusion_matrix, roc_auc_score

command, data, model_path, *out = sys.argv[1:]
engine = os.environ.get("ENGINE", "c")
frame = pd.read_csv(data, engine=engine)
x, y = frame[[f"V{i}" for i in range(1, 29)]].to_numpy(), frame["Class"].to_numpy()

if command == "train":
    joblib.dump(QuadraticDiscriminantAnalysis(priors=[0.5, 0.5], tol=1e-12).fit(x, y), model_path)
    sys.exit()

ratio = joblib.load(model_path).decision_function(x) / np.log(2)
if command == "evaluate":
    print(
        average_precision_score(y, ratio), roc_auc_score(y, ratio), confusion_matrix(y, ratio >= 0)
    )
else:
    frame = frame.assign(
        log2_ratio=ratio,
        label=(ratio >= 0).astype(int),
        threshold=0.0,
        decision=np.select([ratio >= 0, ratio >= -5], ["block", "review"], "allow"),
        probability=1 / (1 + np.exp(6 - np.arcsinh(ratio))),
        model_version="qda",
    )
    if engine == "pyarrow":
        pyarrow.csv.write_csv(pa.Table.from_pandas(frame, preserve_index=False), out[0])
    else:
        frame.to_csv(out[0], index=False)
