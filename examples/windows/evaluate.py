#!/usr/bin/env python3
"""Score the line that an earlier run saved, on points that it has not seen."""

import json

from model import CHECKPOINT, read_points

line = json.loads(CHECKPOINT.read_text())
errors = [abs(line["slope"] * x + line["intercept"] - y) for x, y in read_points("test.csv")]
print(f"mean error {sum(errors) / len(errors):.1f}")
