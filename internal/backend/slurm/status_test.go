//go:build unix

package slurm

import (
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/test/testenv"
)

// evidence is what Slurm has of job 7. In squeue's and sacct's rows, RUN stands for the run's id.
type evidence struct{ squeue, sacct, log string }

func (e evidence) status(t *testing.T) run.Status {
	f := newFakeSlurm(t)
	f.on("squeue", reply{stdout: strings.ReplaceAll(e.squeue, "RUN\n", runID+"\n")})
	f.on("sacct", reply{stdout: strings.ReplaceAll(e.sacct, "RUN\n", runID+"\n")})
	testenv.Write(t, string(f.store), map[string]string{run.Folder(runID).RunnerLog(): e.log})

	key := run.Key{Run: runID, Native: "7"}
	statuses, err := f.Status(t.Context(), []run.Key{key})
	testenv.Must(t, err)
	return statuses[key]
}

func TestStatesMapToPhasesAndReasons(t *testing.T) {
	for _, c := range []struct {
		states string
		phase  run.Phase
		reason run.Reason
	}{
		{"PENDING CONFIGURING REQUEUED REQUEUE_FED REQUEUE_HOLD RESV_DEL_HOLD SPECIAL_EXIT", run.PhaseQueued, ""},
		{"RUNNING COMPLETING RESIZING SIGNALING STAGE_OUT STOPPED SUSPENDED", run.PhaseRunning, ""},
		{"COMPLETED FAILED", run.PhaseEnded, ""},
		{"CANCELLED", run.PhaseEnded, run.ReasonCancelled},
		{"TIMEOUT DEADLINE", run.PhaseEnded, run.ReasonTimeLimit},
		{"OUT_OF_MEMORY", run.PhaseEnded, run.ReasonOutOfMemory},
		{"PREEMPTED", run.PhaseEnded, run.ReasonPreempted},
		{"NODE_FAIL BOOT_FAIL", run.PhaseEnded, run.ReasonNodeLost},
	} {
		for state := range strings.FieldsSeq(c.states) {
			status := job{state: state}.status()
			equal(t, "the phase of "+state, status.Phase, c.phase)
			equal(t, "the reason of "+state, status.Reason, c.reason)
		}
	}
}

func TestStatus(t *testing.T) {
	queued := func(detail string) run.Status {
		return run.Status{Phase: run.PhaseQueued, Native: "7", Detail: detail}
	}
	ended := func(reason run.Reason, detail string) run.Status {
		return run.Status{Phase: run.PhaseEnded, Native: "7", Reason: reason, Detail: detail}
	}
	absent := run.Status{Phase: run.PhaseAbsent, Detail: "Slurm no longer knows the job, and it left no result"}

	for name, c := range map[string]struct {
		seen evidence
		want run.Status
	}{
		"a known wait": {
			evidence{squeue: "7|PENDING|0|0|QOSMaxJobs|RUN\n"},
			queued("you are at a limit of its QOS (QOSMaxJobs)"),
		},
		"an unknown wait":  {evidence{squeue: "7|PENDING|0|0|Licenses|RUN\n"}, queued("Licenses")},
		"an unknown state": {evidence{squeue: "7|EXPEDITING|0|0|None|RUN\n"}, queued("Slurm says EXPEDITING")},
		"a job with its run's name": {
			evidence{squeue: "8|RUNNING|0|0|None|v1.2.RUN\n"},
			run.Status{Phase: run.PhaseRunning, Native: "8"},
		},
		"another run of that name": {evidence{squeue: "7|RUNNING|0|0|None|v1.2." + otherID}, absent},
		"a renamed job":            {evidence{squeue: "CLUSTER: east\n7|PENDING|0|0|None|mine\n"}, queued("")},
		"it may yet be requeued": {
			evidence{squeue: "7|PREEMPTED|2|1|None|RUN\n"},
			run.Status{
				Phase:    run.PhaseQueued,
				Native:   "7",
				Requeues: 3,
				Detail:   "it was preempted, and Slurm may requeue it",
			},
		},
		"it will not be": {
			evidence{squeue: "7|PREEMPTED|0|0|None|RUN\n"},
			ended(run.ReasonPreempted, "Slurm preempted it"),
		},
		"it could not start": {
			evidence{squeue: "7|FAILED|0|0|JobLaunchFailure|RUN\n"},
			ended("", "Slurm says FAILED (JobLaunchFailure); compute nodes must be able to write to the target's root"),
		},
		"its log has a last word": {
			evidence{squeue: "7|FAILED|0|0|NonZeroExitCode|RUN\n", log: startMark + "\nno space left\n"},
			ended("", "Slurm says FAILED; its log ends: no space left"),
		},
		"cancelled by someone": {
			evidence{sacct: "7|CANCELLED by 1234|RUN\n"},
			ended(run.ReasonCancelled, "cancelled through Slurm"),
		},
		"a long state": {
			evidence{sacct: "7|OUT_OF_MEMORY|RUN\n"},
			ended(run.ReasonOutOfMemory, "Slurm killed it for using more memory than it asked for"),
		},
		"a step's row": {
			evidence{sacct: "7|COMPLETED|RUN\n7.0|CANCELLED|step\n", log: startMark + "\n"},
			ended("", "Slurm says COMPLETED"),
		},
		"accounting lags":   {evidence{sacct: "7|RUNNING|RUN\n"}, absent},
		"the id was reused": {evidence{squeue: "7|RUNNING|0|0|None|" + otherID}, absent},
		"a duplicate has ended": {
			evidence{squeue: "7|COMPLETED|0|0|None|RUN\n8|RUNNING|0|0|None|RUN\n"},
			run.Status{Phase: run.PhaseRunning, Native: "8"},
		},
		"both have ended": {
			evidence{squeue: "8|COMPLETED|0|0|None|RUN\n7|TIMEOUT|0|0|None|RUN\n"},
			ended(run.ReasonTimeLimit, "Slurm stopped it at its time limit"),
		},
	} {
		t.Run(name, func(t *testing.T) { equal(t, "the status", c.seen.status(t), c.want) })
	}
}

