import csv
from pathlib import Path

import numpy as np

from host.tables import write_csv


def test_text_cannot_become_a_formula_and_numbers_stay_numbers(tmp_path):
    texts = ["=1+1", "+a", "-a", "@a", "\t=a", "\r=a", Path("=a.npz")]
    others = ['a,"b"\n=c', -6.0, np.float64(-1 / 3), np.int64(-2), None, "α"]
    write_csv(tmp_path / "table.csv", ["=name"], [texts, others])
    with (tmp_path / "table.csv").open(newline="", encoding="utf-8") as file:
        assert list(csv.reader(file)) == [
            ["'=name"],
            [f"'{text}" for text in texts],
            ['a,"b"\n=c', "-6.0", repr(-1 / 3), "-2", "", "α"],
        ]
