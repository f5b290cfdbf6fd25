# Needs gymnasium and NumPy: activate them here, or in the target's setup.
name: cartpole
resources: {cpus: 2, memory: 2GB, time: 20m}
roles:
  learner:
    primary: true # the actors play for ever; the run ends when the learner does
    run: python learner.py --updates 150
    resources: {accelerators: 1} # where a real learner would; this small one leaves it idle
  actor:
    num_nodes: 2
    procs_per_node: 2
    run: python actor.py
    on_failure: restart
