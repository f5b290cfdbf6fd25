#!/bin/bash -e
#SBATCH -p long -t 5 -N 2 --ntasks-per-node=1 -c 2 --mem-per-cpu=300
LAUNCHER="./probe \
    --node_rank \$SLURM_PROCID --early_rank $SLURM_PROCID \
    --master $(hostname)"
SRUN_ARGS="--wait=60 --kill-on-bad-exit=1 --jobid $SLURM_JOB_ID"
# shellcheck disable=SC2086
srun $SRUN_ARGS bash -c "$LAUNCHER" 2>&1 | tee -a log.result
