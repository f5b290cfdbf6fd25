#!/bin/bash
#SBATCH -p long -t 5 -N 2 --mem=500
cd "$SLURM_SUBMIT_DIR" || exit
srun -N 1 -n 1 -r 0 sh -c 'echo "prepared on $(hostname)" >data.result'
srun --label sh -c './probe second "$(cat data.result)"'
srun -N 1 -n 1 sh -c 'exit 3' 2>/dev/null
echo "the third step gave $?"
exit 7
