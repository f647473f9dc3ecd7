"""Writes the three synthetic tables in this folder, in the forms in which such data is delivered."""

from pathlib import Path

import numpy as np
import pandas as pd

FOLDER = Path(__file__).parent


def wells(rng: np.random.Generator) -> pd.DataFrame:
    """Three samples from each of 60 wells. Log-normal concentrations, under two detection limits."""
    well = np.repeat(np.arange(60), 3)
    depth, land = rng.integers(5, 90, 60)[well], rng.choice(["farm", "forest", "town"], 60)[well]
    location = 0.4 - 0.02 * depth + 0.9 * (land == "farm") + 0.5 * (land == "town")
    arsenic = np.exp(location + rng.normal(0, 0.4, 60)[well] + rng.normal(0, 0.6, 180))
    limits = rng.choice([0.5, 1.0], 180)
    cells = [
        f"<{limit:g}" if value < limit else f"{value:.2f}"
        for value, limit in zip(arsenic, limits, strict=True)
    ]
    return pd.DataFrame(
        {"well": [f"W{w + 1:02}" for w in well], "depth": depth, "land": land, "arsenic": cells}
    )


def survey(rng: np.random.Generator) -> pd.DataFrame:
    """300 answers in brackets. Log-normal incomes, a coded level of schooling, and sampling weights."""
    age, schooling = rng.integers(20, 66, 300), rng.integers(1, 4, 300)
    income = np.exp(9.6 + 0.012 * age + 0.3 * (schooling - 1) + rng.normal(0, 0.55, 300))
    brackets = np.array(
        ["Less than $15,000", "$15,000 to $29,999", "$30,000 to $49,999", "$50,000 to $74,999", "$75,000+"]
    )
    answers = brackets[np.digitize(income, [15_000, 30_000, 50_000, 75_000])]
    return pd.DataFrame(
        {"age": age, "schooling": schooling, "weight": rng.uniform(0.5, 2, 300).round(2), "income": answers}
    )


def pumps(rng: np.random.Generator) -> pd.DataFrame:
    """200 Weibull lifetimes, of which some were still running when the records ended."""
    load, seal = rng.integers(40, 100, 200), rng.choice(["graphite", "rubber"], 200)
    life = np.exp(4.6 - 0.015 * load - 0.4 * (seal == "rubber")) * rng.weibull(2, 200)
    watched = rng.uniform(15, 60, 200)
    months = np.minimum(life, watched).round(1)
    return pd.DataFrame(
        {"load": load, "seal": seal, "months": months, "failed": (life < watched).astype(int)}
    )


if __name__ == "__main__":
    for table in (wells, survey, pumps):
        table(np.random.default_rng(0)).to_csv(FOLDER / f"synthetic_{table.__name__}.csv", index=False)
