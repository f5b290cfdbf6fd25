//go:build unix

package slurm

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/test/testenv"
)

const socketTimeout = "error: Socket timed out on send/recv operation"

// A fault is one way in which a command goes wrong.
type fault struct {
	name string
	// doesWork is set if the command takes effect first.
	doesWork bool
	// prints is set if it then also prints its answer.
	prints bool
	ending reply
}

var commandFaults = []fault{
	{name: "fails", ending: reply{stderr: "error: Unspecified error", code: 1}},
	{name: "cannot reach the controller", ending: reply{stderr: "error: Unable to contact slurm controller", code: 1}},
	{name: "hangs", ending: reply{hangs: true}},
	{name: "is killed", ending: reply{code: 128 + 9}},
	{name: "works and loses the answer", doesWork: true, ending: reply{stderr: socketTimeout, code: 1}},
	{name: "works and hangs", doesWork: true, ending: reply{hangs: true}},
	{name: "works and is killed", doesWork: true, ending: reply{code: 128 + 9}},
	{name: "works and is hung up on", doesWork: true, ending: reply{code: 128 + 1}},
	{name: "works, answers and fails", doesWork: true, prints: true, ending: reply{stderr: "wrapper failed", code: 1}},
}

// strike makes the first call whose line starts with prefix go wrong. The result tells whether that has happened.
func (f *fakeSlurm) strike(prefix string, how fault) (wasStruck *bool) {
	wasStruck = new(bool)
	f.onCall(prefix, func(c call) reply {
		if *wasStruck {
			return f.work(c)
		}
		*wasStruck = true

		ending := how.ending
		if how.doesWork {
			answer := f.work(c)
			if how.prints {
				ending.stdout = answer.stdout
			}
		}
		return ending
	})
	return wasStruck
}

// commandName returns the start of a call's line: the program and its first option, without any id or value.
func commandName(c call) string {
	words := strings.Fields(c.line)
	option, _, _ := strings.Cut(strings.TrimRight(words[1], "0123456789"), "=")
	return words[0] + " " + option
}

// strikeEachCommand plays a scenario without faults, and then once for each fault in each command that it ran.
// commands is what it must run, so that a new call cannot go unnoticed.
func strikeEachCommand(t *testing.T, commands []string, scenario func(*testing.T, *fakeSlurm)) {
	f := newFakeSlurm(t)
	scenario(t, f)
	var ran []string
	for _, c := range f.calls {
		ran = append(ran, commandName(c))
	}
	slices.Sort(ran)
	equal(t, "the commands", slices.Compact(ran), commands)

	for _, command := range commands {
		for _, how := range commandFaults {
			t.Run(command+" "+how.name, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					f.calls = nil
					f.queue = nil
					f.overrides = nil
					f.identity.Store(nil)
					wasStruck := f.strike(command, how)

					began := time.Now()
					scenario(t, f)
					equal(t, "whether it was struck", *wasStruck, true)
					if how.ending.hangs {
						equal(t, "the wait", time.Since(began), 90*time.Second)
					}
				})
			})
		}
	}
}

func TestFaultInSubmitIsNeverTakenForARefusal(t *testing.T) {
	strikeEachCommand(t, []string{"sbatch --parsable"}, func(t *testing.T, f *fakeSlurm) {
		request := requestFor(leastPlan())
		receipt, err := f.Submit(t.Context(), request)
		switch {
		case err == nil:
			equal(t, "the id", receipt.Native, "101")
			equal(t, "jobs", f.liveJobs(), 1)
		case !errors.Is(err, backend.ErrUnknownOutcome):
			equal(t, "jobs after "+err.Error(), f.liveJobs(), 0)
		}

		// Whatever was queued can be released without its id.
		if f.liveJobs() > 0 && err != nil {
			testenv.Must(t, f.Release(t.Context(), request.Key))
			equal(t, "jobs after the release", f.liveJobs(), 0)
		}
	})
}

