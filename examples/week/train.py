"""Fit a line to the points of the input `data`, and save it as model.json."""

import argparse
import json
import os
from pathlib import Path

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--epochs", type=int, default=100)
args = parser.parse_args()

points = json.loads(Path(os.environ["SORTIE_INPUT_DATA"], "points.json").read_text())
slope, offset = 0.0, 0.0
with open(os.environ["SORTIE_METRICS"], "a") as metrics:
    for epoch in range(args.epochs):
        errors = [(x, slope * x + offset - y) for x, y in points]
        slope -= sum(x * error for x, error in errors) / len(points)
        offset -= sum(error for _, error in errors) / len(points)
        loss = sum(error**2 for _, error in errors) / len(points)
        print(json.dumps({"step": epoch, "loss": loss}), file=metrics)

Path("model.json").write_text(json.dumps({"slope": slope, "offset": offset}))
print(f"trained for {args.epochs} epochs")
