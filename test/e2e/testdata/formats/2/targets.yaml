targets:
  cedar:
    kind: slurm
    host: cedar
    setup:
      - source ~/venv/bin/activate
    account: def-lab
