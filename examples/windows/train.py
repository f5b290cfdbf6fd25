#!/usr/bin/env python3
"""Fit a line by gradient descent, and save it.

Windows has no executable bit, so sortie goes by git's index, or else by the first line above.
"""

import json

from model import CHECKPOINT, read_points

points = read_points("train.csv")
slope = intercept = 0.0
for _ in range(500):
    for x, y in points:
        error = slope * x + intercept - y
        slope -= 0.005 * error * x
        intercept -= 0.005 * error

CHECKPOINT.parent.mkdir(exist_ok=True)
CHECKPOINT.write_text(json.dumps({"slope": slope, "intercept": intercept}))
print(f"fitted y = {slope:.1f} x + {intercept:.1f}")
