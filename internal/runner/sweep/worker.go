// Package sweep is the runner's part that runs a sweep. There is no controller: each
// worker claims the next trial in the store, leads it as a run of its own, and goes on.
package sweep

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"math"
	"time"

	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/plan/search"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/runner/leader"
	"github.com/sortie/sortie/internal/runner/link"
	"github.com/sortie/sortie/internal/runner/node"
	"github.com/sortie/sortie/internal/store"
)

// A Worker runs a sweep's trials one after another.
type Worker struct {
	leader.Config
	// Tasks is how many workers a scheduler has queued, if one has. An allocation then lasts for one trial.
	Tasks int

	record *run.Record
	// lead runs one trial. It is leader.Run unless a test has set it.
	lead func(context.Context, leader.Config) (int, error)
}

// Run takes trials for as long as this job should. The worker that ends the last one concludes the sweep.
func (w *Worker) Run(evicted context.Context) error {
	ctx := context.WithoutCancel(evicted)
	if w.lead == nil {
		w.lead = leader.Run
	}
	owns, err := leader.Claim(ctx, w.Config)
	if !owns {
		return err
	}
	w.record, err = run.Read(ctx, w.Store, w.Plan.ID)
	if err != nil {
		return err
	}

	for evicted.Err() == nil {
		trial, err := w.take(ctx)
		if trial == nil {
			return errors.Join(err, w.conclude(ctx)) // Other workers may have done the rest, whatever the error.
		}
		if ended, err := w.runTrial(evicted, trial); !ended {
			return err
		}
		if err := w.record.Refresh(ctx, w.Store); err != nil {
			return err
		}
		if w.yieldAllocation(ctx) {
			break
		}
	}
	return w.conclude(ctx)
}

// yieldAllocation reports whether the job ends after a trial, and requeues it if more are wanted.
// A site that will not requeue leaves the worker its allocation to go on in.
func (w *Worker) yieldAllocation(ctx context.Context) bool {
	if w.Tasks >= w.Plan.Sweep.Trials {
		return true
	}
	if w.Tasks == 0 || !w.record.WantsTrials() {
		return false
	}
	return w.Allocation.Requeue(ctx) == nil
}

// take returns the trial that this worker was cut off in, or claims the next, or returns nil.
func (w *Worker) take(ctx context.Context) (*run.Trial, error) {
	for _, t := range w.record.Trials {
		if t.State == run.Running && t.Worker == w.Worker && w.record.Result == nil {
			return &t, nil
		}
	}

	for w.record.WantsTrials() {
		trial := w.nextTrial()
		err := store.CreateJSON(ctx, w.Store, w.record.Folder().Trial(trial.Number), trial)
		if err == nil {
			return trial, nil
		}
		if !errors.Is(err, fs.ErrExist) {
			return nil, err
		}

		if err := w.record.Refresh(ctx, w.Store); err != nil {
			return nil, err
		}
		if len(w.record.Trials) < trial.Number { // A shared filesystem has yet to list it.
			w.record.Trials = append(w.record.Trials, run.UnreadTrial(trial.Number))
		}
	}
	return nil, nil
}

// nextTrial chooses the next trial's values from what the earlier ones have shown.
func (w *Worker) nextTrial() *run.Trial {
	sweep := w.Plan.Sweep
	var earlier []search.Observation
	for _, t := range w.record.Trials {
		if t.Values == nil {
			continue
		}
		loss := math.Inf(1)
		if t.HasResult() {
			loss = run.Loss(sweep, *t.Value)
		}
		earlier = append(earlier, search.Observation{Values: t.Values, Loss: loss})
	}

	number := len(w.record.Trials) + 1
	return &run.Trial{
		Number:  number,
		Worker:  w.Worker,
		State:   run.Running,
		Started: time.Now(),
		Values:  search.Next(sweep, cmp.Or(sweep.Seed, w.Plan.ID), number, earlier),
	}
}

// runTrial leads a trial, and reports whether it has ended. If not, the platform will start this worker again.
func (w *Worker) runTrial(evicted context.Context, trial *run.Trial) (ended bool, err error) {
	ctx := context.WithoutCancel(evicted)
	config := w.Config
	config.Plan = w.Plan.Trial(trial.Number, trial.Values)
	config.Plan.Created = trial.Started
	folder := run.Folder(config.Plan.ID)
	if err := store.PutJSON(ctx, w.Store, folder.Plan(), config.Plan); err != nil {
		return false, err
	}

	t := &tracker{Worker: w, trial: trial, folder: folder}
	stopTracking := t.start(ctx)
	_, leadErr := w.lead(evicted, config)
	stopTracking()

	// A leader that returns an error may still have ended the trial.
	result, err := w.resultOf(ctx, config.Plan)
	if result == nil {
		return false, errors.Join(leadErr, err)
	}
	closeErr := t.close(ctx, *result)
	return closeErr == nil, errors.Join(leadErr, err, closeErr)
}

// resultOf returns the result of a trial whose leader has returned, or nil if the trial is to go on.
// It ends a trial that was cut off for good, and returns that result even if it cannot be stored.
func (w *Worker) resultOf(ctx context.Context, p *plan.Plan) (*run.Result, error) {
	record, err := run.Read(ctx, w.Store, p.ID)
	if err != nil {
		return nil, err
	}
	if record.Result != nil {
		return record.Result, nil
	}

	// The question is only whether anything will take the trial up again. If so, that leader sees to any cancel or end.
	cutOff := run.Attempt{{Kind: run.Ended, Outcome: record.Current().Outcome()}}
	if action, _ := run.Decide(p, []run.Attempt{cutOff}, run.Facts{Occasion: run.LeaderLeft}); action != run.End {
		return nil, nil
	}
	result := run.Result{Outcome: *cutOff.Outcome(), Time: time.Now()}
	return &result, run.Conclude(ctx, w.Store, record.Folder(), result)
}

// conclude ends the sweep if no work is left.
func (w *Worker) conclude(ctx context.Context) error {
	if err := w.record.Refresh(ctx, w.Store); err != nil {
		return err
	}
	if w.record.Result != nil || w.record.HasWorkLeft() {
		return nil
	}
	result := run.Result{Outcome: w.record.SweepOutcome(), Time: time.Now()}
	return run.EnsureConcluded(ctx, w.Store, w.record.Folder(), result)
}

// Dismiss tells the machines that follow this worker that it has no more trials.
func (w *Worker) Dismiss(ctx context.Context) {
	if w.record == nil || len(w.Plan.Nodes()) <= 1 {
		return
	}
	// If this fails, they leave at the sweep's end.
	_ = store.PutJSON(ctx, w.Store, w.record.Folder().Call(w.Worker), node.Call{Key: link.NewKey()})
}

// AwaitEnd waits until the other workers have ended the sweep.
func (w *Worker) AwaitEnd(evicted context.Context) {
	if w.record == nil {
		return
	}
	pause := backoff.Backoff{Min: 200 * time.Millisecond, Max: 10 * time.Second}
	for w.record.Result == nil && pause.Wait(evicted) == nil {
		_ = w.conclude(evicted) // It is tried again.
	}
}
