"""Logs to Weights & Biases, offline. run-real.wandb is what its client, version 0.25.1, wrote for this script."""

import wandb

settings = wandb.Settings(
    mode="offline",
    console="off",
    disable_git=True,
    host="node",
    x_disable_meta=True,
    x_disable_stats=True,
    x_save_requirements=False,
)
with wandb.init(project="test", config={"lr": 0.1}, settings=settings) as run:
    for step in range(0, 300, 10):
        run.log({"loss": 1 / (step + 1), "val": {"acc": step / 1000}, "note": "text"}, step=step)
    weights = wandb.Histogram(np_histogram=([1, 2], [0, 1, 2]))
    # This row is longer than two pages of the file.
    run.log({"loss": 0.001, "long": "x" * 70_000, "weights": weights}, step=300)
    run.log({"précision": -1e-25}, commit=False)
    run.log({"grad": float("nan")})
