# Needs PyTorch and scikit-learn: activate them here, or in the target's setup.
name: digits-ddp
framework: torch
num_nodes: 2
procs_per_node: 2
run: python train.py | tee train.log
resources: {cpus: 2, memory: 4GB, time: 30m}
# Near the time limit, or at a preemption: checkpoint, and go on in a new attempt.
resume: {signal: USR1}
