#!/bin/bash
#SBATCH -p long -t 5 --ntasks=4 --ntasks-per-node=2 --mem=500
#SBATCH --chdir=helpers
srun each-task.sh "it's \$5"
