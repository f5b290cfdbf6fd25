"""A straight line, and the files that it is fitted to and kept in."""

import csv
from pathlib import Path

CHECKPOINT = Path("checkpoints", "line.json")


def read_points(name: str) -> list[tuple[float, float]]:
    with Path("data", name).open(newline="") as file:
        return [(float(row["x"]), float(row["y"])) for row in csv.DictReader(file)]
