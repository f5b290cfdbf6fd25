package backend

import (
	"context"
	"errors"
	"os/exec"
	"time"

	"github.com/sortie/sortie/internal/run"
)

// An Allocation is a backend's other half: what the leader, once started, asks of the platform.
type Allocation interface {
	// Job returns the job's native id, and how often it has been requeued.
	Job() (native string, requeues int)
	// Spread returns commands that together run argv once on each machine, with
	// a description of the machines appended. It is called only if Distributed.
	Spread(argv []string) ([]*exec.Cmd, error)
	// Distributed reports whether there are machines other than the leader's.
	Distributed() bool
	// End returns when the platform will stop the job; zero if it never will.
	End(ctx context.Context) (time.Time, error)
	// Requeue gives the machines back and queues the job again, or returns
	// errors.ErrUnsupported.
	Requeue(ctx context.Context) error
	// Verdict returns the platform's reason for having signalled the job's
	// processes, if it has given one.
	Verdict(ctx context.Context) run.Reason
}

// A Forewarner is an Allocation whose platform may announce a preemption some time ahead.
type Forewarner interface {
	// AwaitPreemption reports whether one was announced before ctx ended. End then says when the job must be gone.
	AwaitPreemption(ctx context.Context) bool
}

// OneHost is the Allocation of one host, with no time limit. Others embed it for the methods that they have no use for.
type OneHost struct {
	// Native is the job's id.
	Native string
}

// Job implements Allocation.
func (a OneHost) Job() (string, int) { return a.Native, 0 }

// Spread implements Allocation.
func (OneHost) Spread([]string) ([]*exec.Cmd, error) { return nil, errors.ErrUnsupported }

// Distributed implements Allocation.
func (OneHost) Distributed() bool { return false }

// End implements Allocation.
func (OneHost) End(context.Context) (time.Time, error) { return time.Time{}, nil }

// Requeue implements Allocation.
func (OneHost) Requeue(context.Context) error { return errors.ErrUnsupported }

// Verdict implements Allocation.
func (OneHost) Verdict(context.Context) run.Reason { return "" }
