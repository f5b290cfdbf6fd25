"""Fit a linear model across processes that meet by a bare jax.distributed.initialize().

Each process's data says something about one weight only, so the fit needs them all.
"""

import jax
import jax.numpy as jnp
from jax.experimental.multihost_utils import process_allgather


def main() -> None:
    jax.distributed.initialize()
    index, count = jax.process_index(), jax.process_count()
    truth = jnp.arange(1.0, count + 1.0)
    inputs = jax.random.normal(jax.random.key(index), (64, count)) * jax.nn.one_hot(index, count)
    gradient = jax.jit(jax.grad(lambda w: jnp.mean(jnp.square(inputs @ (w - truth)))))

    weights = jnp.zeros(count)
    for _ in range(50):
        weights -= 0.2 * process_allgather(gradient(weights)).sum(axis=0)

    assert jnp.allclose(weights, truth, atol=1e-3), weights
    print(f"process {index} of {count} fitted {[round(float(w), 2) for w in weights]}")


if __name__ == "__main__":
    main()
