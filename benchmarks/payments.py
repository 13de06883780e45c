"""Raw payments: accuracy, honesty and speed, beside hand-built windows and XGBoost."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from sklearn.metrics import average_precision_score

import fraudscore
from benchmarks.bench import PEERS, WORK, Bench, Table, alternate, peer, ratio
from benchmarks.commands import FRAUDSCORE, run
from benchmarks.peers.tuned_xgboost import tuned
from fraudscore.inputs.dataset import of_frame
from fraudscore.model import Model
from fraudscore.records import Costs
from training.evaluation import thresholds

DELAY = timedelta(days=7)
COSTS = Costs((15, 1), (5, 0.1))


@dataclass(frozen=True)
class Cards:
    """A simulated set of card payments. The test starts one label delay after the `end`."""

    name: str
    columns: tuple[str, ...]  # The id, time, card, merchant, amount and label, then any categories.
    end: datetime

    def rows(self, bench: Bench) -> pl.DataFrame:
        return pl.read_csv(bench.source.with_name(f"{self.name}.csv.gz"), try_parse_dates=True)

    def save(self, rows: pl.DataFrame, part: str) -> Path:
        rows.write_csv(path := WORK / f"{self.name}-{part}.csv", datetime_format="%F %T")
        return path

    def train(self, file: Path, *options: str) -> list[object]:
        key, time, card, merchant, amount, label, *_ = self.columns
        roles = ["--id", key, "--time", time, "--amount", amount, "--label", label]
        history = ["--history", f"{card},{merchant}", "--label-delay", DELAY.days]
        return [FRAUDSCORE, "train", file, *roles, *history, *options, "--out", self.model]

    def by_hand(self, action: str, file: Path) -> list[object]:
        files = [file, WORK / f"{self.name}.ubj", WORK / "out.csv"]
        return [
            peer("plain"),
            PEERS / "windows_xgboost.py",
            action,
            *files,
            ",".join(self.columns[1:]),
        ]

    @property
    def model(self) -> Path:
        return WORK / f"{self.name}.safetensors"


HANDBOOK = Cards(
    "handbook",
    ("TRANSACTION_ID", "TX_DATETIME", "CUSTOMER_ID", "TERMINAL_ID", "TX_AMOUNT", "TX_FRAUD"),
    datetime(2018, 8, 1),
)
SPARKOV = Cards(
    "sparkov",
    ("payment", "time", "card", "merchant", "amount", "is_fraud", "category", "state"),
    datetime(2019, 8, 1),
)


def payments(bench: Bench) -> list[Table]:
    accuracy = [
        [
            "Test rows",
            "fraudscore",
            "XGBoost",
            "Printed by `train`",
            "Blocked share: printed",
            "in the test",
        ]
    ]
    speed = [["Command", "Rows", "fraudscore", "pandas and XGBoost", "Quicker by"]]
    others = [["Measure", "fraudscore", "Beside"]]
    for cards in (HANDBOOK, SPARKOV):
        _, time, _, _, amount, label, *_ = cards.columns
        rows = cards.rows(bench)
        early, whole = (
            cards.save(rows.filter(pl.col(time) < cards.end), "early"),
            cards.save(rows, "all"),
        )
        scoring = [FRAUDSCORE, "score", cards.model, whole, "--out", WORK / "ours.csv"]
        for action, file, ours in (("train", early, cards.train(early)), ("score", whole, scoring)):
            commands = {
                "ours": partial(run, *ours),
                "theirs": partial(run, *cards.by_hand(action, file)),
            }
            results = alternate(commands, 1).values()
            times = [[seconds for seconds, _ in rounds] for rounds in results]
            cells = ["{:.1f} s, {:,.0f} MB".format(*rounds[0]) for rounds in results]
            count = (
                rows.filter(pl.col(time) < cards.end).height if action == "train" else rows.height
            )
            speed.append([f"`{action}`, {cards.name}", f"{count:,}", *cells, ratio(*times[::-1])])

        model = fraudscore.load(cards.model)
        rows = rows.with_columns(
            ours=pl.read_csv(WORK / "ours.csv", columns=["log2_ratio"]).to_series(),
            theirs=pl.read_csv(WORK / "out.csv", columns=["probability"]).to_series(),
        )
        test = rows.filter(pl.col(time) >= cards.end + DELAY)
        parts = {"Sparkov": test}
        if cards is HANDBOOK:
            week = test.filter(pl.col(time) < cards.end + 2 * DELAY)
            parts = {
                "Handbook, all of the week": week,
                "Handbook, its protocol": _protocol(rows, week),
            }
            precisions = [
                _card_precision(parts["Handbook, its protocol"], s) for s in ("ours", "theirs")
            ]
            others.append(
                [
                    "Handbook: card precision at 100, beside XGBoost",
                    *(f"{p:.3f}" for p in precisions),
                ]
            )
            others += _unreported(model, rows.drop("ours", "theirs"))
        for i, (name, part) in enumerate(parts.items()):
            areas = [
                f"{average_precision_score(part[label], part[s]):.3f}" for s in ("ours", "theirs")
            ]
            figures = model.metadata.validation.out_of_fold
            block = figures.thresholds["block"]
            shares = (
                (block.caught + block.false_alarms) / figures.rows,
                (part["ours"] >= model.threshold).mean(),
            )
            printed = [f"{figures.average_precision:.3f}", *(f"{share:.2%}" for share in shares)]
            accuracy.append([name, *areas, *([""] * 3 if i else printed)])

    run(*SPARKOV.train(early, "--missed-cost", "15+100%", "--decline-cost", "5+10%"))
    model, later = fraudscore.load(SPARKOV.model), (rows[time] >= SPARKOV.end + DELAY).to_numpy()
    scores, y = model.log2_ratio(rows)[later], test[label].to_numpy() == 1
    loss = thresholds.losses(COSTS, y, test[amount].to_numpy(), 1)
    costs = [
        loss @ ((scores >= t) != y) for t in (model.threshold, thresholds.by_cost(scores, y, loss))
    ]
    others.append(
        [
            "Sparkov: later cost, beside the best threshold in hindsight",
            *(f"{c:,.0f}" for c in costs),
        ]
    )
    return [[*accuracy, _claims(bench)], others, speed]


def scaling(bench: Bench) -> list[Table]:
    """The Handbook's training rows, and those of a tenth of its cards."""
    table, rows = (
        [["Rows", "`train`"]],
        HANDBOOK.rows(bench).filter(pl.col("TX_DATETIME") < HANDBOOK.end),
    )
    for part in (rows.filter(pl.col("CUSTOMER_ID") % 10 == 0), rows):
        cost = run(*HANDBOOK.train(HANDBOOK.save(part, "part")))
        table.append([f"{len(part):,}", "{:.1f} s, {:,.0f} MB".format(*cost)])
    return [table]


