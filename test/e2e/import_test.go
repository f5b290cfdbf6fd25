//go:build e2e && linux

package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/sortie/sortie/test/testenv"
)

// imports makes the project's job file from another launcher's.
func (u *user) imports(source string, flags ...string) *session {
	u.t.Helper()
	u.write(map[string]string{"old": source})
	s := u.ok(append([]string{"import", "old"}, flags...)...)
	u.job(s.out())
	return s
}

func TestImportedJobsRunOnSlurm(t *testing.T) {
	t.Parallel()
	onSlurm := func(name string, test func(t *testing.T, u *user)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newUser(t, "slurm"))
		})
	}
	onSlurm("a master and workers", func(t *testing.T, u *user) {
		u.write(map[string]string{"trainer/task.py": `
import json, os, socket, sys, time
config = json.loads(os.environ["TF_CONFIG"])
host, port = config["cluster"]["master"][0].split(":")
if config["task"]["type"] == "master":
    server = socket.create_server(("", int(port)))
    heard = sorted(server.accept()[0].recv(99).decode() for _ in config["cluster"]["worker"])
    open(sys.argv[-1] + "/heard", "w").write(" ".join(heard + sys.argv[1:-1]))
    sys.exit()
while (client := socket.socket()).connect_ex((host, int(port))):
    time.sleep(0.1)
client.send("{type}{index}".format(**config["task"]).encode())
time.sleep(600)
`})
		u.imports(`
trainingInput:
  scaleTier: CUSTOM
  masterType: n1-highcpu-2
  workerType: n1-highcpu-2
  workerCount: 2
  pythonModule: trainer.task
  args: ["it's $5"]
  jobDir: gs://my-lab/job
`)
		u.ok("run")
		equal(t, "what the master heard", u.collected("outputs/heard"), "worker0 worker1 it's $5 --job-dir")
	})
	onSlurm("a tuning file", func(t *testing.T, u *user) {
		u.write(map[string]string{"train.sh": `echo "$@" > flags; echo "{\"step\": 1, \"accuracy\": ${1#*=}}" >> "$SORTIE_METRICS"`})
		u.imports(`
trainingInput:
  masterType: n1-highcpu-2
  hyperparameters:
    algorithm: GRID_SEARCH
    hyperparameterMetricTag: accuracy
    maxTrials: 3
    maxParallelTrials: 3
    params:
      - {parameterName: layers, type: INTEGER, minValue: 1, maxValue: 3}
      - {parameterName: epochs, type: INTEGER, minValue: 5, maxValue: 5}
`).says("the file has no command")
		u.ok("run", "--", "sh", "train.sh").says("3 succeeded; best is trial 3")
		equal(t, "the best trial's flags", u.collected("trials/3/work/flags"), "--layers=3 --epochs=5\n")
	})
	onSlurm("the tasks of an srun, made portable", func(_ *testing.T, u *user) {
		u.imports("#SBATCH -N 2 --ntasks-per-node=2 --mem=500\nsrun sh -c 'echo rank $SLURM_PROCID.$SLURM_LOCALID of $SLURM_NTASKS'\n", "--portable")
		u.ok("run").says("rank 0.0 of 4", "rank 1.1 of 4", "rank 2.0 of 4", "rank 3.1 of 4")
	})
}

func TestImportedSkyPilotTaskFindsItsMounts(t *testing.T) {
	t.Parallel()
	u := newUser(t, "local")
	u.write(map[string]string{"conf/a.yaml": "lr: 1\n"})
	u.imports(`
file_mounts:
  /conf: ./conf
  /results: {name: some-bucket, mode: MOUNT}
  settings: ./conf/a.yaml
envs: {OUT: /results/copy}
run: |
  cat settings
  cd /
  sh -c 'cat /conf/a.yaml' >"$OUT"
  cat ~/sky_workdir/conf/a.yaml
`)
	u.ok("run").prints("lr: 1\nlr: 1\n")
	equal(t, "the result", u.collected("outputs/results/copy"), "lr: 1\n")
}

func TestImportedRayClusterPassesCheck(t *testing.T) {
	t.Parallel()
	u := newUser(t, "gce")
	source, err := os.ReadFile("../../internal/project/importer/testdata/cluster.yaml")
	testenv.Must(t, err)
	u.write(map[string]string{"train.py": "", "corpus/text": ""})
	u.imports(string(source)).says("--kind gce --project PROJECT --zone us-central1-f")
	u.ok("check", "--", "python", "train.py").says("billed: 1 x n2-standard-2", "billed: 7 x Spot")
}

func TestImportCommand(t *testing.T) {
	t.Parallel()
	u := newUser(t, "local")
	const source = "#SBATCH -A lab -C 'a|b' --exclusive --wait\ntrue\n"
	s := u.command("import", "--json", "-")
	s.cmd.Stdin = strings.NewReader(source)
	result := decode[map[string]any](s.start().wait().exits(0))
	s.says("warning: not carried over: line 1: --wait", `"not_carried": [`, `\nrun: true\n`)
	add := u.command()
	add.cmd.Path, add.cmd.Args = "/bin/sh", []string{"sh", "-c", `sortie() { "$0" "$@"; }; ` + result["target"].(string), binary()}
	add.start().wait().exits(0).says("added cluster")

	u.write(map[string]string{"notes.txt": "hello", "config.yaml": "trainingInput:\n  workerCount: ${WORKERS}"})
	u.try("import", "notes.txt").exits(1).prints("").says("not a kind of file", "fix: ")
	u.try("import", "config.yaml").exits(1).prints("").says("unexpanded variable ${WORKERS}", "envsubst")
	u.try("import", "missing").exits(1).says("missing")
	u.try("import").exits(2)
}
