# Needs PyTorch and scikit-learn: activate them here, or in the target's setup.
name: digits
run: python train.py --epochs 30
resources: {cpus: 2, memory: 4GB, time: 20m}
