"""Estimate pi on a Ray cluster, with one share of the samples pinned to each node."""

import argparse
import math
import random

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

SAMPLES = 200_000


def count_hits(seed: int) -> tuple[str, int]:
    rng = random.Random(seed)
    hits = sum(math.hypot(rng.random(), rng.random()) < 1 for _ in range(SAMPLES))
    return ray.get_runtime_context().get_node_id(), hits


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, required=True, help="how many the cluster must have")
    args = parser.parse_args()

    ray.init()  # finds the run's own cluster, and its token, in the environment
    task = ray.remote(count_hits)
    shares = [
        task.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)).remote(seed)
        for seed, node in enumerate(ray.nodes())
    ]
    hits = dict(ray.get(shares))
    assert len(hits) == args.nodes, f"only {len(hits)} nodes did any work"
    print(f"pi is about {4 * sum(hits.values()) / (SAMPLES * len(hits)):.2f}, from {len(hits)} nodes")


if __name__ == "__main__":
    main()
