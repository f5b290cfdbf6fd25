#!/bin/bash
#SBATCH -p long -t 10 -N 2 --mem=1G
module load apptainer
# shellcheck source=/dev/null
source activate
export APPTAINERENV_PREFIXED=prefixed EXPORTED=exported
srun sh -c 'echo tmp >/tmp/$MINE'
srun apptainer -s exec --env-file .env --bind "$HOME/$MINE/maps:/maps:ro" image.sif sh helpers/inside.sh
