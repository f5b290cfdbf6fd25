# For a gce target: sortie target add tpus --kind gce --project P --zone us-west4-a
name: tpu-swarm
framework: ray
resume: true # a preempted TPU is replaced, and the driver goes on from its checkpoint
resources: {time: 2h}
roles:
  head:
    primary: true
    run: python swarm.py --rounds 20
    resources: {cpus: 2} # or a TPU, like the workers, if those are free and VMs are not
    setup: ['pip install "ray[default]==2.52.*"']
  worker:
    num_nodes: 4
    resources: {accelerators: tpu-v5litepod-4, use_spot: true}
    setup: ['pip install "ray[default]==2.52.*" "jax[tpu]"']
