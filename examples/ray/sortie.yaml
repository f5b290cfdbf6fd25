# Needs Ray: activate it here, or in the target's setup.
name: ray-pi
framework: ray
resources: {cpus: 1, memory: 4GB, time: 20m}
roles:
  head:
    primary: true
    run: python estimate.py --nodes 3 # starts once every node has joined
  worker:
    num_nodes: 2
