// Package backend defines how sortie gets machines. A backend only starts the
// runner; logs, files and retries are the runner's work, the same everywhere.
package backend

import (
	"context"
	"errors"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
)

// A Backend keeps no state of its own. Every implementation passes backendtest.Run.
type Backend interface {
	// Prepare checks the plan and builds its native request. It changes nothing outside p,
	// which is its own copy and whose options it may settle. It gives a request even if it finds problems.
	Prepare(ctx context.Context, p *plan.Plan, k run.Key) (Request, problem.List)
	// Submit sends a request and returns the job's native id. An error that is not
	// ErrUnknownOutcome means that nothing was queued. A repeat may start a second
	// runner, which loses the owner claim and exits.
	Submit(ctx context.Context, r Request) (run.Receipt, error)
	// Status asks about all keys in one query. An error never means "absent".
	Status(ctx context.Context, keys []run.Key) (map[run.Key]run.Status, error)
	// Release stops the job and frees its machines. It may be repeated.
	Release(ctx context.Context, k run.Key) error
}

// ErrUnknownOutcome marks a submit that may or may not have queued a job.
var ErrUnknownOutcome = errors.New("the job may or may not have been queued")

// A Request is exactly what a backend would send.
type Request struct {
	Key  run.Key  `json:"key"`
	Text text.Raw `json:"text"`
	// Withheld names variables that must not reach the platform, which would store them.
	Withheld []string `json:"withheld,omitempty"`
	// Notes tell what the job will get where it left the choice to the target.
	Notes []string `json:"notes,omitempty"`
}
