//go:build e2e && linux

package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/sortie/sortie/test/testenv"
)

// recipeFile matches a fenced block whose first line names its file.
var recipeFile = regexp.MustCompile("(?s)```\\w+\n# (\\S+)\n(.*?)```")

// writeRecipe gives the user the files under one heading of the page of recipes.
func (u *user) writeRecipe(heading string) {
	u.t.Helper()
	page, err := os.ReadFile("../../docs/guides/frameworks.md")
	testenv.Must(u.t, err)
	_, section, _ := strings.Cut(string(page), "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")

	blocks := recipeFile.FindAllStringSubmatch(section, -1)
	if blocks == nil {
		u.t.Fatalf("there is no recipe under %q", heading)
	}
	for _, block := range blocks {
		u.write(map[string]string{block[1]: block[2]})
	}
}

// withFramework returns a user whose jobs run in a framework's environment, and inside the rig, which has no route out.
func withFramework(t *testing.T, kind, environment string) *user {
	return newUser(t, kind, "--setup", "export PATH="+testenv.Tools(t, environment)+":$PATH",
		"--env", "OMP_NUM_THREADS=1", "--env", "HF_HUB_OFFLINE=1", "--env", "HF_HUB_DISABLE_TELEMETRY=1",
		"--env", "WANDB_ERROR_REPORTING=false")
}

func TestHydraRecipe(t *testing.T) {
	t.Parallel()
	u := withFramework(t, "ssh", "torch")
	u.writeRecipe("Hydra")
	u.ok("run").says("2 succeeded", "as name=value")
	u.ok("logs", "latest.1").prints("lr 0.01, depth 4: first, rough try\n")
	u.ok("logs", "latest.2").prints("lr 0.1, depth 4: first, rough try\n")
}

func TestResumeSignalRecipe(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "python3")
	u := newUser(t, "local")
	u.writeRecipe("The resume signal in a plain script")
	s := u.ok("run", "--time", "10s")
	if !regexp.MustCompile(`^(from step 0\n)+(from step [1-9]\d*\n)+finished\n$`).MatchString(s.out()) {
		t.Fatal(s)
	}
}

const switchScript = `import argparse
parser = argparse.ArgumentParser()
parser.add_argument("--augment", action="store_true")
print(parser.parse_args())
`

func TestSweepFitsItsScriptOrStops(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "python3")
	u := newUser(t, "local")
	u.write(map[string]string{"train.py": switchScript})
	u.job("{run: python3 train.py, sweep: {params: {augment: [true, false]}}}")
	u.ok("run")
	u.ok("logs", "latest.1").prints("Namespace(augment=True)\n")
	u.ok("logs", "latest.2").prints("Namespace(augment=False)\n")

	u.job("{run: python3 train.py, sweep: {params: {seed: {min: 1, max: 50, type: int}}}}")
	u.try("run").exits(1).says("3 of 50 trials", "died of their arguments", "does not know --seed", "`sweep.args`")
}

func TestSlurmsRanksAreTheProcesses(t *testing.T) {
	t.Parallel()
	u := newUser(t, "slurm")
	u.write(map[string]string{
		"probe": "#!/bin/sh\necho $RANK $SLURM_PROCID/$SLURM_NTASKS $SLURM_LOCALID/$SLURM_NTASKS_PER_NODE $SLURM_NODEID\n",
	})
	u.job("{framework: torch, num_nodes: 2, procs_per_node: 2, run: ./probe}")
	equal(t, "the ranks", sortedLines(u.ok("run").out()),
		"main/0 0 0/4 0/2 0\nmain/1 1 1/4 1/2 0\nmain/2 2 2/4 0/2 1\nmain/3 3 3/4 1/2 1\n")
	equal(t, "those of separate trainings", sortedLines(u.ok("run", "--framework", "none", "--procs-per-node", "1").out()),
		"main/0 / / 0\nmain/1 / / 1\n")
}

func TestJobThatRequeuesItselfIsNotPreempted(t *testing.T) {
	t.Parallel()
	u := newUser(t, "slurm")
	u.job(`
resume: true
run: |
  scontrol show hostnames 'n[1-2]' | tee -a log
  [ $SORTIE_ATTEMPT = 2 ] || scontrol requeue $SLURM_JOB_ID
`)
	u.ok("run").prints("n1\nn2\nn1\nn2\n").says("attempt 1 ended: the job requeued itself")
}

// commitProject makes the user's project a repository, whose only tag is one commit behind. It returns the commit.
func (u *user) commitProject() string {
	testenv.Program(u.t, "git")
	const script = `git init -qb trunk; git config user.name t; git config user.email t@example.com
git remote add origin https://lab:password@example.com/lab/project.git
git commit -q --allow-empty -m first; git tag -a v1.0 -m release
git add .; git commit -qm second; git rev-parse HEAD`
	return strings.TrimSpace(mustTool(u.t, u.dir, nil, "sh", "-ec", script))
}

func TestGitWorksInAJob(t *testing.T) {
	everywhere(t, func(t *testing.T, u *user) {
		u.job("run: git rev-parse HEAD; git describe --dirty; git branch --show-current; git remote get-url origin; touch result")
		u.write(map[string]string{"notes": "committed"})
		commit := u.commitProject()
		u.write(map[string]string{"notes": "changed"})

		u.ok("run").prints(commit + "\nv1.0-1-g" + commit[:7] + "-dirty\ntrunk\nhttps://example.com/lab/project.git\n")
		home := filepath.Join(u.dir, "sortie-runs", u.status().ID, "work")
		equal(t, "what came home", strings.Join(files(t, home), " "), "result")
	}, "slurm", "vertex")
}
