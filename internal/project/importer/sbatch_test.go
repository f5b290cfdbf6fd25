package importer

import (
	"strings"
	"testing"

	"github.com/sortie/sortie/test/testenv"
)

// batchScript returns a script with these options, which ends by running Python.
func batchScript(options string, lines ...string) string {
	return "#SBATCH " + options + "\n" + strings.Join(append(lines, "python a.py"), "\n")
}

func TestBatchOptions(t *testing.T) {
	for options, want := range map[string]string{
		"-t 90":                                  "time: 1h30m",
		"-t4:30":                                 "time: 4m30s",
		"--time 1:02:03":                         "time: 1h2m3s",
		"--time=2-12":                            "time: 2d12h",
		"--time=1-0:30":                          "time: 1d30m",
		"--time=UNLIMITED":                       "- '--time=UNLIMITED'",
		"--mem=200":                              "memory: 200MB",
		"--mem=1.5g":                             "memory: 1536MB",
		"--mem=0":                                "- '--mem=0'",
		"-G 2 --mem-per-gpu=8G --cpus-per-gpu 3": "cpus: 6|memory: 16GB|SLURM_GPUS: 2",
		"--gres=gpu":                             "accelerators: 1",
		"--gres gpu:v100":                        "accelerators: v100:1",
		"--gres=gpu:2080ti:3":                    "accelerators: 2080ti:3",
		"--gres=gpu:2,scratch:9":                 "accelerators: 2|- '--gres=scratch:9'",
		"--gres=gpu:v100:1,gpu:a100:2":           "accelerators: v100:1|only the first request",
		"--gpus-per-node=a100:4":                 "accelerators: a100:4|SLURM_GPUS_PER_NODE: a100:4",
		"--part=gpu --job 'my #1' # -t 5":        "partition: gpu|name: 'my #1'|SLURM_JOB_NAME: 'my #1'|!time",
		"-p a,b":                                 "- '--partition=a,b'",
		"-C a100 -x n[1-2] --reservation=r":      "constraint: a100|n[1-2]|reservation: r|!--sbatch-option",
		"-A lab -q low --cluster=b":              "--account lab --qos low --sbatch-option=--clusters=b",
		"--exclusive --mail-type=END":            "- '--exclusive'|- '--mail-type=END'",
		"-J latest --wait -Z 3 stray":            `"latest" cannot be|--wait: sortie has|-Z (3)|stray: this is not`,
		"-a 1-9:4,20%2":                          "task: [1, 5, 9, 20]|parallel: 2|args: none|TASK_COUNT=4|TASK_STEP=1",
		"-a 0-99999":                             "at most 10,000|!sweep:",
		"--export=ALL,A=b":                       "A: b|shell's variables",
		"-D .":                                   "!chdir|!cd ",
		"-D sub":                                 "cd ./sub",
		"-D /project/mine":                       "--chdir (/project/mine)|!cd ",
		"-c 2":                                   "framework: none|SLURM_JOB_NAME: in|cpus: 2|SLURM_CPUS_PER_TASK: 2|!SLURM_NTASKS",
		"-n 1":                                   "SLURM_NTASKS: 1|SLURM_PROCID: 0|!SLURM_CPUS_PER_TASK",

		// These say more than one option of a job file's can.
		"--mail-type=begin --mail-type end": "- '--mail-type=begin,end'|!Not carried over|!does not know",
		"--signal=SIGUSR1@90":               "`resume: {signal: USR1, grace: 1m30s}`|!sbatch_options",
		"--signal B:term":                   "`resume: {signal: TERM, grace: 1m}`",
		"--signal=10@5":                     "with a `signal` by its name",

		// A site's own options still reach sbatch.
		"--image=lab/sim:1 --nvmps":   "- '--image=lab/sim:1'|- '--nvmps'|does not know --image|!Not carried over",
		"--container-image=lab/sim:1": "--container-image (lab/sim:1): sortie has|!sbatch_options",

		// Several tasks keep the script's own request.
		"-n 4 -c 2 --mem-per-cpu=512":         "'--ntasks=4'|'--cpus-per-task=2'|'--mem-per-cpu=512'|!cpus:|!memory:|!--nodes",
		"-N 2 --mem=1G --gres=gpu:2":          "'--nodes=2'|memory: 1GB|accelerators: 2|!--cpus-per-task|!num_nodes|needs Slurm",
		"-N 1-4":                              "'--nodes=1-4'|!Not carried over",
		"-N 1-1":                              "!sbatch_options",
		"-w n[1-2]":                           "'--nodelist=n[1-2]'|needs Slurm",
		"-G 2 --ntasks-per-gpu=1":             "'--ntasks-per-gpu=1'|'--gpus=2'|!accelerators",
		"-n 2 --gres=gpu:2 --gpus-per-task 1": "'--gres=gpu:2'|'--gpus-per-task=1'|!accelerators",
	} {
		expectPieces(t, mustImport(t, batchScript(options)), want)
	}
}