func TestJobNameIsTheUsersAndThenTheID(t *testing.T) {
	for name, want := range map[string]string{
		"cartpole":               "cartpole." + runID,
		"café $(id) | v2":        "café_id_v2." + runID,
		strings.Repeat("é", 200): strings.Repeat("é", 60) + "." + runID,
	} {
		p := leastPlan()
		p.Name = name
		equal(t, "the job's name", jobName(p), want)
	}
}

func TestLogOutlastsSlurmsMemory(t *testing.T) {
	const (
		cancelled = "*** JOB 7 ON c1 CANCELLED AT 1 "
		killed    = "slurmstepd: error: Detected 1 oom_kill event in StepId=7.batch.\n"
	)
	for log, want := range map[string]run.Reason{
		cancelled + "***\n":                                                run.ReasonCancelled,
		cancelled + "DUE TO NODE FAILURE ***\n":                            run.ReasonNodeLost,
		cancelled + "DUE TO PREEMPTION ***\n":                              run.ReasonPreempted,
		cancelled + "DUE TO TIME LIMIT ***\n" + killed:                     run.ReasonTimeLimit,
		cancelled + "DUE TO JOB REQUEUE ***\n" + startMark + "\n" + killed: run.ReasonOutOfMemory,
	} {
		status := evidence{log: log}.status(t)
		equal(t, "the phase after "+log, status.Phase, run.PhaseEnded)
		equal(t, "the reason after "+log, status.Reason, want)
	}
}

func TestStatusAsksEachClusterOnce(t *testing.T) {
	f := newFakeSlurm(t)
	f.queue = []job{{id: "7", name: runID, state: "RUNNING"}}
	keys := []run.Key{
		{Run: runID},
		{Run: otherID, Native: "8"},
		{Run: "1t6qtcwern5a", Native: "9"},
		{Run: "1t6qtcwern5b", Native: "3;east"},
	}

	statuses, err := f.Status(t.Context(), keys)
	testenv.Must(t, err)
	equal(t, "statuses", len(statuses), 4)
	equal(t, "the job that is found by name", statuses[keys[0]], run.Status{Phase: run.PhaseRunning, Native: "7"})
	equal(t, "calls", len(f.calls), 4)
	f.onlyCall(t, "squeue --noheader")
	f.onlyCall(t, "squeue -M east")
	f.onlyCall(t, "sacct --noheader --parsable2 --allocations --jobs=8,9 ")
	f.onlyCall(t, "sacct -M east --noheader --parsable2 --allocations --jobs=3 ")
}
