"""Write the synthetic tables of `small.toml`. Each has 100 rows, a linear centre and its own kind of noise.

python examples/studies/make.py
"""

from pathlib import Path

import numpy as np
import pandas as pd

ROWS = 100
NOISES = {
    "even": lambda rng, x: rng.normal(0, 1, ROWS),
    "fan": lambda rng, x: rng.normal(0, 0.2 + 2 * x),
    "skewed": lambda rng, x: rng.exponential(0.3 + 2 * x),
    "outliers": lambda rng, x: rng.normal(0, 0.2 + x) + 12 * (rng.random(ROWS) < 0.1),
    "heavy": lambda rng, x: (0.2 + x) * rng.standard_t(2, ROWS),
}

for seed, (name, noise) in enumerate(NOISES.items()):
    rng = np.random.default_rng(seed)
    x = rng.random(ROWS)
    table = pd.DataFrame({"x": x, "y": 1 + 5 * x + noise(rng, x)})
    table.round(4).to_csv(Path(__file__).parent / f"synthetic_{name}.csv", index=False)
