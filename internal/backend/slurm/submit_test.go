//go:build unix

package slurm

import (
	"errors"
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/test/testenv"
)

func TestParseSubmitted(t *testing.T) {
	for stdout, want := range map[string]string{
		"123\n":      "123",
		"123;east\n": "123;east",
		"Submitted batch job 123 on cluster east\n": "123;east",
		"You have 40 hours left\n77\n":              "77",
		"quota 12 exceeded":                         "",
	} {
		equal(t, stdout, parseSubmitted(stdout), want)
	}
}

func TestSubmitSendsTheScriptAndPassesOnNotices(t *testing.T) {
	f := newFakeSlurm(t)
	f.on("sbatch", reply{stdout: "7\n", stderr: "sbatch: error: no such feature 42, ignoring\n\nsbatch: 40 hours left"})
	request := requestFor(leastPlan())

	receipt, err := f.Submit(t.Context(), request)
	testenv.Must(t, err)
	equal(t, "the receipt", receipt, run.Receipt{
		Native:  "7",
		Notices: []string{"sbatch: no such feature 42, ignoring", "sbatch: 40 hours left"},
	})
	sbatch := f.onlyCall(t, "sbatch")
	equal(t, "the command", sbatch.line, "sbatch --parsable")
	equal(t, "its folder", sbatch.dir, f.store.Path("runs/"+runID+"/launches/1"))
	equal(t, "its input", sbatch.stdin, request.Text)
}

func TestSbatchGetsNoVariableThatWouldChangeTheJob(t *testing.T) {
	f := newFakeSlurm(t)
	kept := f.env.With(shell.Environ{"SLURM_CONF": "/etc/slurm.conf", "SBATCH_ACCOUNT": "lab"})
	f.env = kept.With(shell.Environ{
		// These come from an enclosing allocation.
		"SLURM_JOB_ID":         "999",
		"PMIX_RANK":            "3",
		"CUDA_VISIBLE_DEVICES": "0",
		// These would beat the script's lines.
		"SBATCH_JOB_NAME": "other",
		"SBATCH_REQUEUE":  "1",
		"SBATCH_EXPORT":   "NONE",

		"SQUEUE_STATES": "PD",
		"SORTIE_DEBUG":  "1",
		"TOKEN":         "hunter2",
	})
	p := leastPlan()
	p.Roles[0].Secrets = []string{"TOKEN"}

	_, err := f.Submit(t.Context(), requestFor(p))
	testenv.Must(t, err)
	equal(t, "the variables", f.onlyCall(t, "sbatch").env, kept)
}

func TestPercentSignInTheRootIsEscaped(t *testing.T) {
	script := string(requestFor(leastPlan()).Text)
	equal(t, "a job's", submitArgs("/100%j", script), []string{"--parsable", "--output=/100%%j/runner.log"})

	script = string(requestFor(sweepPlan(2)).Text)
	equal(t, "an array's", submitArgs("/100%j", script), []string{"--parsable", "--output=/100%%j/runner.log.%a"})
}

func TestRefusedSubmitQuotesSlurm(t *testing.T) {
	f := newFakeSlurm(t)
	f.on("sbatch", refusal("QOSMaxSubmitJobPerUserLimit"))
	_, err := f.Submit(t.Context(), requestFor(leastPlan()))
	equal(t, "the problem", spelledOut(problem.From(err)), "error slurm-request-invalid: Slurm refused the job: "+
		"QOSMaxSubmitJobPerUserLimit | `sortie check` prints the batch script, and `sortie ls` what you have queued")
}

func TestSbatchThatPrintsNoIDMayHaveQueued(t *testing.T) {
	f := newFakeSlurm(t)
	f.on("sbatch", reply{stdout: "Thank you"})
	_, err := f.Submit(t.Context(), requestFor(leastPlan()))
	if !errors.Is(err, backend.ErrUnknownOutcome) {
		t.Errorf("the error is %v", err)
	}
}

func TestArrayIsHalvedUntilTheSiteTakesIt(t *testing.T) {
	const accepted = "#SBATCH --requeue\n#SBATCH --array=0-4%4\n"
	f := newFakeSlurm(t)
	f.onCall("sbatch", func(c call) reply {
		if !strings.Contains(c.stdin, accepted) {
			return refusal("QOSMaxSubmitJobPerUserLimit")
		}
		return f.work(c)
	})

	request, problems := f.prepare(t, sweepPlan(20))
	testenv.Must(t, problems.Err())
	if !strings.Contains(string(request.Text), accepted) {
		t.Errorf("the check settles on\n%s", request.Text)
	}

	_, err := f.Submit(t.Context(), requestFor(sweepPlan(20)))
	testenv.Must(t, err)
	equal(t, "tries", len(f.callsOf("sbatch --parsable")), 3)
	equal(t, "jobs", f.liveJobs(), 1)
}

func TestArrayOfOneTaskIsNotHalved(t *testing.T) {
	f := newFakeSlurm(t)
	f.on("sbatch", refusal("QOSMaxSubmitJobPerUserLimit"))
	_, err := f.Submit(t.Context(), requestFor(sweepPlan(2)))
	equal(t, "whether it is refused", problem.Has(err, problem.SlurmRequestInvalid), true)
	equal(t, "tries", len(f.calls), 2)
}

func TestArrayThatMayBeQueuedIsNotSentAgain(t *testing.T) {
	f := newFakeSlurm(t)
	f.on("sbatch", reply{stderr: "sbatch: you are near your job submit limit\n" + socketTimeout, code: 1})
	_, err := f.Submit(t.Context(), requestFor(sweepPlan(20)))
	equal(t, "whether it is in doubt", errors.Is(err, backend.ErrUnknownOutcome), true)
	equal(t, "tries", len(f.calls), 1)
}

func TestReleaseCancelsOnlyTheRunsLiveJobs(t *testing.T) {
	f := newFakeSlurm(t)
	f.queue = []job{
		{id: "7", name: otherID, state: "RUNNING"}, // Another run has got this id since.
		{id: "8", name: runID, state: "PENDING"},
		{id: "9", name: runID, state: "COMPLETED"},
		{id: "10", name: runID, state: "RUNNING"},
	}
	testenv.Must(t, f.Release(t.Context(), run.Key{Run: runID, Native: "7;east"}))
	f.onlyCall(t, "squeue -M east ")
	equal(t, "the command", f.onlyCall(t, "scancel").line, "scancel -M east 8 10")
}
