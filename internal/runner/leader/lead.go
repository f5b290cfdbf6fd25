// Package leader is the runner's part that a backend starts. It starts the nodes,
// decides how each attempt ends and whether another follows, and writes the result.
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
	// StoreFlags lead a node to it.
	StoreFlags []string
	// Env is what the nodes start with.
	Env  shell.Environ
	Plan *plan.Plan
	// Worker is which of a sweep's this leader is.
	Worker     int
	Allocation backend.Allocation
	// EvictionGrace is how long processes may take once the platform has sent TERM.
	EvictionGrace time.Duration
}

type leader struct {
	Config
	folder run.Folder
	// evicted ends when the leader is sent TERM; ctx never does, so that saving goes on.
	evicted, ctx context.Context
	// dismissed is set if the platform has cut an attempt short, and has said that it will not requeue it.
	dismissed bool
}

// Run leads a run for as long as this job lasts, and returns the job's exit code.
func Run(evicted context.Context, c Config) (int, error) {
	l := &leader{Config: c, folder: run.Folder(c.Plan.ID), evicted: evicted, ctx: context.WithoutCancel(evicted)}
	if owns, err := Claim(l.ctx, c); !owns {
		return 0, err
	}
	record, err := run.Read(l.ctx, c.Store, c.Plan.ID)
	if err != nil || record.Result != nil {
		return 0, err
	}
	if record.Current().IsFinal() { // the leader before this one died ahead of the result
		return l.conclude(*record.Current().Outcome())
	}
	var past []*run.Outcome
	for _, attempt := range record.Attempts {
		past = append(past, attempt.Outcome())
	}
	if outcome := refusal(c.Plan, past); outcome != nil {
		return l.conclude(*outcome)
	}

	for {
		if l.cancelled() {
			return l.conclude(l.cancellation())
		}
		if err := c.Store.Create(l.ctx, l.folder.Attempt(len(past)+1), nil); err != nil {
			return 0, err
		}
		end, err := l.attempt(past)
		if end.Final {
			code, concludeErr := l.conclude(*end.Outcome)
			return code, errors.Join(err, concludeErr)
		}
		if err != nil || evicted.Err() != nil && !l.isOverdue(*end.Outcome) {
			// Whether this was scancel or a preemption is the platform's to say, and to act on.
			return end.Outcome.ExitCode, err
		}
		switch err := l.requeue(); {
		case err == nil:
			return 0, nil
		case !errors.Is(err, errors.ErrUnsupported) && end.Outcome.Reason == run.ReasonTimeLimit:
			end.Outcome.Message += fmt.Sprintf(", and could not be requeued (%v); `sortie rerun --resume` goes on from here", err)
			return l.conclude(*end.Outcome)
		}
		past = append(past, end.Outcome)
	}
}

// Claim makes sure that a submit that was sent twice runs once.
func Claim(ctx context.Context, c Config) (owns bool, err error) {
	self, owner := run.Owner{Time: time.Now()}, run.Owner{}
	self.Native, _ = c.Allocation.Job()
	self.Host, _ = os.Hostname()
	self.Process, _ = process.Identify(os.Getpid())
	key := run.Folder(c.Plan.ID).Owner()
	if err := store.CreateJSON(ctx, c.Store, key, self); !errors.Is(err, fs.ErrExist) {
		return err == nil, err
	}
	err = store.GetJSON(ctx, c.Store, key, &owner)
	return err == nil && owner.Native == self.Native, err // a requeued job keeps its id, and a sweep's workers share one
}

func (l *leader) cancellation() run.Outcome {
	why, _ := store.Read(l.ctx, l.Store, l.folder.Cancel()) // the user gives no reason
	return run.Imposed(run.ReasonCancelled, "%s", cmp.Or(string(why), "cancelled"))
}

func (l *leader) cancelled() bool {
	cancelled, _ := run.IsCancelled(l.ctx, l.Store, l.folder) // a cancel also sends TERM, or is looked for again
	return cancelled
}

// isOverdue reports whether the scheduler's time limit came while the leader was ending the attempt for that very reason.
// The scheduler will not requeue the job by itself.
func (l *leader) isOverdue(o run.Outcome) bool {
	return o.Reason == run.ReasonTimeLimit && l.Plan.Resume != nil && !l.dismissed && l.Allocation.Verdict(l.ctx) == run.ReasonTimeLimit
}

func (l *leader) requeue() (err error) {
	pause := backoff.Backoff{Min: time.Second, Max: 4 * time.Second}
	for range 3 {
		if err = l.Allocation.Requeue(l.ctx); err == nil || errors.Is(err, errors.ErrUnsupported) {
			break
		}
		select {
		case <-l.evicted.Done():
			return nil // the platform has taken the job back after all
		case <-time.After(pause.Next()):
		}
	}
	return err
}

func (l *leader) conclude(o run.Outcome) (int, error) {
	l.tidy()
	err := run.Conclude(l.ctx, l.Store, l.folder, run.Result{Outcome: o, Time: time.Now()})
	if errors.Is(err, fs.ErrExist) {
		err = nil
	}
	return o.ExitCode, err
}
