"""Data-parallel training that survives time limits and preemption.

It reads what torchrun would set. Rank 0 checkpoints when any rank gets SIGUSR1,
and a run that is broken off ends with the same weights as one that is not.
"""

import argparse
import hashlib
import os
import signal
import time
from pathlib import Path

import torch
import torch.distributed as dist
from sklearn.datasets import load_digits
from torch import nn

CHECKPOINT = Path("checkpoint.pt")


def save(model: nn.Module, optimizer: torch.optim.Optimizer, step: int) -> None:
    partial = CHECKPOINT.with_suffix(".tmp")
    torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step}, partial)
    partial.replace(CHECKPOINT)


def restore(model: nn.Module, optimizer: torch.optim.Optimizer) -> int:
    if not CHECKPOINT.exists():  # sortie gives every node the files of node 0
        return 0
    state = torch.load(CHECKPOINT)
    model.load_state_dict(state["model"])
    optimizer.load_state_dict(state["optimizer"])
    return int(state["step"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--pause", type=float, default=0, help="seconds to add to each step")
    args = parser.parse_args()
    stopping = torch.zeros(1)
    signal.signal(signal.SIGUSR1, lambda *_: stopping.fill_(1))

    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 10))
    # The optimizer comes first, since the modules that it imports would hold on to the process group for good.
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)

    dist.init_process_group("gloo")
    rank, world = dist.get_rank(), dist.get_world_size()
    digits = load_digits()
    images, labels = torch.tensor(digits.data / 16, dtype=torch.float32), torch.tensor(digits.target)
    # Each rank sees only some of the ten digits, so the result needs them all.
    own = labels % world == rank

    first = restore(model, optimizer)
    # With this option the buckets keep their order, so that sums repeat bit for bit after a restart.
    parallel = nn.parallel.DistributedDataParallel(model, find_unused_parameters=True)
    print(f"rank {rank} of {world} on {os.uname().nodename}, from step {first}")

    for step in range(first + 1, args.steps + 1):
        optimizer.zero_grad()
        nn.functional.cross_entropy(parallel(images[own]), labels[own]).backward()
        optimizer.step()
        time.sleep(args.pause)
        all_stop = stopping.clone()
        dist.all_reduce(all_stop)
        if rank == 0 and (all_stop or step % 20 == 0):
            save(model, optimizer, step)
            print(f"saved step {step}")
        if all_stop:
            break
    else:
        accuracy = float((model(images).argmax(1) == labels).float().mean())
        assert accuracy > 0.95, "a rank's digits are missing"
        if rank == 0:
            weights = b"".join(p.detach().numpy().tobytes() for p in model.parameters())
            print(f"accuracy {accuracy:.3f} with {world} ranks; weights {hashlib.sha256(weights).hexdigest()[:16]}")
    dist.barrier()
    # The group's threads end only once nothing refers to it. If they outlive Python, they can abort a finished job.
    del parallel
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
