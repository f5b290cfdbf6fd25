# Needs JAX: activate it here, or in the target's setup.
name: jax-regression
framework: jax
num_nodes: 2
run: python train.py
resources: {cpus: 2, memory: 4GB, time: 20m}
