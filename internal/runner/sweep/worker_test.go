package sweep

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/run/metrics"
	"github.com/sortie/sortie/internal/runner/leader"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/journal"
	"github.com/sortie/sortie/internal/store/mem"
	"github.com/sortie/sortie/test/testenv"
)

// A testSweep is a grid over some values of one parameter. Its trials are functions.
type testSweep struct {
	t     *testing.T
	store *mem.Store
	plan  *plan.Plan
}

func newSweep(t *testing.T, values ...string) testSweep {
	t.Cleanup(func() { time.Sleep(time.Minute) }) // A journal's goroutine ends after its last pause.
	return testSweep{t: t, store: &mem.Store{}, plan: &plan.Plan{
		ID:    "s",
		Roles: []plan.Role{{Name: "main", Nodes: 1, ProcsPerNode: 1, Command: plan.Command{Script: "train"}}},
		Sweep: &plan.Sweep{
			Method: plan.Grid,
			Metric: "loss",
			Trials: len(values),
			Params: []plan.Param{{Name: "x", Values: values}},
		},
	}}
}

// A testTrial stands in for a trial's leader and its nodes.
type testTrial struct {
	testSweep
	folder run.Folder
	// x is the value of the parameter.
	x float64
}

// worker returns one whose trials each call train.
func (s testSweep) worker(number int, train func(testTrial)) *Worker {
	testenv.Must(s.t, store.PutJSON(s.t.Context(), s.store, run.Folder("s").Plan(), s.plan))
	return &Worker{
		Config: leader.Config{Store: s.store, Plan: s.plan, Worker: number, Allocation: backend.OneHost{Native: "1"}},
		lead: func(_ context.Context, c leader.Config) (int, error) {
			_, value, _ := strings.Cut(c.Plan.Roles[0].Command.String(), "--x=")
			x, err := strconv.ParseFloat(strings.Trim(value, "'"), 64)
			train(testTrial{testSweep: s, folder: run.Folder(c.Plan.ID), x: x})
			return 0, err
		},
	}
}

func (s testSweep) record() *run.Record {
	record, err := run.Read(s.t.Context(), s.store, "s")
	testenv.Must(s.t, err)
	return record
}

func (s testSweep) states() string {
	var states []run.State
	for _, trial := range s.record().Trials {
		states = append(states, trial.State)
	}
	return fmt.Sprint(states)
}

func (t testTrial) writeJournal(key string, line any) {
	writer, err := journal.NewWriter(t.store, key, t.t.TempDir())
	testenv.Equal(t.t, "the error of opening a journal", err, nil)
	testenv.Equal(t.t, "the error of writing it", json.NewEncoder(writer).Encode(line), nil)
	testenv.Equal(t.t, "the error of closing it", writer.Close(), nil)
}

func (t testTrial) log(b metrics.Batch) { t.writeJournal(t.folder.MetricsOf(1, 0), b) }

func (t testTrial) end(o run.Outcome) {
	testenv.Equal(t.t, "the error of ending a trial", run.Conclude(t.t.Context(), t.store, t.folder, run.Result{Outcome: o}), nil)
}

var success = run.Outcome{Reason: run.ReasonExited}

// lossIsX is a trial that takes a minute.
func lossIsX(t testTrial) {
	t.log(metrics.Batch{Name: "loss", Values: []float64{9, t.x}})
	time.Sleep(time.Minute)
	t.end(success)
}

// cutOff is a trial whose leader is evicted.
func cutOff(t testTrial) {
	outcome := run.Imposed(run.ReasonPreempted, "preempted")
	t.writeJournal(t.folder.Events(1), run.Event{Kind: run.Ended, Outcome: &outcome})
}

func TestWorkersShareTheTrialsAndTheLastEndsTheSweep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSweep(t, "3", "1", "4", "2")
		began := time.Now()
		var workers sync.WaitGroup
		for _, w := range []*Worker{s.worker(0, lossIsX), s.worker(1, lossIsX)} {
			workers.Go(func() { testenv.Equal(t, "a worker's error", w.Run(t.Context()), nil) })
		}
		workers.Wait()

		testenv.Equal(t, "the time taken", time.Since(began), 2*time.Minute)
		testenv.Equal(t, "the result", s.record().Result.Outcome,
			run.Outcome{Reason: run.ReasonExited, Message: "4 of 4 trials: 4 succeeded; best is trial 2, with loss 1"})
	})
}

func TestATrialThatIsCutOffIsTakenUpAgainIfItMayRepeat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSweep(t, "1", "2")
		s.plan.Resume = &plan.Resume{MaxAttempts: 2}
		testenv.Must(t, s.worker(0, cutOff).Run(t.Context()))
		testenv.Equal(t, "after the cut", s.states(), "[running]")

		other := s.worker(1, lossIsX)
		testenv.Must(t, other.Run(t.Context()))
		testenv.Equal(t, "after another worker", s.states(), "[running succeeded]")
		testenv.Equal(t, "the result so far", s.record().Result, nil)

		testenv.Must(t, s.worker(0, lossIsX).Run(t.Context()))
		other.AwaitEnd(t.Context())
		testenv.Equal(t, "after its own worker", s.states(), "[succeeded succeeded]")
		testenv.Equal(t, "the exit code", other.record.Result.ExitCode, 0)
	})
}

func TestATrialThatIsCutOffForGoodFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSweep(t, "1")
		testenv.Must(t, s.worker(0, cutOff).Run(t.Context()))
		testenv.Equal(t, "the states", s.states(), "[failed]")
		testenv.Equal(t, "its message", s.record().Trials[0].Message, "preempted")
		testenv.Equal(t, "the sweep's exit code", s.record().Result.ExitCode, 1)
	})
}

// requeueing is an allocation that the site takes back.
type requeueing struct{ backend.OneHost }

func (requeueing) Requeue(context.Context) error { return nil }

func TestAQueuedWorkerHoldsItsAllocationForOneTrial(t *testing.T) {
	for name, c := range map[string]struct {
		tasks      int
		allocation backend.Allocation
		want       string
	}{
		"a task for each trial":    {2, backend.OneHost{}, "[succeeded]"},
		"fewer tasks are requeued": {1, requeueing{}, "[succeeded]"},
		"unless the site will not": {1, backend.OneHost{}, "[succeeded succeeded]"},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := newSweep(t, "1", "2")
			w := s.worker(0, lossIsX)
			w.Tasks = c.tasks
			w.Allocation = c.allocation
			testenv.Must(t, w.Run(t.Context()))
			testenv.Equal(t, name, s.states(), c.want)
		})
	}
}

func TestATrialThatFallsBehindIsStopped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSweep(t, "1", "2", "3", "4", "5", "50")
		s.plan.Sweep.EarlyStop = true
		w := s.worker(0, func(trial testTrial) {
			if trial.x < 50 {
				flat := slices.Repeat([]float64{trial.x}, 4)
				trial.log(metrics.Batch{Name: "loss", Steps: []int64{1, 2, 3, 4}, Values: flat})
				trial.end(success)
				return
			}
			trial.log(metrics.Batch{Name: "loss", Steps: []int64{1, 2}, Values: []float64{50, 50}})
			time.Sleep(time.Minute)
			why, _ := store.Read(t.Context(), s.store, trial.folder.Cancel())
			trial.end(run.Imposed(run.ReasonCancelled, "%s", why))
		})
		testenv.Must(t, w.Run(t.Context()))
		testenv.Equal(t, "the result", s.record().Result.Message,
			"6 of 6 trials: 5 succeeded, 1 stopped; best is trial 1, with loss 1")
	})
}

func TestATrialWithNoValueSaysWhy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSweep(t, "0", "1")
		batches := []metrics.Batch{
			{Name: "loss", Values: []float64{1}, Diverged: true},
			{Name: "accuracy", Values: []float64{1}},
		}
		w := s.worker(0, func(trial testTrial) {
			trial.log(batches[int(trial.x)])
			trial.end(success)
		})
		testenv.Must(t, w.Run(t.Context()))

		trials := s.record().Trials
		testenv.Equal(t, "the value of one that diverged", trials[0].Value, nil)
		testenv.Equal(t, "its message", trials[0].Message, "its last loss was NaN, infinite or missing")
		testenv.Equal(t, "what the other logged", fmt.Sprint(trials[1].Logged), "[accuracy]")
	})
}

func TestALongCurveKeepsItsEnds(t *testing.T) {
	var long metrics.Series
	for step := range int64(1000) {
		long.Steps = append(long.Steps, step)
		long.Values = append(long.Values, float64(-step))
	}
	short := sample(long)
	testenv.Equal(t, "points", len(short.Values), 200)
	testenv.Equal(t, "the first step", short.Steps[0], 0)
	testenv.Equal(t, "the last value", short.Values[199], -999)
}

// failsWith is a trial whose process prints something, and fails.
func failsWith(output string) func(testTrial) {
	return func(t testTrial) {
		process := plan.Process{Role: "main"}
		t.writeJournal(t.folder.Events(1), run.Event{Kind: run.Started})
		t.writeJournal(t.folder.Log(1, process), output)
		t.end(run.Outcome{Reason: run.ReasonExited, ExitCode: 2, Cause: &process})
	}
}

func TestASweepStopsIfItsFirstTrialsAllDieOfTheirArguments(t *testing.T) {
	refused := failsWith("train.py: error: unrecognized arguments: --x=1")
	for name, c := range map[string]struct {
		second func(testTrial)
		want   string
	}{
		"all three":         {refused, "3 of 5 trials: 3 failed; the first 3 died of their arguments, so no more were started"},
		"one fails later":   {failsWith("RuntimeError: CUDA out of memory"), "5 of 5 trials: 5 failed"},
		"one of them works": {lossIsX, "5 of 5 trials: 1 succeeded, 4 failed; best is trial 2, with loss 2"},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := newSweep(t, "1", "2", "3", "4", "5")
			w := s.worker(0, func(trial testTrial) {
				if trial.x == 2 {
					c.second(trial)
					return
				}
				refused(trial)
			})
			testenv.Must(t, w.Run(t.Context()))
			testenv.Equal(t, name, s.record().Result.Outcome, run.Outcome{Reason: run.ReasonExited, ExitCode: 1, Message: c.want})
		})
	}
}
