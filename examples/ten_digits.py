"""Write one event file for each digit from 0 to 9, to give `testbed run` something to watch.

They are emulated from embedded digits that no calibration uses. Usage: python ten_digits.py FOLDER
"""

import sys
from pathlib import Path

import numpy as np

from testbed.data.digits import SIDE, Digits

folder, digits = Path(sys.argv[1]), Digits("Test")
folder.mkdir(parents=True, exist_ok=True)
for digit, first in zip(*np.unique(digits.labels, return_index=True), strict=True):
    events = digits.read(np.array([first]))
    p, y, x = np.unravel_index(events.pixels, (2, SIDE, SIDE))
    np.save(folder / f"{digit}.npy", np.rec.fromarrays([x, y, events.times, p], names="x,y,t,p"))
