// Package target is a place where runs go: a store, and a backend beside it.
//
// A Site does the work: next to the data on a host, or through a cloud's API. Package
// ssh carries a Site over ssh, so that each operation costs one round trip.
//
// Each operation has a file, or a few that start with its name: check, submit, watch, cancel, files, gc.
// A watch is made of observe.go, which only reads, and reconcile.go, which acts on what was read.
// agent.go is the process that looks after a run while no client does.
package target

import (
	"context"
	"iter"
	"time"

	"github.com/sortie/sortie/internal/backend"
	kinds "github.com/sortie/sortie/internal/backend/all"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/mirror"
)

// A Target takes runs and answers for them. Every method may be repeated.
type Target interface {
	// Store holds the runs and their snapshots.
	Store() store.Store
	// Cache holds the images, environments and inputs that runs share.
	Cache() store.Store
	// FindImage says how an image can get there.
	FindImage(ctx context.Context, q ImageQuery) (ImageAnswer, error)
	// Survey reports what is there, for a target with these settings.
	Survey(ctx context.Context, t plan.Target) (Survey, error)
	// Check finds all that it can against a plan, and queues nothing.
	Check(ctx context.Context, q CheckRequest) (Report, error)
	// Submit stores a plan and queues it. After an error other than
	// backend.ErrUnknownOutcome, problem.MachineLeft or a lost connection, nothing of the run is left.
	Submit(ctx context.Context, s Submission) (run.Receipt, error)
	// Watch reports on runs, with one query to the scheduler for all of them. It also
	// reconciles them: it records the ends that no runner has, and frees what ended runs hold.
	Watch(ctx context.Context, q Query) iter.Seq2[Update, error]
	// Cancel asks a run to stop, and need not wait for it.
	Cancel(ctx context.Context, id string) error
	// Files lists what a run has produced.
	Files(ctx context.Context, id string) (Files, error)
	// File finds one of those files, or of the run's logs. It follows links.
	File(ctx context.Context, q FileQuery) (mirror.Entry, error)
	// Measure returns the folders of some runs, by id. It leaves out a run that is not there.
	Measure(ctx context.Context, q MeasureRequest) (map[string]Folder, error)
	// Examine reads a run's logs, where they are, for the cause of its failure.
	Examine(ctx context.Context, e ExamineRequest) (Findings, error)
	// GC frees what no run needs, if it is at least this old.
	GC(ctx context.Context, olderThan time.Duration) (Freed, error)
	// Usage says what takes the room, and what GC would free. It changes nothing.
	Usage(ctx context.Context, olderThan time.Duration) (Usage, error)
	// Close ends any connection to the target.
	Close() error
}

// Draft returns a plan's request as far as it can be made without reaching the target.
func Draft(c backend.Config, p *plan.Plan) backend.Request {
	kind, err := kinds.Get(c.Kind)
	if err != nil || kind.Draft == nil {
		return backend.Request{Key: run.Key{Run: p.ID}}
	}
	return kind.Draft(c, p)
}
