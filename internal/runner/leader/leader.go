// Package leader is the runner's part that a backend starts. It starts the nodes,
// decides how each attempt ends and whether another follows, and writes the result.
//
// This file has the loop over attempts, and attempt.go has the course of one.
package leader

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
)

// Config is what the leader is told when it is started.
type Config struct {
	Store store.Store
	// StoreFlags lead a node to the store.
	StoreFlags []string
	// Env is what the nodes start with.
	Env  shell.Environ
	Plan *plan.Plan
	// Worker is the number of the sweep's worker that this leader is.
	Worker     int
	Allocation backend.Allocation
	// EvictionGrace is how long processes may take once the platform has sent TERM.
	EvictionGrace time.Duration
	// Host is set if the run is a hold.
	Host Host
}

type leader struct {
	Config
	folder run.Folder
	// evicted ends when the leader is sent TERM.
	evicted context.Context
	// ctx never ends, so that saving goes on after TERM.
	ctx context.Context
	// newLauncher returns what starts the nodes of one attempt.
	newLauncher func(Config, resources) launcher
}

// Run leads a run for as long as this job lasts, and returns the job's exit code.
func Run(evicted context.Context, c Config) (int, error) {
	return newLeader(evicted, c).lead()
}

func newLeader(evicted context.Context, c Config) *leader {
	return &leader{
		Config:      c,
		folder:      run.Folder(c.Plan.ID),
		evicted:     evicted,
		ctx:         context.WithoutCancel(evicted),
		newLauncher: newProcessLauncher,
	}
}

// lead takes the run up where the job's earlier starts, if it had any, have left it.
func (l *leader) lead() (int, error) {
	owns, err := Claim(l.ctx, l.Config)
	if !owns {
		return 0, err
	}
	record, err := run.Read(l.ctx, l.Store, l.Plan.ID)
	if err != nil {
		return 0, err
	}
	if record.Result != nil {
		return 0, nil
	}

	action, reason := run.Decide(l.Plan, record.Attempts, record.Facts(run.JobStarted))
	switch action {
	case run.AlreadyEnded: // The leader before this one died ahead of the result.
		return l.conclude(*record.Current().Outcome())
	case run.Cancel:
		return l.conclude(l.cancellation())
	case run.End:
		return l.conclude(run.Interruption(record.Attempts).With(reason))
	}
	return l.runAttempts(record.Attempts)
}

// runAttempts runs attempts until the run ends, or the job goes back to the platform.
func (l *leader) runAttempts(past []run.Attempt) (int, error) {
	for {
		action, _ := run.Decide(l.Plan, past, run.Facts{Occasion: run.Routine, Cancelled: l.isCancelled()})
		if action == run.Cancel {
			return l.conclude(l.cancellation())
		}
		if err := l.Store.Create(l.ctx, l.folder.Attempt(len(past)+1), nil); err != nil {
			return 0, err
		}

		end, err := l.runAttempt(past)
		if end.isFinal {
			code, concludeErr := l.conclude(end.outcome) // The run ends even if its journal is incomplete.
			return code, errors.Join(err, concludeErr)
		}
		if err != nil {
			return end.outcome.ExitCode, err
		}
		if l.evicted.Err() != nil && !l.isOverdue(end) {
			// Whether this was scancel or a preemption is the platform's to say, and to act on.
			return end.outcome.ExitCode, nil
		}

		err = l.requeue()
		if err == nil {
			return 0, nil
		}
		// Without a requeue the next attempt runs here, unless this allocation has no time left for it.
		if !errors.Is(err, errors.ErrUnsupported) && end.outcome.Reason == run.ReasonTimeLimit {
			const format = ", and could not be requeued (%v); `sortie rerun --resume` goes on from here"
			end.outcome.Message += fmt.Sprintf(format, err)
			return l.conclude(end.outcome)
		}
		past = append(past, run.Attempt{end.event()})
	}
}

// Claim makes sure that a submit that was sent twice runs once. It reports whether this job is the one to run.
func Claim(ctx context.Context, c Config) (owns bool, err error) {
	self := run.Owner{Time: time.Now()}
	self.Native, _ = c.Allocation.Job()
	self.Host, _ = os.Hostname()
	self.Process, _ = process.Identify(os.Getpid())

	key := run.Folder(c.Plan.ID).Owner()
	err = store.CreateJSON(ctx, c.Store, key, self)
	if !errors.Is(err, fs.ErrExist) {
		return err == nil, err
	}

	// A requeued job keeps its id, and a sweep's workers share one.
	var owner run.Owner
	if err := store.GetJSON(ctx, c.Store, key, &owner); err != nil {
		return false, err
	}
	return owner.Native == self.Native, nil
}

// isCancelled ignores a store's error, since a cancel also sends TERM or is looked for again.
func (l *leader) isCancelled() bool {
	cancelled, _ := run.IsCancelled(l.ctx, l.Store, l.folder)
	return cancelled
}

// cancellation returns the outcome of a cancelled run. A sweep gives a reason in its mark, and a user does not.
func (l *leader) cancellation() run.Outcome {
	why, _ := store.Read(l.ctx, l.Store, l.folder.Cancel())
	return run.Imposed(run.ReasonCancelled, "%s", cmp.Or(string(why), "cancelled"))
}

// isOverdue reports whether the scheduler's time limit came while the leader was ending the attempt
// for that very reason. The scheduler will not requeue such a job by itself.
func (l *leader) isOverdue(end attemptEnd) bool {
	if end.outcome.Reason != run.ReasonTimeLimit || l.Plan.Resume == nil || end.dismissed {
		return false
	}
	return l.Allocation.Verdict(l.ctx) == run.ReasonTimeLimit
}

// requeue gives the job back to the platform's queue. It tries three times.
func (l *leader) requeue() (err error) {
	pause := backoff.Backoff{Min: time.Second, Max: 4 * time.Second}
	for range 3 {
		err = l.Allocation.Requeue(l.ctx)
		if err == nil || errors.Is(err, errors.ErrUnsupported) {
			return err
		}
		if pause.Wait(l.evicted) != nil {
			return nil //nolint:nilerr // The platform has taken the job back after all.
		}
	}
	return err
}

// conclude ends the run, unless someone else has, and returns the job's exit code.
func (l *leader) conclude(o run.Outcome) (int, error) {
	l.tidy()
	return o.ExitCode, run.EnsureConcluded(l.ctx, l.Store, l.folder, run.Result{Outcome: o, Time: time.Now()})
}
