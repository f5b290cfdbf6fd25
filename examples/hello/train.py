"""Teach a small neural network to tell a ring from the disc inside it.

It needs nothing but Python, and knows nothing of sortie: it writes model.json
beside itself, and sortie brings that home.
"""

import argparse
import json
import math
import random
from dataclasses import asdict, dataclass
from pathlib import Path

HIDDEN = 8
Example = tuple[float, float, int]


@dataclass
class Network:
    """One hidden layer. Each row of weights ends with its bias."""

    hidden: list[list[float]]
    output: list[float]

    def forward(self, x: float, y: float) -> tuple[list[float], float]:
        activations = [math.tanh(a * x + b * y + bias) for a, b, bias in self.hidden] + [1.0]
        logit = sum(w * h for w, h in zip(self.output, activations))
        return activations, 1 / (1 + math.exp(-logit))

    def learn(self, example: Example, rate: float) -> float:
        """Take one step of gradient descent, and return the loss before it."""
        x, y, label = example
        activations, p = self.forward(x, y)
        error = p - label
        for row, weight, h in zip(self.hidden, self.output, activations):
            for i, value in enumerate((x, y, 1.0)):
                row[i] -= rate * error * weight * (1 - h * h) * value
        self.output = [w - rate * error * h for w, h in zip(self.output, activations)]
        return -math.log(max(p if label else 1 - p, 1e-12))


def sample(rng: random.Random) -> Example:
    label = rng.randrange(2)
    radius, angle = rng.gauss(1.0 + label, 0.2), rng.uniform(0, 2 * math.pi)
    return radius * math.cos(angle), radius * math.sin(angle), label


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=200)
    parser.add_argument("--lr", type=float, default=0.02)
    args = parser.parse_args()

    rng = random.Random(0)
    train, held_out = [sample(rng) for _ in range(300)], [sample(rng) for _ in range(300)]
    network = Network(
        hidden=[[rng.gauss(0, 1) for _ in range(3)] for _ in range(HIDDEN)],
        output=[0.0] * (HIDDEN + 1),
    )
    for epoch in range(1, args.epochs + 1):
        rng.shuffle(train)
        loss = sum(network.learn(example, args.lr) for example in train) / len(train)
        if epoch == 1 or epoch % 50 == 0:
            print(f"epoch {epoch:3}  loss {loss:.3f}")

    correct = sum(round(network.forward(x, y)[1]) == label for x, y, label in held_out)
    print(f"held-out accuracy {correct / len(held_out):.3f}")
    Path("model.json").write_text(json.dumps(asdict(network)))


if __name__ == "__main__":
    main()