def _protocol(rows: pl.DataFrame, week: pl.DataFrame) -> pl.DataFrame:
    """Each day, leave out the cards with a fraud since July 25 that has been reported by then."""
    day = pl.col("TX_DATETIME").dt.truncate("1d")
    frauds = rows.filter(pl.col("TX_FRAUD") == 1, day >= HANDBOOK.end - DELAY)
    first = frauds.group_by("CUSTOMER_ID").agg(first=day.min())
    return week.join(first, "CUSTOMER_ID", "left").filter(
        (day <= pl.col("first") + DELAY).fill_null(True)
    )


def _card_precision(rows: pl.DataFrame, score: str) -> float:
    """Of each day's 100 most suspect cards that are not yet caught, the share with a fraud."""
    caught, precisions = [], []
    days = rows.with_columns(day=pl.col("TX_DATETIME").dt.date()).sort("day").partition_by("day")
    for day in days:
        cards = day.filter(~pl.col("CUSTOMER_ID").is_in(caught)).group_by("CUSTOMER_ID").max()
        top = cards.top_k(100, by=score)
        caught += top.filter(pl.col("TX_FRAUD") == 1)["CUSTOMER_ID"].to_list()
        precisions.append(top["TX_FRAUD"].mean())
    return float(np.mean(precisions))


def _unreported(model: Model, rows: pl.DataFrame) -> Table:
    """From August on, a fraud that is blocked is never reported. Each pass settles another week."""
    y, later = rows["TX_FRAUD"].to_numpy() == 1, (rows["TX_DATETIME"] >= HANDBOOK.end).to_numpy()
    hidden, results = np.zeros(len(y), bool), []
    while True:
        blocked = model.log2_ratio(rows.with_columns(TX_FRAUD=y & ~hidden)) >= model.threshold
        results.append((blocked[later & y].mean(), blocked[later & ~y].sum()))
        if np.array_equal(hidden, hidden := blocked & later & y):
            break
    blind = (
        model.score_in_slices(of_frame(model.inputs, rows.filter(later & ~y)).values)
        >= model.threshold
    )
    (all_recall, all_alarms), (recall, alarms) = results[0], results[-1]
    return [
        [
            "Handbook: recall when blocked frauds go unreported, beside all reported",
            f"{recall:.3f}",
            f"{all_recall:.3f}",
        ],
        ["Handbook: false alarms, the same", f"{alarms:,}", f"{all_alarms:,}"],
        [
            "Handbook: false alarms with no history at all, beside all of it",
            f"{blind.sum():,}",
            f"{all_alarms:,}",
        ],
    ]


def _claims(bench: Bench) -> list[str]:
    rows = pd.read_csv(bench.source.with_name("claims.csv.gz"), keep_default_na=False)
    early, y = rows["Year"] < 1996, rows["FraudFound_P"]
    rows[early].to_csv(file := WORK / "claims.csv", index=False)
    options = ["--label", "FraudFound_P", "--features", "all", "--ensemble", "--exclude", "Year"]
    run(FRAUDSCORE, "train", file, *options, "--out", WORK / "out.model")
    x = pd.get_dummies(rows.drop(columns=["FraudFound_P", "PolicyNumber", "Year"])).to_numpy(float)
    scores = (
        fraudscore.load(WORK / "out.model").log2_ratio(rows[~early]),
        tuned().fit(x[early], y[early]).predict_proba(x[~early])[:, 1],
    )
    return [
        "Claims of 1996",
        *(f"{average_precision_score(y[~early], s):.3f}" for s in scores),
        "",
        "",
        "",
    ]
