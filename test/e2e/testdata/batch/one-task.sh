#!/bin/bash -e
#SBATCH -J my-name -p long -w c1 -t 5 -n 1 -c 2 --mem=500
module load demo
matches=$(echo a | grep b | wc -l)
echo "$matches matches, loaded $DEMO_LOADED"
srun ./probe
