"""Learn to balance CartPole by policy gradient, from one episode per actor per update."""

import argparse
import json
import os
import socket
from pathlib import Path
from typing import Any, TextIO

import numpy as np
from wire import learner_address, receive, send

DISCOUNT = 0.99


class Actors:
    """The connections to the actors. One that dies is waited for, since sortie restarts it."""

    def __init__(self, count: int) -> None:
        self.count = count
        self.server = socket.create_server(learner_address(), backlog=count)
        self.streams: dict[int, TextIO] = {}

    def play(self, weights: np.ndarray) -> list[dict[str, Any]]:
        episodes: dict[int, dict[str, Any]] = {}
        while len(episodes) < self.count:
            while len(self.streams) < self.count:
                stream = self.server.accept()[0].makefile("rw")
                self.streams[receive(stream)] = stream
            pending = [index for index in range(self.count) if index not in episodes]
            for step in ("send", "receive"):
                for index in (index for index in pending if index in self.streams):
                    try:
                        if step == "send":
                            send(self.streams[index], weights.tolist())
                        else:
                            episodes[index] = receive(self.streams[index])
                    except (OSError, ValueError):
                        del self.streams[index]
        return [episodes[index] for index in range(self.count)]


def gradient(weights: np.ndarray, episodes: list[dict[str, Any]]) -> np.ndarray:
    states = np.concatenate([episode["states"] for episode in episodes])
    actions = np.concatenate([episode["actions"] for episode in episodes])
    steps_left = np.concatenate([np.arange(len(episode["actions"]), 0, -1) for episode in episodes])
    returns = (1 - DISCOUNT**steps_left) / (1 - DISCOUNT)
    advantages = (returns - returns.mean()) / returns.std()
    pushed_right = 1 / (1 + np.exp(-states @ weights))
    return np.asarray((advantages * (actions - pushed_right)) @ states / len(episodes))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--updates", type=int, default=150)
    parser.add_argument("--lr", type=float, default=0.1)
    args = parser.parse_args()

    actors = Actors(int(os.environ["SORTIE_ACTOR_COUNT"]))
    weights, returns = np.zeros(4), []
    for update in range(1, args.updates + 1):
        episodes = actors.play(weights)
        weights += args.lr * gradient(weights, episodes)
        returns.append(float(np.mean([len(episode["actions"]) for episode in episodes])))
        if update % 25 == 0:
            print(f"update {update:3}  mean return {np.mean(returns[-25:]):.1f}")

    first, last = np.mean(returns[:5]), np.mean(returns[-5:])
    print(f"the return went from {first:.0f} to {last:.0f}, with {actors.count} actors")
    assert last > 2 * first, "it should have learnt to balance"
    Path(os.environ["SORTIE_OUTPUT"], "policy.json").write_text(
        json.dumps({"weights": weights.tolist(), "returns": returns})
    )


if __name__ == "__main__":
    main()
