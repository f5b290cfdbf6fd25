# docs/guides/week.md walks through this project. It needs only Python.
name: week
run: python3 train.py
resources: {cpus: 1, time: 10m}
