#!/bin/sh
exec ../probe --rank "$SLURM_PROCID" of "$SLURM_NTASKS" "$@"
