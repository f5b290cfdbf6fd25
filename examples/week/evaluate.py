"""Compare model.json with the true line, and write the result to score.txt."""

import json
from pathlib import Path

model = json.loads(Path("model.json").read_text())
worst = max(abs(model["slope"] * x + model["offset"] - (3 * x + 1)) for x in (-1, 0, 1))
Path("score.txt").write_text(f"worst error {worst:.1f}\n")
print("scored the model")
