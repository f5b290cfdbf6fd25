// Package backend defines how sortie gets machines. A backend only starts the
// runner; logs, files and retries are the runner's work, the same everywhere.
package backend

import (
	"context"
	"encoding/json"
	"errors"
	"os/exec"
	"time"

	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/problem"
	"github.com/sortie/sortie/internal/text"
)

// A Backend keeps no state of its own. Every implementation passes backendtest.Run.
type Backend interface {
	// Prepare checks the plan and builds its native request. It changes nothing,
	// and gives a request even if it finds problems.
	Prepare(ctx context.Context, p *plan.Plan, k Key) (Request, problem.List)
	// Submit sends a request and returns the job's native id. An error that is not
	// ErrUnknownOutcome means that nothing was queued. A repeat may start a second
	// runner, which loses the launch's owner claim and exits.
	Submit(ctx context.Context, r Request) (Receipt, error)
	// Status asks about all keys in one query. An error never means "absent".
	Status(ctx context.Context, keys []Key) (map[Key]Status, error)
	// Release stops the job and frees its machines. It may be repeated.
	Release(ctx context.Context, k Key) error
}

// ErrUnknownOutcome marks a submit that may or may not have queued a job.
var ErrUnknownOutcome = errors.New("the job may or may not have been queued")

// ProblemLeft is the id of the problem of machines that could not be deleted.
const ProblemLeft = "machine-left"

// A Key names a native job.
type Key struct {
	Run    string `json:"run"`
	Launch int    `json:"launch"`
	// Native is the platform's id for it, once that is known.
	Native string `json:"native,omitempty"`
}

// A Request is exactly what a backend would send.
type Request struct {
	Key  Key      `json:"key"`
	Text text.Raw `json:"text"`
	// Withheld names variables that must not reach the platform, which would store them.
	Withheld []string `json:"withheld,omitempty"`
	// Notes tell what the job will get where it left the choice to the target.
	Notes []string `json:"notes,omitempty"`
}

// A Receipt is the platform's answer to a request.
type Receipt struct {
	Native  string   `json:"native"`
	Notices []string `json:"notices,omitempty"`
	// Time is when it was recorded.
	Time time.Time `json:"time,omitzero"`
}

// Phase is where a native job stands.
type Phase int

// The phases. The zero value stands for "could not ask".
const (
	Unknown Phase = iota
	Queued
	Running
	Ended
	Absent
)

// Status is what a platform says of a job.
type Status struct {
	Phase  Phase
	Native string
	// Detail says why the job waits, or how it ended.
	Detail string
	// Warning says what is amiss with a job that has not ended.
	Warning string
	// Reason is set if the platform itself ended the job.
	Reason Reason
	// Requeues counts the times that the job has gone back to the queue.
	Requeues int
}

// Reason is why an attempt ended. The list is closed, and public.
type Reason string

// The reasons.
const (
	Exited      Reason = "exited"
	SetupFailed Reason = "setup-failed"
	TimeLimit   Reason = "time-limit"
	OutOfMemory Reason = "out-of-memory"
	Preempted   Reason = "preempted"
	NodeLost    Reason = "node-lost"
	Cancelled   Reason = "cancelled"
)

// MarshalJSON writes null for a run that has no reason yet.
func (r Reason) MarshalJSON() ([]byte, error) {
	if r == "" {
		return []byte("null"), nil
	}
	return json.Marshal(string(r))
}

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
	Verdict(ctx context.Context) Reason
}
