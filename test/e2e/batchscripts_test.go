//go:build e2e && linux

package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sortie/sortie/test/testenv"
)

// batchScripts is a project with a batch script of each common shape. Their program, probe, prints what it was given.
const batchScripts = "testdata/batch"

// A batchOutcome is what a batch script did. Its tasks print at once, so the lines are sorted.
type batchOutcome struct {
	code  int
	lines string
	// results has the name and the content of each file that ends in .result.
	results string
}

// underSbatch runs a script in a copy of the user's project, with nothing of sortie's.
func (u *user) underSbatch(script string) batchOutcome {
	u.t.Helper()
	folder := u.there + "/plain"
	testenv.Must(u.t, os.CopyFS(u.hostPath(folder), os.DirFS(u.dir)))
	u.admin("login", "chown -R alice "+folder)

	login := fmt.Sprintf("bash -lc 'cd %s && sbatch --wait --output=%%j.log %s'", folder, script)
	output, err := exec.Command("ssh", "-F", u.rig.SSHConfig(), "login", login).CombinedOutput()
	if !strings.Contains(string(output), "Submitted batch job") {
		u.t.Fatalf("sbatch: %v\n%s", err, output)
	}
	outcome := readOutcome(u.t, u.hostPath(folder), "*.log")
	if exit := new(exec.ExitError); errors.As(err, &exit) {
		outcome.code = exit.ExitCode()
	}
	return outcome
}

// afterImport imports a script of the user's project, and runs the job file as it comes.
func (u *user) afterImport(script string) batchOutcome {
	u.t.Helper()
	u.job(u.ok("import", script).out())
	s := u.try("run")
	if s.code == 125 {
		u.t.Fatalf("the job did not run: %s", s)
	}
	outcome := readOutcome(u.t, filepath.Join(u.dir, "sortie-runs"), "main.*.log")
	outcome.code = s.code
	return outcome
}

// waitsForStep matches what srun says on a busy machine, if the step before it has not been cleared away yet.
var waitsForStep = regexp.MustCompile(`^srun: .*(step creation|Step created)`)

// readOutcome reads the results below a folder, and the logs there, whose names match a pattern.
func readOutcome(t testing.TB, folder, logPattern string) batchOutcome {
	t.Helper()
	var printed, results []string
	for _, name := range files(t, folder) {
		base := filepath.Base(name)
		isLog, _ := filepath.Match(logPattern, base)
		if !isLog && filepath.Ext(base) != ".result" {
			continue
		}
		content, err := os.ReadFile(filepath.Join(folder, name))
		testenv.Must(t, err)
		for line := range strings.Lines(string(content)) {
			switch {
			case waitsForStep.MatchString(line):
			case isLog:
				printed = append(printed, line)
			default:
				results = append(results, base+": "+line)
			}
		}
	}

	slices.Sort(printed)
	slices.Sort(results)
	return batchOutcome{lines: strings.Join(printed, ""), results: strings.Join(results, "")}
}

// doesAsUnderSbatch checks that a script does the same both ways, and that this includes printing each of wanted.
func (u *user) doesAsUnderSbatch(script string, wanted ...string) {
	u.t.Helper()
	before := u.underSbatch(script)
	after := u.afterImport(script)
	if after != before {
		const form = "exit code %d\n%s%s"
		u.t.Fatalf("under sbatch: "+form+"\nafter import: "+form,
			before.code, before.lines, before.results, after.code, after.lines, after.results)
	}
	for _, want := range wanted {
		if !strings.Contains(after.lines+after.results, want) {
			u.t.Errorf("want %q in:\n%s%s", want, after.lines, after.results)
		}
	}
}

func (u *user) copyBatchScripts() {
	testenv.Must(u.t, os.CopyFS(u.dir, os.DirFS(batchScripts)))
}

func TestImportedBatchScriptsDoWhatTheyDid(t *testing.T) {
	t.Parallel()
	for script, wanted := range map[string][]string{
		"task-per-gpu.sh":    {"g1 [--lr 0.1] CUDA_VISIBLE_DEVICES=", "SLURM_GPUS_PER_TASK=1", "SLURM_PROCID=1"},
		"task-per-rank.sh":   {"world of 4\n", "c2 [train] MASTER_ADDR=c1 ", "SLURM_LOCALID=1", "SLURM_PROCID=3"},
		"launcher-string.sh": {"c2 [--node_rank 1 --early_rank 0 --master c1]", "log.result: c1 ["},
		"background-loop.sh": {"c1 [head]", "c2 [worker 1]", "c1 [driver]"},
		"hostfile.sh":        {"hosts.result: c2 slots=2\n", "c1 [--hostfile hosts.result]"},
		"steps-in-turn.sh":   {"c2 [second prepared on c1]", "the third step gave 3\n"},
		"helper-script.sh":   {"c2 [--rank 2 of 4 it's $5]"},
		"array.sh":           {"c2 [--fold 5 of 2 with 0 arguments]", "fold3.result: c1 ["},
		"one-task.sh":        {"SLURM_CPUS_PER_TASK=2", "SLURM_JOB_NAME=my-name", "SLURM_NTASKS=1", "0 matches, loaded 1\n"},
	} {
		t.Run(script, func(t *testing.T) {
			t.Parallel()
			u := newUser(t, "slurm")
			u.copyBatchScripts()
			u.doesAsUnderSbatch(script, wanted...)
		})
	}
}
