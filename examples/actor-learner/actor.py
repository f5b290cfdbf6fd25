"""Play CartPole with the learner's latest policy, and send back what happened."""

import os
import socket
import time
from typing import Any

import gymnasium
import numpy as np
from wire import learner_address, receive, send


def play(env: Any, weights: np.ndarray, rng: np.random.Generator) -> dict[str, Any]:
    states, actions = [], []
    state, _ = env.reset(seed=int(rng.integers(2**31)))
    done = False
    while not done:
        action = int(rng.random() < 1 / (1 + np.exp(-weights @ state)))
        states.append(state.tolist())
        actions.append(action)
        state, _, fell, timed_out, _ = env.step(action)
        done = fell or timed_out
    return {"states": states, "actions": actions}


def main() -> None:
    index = int(os.environ["SORTIE_INDEX"])
    env, rng = gymnasium.make("CartPole-v1", max_episode_steps=200), np.random.default_rng(index)
    print(f"actor {index} of {os.environ['SORTIE_COUNT']} on {socket.gethostname()}")
    while True:
        try:
            with socket.create_connection(learner_address()) as connection, connection.makefile("rw") as stream:
                send(stream, index)
                while True:
                    send(stream, play(env, np.array(receive(stream)), rng))
        except OSError:  # the learner is not up yet, or is finishing
            time.sleep(0.2)


if __name__ == "__main__":
    main()