func TestFailedQueryNeverSaysAbsent(t *testing.T) {
	commands := []string{"sacct --noheader", "squeue --noheader"}
	strikeEachCommand(t, commands, func(t *testing.T, f *fakeSlurm) {
		f.queue = []job{{id: "7", name: runID, state: "RUNNING"}}
		live := run.Key{Run: runID, Native: "7"}
		forgotten := run.Key{Run: otherID, Native: "6"}

		statuses, err := f.Status(t.Context(), []run.Key{live, forgotten})
		if err != nil {
			equal(t, "the problem", problem.First(err).ID, problem.SchedulerUnreachable)
			equal(t, "statuses beside an error", len(statuses), 0)
			return
		}
		// Only squeue can say that a job is gone. Accounting is optional.
		equal(t, "the live job", statuses[live].Phase, run.PhaseRunning)
		equal(t, "the forgotten job", statuses[forgotten].Phase, run.PhaseAbsent)
	})
}

func TestReleaseMayBeRepeatedAfterAFault(t *testing.T) {
	strikeEachCommand(t, []string{"scancel ", "squeue --noheader"}, func(t *testing.T, f *fakeSlurm) {
		f.queue = []job{{id: "7", name: runID, state: "RUNNING"}, {id: "8", name: otherID, state: "RUNNING"}}
		key := run.Key{Run: runID, Native: "7"}
		if err := f.Release(t.Context(), key); err == nil {
			equal(t, "the job after a release that succeeded", f.queue[0].state, "CANCELLED")
		}

		for range 2 {
			testenv.Must(t, f.Release(t.Context(), key))
		}
		equal(t, "the job", f.queue[0].state, "CANCELLED")
		equal(t, "the other run's job", f.queue[1].state, "RUNNING")
	})
}

func TestFaultInPrepareLeavesARequestAndQueuesNothing(t *testing.T) {
	commands := []string{"sbatch --test-only", "scontrol --oneliner", "scontrol show", "sinfo --noheader"}
	strikeEachCommand(t, commands, func(t *testing.T, f *fakeSlurm) {
		request, problems := f.prepare(t, leastPlan())
		equal(t, "whether there is a script", strings.Contains(string(request.Text), "--job-name="+runID), true)
		equal(t, "jobs", f.liveJobs(), 0)

		// Only sbatch's own words can make the job out to be at fault.
		if problem.Has(problems, problem.SlurmRequestInvalid) && isUnreachable(problems) {
			t.Errorf("a silent controller gives %s", spelledOut(problems))
		}
		// No half-read identity is kept.
		equal(t, "the cluster", f.Locate(t.Context(), plan.Target{}).Text("cluster"), "tiger at head:6817")
	})
}

func TestFaultNeverMovesARunToAnotherCluster(t *testing.T) {
	strikeEachCommand(t, []string{"scontrol show"}, func(t *testing.T, f *fakeSlurm) {
		record := &run.Record{Plan: leastPlan()}
		record.Plan.Target = targetWith(targetOptions{Cluster: "tiger at head:6817"})
		if err := f.CheckPlace(t.Context(), record); err != nil {
			equal(t, "the problem", problem.First(err).ID, problem.SchedulerUnreachable)
		}
		testenv.Must(t, f.CheckPlace(t.Context(), record))
	})
}

func TestFaultInASurveyInventsNoNeed(t *testing.T) {
	commands := []string{
		"sacctmgr --noheader",
		"sbatch --test-only",
		"scontrol --oneliner",
		"scontrol show",
		"sinfo --noheader",
		"srun --help",
	}
	strikeEachCommand(t, commands, func(t *testing.T, f *fakeSlurm) {
		overview, problems := f.Survey(t.Context(), plan.Target{})
		if len(overview.Partitions) == 0 {
			equal(t, "whether it says why it is empty", problem.Has(problems, problem.SchedulerUnreachable), true)
		}
		equal(t, "whether it needs an account", overview.NeedsAccount, false)
		equal(t, "the proposals", len(overview.Proposals), 0)
	})
}

func TestFaultInsideAJobIsAnErrorOrNoVerdict(t *testing.T) {
	for _, how := range commandFaults {
		t.Run(how.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFakeSlurm(t)
				a := f.allocation("7", "0")

				// A zero end with no error would mean that the job has no limit.
				f.strike("squeue", how)
				if end, err := a.End(t.Context()); err == nil {
					t.Errorf("the end is %v", end)
				}

				f.strike("squeue", how)
				equal(t, "the verdict", a.Verdict(t.Context()), "")

				f.strike("scontrol requeue", how)
				if err := a.Requeue(t.Context()); err == nil || errors.Is(err, errors.ErrUnsupported) {
					t.Errorf("the requeue gives %v", err)
				}
			})
		})
	}
}
