#!/bin/sh
# This stands before Slurm's scontrol on a job's PATH. When the job requeues itself, as Lightning
# does once it has saved, it tells sortie, which then ends the attempt and queues the next.
here=${0%/*}

if [ $# = 2 ] && [ "$1" = requeue ]; then
	case $2 in
	"${SLURM_JOB_ID-}" | "${SLURM_ARRAY_JOB_ID-}_${SLURM_ARRAY_TASK_ID-}")
		: >"$here/requeued" && exit
		;;
	esac
fi

set -f
IFS=:
for folder in $PATH; do
	if [ "$folder" != "$here" ] && [ -x "$folder/scontrol" ]; then
		exec "$folder/scontrol" "$@"
	fi
done
echo "scontrol: command not found" >&2
exit 127
