"""Print made-up card payments as CSV, with three kinds of fraud among them.

    python examples/simulate.py > payments.csv

A stolen card spends far more than its owner does, for a few days. A compromised merchant takes
fraudulent payments for a few weeks. A card tester makes many tiny payments within minutes.
"""

import argparse

import numpy as np
import polars as pl

DAY = 86_400
START = 1_767_225_600  # The start of 2026.
# Each category's share of the merchants, and its amounts as a multiple of a card's usual one.
CATEGORIES = {
    "grocery": (0.3, 1.0),
    "restaurant": (0.25, 0.7),
    "fuel": (0.15, 1.1),
    "online": (0.2, 0.9),
    "electronics": (0.06, 3.0),
    "travel": (0.04, 5.0),
}


def simulate(cards: int = 1000, days: int = 90, seed: int = 0) -> pl.DataFrame:
    random, merchants = np.random.default_rng(seed), max(cards // 2, 50)
    shares, scales = np.array(list(CATEGORIES.values())).T
    category = np.append(np.arange(len(shares)), random.choice(len(shares), merchants, p=shares))
    online, resold = np.flatnonzero(category == 3), np.flatnonzero(category >= 3)
    usual = random.lognormal(3.3, 0.6, cards)
    favourites = random.integers(len(category), size=(cards, 12))

    card = np.repeat(np.arange(cards), random.poisson(random.uniform(0.2, 2.5, cards) * days))
    merchant = favourites[card, random.integers(12, size=len(card))]
    hour = random.normal(14, 4, len(card)) % 24
    time = random.integers(days, size=len(card)) * DAY + hour * 3600
    amount = usual[card] * scales[category[merchant]] * random.lognormal(0, 0.5, len(card))
    fraud = np.zeros(len(card), bool)
    for place in random.choice(len(category), max(len(category) * days // 3000, 1)):
        start = random.uniform(0, days * DAY)
        during = (merchant == place) & (time >= start) & (time < start + 21 * DAY)
        fraud |= during & (random.random(len(card)) < 0.8)
    parts = [(time, card, merchant, amount, fraud)]

    for victim in random.choice(cards, cards * days // 900):
        start, count = random.uniform(0, days * DAY), random.integers(3, 12)
        if random.random() < 0.7:  # Stolen.
            when, where = start + random.uniform(0, 2 * DAY, count), random.choice(resold, count)
            paid = usual[victim] * random.lognormal(1.8, 0.6, count)
        else:  # Tested.
            when = start + random.exponential(40, count).cumsum()
            where, paid = np.full(count, random.choice(online)), random.uniform(0.5, 3, count)
        parts.append((when, np.full(count, victim), where, paid, np.ones(count, bool)))

    time, card, merchant, amount, fraud = map(np.concatenate, zip(*parts, strict=True))
    rows = pl.DataFrame(
        {
            "time": pl.from_epoch(pl.Series(START + time.astype(int))),
            "card": "c" + pl.Series(card).cast(pl.String),
            "merchant": "m" + pl.Series(merchant).cast(pl.String),
            "category": pl.Series(list(CATEGORIES)).gather(category[merchant]),
            "amount": amount.round(2),
            "is_fraud": fraud.astype(int),
        }
    )
    rows = rows.filter(time < days * DAY).sort("time", maintain_order=True)
    return rows.select(pl.format("p{}", pl.row_index()).alias("payment"), pl.all())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    for name, default in (("cards", 1000), ("days", 90), ("seed", 0)):
        parser.add_argument(f"--{name}", type=int, default=default, help=f"default: {default}")
    rows = simulate(**vars(parser.parse_args()))
    print(rows.write_csv(datetime_format="%Y-%m-%d %H:%M:%S"), end="")
