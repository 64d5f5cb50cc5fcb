"""Listening windows on three kinds of traffic: conformal scheduling, beside a scheduler that trusts its predictor.

python benchmarks/windows.py
"""

import numpy as np

from testbed.streaming.windows import Windows, like_recent_gaps
from tests.streams import TRAFFIC, schedule, useless

PACKETS = 5_000

print(f"{PACKETS:,} packets each, and none lost on air. Each cell is packets missed / time awake.")
print(f"{'traffic':<10}{'predictor':<11}{'target':>7}{'conformal':>18}{'trusting':>18}")
for name, traffic in TRAFFIC.items():
    times = traffic(PACKETS, np.random.default_rng(0))
    for kind, predictor in (("good", like_recent_gaps), ("useless", useless)):
        for target in (0.1, 0.05, 0.02):
            results = (schedule(times, Windows(target, predictor, **step)) for step in ({}, {"step": 0}))
            cells = "".join(f"{f'{missed:.1%} / {awake:.0%}':>18}" for missed, _, awake in results)
            print(f"{name:<10}{kind:<11}{target:>7.0%}{cells}")
