"""Write noisy points on the line y = 3x + 1 into data/."""

import json
import random
from pathlib import Path

random.seed(0)
xs = [random.uniform(-1, 1) for _ in range(200)]
Path("data").mkdir(exist_ok=True)
Path("data/points.json").write_text(json.dumps([[x, 3 * x + 1 + random.gauss(0, 0.1)] for x in xs]))
print(f"wrote {len(xs)} points")
