#!/bin/bash
#SBATCH --ntasks=2 --gpus-per-task=1 --cpus-per-gpu=1 --mem-per-gpu=400M --time=5
srun ./probe --lr 0.1
