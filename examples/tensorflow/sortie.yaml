# Needs TensorFlow: activate it here, or in the target's setup.
name: tf-regression
framework: tensorflow # the first process is the chief, and the others are workers
num_nodes: 2
run: python train.py
resources: {cpus: 2, memory: 4GB, time: 20m}