func TestBatchCommands(t *testing.T) {
	t.Chdir(testenv.Dir(t, map[string]string{"here.sif": ""}))
	for _, c := range [][2]string{
		{batchScript("-c 2", "#SBATCH hetjob", "#SBATCH -c 9"), "cpus: 2|-c 9: only"},
		{batchScript("-c 2", "date", "#SBATCH -c 9"), "cpus: 2|ignores it too"},
		{batchScript("-c 1", "if ("), "kept as it is|if ("},
		{"#SBATCH --wrap='echo hi'", "run: echo hi"},
		{"#!/usr/bin/env python\n#SBATCH -c 1\nprint(1)", "not for bash|!print"},
		{"#!/bin/zsh\n" + batchScript("-c 1"), "zsh: bash runs the script"},

		// The shell's options.
		{batchScript("-c 1", "set -eu"), "!set +"},
		{batchScript("-c 1", "set -e", "a | b"), "set +o pipefail|!set +e"},
		{batchScript("-c 1", "set -euo pipefail", "a | b"), "!set +"},
		{batchScript("-c 1", "false", "set -e"), "set +e|!pipefail"},
		{"#SBATCH -c 1\nfalse; a", "set +e"},
		{"#!/bin/bash -xe\n" + batchScript("-c 1", "false"), "set -xe|!set +e"},

		// Modules move only where that changes nothing.
		{batchScript("-c 1", "ml a b/1"), "modules: [a, b/1]|run: python a.py"},
		{batchScript("-c 1", "module use /m", "module load a"), "module load a|!modules:"},
		{batchScript("-c 1", "module purge", "module load a"), "module purge\n  module load a|!modules:"},
		{batchScript("-c 1", "export STACK=2", "module load a"), "module load a|!modules:"},
		{batchScript("-N 2", "module load a"), "module load a|!modules:"},

		// So does srun.
		{"#SBATCH -c 1\nsrun -u python a.py", "run: python a.py|SLURM_NTASKS: 1"},
		{"#SBATCH -c 1\nsrun $OPTIONS a", "srun $OPTIONS a|needs Slurm"},
		{"#SBATCH -c 1\nO=' --wait=9'\nsrun $O a", "srun $O a"},
		{"#SBATCH -c 1\nsrun task.sh", "srun task.sh"},
		{"#SBATCH -c 1\nsrun --label a", "srun --label a"},
		{"#SBATCH -N 2 -n 8\nsrun python a.py", "run: srun python a.py|--portable|!procs_per_node"},
		{"#SBATCH -c 1\napptainer exec ~/i.sif a $HOME/b", "run: apptainer exec ~/i.sif a $HOME/b|--portable|!image:"},

		// What a copy of the project lacks.
		{"#SBATCH -c 1\napptainer exec here.sif a\napptainer run here.sif", "image: ./here.sif|!image2"},
		{"#SBATCH -c 1\napptainer exec there.sif a", "there.sif: there is no such file here|!inputs"},
		{"#SBATCH -c 1\napptainer exec --env-file=.env /i.sif", "`!.env`"},
		{batchScript("-c 1", "source venv/bin/activate"), "line 2: venv/bin/activate: a virtual environment is not sent"},
		{batchScript("-c 1", "cat --in=../data/a"), "../data/a: only the project is sent"},
		{batchScript("-c 1", "cd sub", "cat ../a", "echo ../b"), "!Not carried over"},
		{batchScript("-c 1", "cd $SCRATCH/code"), "`cd $SCRATCH/code` leaves the copy"},
		{batchScript("-c 1", "sbatch $0 $1"), "sbatch: the jobs that it submits|$0: the script|`set -- ARGUMENTS`"},
		{batchScript("-c 1", "scontrol requeue $SLURM_JOB_ID"), "only if the job has `resume`"},
		{batchScript("-c 1", "me=$(scontrol show job $SLURM_JOB_ID | grep Command=)"), "no longer the script's path"},
		{batchScript("-c 1", "pkill -9 -f server.py"), "pkill -f: it also finds the job's shell"},
		{batchScript("-c 1", "awk '{print $0, $1}'"), "!Not carried over|!set --"},
	} {
		expectPieces(t, mustImport(t, c[0]), c[1])
	}
}

func TestPortableBatchScripts(t *testing.T) {
	for source, want := range map[string]string{
		"#SBATCH -N 2 -n 8 -G 4\nsrun -u python a.py": "num_nodes: 2|procs_per_node: 4|accelerators: 2|" +
			"SLURM_PROCID=$SORTIE_INDEX|\n  python a.py",
		batchScript("-n 4 -c 2 --mem-per-cpu=512"):             "cpus: 8|memory: 4GB|SLURM_NTASKS: 4|!procs_per_node",
		"#SBATCH -N 2\nexport MASTER_ADDR=$(hostname)\nsrun a": "--nodes=2|srun a|only of one plain srun|!num_nodes",
		"#SBATCH -n 3\nsrun a >out":                            "--ntasks=3|srun a >out|!procs_per_node",
		"#SBATCH -N 2 -n 3\nsrun a":                            "--ntasks=3|!num_nodes",
		"#SBATCH -N 2 -n 8\nmpirun ./a":                        "--nodes=2|--ntasks=8|!num_nodes",
		"#SBATCH -n 2\nsrun -n 1 a &\nsrun -n 1 b":             "--ntasks=2|srun -n 1 a &",

		"#SBATCH -c 1\nmodule purge\nml apptainer\nI=/i.sif\nsingularity exec --nv -B /a:/b:ro,/c --env M=1 $I a": "" +
			"image: target:/i.sif|/b: /a:ro|/c: /c|M: 1|--module apptainer|module purge: the job starts|your home, /tmp",
		"#SBATCH -c 1\napptainer exec docker://lab/sim:1 a":                               "image: docker://lab/sim:1|run: a",
		"#SBATCH -c 1\nexport SINGULARITY_BIND=$SCRATCH:/data\nsingularity exec /i.sif a": "only known when|!image:",
		"#SBATCH -c 1\nsingularity exec --overlay o.img /i.sif a":                         "nothing like --overlay|!image:",
		"#SBATCH -c 1\nsingularity exec $SCRATCH/i.sif a":                                 "only known when|!image:",
		"#SBATCH -c 1\nrsync a b\nsingularity exec /i.sif a":                              "`rsync` runs outside|!image:",
	} {
		r, err := Import("in", []byte(source), Options{Portable: true})
		testenv.Must(t, err)
		expectPieces(t, r, want)
	}
}
