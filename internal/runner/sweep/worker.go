// Package sweep is the runner's part that runs a sweep. There is no controller: each
// worker claims the next trial in the store, leads it as a run of its own, and goes on.
package sweep

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"math"
	"slices"
	"time"

	"github.com/sortie/sortie/internal/lib/backoff"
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
	// Tasks, on Slurm, is the size of the job array. There an allocation lasts for one trial.
	Tasks int

	record *run.Record
}

// Run takes trials for as long as this job should. The worker that ends the last one concludes the sweep.
func (w *Worker) Run(evicted context.Context) error {
	ctx := context.WithoutCancel(evicted)
	owns, err := leader.Claim(ctx, w.Config)
	if !owns {
		return err
	}
	if w.record, err = run.Read(ctx, w.Store, w.Plan.ID); err != nil {
		return err
	}
	for evicted.Err() == nil {
		trial, err := w.take(ctx)
		if trial == nil {
			return errors.Join(err, w.conclude(ctx))
		}
		if ended, err := w.lead(evicted, trial); !ended {
			return err
		}
		if err := w.record.Refresh(ctx, w.Store); err != nil {
			return err
		}
		// A site that will not requeue leaves the task its allocation to go on in.
		if w.Tasks >= w.Plan.Sweep.Trials || w.Tasks > 0 && w.record.WantsTrials() && w.Allocation.Requeue(ctx) == nil {
			break
		}
	}
	return w.conclude(ctx)
}

// take returns the trial that this worker was cut off in, or claims the next, or returns nil.
func (w *Worker) take(ctx context.Context) (*run.Trial, error) {
	if at := slices.IndexFunc(w.record.Trials, func(t run.Trial) bool { return t.State == run.Running && t.Worker == w.Worker }); at >= 0 && w.record.Result == nil {
		return new(w.record.Trials[at]), nil
	}
	for sweep := w.Plan.Sweep; w.record.WantsTrials(); {
		var earlier []search.Observation
		for _, t := range w.record.Trials {
			if o := (search.Observation{Values: t.Values, Loss: math.Inf(1)}); t.Values != nil {
				if t.HasResult() {
					o.Loss = run.Loss(sweep, *t.Value)
				}
				earlier = append(earlier, o)
			}
		}
		n := len(w.record.Trials) + 1
		trial := &run.Trial{Number: n, Worker: w.Worker, State: run.Running, Started: time.Now(), Values: search.Next(sweep, cmp.Or(sweep.Seed, w.Plan.ID), n, earlier)}
		if err := store.CreateJSON(ctx, w.Store, w.record.Folder().Trial(n), trial); err == nil {
			return trial, nil
		} else if !errors.Is(err, fs.ErrExist) {
			return nil, err
		}
		if err := w.record.Refresh(ctx, w.Store); err != nil {
			return nil, err
		}
		if len(w.record.Trials) < n { // a shared filesystem has yet to list it
			w.record.Trials = append(w.record.Trials, run.Trial{Number: n, State: run.Running, Worker: -1})
		}
	}
	return nil, nil
}

// lead runs a trial, and reports whether it has ended. If not, the platform will start this worker again.
func (w *Worker) lead(evicted context.Context, trial *run.Trial) (ended bool, err error) {
	ctx, c := context.WithoutCancel(evicted), w.Config
	c.Plan = w.Plan.Trial(trial.Number, trial.Values)
	c.Plan.Created = trial.Started
	folder := run.Folder(c.Plan.ID)
	if err := store.PutJSON(ctx, w.Store, folder.Plan(), c.Plan); err != nil {
		return false, err
	}
	j := &judge{Worker: w, trial: trial, folder: folder}
	judging, stop := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		for began := time.Now(); backoff.Sleep(judging, j.pace(time.Since(began))) == nil; {
			j.look(judging)
		}
	}()
	_, err = leader.Run(evicted, c)
	stop()
	<-done

	record, readErr := run.Read(ctx, w.Store, c.Plan.ID)
	if readErr != nil {
		return false, errors.Join(err, readErr)
	}
	if cut := record.Current().Outcome(); record.Result == nil && cut != nil && !c.Plan.MayRepeat() && !c.Plan.Target.Traits.PlatformStartsNodes {
		record.Result = &run.Result{Outcome: *cut, Time: time.Now()}
		err = errors.Join(err, run.Conclude(ctx, w.Store, folder, *record.Result))
	}
	if record.Result == nil {
		return false, err
	}
	closeErr := j.close(ctx, *record.Result)
	return closeErr == nil, errors.Join(err, closeErr)
}

func (w *Worker) conclude(ctx context.Context) error {
	if err := w.record.Refresh(ctx, w.Store); err != nil || w.record.Result != nil || w.record.WantsTrials() || w.record.IsBusy(-1) {
		return err
	}
	err := run.Conclude(ctx, w.Store, w.record.Folder(), run.Result{Outcome: w.record.SweepOutcome(), Time: time.Now()})
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

// Dismiss tells the machines that follow this worker that it has no more trials.
func (w *Worker) Dismiss(ctx context.Context) {
	if w.record != nil && len(w.Plan.Nodes()) > 1 {
		_ = store.PutJSON(ctx, w.Store, w.record.Folder().Call(w.Worker), node.Call{Key: link.NewKey()}) // or they leave at the sweep's end
	}
}

// AwaitEnd waits until the other workers have ended the sweep.
func (w *Worker) AwaitEnd(evicted context.Context) {
	for pause := (backoff.Backoff{Min: 200 * time.Millisecond, Max: 10 * time.Second}); w.record != nil && w.record.Result == nil && pause.Wait(evicted) == nil; {
		_ = w.conclude(evicted) // it is tried again
	}
}
